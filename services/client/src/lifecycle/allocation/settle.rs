//! Starting what is due and stopping what must stop, each in its turn.

use std::sync::Arc;

use drover_model::{Span, Spec, TaskEventKind, TaskState, Timestamp};

use super::{Allocation, Fixtures};
use crate::lifecycle::cause::Cause;
use crate::lifecycle::request::Sequel;
use crate::lifecycle::task::{Stage, Task};
use crate::lifecycle::{Effect, order};

/// How long after its allocation was asked to stop a poststop task may hold up whatever waits for the room.
const MAX_POSTSTOP: Span = Span::hours(1);

/// What must stop at this moment, and why.
struct Halt {
    cause: Cause,
    /// A promise about time rests on it, so nothing waits for its turn or a delay, and no poststop task runs.
    urgent: bool,
}

impl Allocation {
    /// The cluster has been silent since `silent_from`, if that is past.
    pub(in crate::lifecycle) fn settle(
        &mut self,
        spec: &Arc<Spec>,
        silent_from: Timestamp,
        now: Timestamp,
        out: &mut Vec<Effect>,
    ) {
        let cut_off = self.stop_on_client_after.filter(|&patience| now >= silent_from + patience).map(Cause::CutOff);
        if let Some(cause) = &cut_off {
            self.stop(cause.clone());
        }
        let urgent = cut_off.or_else(|| self.deadline().filter(|&deadline| now >= deadline).map(|_| Cause::Timeout));
        let halt = self.cause_to_stop(now).map(|cause| Halt { cause, urgent: urgent.is_some() });
        if let Some(halt) = &halt {
            self.withdraw(halt, now);
        }
        let (poststop, others): (Vec<_>, _) = (0..self.tasks.len()).partition(|&at| self.tasks[at].part.is_poststop());
        for position in others {
            self.settle_task(position, halt.as_ref(), spec, now, out);
        }
        let halt = self.halt_for_poststop(urgent, now);
        for position in poststop {
            self.settle_task(position, halt.as_ref(), spec, now, out);
        }
        self.announce(self.services.clone());
        if self.fixtures == Fixtures::Standing && self.tasks.iter().all(|task| task.verdict().is_some()) {
            self.fixtures = Fixtures::Going;
            self.sequence += 1;
            out.push(Effect::Dismantle(self.id()));
        }
    }

    /// When [`Self::settle`] will next have something to do, if nothing else happens.
    pub(in crate::lifecycle) fn next_wake(&self, silent_from: Timestamp) -> Option<Timestamp> {
        let own_times = self.tasks.iter().filter_map(|task| match task.stage {
            Stage::Waiting { due } => self.may_start(task).then_some(due),
            Stage::Done(_) => None,
            _ if task.stopping => None,
            _ if self.withdrawn_at.is_none() || task.part.is_poststop() => task.leaves_at,
            _ => self.turn_to_stop(task).max(task.leaves_at).filter(|_| order::may_stop(task.part, &self.tasks)),
        });
        let stoppable = |task: &&Task| task.verdict().is_none() && !(task.has_attempt() && task.stopping);
        let mut stoppable = self.tasks.iter().filter(stoppable).peekable();
        let cut_off = self.stop_on_client_after.map(|patience| silent_from + patience);
        let urgent = self.deadline().into_iter().chain(cut_off).min().filter(|_| stoppable.peek().is_some());
        let overstay = self.poststop_deadline().filter(|_| stoppable.any(|task| task.part.is_poststop()));
        own_times.chain(urgent).chain(overstay).min()
    }

    fn settle_task(&mut self, at: usize, halt: Option<&Halt>, spec: &Arc<Spec>, now: Timestamp, out: &mut Vec<Effect>) {
        let (attempt, task) = (self.attempt(at), &self.tasks[at]);
        match (task.stage, halt) {
            (Stage::Waiting { .. }, Some(halt)) => self.tasks[at].abandon(&halt.cause, now),
            (Stage::Waiting { due }, None) if due <= now && self.may_start(task) => {
                self.tasks[at].launch(now);
                out.push(self.run(at, spec));
                if attempt.number == 0 {
                    // A first launch changes nothing that is reported.
                    return;
                }
            }
            (Stage::Launching | Stage::Launched, _) if !task.stopping && (halt.is_some() || task.sequel.is_some()) => {
                if !halt.is_some_and(|halt| halt.urgent) && !self.has_waited(at, halt.is_some(), now) {
                    return;
                }
                self.tasks[at].stop(halt.map(|halt| &halt.cause), now);
                out.push(Effect::Stop(attempt, self.tasks[at].kill.clone()));
            }
            _ => return,
        }
        self.sequence += 1;
    }

    /// Whether a task that is to stop has had its turn come, if all are stopping, and has waited out its delay.
    fn has_waited(&mut self, at: usize, all_stop: bool, now: Timestamp) -> bool {
        let task = &self.tasks[at];
        if all_stop && (self.turn_to_stop(task) > Some(now) || !order::may_stop(task.part, &self.tasks)) {
            return false;
        }
        if !self.assignment.no_shutdown_delay && self.tasks[at].begin_leaving(now) {
            self.sequence += 1;
        }
        self.assignment.no_shutdown_delay || self.tasks[at].leaves_at.is_none_or(|leaves_at| leaves_at <= now)
    }

    /// The end of the group's `shutdown_delay`, which is only for tasks that may have callers.
    fn turn_to_stop(&self, task: &Task) -> Option<Timestamp> {
        let delayed = task.is_running() && !self.assignment.no_shutdown_delay;
        Some(self.withdrawn_at? + if delayed { self.shutdown_delay } else { Span::ZERO })
    }

    fn may_start(&self, task: &Task) -> bool {
        let starting_over = self.tasks.iter().any(|task| task.sequel == Some(Sequel::StartOver));
        !self.unconfirmed && !starting_over && order::may_start(task.part, &self.tasks)
    }

    fn withdraw(&mut self, halt: &Halt, now: Timestamp) {
        if self.withdrawn_at.is_some() {
            return;
        }
        self.withdrawn_at = Some(now);
        self.sequence += 1;
        let delay = self.shutdown_delay;
        let delayed = delay > Span::ZERO && !halt.urgent && !self.assignment.no_shutdown_delay;
        for task in &mut self.tasks {
            task.sequel.take_if(|sequel| *sequel != Sequel::Abort);
            if delayed && task.is_running() && !task.stopping {
                let message = format!("Waiting out the group's shutdown_delay of {delay}");
                task.note(now, TaskEventKind::ShutdownDelay, message);
            }
        }
    }

    fn cause_to_stop(&self, now: Timestamp) -> Option<Cause> {
        let timeout = || self.deadline().is_some_and(|deadline| now >= deadline).then_some(Cause::Timeout);
        let sibling = || {
            let TaskState { name, failed, .. } = &self.culprit()?.state;
            Some(if *failed { Cause::SiblingFailed(name.clone()) } else { Cause::SiblingHalted(name.clone()) })
        };
        let leader = || order::succeeded_leader(&self.tasks).map(|task| Cause::LeaderEnded(task.state.name.clone()));
        let done = || order::work_is_done(&self.tasks).then_some(Cause::WorkDone);
        self.stop.clone().or_else(timeout).or_else(sibling).or_else(leader).or_else(done)
    }

    /// Poststop tasks run however the others ended, unless there is nothing to clean up after, or no time to.
    fn halt_for_poststop(&self, urgent: Option<Cause>, now: Timestamp) -> Option<Halt> {
        let untouched = self.tasks.iter().all(|task| task.attempt == 0);
        let moot = || self.stop.clone().filter(|cause| untouched || matches!(cause, Cause::CutOff(_)));
        let overstayed = || self.poststop_deadline().filter(|&at| now >= at).map(|_| Cause::Overstayed(MAX_POSTSTOP));
        urgent.or_else(moot).or_else(overstayed).map(|cause| Halt { cause, urgent: true })
    }

    fn poststop_deadline(&self) -> Option<Timestamp> {
        self.stop.as_ref().and(self.withdrawn_at).map(|at| at + MAX_POSTSTOP)
    }
}
