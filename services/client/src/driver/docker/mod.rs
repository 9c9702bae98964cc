//! Runs a task as a container of a Docker engine on this machine.
//!
//! The client gets the image and works out what to ask for. The container itself is created, watched and removed by
//! the attempt's supervisor, so that it has one owner for all its life, whatever becomes of the client.

pub mod api;
mod blueprint;
mod credentials;
mod holder;
mod images;
mod inside;
mod inventory;
mod mounts;
mod networking;
pub mod scratch;
mod settings;
pub mod streams;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use drover_dockerspec::Options;
use drover_model::job::Task;
use drover_model::{AllocId, TaskEventKind};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::Signal;

use super::{Driver, ExecRequest, ExecSession, Invocation, Run, Running, Usage};
use crate::environment::Layout;
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::network::Holder;
use crate::supervisor::{Container, Containment};
use blueprint::Blueprint;
use images::{Images, Want};
use inventory::Inventory;
use mounts::Mounter;
use networking::Networking;
use scratch::Scratch;
pub use settings::Settings;
pub use upkeep::remove_containers;

/// Under the data directory.
const HOME: &str = "docker";

pub struct Docker {
    settings: Settings,
    facts: Facts,
    data_dir: PathBuf,
    images: Images,
    inventory: Inventory,
}

impl Docker {
    /// It blocks for a first look at the engine, so that the node registers with what it found.
    pub fn start(settings: &Settings, data_dir: &Path, facts: &Facts) -> io::Result<Arc<Self>> {
        let data_dir = data_dir.canonicalize()?;
        let (inventory, images) = (Inventory::open(&data_dir.join(HOME))?, Images::default());
        let driver = Arc::new(Self { settings: settings.clone(), facts: facts.clone(), data_dir, images, inventory });
        upkeep::start(&driver)?;
        Ok(driver)
    }

    fn connect(&self) -> Result<bollard::Docker, String> {
        let socket = &self.settings.docker_socket;
        api::connect(socket).map_err(|error| format!("can't reach Docker at {socket}: {}", api::explain(&error)))
    }

    /// For whatever leaves something in the engine.
    async fn connect_to_create(&self) -> Result<bollard::Docker, StartError> {
        let marked = upkeep::mark_used(&self.data_dir, &self.settings.docker_socket).await;
        marked.map_err(|error| StartError::passing(format!("can't write to the data directory: {error}")))?;
        self.connect().map_err(StartError::passing)
    }

    async fn prepare(&self, run: Run<'_>) -> Result<Invocation, StartError> {
        let options = &Options::read(&run.config).map_err(|fault| StartError::permanent(fault.to_string()))?;
        self.settings.permit(options)?;
        let (resident, task, view, node) = (run.resident, run.task, &run.resident.now(), &self.facts.now());
        let networking = Networking::new(options, task, view, node, run.network)?;
        let note = |message| resident.note(&task.name, TaskEventKind::Driver, message).boxed();
        if let Some(message) = networking.unmapped() {
            note(message).await;
        }
        run.env.extend(options.port_map.iter().flat_map(|(label, port)| {
            crate::environment::spellings(format!("NOMAD_PORT_{label}")).map(|name| (name, port.to_string()))
        }));

        let (docker, task_dir) = (self.connect_to_create().await?, &resident.task_dir(&task.name));
        let want = Want { docker, options, task_dir, node_logins: self.settings.docker_config.as_deref(), note: &note };
        let image = self.images.obtain(want, &self.inventory).await?;

        let scratch = Scratch::of(&self.data_dir, &run.attempt.to_string());
        let mounter = Mounter {
            alloc_dir: resident.dir(),
            task: task.name.clone(),
            host_paths: self.settings.docker_allow_volumes,
            has_siblings: view.group().tasks.len() > 1,
            scratch: scratch.clone(),
        };
        let (asked, volumes, files) = (options.clone(), run.mounts.to_vec(), networking.files());
        let mounting = tokio::task::spawn_blocking(move || mounter.mounts(&asked, &volumes, files));
        // It fails only as the runtime shuts down, which is no fault of the task's.
        let Ok(mounts) = mounting.await else { return std::future::pending().await };

        let (devices, pids_limit) = (&run.devices, self.settings.docker_pids_limit);
        let blueprint = Blueprint { options, task, view, node, attempt: run.attempt, devices, pids_limit };
        let mut body = blueprint.body();
        networking.apply(&mut body);
        mounts?.apply(&mut body);
        let stop_signal = image.config.and_then(|config| config.stop_signal).filter(|signal| !signal.is_empty());
        let (socket, name) = (self.settings.docker_socket.clone(), container_name(task, resident.id));
        Ok(Invocation {
            command: options.image.to_string(),
            args: Vec::new(),
            default_kill_signal: Signal::TERM.as_raw(),
            containment: Containment::Docker(Box::new(Container { socket, name, body, stop_signal, scratch })),
        })
    }
}

impl Driver for Docker {
    fn layout(&self) -> Layout {
        Layout::Image
    }

    /// `user` is one of the image's.
    fn host_user<'a>(&self, _task: &'a Task) -> Option<&'a str> {
        None
    }

    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>> {
        self.prepare(run).boxed()
    }

    fn exec<'a>(&'a self, running: Running<'a>, request: ExecRequest) -> BoxFuture<'a, Result<ExecSession>> {
        let container = container_name(running.task, running.resident.id);
        async move { inside::exec(&self.settings.docker_socket, &container, request).await }.boxed()
    }

    fn usage<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Usage>> {
        let container = container_name(running.task, running.resident.id);
        async move { inside::usage(&self.connect().map_err(anyhow::Error::msg)?, &container).await }.boxed()
    }

    fn address<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Option<super::TaskAddress>>> {
        let container = container_name(running.task, running.resident.id);
        async move { inside::address(&self.connect().map_err(anyhow::Error::msg)?, &container).await }.boxed()
    }

    fn hold_network<'a>(
        &'a self,
        alloc: AllocId,
        hostname: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Holder>, StartError>> {
        Box::pin(async move {
            let held = holder::start(&self.connect_to_create().await?, self.facts.now().id, alloc, hostname).await;
            let failed = |error| format!("can't start the container that holds the network: {}", api::explain(&error));
            let (container, pid) = held.map_err(|error| StartError::passing(failed(error)))?;
            Ok(Some(Holder { container, pid }))
        })
    }

    fn release_network(&self, alloc: AllocId) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if upkeep::is_used(&self.data_dir) {
                let removed =
                    async { api::remove(&api::connect(&self.settings.docker_socket)?, &holder::name(alloc)).await };
                // An engine that is down must not keep the allocation from ending. The holder goes as an orphan.
                if let Err(error) = removed.await {
                    tracing::warn!("can't remove the network's holder of {alloc} yet: {}", api::explain(&error));
                }
            }
            Ok(())
        })
    }
}

/// `TASK-ALLOCATION`, as Nomad's users know it. A task's name that Docker would refuse is made into one that it takes.
fn container_name(task: &Task, alloc: AllocId) -> String {
    const MAX_CHARS: usize = 128;
    let usable = task.name.chars().skip_while(|c| !c.is_ascii_alphanumeric());
    let plain: String = usable.filter(|c| c.is_ascii_alphanumeric() || "_.-".contains(*c)).take(MAX_CHARS).collect();
    if plain == task.name {
        format!("{plain}-{alloc}")
    } else {
        format!("{plain}{:016x}-{alloc}", xxhash_rust::xxh3::xxh3_64(task.name.as_bytes()))
    }
}

/// bollard's maps are of the other kind.
fn unordered(map: &BTreeMap<String, String>) -> Option<std::collections::HashMap<String, String>> {
    (!map.is_empty()).then(|| map.clone().into_iter().collect())
}

/// To the engine, an empty list may mean more than no list does.
fn unless_empty<T: Clone>(list: &[T]) -> Option<Vec<T>> {
    (!list.is_empty()).then(|| list.to_vec())
}
