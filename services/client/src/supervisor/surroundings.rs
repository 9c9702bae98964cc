//! Where a task's processes run, and as whom. The task and the commands that are run inside it get the same.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::isolation::{Sandbox, join_network};
use super::protocol::{Containment, Program};
use super::tree;
use crate::cgroup::{Cgroup, Held, Limits};
use crate::sys::SingleThreaded;

/// How a process on the host differs from the usual.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adjustments {
    pub work_dir: Option<PathBuf>,
    pub oom_score_adj: Option<u16>,
    /// A network namespace to join.
    pub network: Option<PathBuf>,
    /// A control group to make and to join, by its name.
    #[serde(default)]
    pub cgroup: Option<(String, Limits)>,
}

pub(super) struct Surroundings<'a> {
    pub program: &'a Program,
    sandbox: Option<Sandbox>,
    /// Of a process on the host. A sandbox has its own.
    held: Option<Held>,
}

impl<'a> Surroundings<'a> {
    pub fn build(program: &'a Program) -> io::Result<Self> {
        let sandbox = match &program.containment {
            Containment::Isolated(isolation) => Some(Sandbox::build(program, isolation)?),
            _ => None,
        };
        let cgroup = match &program.containment {
            Containment::Adjusted(adjustments) => adjustments.cgroup.as_ref(),
            _ => None,
        };
        let held = cgroup.map(|(name, limits)| Cgroup::create(name, *limits)).transpose()?;
        Ok(Self { program, sandbox, held })
    }

    pub fn command(&self, name: &str, args: &[String]) -> io::Result<Command> {
        let mut command = Command::new(name);
        command.args(args).env_clear().envs(&self.program.env);
        if !self.program.cores.is_empty() {
            let cores = self.program.cores.clone();
            SingleThreaded::check()?.before_exec(&mut command, move |_| crate::hardware::pin_to(&cores));
        }
        if let Some(door) = self.sandbox.as_ref().map(Sandbox::door) {
            SingleThreaded::check()?.before_exec(&mut command, move |alone| door.enter(alone));
            return Ok(command);
        }
        command.current_dir(&self.program.work_dir);
        if let Containment::Adjusted(adjustments) = &self.program.containment {
            let Adjustments { work_dir, oom_score_adj, network, cgroup: _ } = Adjustments::clone(adjustments);
            let cgroup = self.held.as_ref().map(|held| held.cgroup.clone());
            command.current_dir(work_dir.as_ref().unwrap_or(&self.program.work_dir));
            SingleThreaded::check()?.before_exec(&mut command, move |_| {
                cgroup.iter().try_for_each(Cgroup::join)?;
                oom_score_adj.iter().try_for_each(|it| std::fs::write("/proc/self/oom_score_adj", it.to_string()))?;
                network.as_deref().map_or(Ok(()), join_network)
            });
        }
        if let Some(user) = &self.program.user {
            user.impersonate(&mut command);
        }
        Ok(command)
    }

    /// What to open for a terminal that the task can find by name.
    pub fn terminals(&self) -> PathBuf {
        self.sandbox.as_ref().map_or("/dev/ptmx".into(), |sandbox| sandbox.root().join("dev/pts/ptmx"))
    }

    pub fn kill_all(&self) -> io::Result<()> {
        if self.sandbox.as_ref().is_some_and(Sandbox::collapse) { Ok(()) } else { tree::kill_own_descendants() }
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.sandbox.as_ref().is_some_and(Sandbox::ran_out_of_memory)
            || self.held.as_ref().is_some_and(|held| held.cgroup.ran_out_of_memory())
    }
}
