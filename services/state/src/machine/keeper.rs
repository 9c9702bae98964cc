//! The thread that owns the [`Machine`].

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::Machine;

/// In each lane.
const MAX_QUEUED_ERRANDS: usize = 256;
/// After reading for this long, the keeper starts no further read until it has seen to the other lane.
const READING_SLICE: Duration = Duration::from_millis(2);

type Errand = Box<dyn FnOnce(&mut Machine) + Send>;

#[derive(Clone, Copy)]
enum Lane {
    /// Writes, heartbeats and timers.
    Urgent,
    /// What callers can ask for without end.
    Reads,
}

/// The thread ends when the last of these is dropped.
#[derive(Clone)]
pub struct Keeper {
    errands: mpsc::Sender<(Lane, Errand)>,
    room: [Arc<Semaphore>; 2],
}

impl Keeper {
    pub fn start(machine: Machine) -> io::Result<Self> {
        let (errands, queue) = mpsc::channel();
        std::thread::Builder::new().name("keeper".to_owned()).spawn(move || keep(machine, &queue))?;
        Ok(Self { errands, room: [(); 2].map(|()| Arc::new(Semaphore::new(MAX_QUEUED_ERRANDS))) })
    }

    /// Errands run one at a time, in the order in which they were asked for.
    pub async fn with<T: Send + 'static>(&self, errand: impl FnOnce(&mut Machine) -> T + Send + 'static) -> T {
        self.run(Lane::Urgent, errand).await
    }

    /// As [`Keeper::with`], but however many of these wait, the others don't wait for them all.
    pub async fn read<T: Send + 'static>(&self, errand: impl FnOnce(&mut Machine) -> T + Send + 'static) -> T {
        self.run(Lane::Reads, errand).await
    }

    async fn run<T: Send + 'static>(&self, lane: Lane, errand: impl FnOnce(&mut Machine) -> T + Send + 'static) -> T {
        let room = self.room[lane as usize].clone().acquire_owned().await;
        let (answer, answered) = oneshot::channel();
        let errand = move |machine: &mut Machine| {
            if !answer.is_closed() {
                let _ = answer.send(errand(machine));
            }
            drop(room);
        };
        let _ = self.errands.send((lane, Box::new(errand)));
        answered.await.expect("the keeper outlives its handles")
    }
}

fn keep(mut machine: Machine, queue: &mpsc::Receiver<(Lane, Errand)>) {
    let mut reads = VecDeque::new();
    loop {
        // After the errand's caller has its answer, so that nobody waits for this.
        let again = machine.spread_news();
        let idle = again.map_or(Duration::MAX, |again| again.saturating_duration_since(Instant::now()));
        let first = match queue.recv_timeout(if reads.is_empty() { idle } else { Duration::ZERO }) {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        for (lane, errand) in first.into_iter().chain(queue.try_iter()).take(2 * MAX_QUEUED_ERRANDS) {
            match lane {
                Lane::Urgent => {
                    errand(&mut machine);
                    machine.spread_news();
                }
                Lane::Reads => reads.push_back(errand),
            }
        }
        let began = Instant::now();
        while let Some(read) = reads.pop_front() {
            read(&mut machine);
            if began.elapsed() >= READING_SLICE {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_ledger::Ledger;
    use futures_util::future::join_all;
    use parking_lot::Mutex;

    use super::*;
    use crate::metrics::Metrics;

    #[tokio::test]
    async fn a_write_does_not_wait_for_the_slow_reads_that_came_before_it() {
        let metrics = Metrics::new(&prometheus::Registry::new());
        let keeper = Keeper::start(Machine::new(Ledger::default(), 100, 100, metrics)).unwrap();
        let (open, gate) = mpsc::channel();
        let order = Arc::new(Mutex::new(Vec::new()));
        let noting = |what| {
            let order = order.clone();
            move |_: &mut Machine| {
                std::thread::sleep(READING_SLICE);
                order.lock().push(what);
            }
        };
        tokio::join!(
            biased;
            keeper.with(move |_| gate.recv().unwrap()),
            join_all([(); 3].map(|()| keeper.read(noting("read")))),
            keeper.with(noting("write")),
            async { open.send(()).unwrap() },
        );
        assert_eq!(*order.lock(), ["write", "read", "read", "read"]);
    }
}
