//! The order in which a group's tasks start and stop.

use drover_model::job::{self, Hook, Lifecycle};
use serde::{Deserialize, Serialize};

use super::task::{Task, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    pub hook: Option<Hook>,
    pub sidecar: bool,
    pub leader: bool,
}

impl Part {
    pub fn of(task: &job::Task) -> Self {
        let sidecar = |Lifecycle { hook, sidecar }| sidecar && hook != Hook::Poststop;
        Self {
            hook: task.lifecycle.map(|it| it.hook),
            sidecar: task.lifecycle.is_some_and(sidecar),
            leader: task.leader,
        }
    }

    pub fn is_poststop(self) -> bool {
        self.hook == Some(Hook::Poststop)
    }

    /// Whether exit 0 is the end of it, where `batch` says so for the main tasks.
    pub fn runs_to_completion(self, batch: bool) -> bool {
        if self.hook.is_some() { !self.sidecar } else { batch }
    }

    fn start_rank(self) -> u8 {
        match self.hook {
            Some(Hook::Prestart) => 0,
            None => 1,
            Some(Hook::Poststart) => 2,
            Some(Hook::Poststop) => 3,
        }
    }

    /// The leader goes first, and sidecars last, so that a log shipper sees the others' last words.
    fn stop_rank(self) -> u8 {
        if self.leader { 0 } else { 1 + u8::from(self.sidecar) }
    }
}

/// Whether the tasks that come before this part have got far enough.
pub(super) fn may_start(part: Part, tasks: &[Task]) -> bool {
    let far_enough = |earlier: &Task| match earlier.part {
        _ if part.is_poststop() => earlier.verdict().is_some(),
        Part { hook: Some(_), sidecar: false, .. } => earlier.verdict() == Some(Verdict::Succeeded),
        _ => earlier.begun,
    };
    tasks.iter().filter(|task| task.part.start_rank() < part.start_rank()).all(far_enough)
}

pub(super) fn may_stop(part: Part, tasks: &[Task]) -> bool {
    !tasks.iter().any(|task| task.has_attempt() && task.part.stop_rank() < part.stop_rank())
}

pub(super) fn succeeded_leader(tasks: &[Task]) -> Option<&Task> {
    tasks.iter().find(|task| task.part.leader && task.verdict() == Some(Verdict::Succeeded))
}

/// Whether the group has done what it is for, so that stopping the rest interrupts nothing.
pub(super) fn work_is_done(tasks: &[Task]) -> bool {
    let mut work = tasks.iter().filter(|task| !task.part.sidecar && !task.part.is_poststop());
    work.all(|task| task.verdict() == Some(Verdict::Succeeded)) || succeeded_leader(tasks).is_some()
}
