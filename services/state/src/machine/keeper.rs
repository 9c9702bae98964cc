//! The thread that owns the [`Machine`].

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::Machine;

const MAX_QUEUED_ERRANDS: usize = 256;

type Errand = Box<dyn FnOnce(&mut Machine) + Send>;

/// The thread ends when the last of these is dropped.
#[derive(Clone)]
pub struct Keeper {
    errands: mpsc::Sender<Errand>,
    room: Arc<Semaphore>,
}

impl Keeper {
    pub fn start(machine: Machine) -> io::Result<Self> {
        let (errands, queue) = mpsc::channel();
        std::thread::Builder::new().name("keeper".to_owned()).spawn(move || keep(machine, &queue))?;
        Ok(Self { errands, room: Arc::new(Semaphore::new(MAX_QUEUED_ERRANDS)) })
    }

    /// Errands run one at a time, in the order in which they were asked for.
    pub async fn with<T: Send + 'static>(&self, errand: impl FnOnce(&mut Machine) -> T + Send + 'static) -> T {
        let room = self.room.clone().acquire_owned().await;
        let (answer, answered) = oneshot::channel();
        let _ = self.errands.send(Box::new(move |machine| {
            if !answer.is_closed() {
                let _ = answer.send(errand(machine));
            }
            drop(room);
        }));
        answered.await.expect("the keeper outlives its handles")
    }
}

fn keep(mut machine: Machine, queue: &mpsc::Receiver<Errand>) {
    loop {
        // After the errand's caller has its answer, so that nobody waits for this.
        let again = machine.spread_news();
        match queue.recv_timeout(again.map_or(Duration::MAX, |again| again.saturating_duration_since(Instant::now()))) {
            Ok(errand) => errand(&mut machine),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
