//! Everything that is done around a task: making it ready to run, keeping it company, and clearing up after it.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use drover_link::StateLink;
use drover_model::AllocId;
use drover_model::job::{Logs, Task};
use tokio::sync::Semaphore;

use crate::artifact::Artifacts;
use crate::consul::{Consul, Registrar};
use crate::disk::Disks;
use crate::driver::{Invocation, Run};
use crate::environment::Resolved;
use crate::lifecycle::{Launch, StartError};
use crate::logs::Rotation;
use crate::resident::{Host, Resident, find_task};
use crate::services::Services;
use crate::supervisor::Program;
use crate::sys::User;
use crate::template::Templates;
use crate::vault::Vault;
use crate::{Args, dns, network, signals, task_dir};

/// Each takes a thread, and they mostly wait for one file system's locks.
const MAX_CONCURRENT_BUILDS: usize = 4;

pub struct Workshop {
    host: Arc<Host>,
    artifacts: Artifacts,
    disks: Arc<Disks>,
    vault: Option<Arc<Vault>>,
    templates: Templates,
    builds: Semaphore,
    services: Services,
}

impl Workshop {
    pub fn new(args: &Args, host: &Arc<Host>, link: &StateLink, disks: Arc<Disks>) -> Result<Self> {
        let vault = Vault::start(args, &host.facts)?;
        let consul = Consul::new(&args.consul)?;
        dns::start(&args.dns, link, consul.is_some())?;
        Ok(Self {
            host: host.clone(),
            services: Services::new(consul.clone().map(|consul| Registrar::new(consul, host.facts.clone()))),
            artifacts: Artifacts::new(args.artifacts),
            disks,
            templates: Templates::new(link.clone(), consul, vault.clone()),
            vault,
            builds: Semaphore::new(MAX_CONCURRENT_BUILDS),
        })
    }

    /// Called as the client starts, to give back what allocations that have ended still hold.
    pub fn sweep(&self, is_live: impl Fn(AllocId) -> bool) -> Result<()> {
        self.vault.as_ref().map_or(Ok(()), |vault| vault.sweep(is_live))
    }

    /// Called once for each live allocation, new or found after a restart, before any of its tasks is prepared.
    pub fn accompany(&self, resident: &Arc<Resident>) {
        network::supply(resident, &resident.network().unwrap_or_default());
        self.vault.iter().for_each(|vault| vault.accompany(resident));
        self.templates.accompany(resident);
        // Last, since services may refer to what the others have supplied.
        self.services.accompany(resident);
    }

    /// Called once, when every allocation from before a restart has been accompanied.
    pub fn open(&self) {
        self.services.start();
    }

    /// It runs for every attempt, may wait for as long as it takes, and is dropped if the task is stopped meanwhile.
    pub async fn prepare(&self, resident: &Arc<Resident>, launch: &Launch) -> Result<Program, StartError> {
        let view = resident.now();
        let task = find_task(&view, &launch.task)?;
        let driver = self.host.drivers.usable(&task.driver)?;
        if let Some(name) = task.kill_signal.as_deref().filter(|name| signals::number(name).is_none()) {
            return Err(StartError::permanent(format!("kill_signal {name:?} is not a signal")));
        }
        self.disks.take_over(resident).await;
        let user = self.build(launch, task, driver.host_user(task)).await?;

        // Each step may use what those before it made.
        let network = &self.host.networks.attach(resident).await?;

        Vault::prepare(self.vault.as_deref(), resident, task).await?;

        self.artifacts.deliver(resident, task, user.as_ref()).await?;

        self.templates.prepare(resident, task, user.as_ref()).await?;

        let Resolved { mut env, config } = resident.resolve(&task.name, user.as_ref())?;
        let mounts = crate::volumes::mounts(resident, task, &env)?;
        let grant = view.assignment.grant(&task.name);
        let devices = crate::hardware::device_paths(grant, &self.host.facts.now())?;
        let run = Run {
            resident,
            attempt: launch.attempt,
            task,
            network,
            config,
            env: &mut env,
            user: user.as_ref(),
            mounts,
            devices,
            cpu_mhz: view.assignment.cpu_mhz(task),
        };
        let Invocation { command, args, default_kill_signal, containment } = driver.invocation(run).await?;
        Ok(Program {
            command,
            args,
            env,
            work_dir: resident.task_dir(&task.name),
            user: user.filter(|user| user.uid != rustix::process::geteuid().as_raw()),
            default_kill_signal,
            alloc_dir: resident.dir(),
            task: task.name.clone(),
            rotation: rotation(task.logs),
            containment,
            cores: grant.map(|grant| grant.cores.clone()).unwrap_or_default(),
        })
    }

    /// For a group with a network of its own, once its last task has ended. It is repeated until it succeeds.
    pub async fn dismantle(&self, alloc: AllocId) -> Result<()> {
        self.host.networks.detach(alloc).await?;
        self.host.drivers.release_network(alloc).await?;
        Ok(())
    }

    /// Builds the task's directory, and returns the user that it is for.
    async fn build(&self, launch: &Launch, task: &Task, user: Option<&str>) -> Result<Option<User>, StartError> {
        let _turn = self.builds.acquire().await;
        let (host, launch, user) = (self.host.clone(), launch.clone(), user.map(String::from));
        let task = task.clone();
        let building = tokio::task::spawn_blocking(move || {
            let user = user.as_deref().map(find_user).transpose()?;
            task_dir::build(&host.allocs, &launch, &task, user.as_ref()).map_err(|error| StartError {
                permanent: error.kind() == io::ErrorKind::InvalidInput,
                ..StartError::passing(format!("can't build the task's directory: {error}")).in_setup()
            })?;
            Ok(user)
        });
        // It fails only as the runtime shuts down, which is no fault of the task's.
        let Ok(built) = building.await else { return std::future::pending().await };
        built
    }
}

fn rotation(Logs { max_files, max_file_size_mb, disabled }: Logs) -> Option<Rotation> {
    (!disabled).then(|| Rotation { max_files, max_bytes: u64::from(max_file_size_mb) << 20 })
}

pub fn find_user(name: &str) -> Result<User, StartError> {
    let user =
        User::find(name).map_err(|error| StartError::passing(format!("can't look up user {name:?}: {error}")))?;
    let user = user.ok_or_else(|| StartError::passing(format!("this node has no user {name:?}")))?;
    let own = rustix::process::geteuid();
    if !own.is_root() && own.as_raw() != user.uid {
        return Err(StartError::passing(format!("only a client that runs as root can run a task as {name:?}")));
    }
    Ok(user)
}
