//! What an allocation makes of a [`Request`].

use drover_model::{Assignment, RestartMethod, TaskEventKind, Timestamp};

use super::Allocation;
use crate::lifecycle::request::Sequel;
use crate::lifecycle::task::{Stage, Task};
use crate::lifecycle::{Blame, Effect, Request, Tasks};

impl Allocation {
    /// What a rolling restart asks that it had not asked before. The assignment is stored together with what comes of
    /// these, so a crash neither loses nor repeats them.
    pub(in crate::lifecycle) fn new_restart(&self, assignment: &Assignment) -> Vec<Request> {
        let order = assignment.restart.as_ref().filter(|_| assignment.restart != self.assignment.restart);
        let why = || "It is its turn in a restart of the job".to_owned();
        let restart = |tasks| Request::Restart { tasks, blame: Blame::None, why: why() };
        match order.map(|order| &order.method) {
            Some(RestartMethod::RunningTasks) => vec![restart(Tasks::Running)],
            Some(RestartMethod::Tasks(names)) => names.iter().cloned().map(Tasks::Named).map(restart).collect(),
            Some(RestartMethod::AllTasks) => vec![Request::StartOver { why: why() }],
            Some(RestartMethod::Reschedule) | None => Vec::new(),
        }
    }

    pub(in crate::lifecycle) fn ask(&mut self, request: Request, now: Timestamp, out: &mut Vec<Effect>) {
        if let Request::Announce(services) = request {
            return self.announce(services);
        }
        let winding_down = self.withdrawn_at.is_some() || self.stop.is_some();
        let mut heeded = false;
        for position in 0..self.tasks.len() {
            let (attempt, task) = (self.attempt(position), &mut self.tasks[position]);
            let (kind, message) = match &request {
                Request::Note { task: name, kind, message } if task.state.name == *name && is_news(task, message) => {
                    (*kind, message)
                }
                Request::Signal { tasks, signal, why } if tasks.include(task) && task.is_running() => {
                    out.push(Effect::Signal(attempt, *signal));
                    (TaskEventKind::Signaling, why)
                }
                Request::Restart { tasks, blame, why } if tasks.include(task) && !winding_down => {
                    let sequel = match (blame, task.stage) {
                        (Blame::Unhealthy, _) if task.is_running() && task.sequel.is_none() => Sequel::RestartUnhealthy,
                        (Blame::None, _) if task.is_running() => Sequel::Restart,
                        // It need not wait out the rest of its delay.
                        (Blame::None, Stage::Waiting { due }) if due > now => Sequel::Restart,
                        _ => continue,
                    };
                    task.interrupt(sequel, now);
                    (TaskEventKind::RestartSignaled, why)
                }
                Request::StartOver { why } if !winding_down && !task.part.is_poststop() && !task.state.failed => {
                    task.interrupt(Sequel::StartOver, now);
                    (TaskEventKind::RestartSignaled, why)
                }
                Request::Abort { task: name, why } if task.state.name == *name && task.verdict().is_none() => {
                    task.interrupt(Sequel::Abort, now);
                    (TaskEventKind::Killing { timeout: task.kill.timeout }, why)
                }
                _ => continue,
            };
            task.note(now, kind, message.clone());
            heeded = true;
        }
        self.sequence += u64::from(heeded);
    }
}

/// A watcher that starts again with the client may say again what it last said.
fn is_news(task: &Task, message: &str) -> bool {
    task.verdict().is_none() && task.state.events.last().is_none_or(|last| last.message != message)
}

impl Tasks {
    fn include(&self, task: &Task) -> bool {
        match self {
            Self::Running => task.is_running(),
            Self::Named(name) => task.state.name == *name,
        }
    }
}
