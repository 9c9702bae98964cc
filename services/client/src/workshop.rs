//! Makes a task ready to run: its directories, its payload and its program. All of it blocks.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::NodeInfo;
use drover_model::job::{Logs, Task};
use rustix::fs::{Gid, Mode, OFlags, Uid};

use crate::dir::Dir;
use crate::driver::{Drivers, Invocation};
use crate::environment::{self, Placement, Resolved, Variables};
use crate::lifecycle::{Launch, StartError};
use crate::logs::Rotation;
use crate::signals;
use crate::supervisor::Program;
use crate::sys::User;

/// The directory that an allocation's tasks share.
const SHARED: &str = "alloc";
/// As in Nomad, since a task may change its user by itself. Only those who know the allocation's ID can get there.
const OPEN_TO_ALL: u32 = 0o777;
const TEMPORARY: u32 = 0o1777;

pub struct Workshop {
    node: Arc<NodeInfo>,
    region: String,
    drivers: Drivers,
    allocs: PathBuf,
    inherited: Variables,
}

impl Workshop {
    /// Each allocation gets a directory in `allocs`.
    pub fn new(node: Arc<NodeInfo>, region: String, drivers: Drivers, allocs: PathBuf) -> Self {
        let own =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self { node, region, drivers, allocs, inherited: environment::inheritable(own) }
    }

    pub fn prepare(&self, launch: &Launch) -> Result<Program, StartError> {
        let (assignment, job) = (&launch.assignment, &*launch.spec.job);
        let found = job.group(&assignment.group).and_then(|group| Some((group, group.task(&launch.task)?)));
        let (group, task) = found.ok_or_else(|| StartError::permanent("the job has no such task"))?;
        let driver = self.drivers.usable(&task.driver)?;
        if let Some(name) = task.kill_signal.as_deref().filter(|name| signals::number(name).is_none()) {
            return Err(StartError::permanent(format!("kill_signal {name:?} is not a signal")));
        }
        let user = task.user.as_deref().map(find_user).transpose()?;
        build(&self.allocs, launch, task, user.as_ref()).map_err(|error| StartError {
            message: format!("can't build the task's directory: {error}"),
            permanent: error.kind() == io::ErrorKind::InvalidInput,
            in_setup: true,
        })?;

        let alloc_dir = self.allocs.join(assignment.id.to_string());
        let (node, region) = (&*self.node, &*self.region);
        let placement =
            Placement { node, region, assignment, job, group, task, user: user.as_ref(), alloc_dir: &alloc_dir };
        let Resolved { env, config } = placement.resolve(&self.inherited)?;
        let work_dir = alloc_dir.join(&*task.name);
        let Invocation { command, args, default_kill_signal } = driver.invocation(config, &work_dir)?;
        let user = user.filter(|user| user.uid != rustix::process::geteuid().as_raw());
        let (rotation, task) = (rotation(task.logs), task.name.clone());
        Ok(Program { command, args, env, work_dir, user, default_kill_signal, alloc_dir, task, rotation })
    }
}

fn rotation(Logs { max_files, max_file_size_mb, disabled }: Logs) -> Option<Rotation> {
    (!disabled).then(|| Rotation { max_files, max_bytes: u64::from(max_file_size_mb) << 20 })
}

fn find_user(name: &str) -> Result<User, StartError> {
    let user =
        User::find(name).map_err(|error| StartError::passing(format!("can't look up user {name:?}: {error}")))?;
    let user = user.ok_or_else(|| StartError::passing(format!("this node has no user {name:?}")))?;
    let own = rustix::process::geteuid();
    if !own.is_root() && own.as_raw() != user.uid {
        return Err(StartError::passing(format!("only a client that runs as root can run a task as {name:?}")));
    }
    Ok(user)
}

/// Makes what is missing, and touches nothing that an earlier attempt may have used.
fn build(allocs: &Path, launch: &Launch, task: &Task, user: Option<&User>) -> io::Result<()> {
    if task.name == SHARED {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("a task can't be named {SHARED:?}")));
    }
    let root = Dir::open(allocs)?.make_child(&launch.assignment.id.to_string(), 0o755)?;
    let shared = root.make_child(SHARED, OPEN_TO_ALL)?;
    for (name, mode) in [("data", OPEN_TO_ALL), ("logs", OPEN_TO_ALL), ("tmp", TEMPORARY)] {
        shared.make_child(name, mode)?;
    }
    let own = root.make_child(&task.name, OPEN_TO_ALL)?;
    let (local, secrets) = (own.make_child("local", OPEN_TO_ALL)?, own.make_child("secrets", 0o700)?);
    own.make_child("tmp", TEMPORARY)?;
    if !launch.first {
        return Ok(());
    }
    if let Some(user) = user {
        rustix::fs::fchown(&secrets, Some(Uid::from_raw(user.uid)), Some(Gid::from_raw(user.gid)))?;
    }
    match (&task.dispatch_payload_file, launch.assignment.child.as_ref().and_then(|child| child.input())) {
        (Some(path), Some(input)) => write_payload(local, path, &input.payload),
        _ => Ok(()),
    }
}

/// It is executable, since a payload may be the task's program, and durable, since a restart does not write it again.
fn write_payload(mut dir: Dir, path: &str, payload: &[u8]) -> io::Result<()> {
    let mut steps = path.split('/').filter(|step| !matches!(*step, "" | "."));
    let name = steps.next_back().unwrap_or_default();
    for step in steps {
        dir = dir.make_child(step, OPEN_TO_ALL)?;
    }
    dir.remove_file(name)?;
    let mut file = dir.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o755)?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(0o755))?;
    file.write_all(payload)?;
    file.sync_all()?;
    dir.sync()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_stays_below_its_directory() {
        let root = tempfile::tempdir().unwrap();
        let local = || Dir::open(root.path()).unwrap().make_child("local", OPEN_TO_ALL).unwrap();
        write_payload(local(), "./in//data", b"x").unwrap();
        assert_eq!(std::fs::read(root.path().join("local/in/data")).unwrap(), b"x");

        std::os::unix::fs::symlink("..", root.path().join("local/up")).unwrap();
        for path in ["../out", "in/../../out", "up/out", "", "."] {
            assert!(write_payload(local(), path, b"x").is_err(), "{path}");
        }
        assert!(!root.path().join("out").exists());
    }
}
