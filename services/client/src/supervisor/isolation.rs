//! The namespaces and the control group of an exec task.
//!
//! The namespaces are made by a *keeper*, a fork of the supervisor that then only sleeps. The task and the commands
//! that are run inside it all enter them the same way, and stay the supervisor's own children. The keeper is the first
//! process of the PID namespace, so the task is not: it gets signals as it would outside, and its orphans are reaped.
//! The keeper dies with the supervisor, and the kernel then kills all in that namespace.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets, LinkNameSpaceType, ThreadNameSpaceType, UnshareFlags};
use serde::{Deserialize, Serialize};

use super::protocol::Program;
use super::root;
use crate::cgroup::{Cgroup, Held, Limits};
use crate::dir::at;
use crate::sys::{SingleThreaded, User};
use crate::volumes::Mount;

const READY: &str = "\n";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Isolation {
    pub cgroup: String,
    pub limits: Limits,
    /// Outer destinations come first.
    pub mounts: Vec<Mount>,
    /// Directories inside those that are to look empty.
    pub hidden: Vec<PathBuf>,
    /// As the task sees it.
    pub work_dir: PathBuf,
    pub own_pids: bool,
    pub own_ipc: bool,
    /// A network namespace to join.
    pub network: Option<PathBuf>,
    pub hostname: Option<String>,
    /// The kernel's bits.
    pub capabilities: u64,
}

pub(super) struct Sandbox {
    door: Arc<Door>,
    keeper: Pid,
    own_pids: bool,
    held: Held,
}

/// What a new process needs to get in.
pub(super) struct Door {
    /// A handle on the process.
    keeper: OwnedFd,
    cgroup: Cgroup,
    work_dir: PathBuf,
    user: Option<User>,
    capabilities: CapabilitySet,
}

impl Sandbox {
    /// From here on, every child of this process is in the task's PID namespace.
    pub fn build(program: &Program, isolation: &Isolation) -> io::Result<Self> {
        let alone = SingleThreaded::check()?;
        let held = Cgroup::create(&isolation.cgroup, isolation.limits)?;
        let (mut reports, reporter) = io::pipe()?;
        if isolation.own_pids {
            alone.unshare(UnshareFlags::NEWPID)?;
        }
        let Some(keeper) = alone.fork()? else {
            drop(reports);
            keep(&alone, program, isolation, &held.cgroup, reporter)
        };
        drop(reporter);
        let door = Door {
            keeper: rustix::process::pidfd_open(keeper, PidfdFlags::empty())?,
            cgroup: held.cgroup.clone(),
            work_dir: isolation.work_dir.clone(),
            user: program.user.clone(),
            capabilities: CapabilitySet::from_bits_retain(isolation.capabilities),
        };
        let mut report = String::new();
        reports.read_to_string(&mut report)?;
        match report.as_str() {
            READY => Ok(Self { door: Arc::new(door), keeper, own_pids: isolation.own_pids, held }),
            "" => Err(io::Error::other("the process that makes its namespaces was killed")),
            _ => Err(io::Error::other(report)),
        }
    }

    pub fn door(&self) -> Arc<Door> {
        self.door.clone()
    }

    /// The task's root, as seen from outside.
    pub fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.keeper).into()
    }

    /// Kills the keeper, and returns whether that is the end of every other process too.
    pub fn collapse(&self) -> bool {
        // It fails only if the keeper is gone.
        let _ = rustix::process::pidfd_send_signal(&self.door.keeper, Signal::KILL);
        self.own_pids
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.held.cgroup.ran_out_of_memory()
    }
}

impl Door {
    /// For a new child of the supervisor. It leaves with the task's privileges and no more.
    pub fn enter(&self, alone: &SingleThreaded) -> io::Result<()> {
        self.cgroup.join()?;
        alone.unshare(UnshareFlags::NEWCGROUP)?;
        let namespaces = ThreadNameSpaceType::MOUNT
            | ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION
            | ThreadNameSpaceType::NETWORK
            | ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME;
        rustix::thread::move_into_thread_name_spaces(self.keeper.as_fd(), namespaces)?;

        let each = || (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        let kept = self.capabilities;
        for dropped in each().filter(|&capability| !kept.contains(capability)) {
            match rustix::thread::remove_capability_from_bounding_set(dropped) {
                // The kernel knows no more of them.
                Err(Errno::INVAL) => break,
                removed => removed?,
            }
        }
        rustix::thread::set_keep_capabilities(true)?;
        self.user.iter().try_for_each(|user| user.switch()())?;
        rustix::thread::set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
        // Only ambient ones outlast the execution of a program, for any user but root.
        for capability in each().filter(|&capability| kept.contains(capability)) {
            rustix::thread::configure_capability_in_ambient_set(capability, true)?;
        }
        rustix::thread::set_no_new_privs(true)?;
        std::env::set_current_dir(&self.work_dir)
    }
}

pub(super) fn join_network(namespace: &Path) -> io::Result<()> {
    let file = File::open(namespace)?;
    Ok(rustix::thread::move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))?)
}

/// The life of the keeper.
fn keep(alone: &SingleThreaded, program: &Program, isolation: &Isolation, cgroup: &Cgroup, mut out: PipeWriter) -> ! {
    let make = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        rustix::thread::set_name(c"drover-init")?;
        if let Some(namespace) = &isolation.network {
            join_network(namespace).map_err(at(namespace))?;
        }
        let mut own = UnshareFlags::NEWNS;
        own.set(UnshareFlags::NEWIPC, isolation.own_ipc);
        own.set(UnshareFlags::NEWUTS, isolation.hostname.is_some());
        alone.unshare(own)?;
        isolation.hostname.iter().try_for_each(|name| rustix::system::sethostname(name.as_bytes()))?;
        root::build(program, isolation, cgroup)
    };
    // The report can't be written if the supervisor died before its death would have killed this process.
    match make() {
        Ok(()) if out.write_all(READY.as_bytes()).is_ok() => alone.sleep_for_ever(),
        Ok(()) => {}
        Err(error) => drop(write!(out, "{error}")),
    }
    std::process::exit(1)
}
