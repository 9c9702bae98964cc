//! Drivers turn a task's `config` block into something for a supervisor to run, and reach into it once it runs.

mod access;
mod capabilities;
pub mod docker;
mod exec;
mod options;
mod raw_exec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use drover_model::job::Task;
use drover_model::{AllocId, DriverHealth};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Args;
use crate::cgroup::ResourceLimits;
use crate::environment::{Layout, Variables};
use crate::facts::Facts;
use crate::lifecycle::{AttemptId, StartError};
use crate::network::{Attachment, Holder};
use crate::resident::Resident;
use crate::supervisor::{Containment, Process};
use crate::sys::User;
use crate::volumes::Mount;
pub use access::{ExecInput, ExecOutput, ExecRequest, ExecSession, TaskAddress, Usage};
pub use exec::ExecArgs;
pub use raw_exec::RawExecArgs;

impl Run<'_> {
    fn resource_limits(&self) -> ResourceLimits {
        let resources = &self.task.resources;
        ResourceLimits { cpu_mhz: self.cpu_mhz, memory_mb: resources.memory_mb, memory_max_mb: resources.memory_max_mb }
    }
}

pub trait Driver: Send + Sync {
    fn layout(&self) -> Layout;

    /// The user of this machine that the task runs as, if it is not the client's own.
    fn host_user<'a>(&self, task: &'a Task) -> Option<&'a str> {
        task.user.as_deref()
    }

    /// It may take long, and is dropped if the task is stopped meanwhile. It must not block.
    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>>;

    fn exec<'a>(&'a self, running: Running<'a>, request: ExecRequest) -> BoxFuture<'a, Result<ExecSession>>;

    fn usage<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Usage>>;

    /// For a driver whose tasks can join only a namespace that it made. It may be asked again, for the same holder.
    fn hold_network<'a>(
        &'a self,
        _: AllocId,
        _hostname: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Holder>, StartError>> {
        Box::pin(async { Ok(None) })
    }

    /// Removes the allocation's holder, if there is one.
    fn release_network(&self, _: AllocId) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// For a task in a network that the driver made for it.
    fn address<'a>(&'a self, _running: Running<'a>) -> BoxFuture<'a, Result<Option<TaskAddress>>> {
        Box::pin(async { Ok(None) })
    }
}

/// An attempt whose directory is built, and whose references are filled in.
pub struct Run<'a> {
    pub resident: &'a Resident,
    pub attempt: AttemptId,
    pub task: &'a Task,
    pub network: &'a Attachment,
    pub config: BTreeMap<String, Value>,
    pub env: &'a mut Variables,
    pub user: Option<&'a User>,
    pub mounts: Vec<Mount>,
    /// The files of the host that come with its devices.
    pub devices: BTreeSet<String>,
    /// With that of its cores.
    pub cpu_mhz: u64,
}

/// An attempt that was running a moment ago, perhaps since before this client started.
pub struct Running<'a> {
    pub resident: &'a Resident,
    pub attempt: AttemptId,
    pub task: &'a Task,
    /// What its supervisor spawned, if it spawned anything.
    pub process: Option<Process>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Invocation {
    pub command: String,
    pub args: Vec<String>,
    pub default_kill_signal: i32,
    pub containment: Containment,
}

pub struct Drivers {
    drivers: BTreeMap<&'static str, Arc<dyn Driver>>,
    facts: Facts,
}

impl Drivers {
    /// Each driver keeps its own health up to date in `facts`.
    pub fn new(args: &Args, facts: &Facts) -> Result<Self> {
        let mut drivers = BTreeMap::<_, Arc<dyn Driver>>::new();
        drivers.insert("docker", docker::Docker::start(&args.docker, &args.data_dir, facts)?);
        // Only if a driver that needs them is enabled.
        let cgroups = std::cell::LazyCell::new(|| crate::cgroup::prepare().map_err(|error| error.to_string()));
        drivers.insert("raw_exec", Arc::new(raw_exec::RawExec::new(&args.raw_exec, facts, || cgroups.clone())));
        drivers.insert("exec", Arc::new(exec::Exec::new(&args.exec, &args.data_dir, facts, || cgroups.clone())));
        Ok(Self { drivers, facts: facts.clone() })
    }

    pub fn get(&self, name: &str) -> Result<&dyn Driver, StartError> {
        let driver = self.drivers.get(name).map(Arc::as_ref);
        driver.ok_or_else(|| StartError::permanent(format!("this node has no {name} driver")))
    }

    /// Work can outlast the setting that let it be placed here, so this is checked at every start.
    pub fn usable(&self, name: &str) -> Result<&dyn Driver, StartError> {
        match self.facts.now().drivers.get(name) {
            Some(DriverHealth { healthy: false, description }) => {
                Err(StartError::passing(format!("{name} is {description}")))
            }
            _ => self.get(name),
        }
    }

    pub async fn release_network(&self, alloc: AllocId) -> Result<()> {
        for driver in self.drivers.values() {
            driver.release_network(alloc).await?;
        }
        Ok(())
    }
}
