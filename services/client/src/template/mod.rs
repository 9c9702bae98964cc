//! Templates. Each task that has any gets a [`Renderer`] for as long as its allocation lives.

mod memory;
mod renderer;
mod sheet;
mod sources;
mod turns;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_link::StateLink;
use drover_model::job::Task;
use drover_model::{AllocId, Name};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use renderer::{Renderer, Start};
use sources::Sources;
use turns::Turns;
use world::World;

use crate::consul::Consul;
use crate::lifecycle::StartError;
use crate::resident::Resident;
use crate::sys::User;
use crate::vault::Vault;

type Starts = BTreeMap<(AllocId, Name), mpsc::Sender<Start>>;

pub struct Templates {
    link: StateLink,
    consul: Option<Arc<Consul>>,
    vault: Option<Arc<Vault>>,
    turns: Turns,
    starts: Arc<Mutex<Starts>>,
}

impl Templates {
    pub fn new(link: StateLink, consul: Option<Arc<Consul>>, vault: Option<Arc<Vault>>) -> Self {
        Self { link, consul, vault, turns: Turns::default(), starts: Arc::default() }
    }

    /// After Vault has been told of the allocation.
    pub fn accompany(&self, resident: &Arc<Resident>) {
        for task in resident.now().group().tasks.iter().filter(|task| !task.templates.is_empty()) {
            let world = World {
                resident: resident.clone(),
                task: task.name.clone(),
                link: self.link.clone(),
                consul: self.consul.clone(),
                pass: self.vault.as_ref().and_then(|vault| vault.pass(resident.id, &task.name)),
            };
            let renderer = Renderer::new(Sources::new(world), self.turns.clone());
            let ((sender, requests), key) = (mpsc::channel(1), (resident.id, task.name.clone()));
            self.starts.lock().insert(key.clone(), sender);
            let (starts, end) = (self.starts.clone(), resident.ended());
            tokio::spawn(async move {
                tokio::select! {
                    () = end => {}
                    () = renderer.run(requests) => {}
                }
                starts.lock().remove(&key);
            });
        }
    }

    /// Waits until the task's files are written, and its environment is supplied.
    pub async fn prepare(&self, resident: &Resident, task: &Task, user: Option<&User>) -> Result<(), StartError> {
        let Some(renderer) = self.starts.lock().get(&(resident.id, task.name.clone())).cloned() else { return Ok(()) };
        let (answer, answered) = oneshot::channel();
        let _ = renderer.send(Start { user: user.cloned(), answer }).await;
        answered
            .await
            .unwrap_or_else(|_| Err(StartError::passing("the allocation has ended")))
            .map_err(StartError::in_setup)
    }
}
