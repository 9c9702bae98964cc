//! An allocation that has not ended: its tasks, and what binds them together.

mod requests;
mod services;
mod settle;

use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    AllocId, AllocReport, Announcement, Assignment, Epoch, Progress, Span, Spec, SpecId, StopReason, TaskState,
    Timestamp,
};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::task::{Stage, Task, Terms, Verdict};
use super::{AttemptId, Effect, End, Kill, Launch, Observation, TaskView, View, order};

/// Specifications are named for indexes, which mean nothing outside their epoch.
pub(super) type SpecKey = (Epoch, SpecId);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    assignment: Assignment,
    /// The epoch that last assigned it. No other can stop it by leaving it out.
    epoch: Epoch,
    spec: SpecKey,
    batch: bool,
    max_run_duration: Option<Span>,
    stop_on_client_after: Option<Span>,
    shutdown_delay: Span,
    fixtures: Fixtures,
    tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    services: Option<Arc<Announcement>>,
    first_start: Option<Timestamp>,
    stop: Option<Cause>,
    /// When its tasks first had cause to stop, from which its `shutdown_delay` counts.
    withdrawn_at: Option<Timestamp>,
    /// The machine has rebooted. Nothing starts until the cluster says that it still wants this here.
    unconfirmed: bool,
    sequence: u64,
}

/// What its tasks share that holds the node's ports, and so must be gone before its end is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Fixtures {
    None,
    Standing,
    Going,
}

impl Allocation {
    /// `None` if the specification lacks the assigned group.
    pub(super) fn new(assignment: &Assignment, epoch: Epoch, spec: &Spec, now: Timestamp) -> Option<Self> {
        let group = spec.job.group(&assignment.group)?;
        let own_network = group.own_network().is_some();
        Some(Self {
            assignment: assignment.clone(),
            epoch,
            spec: (epoch, spec.id),
            batch: spec.job.kind.runs_to_completion(),
            max_run_duration: group.max_run_duration,
            stop_on_client_after: group.disconnect.stop_on_client_after,
            shutdown_delay: group.shutdown_delay,
            fixtures: if own_network { Fixtures::Standing } else { Fixtures::None },
            tasks: group.tasks.iter().map(|task| Task::new(task, now)).collect(),
            services: None,
            first_start: None,
            stop: assignment.stop.map(Cause::Asked),
            withdrawn_at: None,
            unconfirmed: false,
            sequence: 1,
        })
    }

    /// Whether a replacement may come for its ephemeral disk.
    pub(super) fn leaves_disk(&self, spec: &Spec) -> bool {
        let is_last = matches!(self.assignment.stop, Some(StopReason::JobStopped | StopReason::ScaledDown))
            || (self.batch && self.progress() == Progress::Succeeded);
        !is_last && spec.job.group(&self.assignment.group).is_some_and(|group| group.ephemeral_disk.is_handed_on())
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn spec(&self) -> SpecKey {
        self.spec
    }

    pub(super) fn sequence(&self) -> u64 {
        self.sequence
    }

    pub(super) fn id(&self) -> AllocId {
        self.assignment.id
    }

    pub(super) fn minds_silence(&self) -> bool {
        self.stop_on_client_after.is_some()
    }

    pub(super) fn task_states(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks.iter().map(|task| &task.state)
    }

    /// The attempts that may have processes.
    pub(super) fn attempts(&self) -> impl Iterator<Item = (AttemptId, &Kill)> {
        let tasks = self.tasks.iter().enumerate().filter(|(_, task)| task.has_attempt());
        tasks.map(|(position, task)| (self.attempt(position), &task.kill))
    }

    pub(super) fn view(&self, spec: &Arc<Spec>) -> View {
        let (serving, services) = (self.withdrawn_at.is_none(), self.services.clone());
        let tasks = self.tasks.iter().enumerate().map(|(position, task)| TaskView {
            name: task.state.name.clone(),
            phase: task.state.phase,
            attempt: self.attempt(position),
            started_at: task.state.started_at,
            serving: self.serves(task),
        });
        View { assignment: self.assignment.clone(), spec: spec.clone(), serving, tasks: tasks.collect(), services }
    }

    pub(super) fn report(&self) -> AllocReport {
        let tasks = self.task_states().cloned().collect();
        AllocReport {
            id: self.id(),
            sequence: self.sequence,
            progress: self.progress(),
            services: self.services.clone(),
            tasks,
        }
    }

    pub(super) fn progress(&self) -> Progress {
        if self.fixtures != Fixtures::None || self.tasks.iter().any(|task| task.verdict().is_none()) {
            // Between its last task and what follows that, it has not gone back to starting.
            let closing = self.withdrawn_at.is_some() && self.first_start.is_some();
            return if closing || self.tasks.iter().any(Task::is_running) {
                Progress::Running
            } else {
                Progress::Starting
            };
        }
        let failed_poststop = || self.tasks.iter().find(|task| task.state.failed);
        match self.culprit().or_else(failed_poststop).and_then(Task::verdict) {
            Some(Verdict::Failed(failure)) => Progress::Failed(failure),
            Some(Verdict::Halted) => Progress::Halted,
            Some(Verdict::Succeeded) | None => Progress::Succeeded,
        }
    }

    /// Of all but poststop tasks, the one that failed first, or else one that was halted with work left to do.
    fn culprit(&self) -> Option<&Task> {
        let tasks = || self.tasks.iter().filter(|task| !task.part.is_poststop());
        let halted = || tasks().find(|task| task.verdict() == Some(Verdict::Halted));
        let failed = tasks().filter(|task| task.state.failed).min_by_key(|task| task.state.finished_at);
        failed.or_else(|| halted().filter(|_| !order::work_is_done(&self.tasks)))
    }

    /// Whether this assignment says nothing new.
    pub(super) fn knows(&self, assignment: &Assignment, epoch: Epoch) -> bool {
        self.epoch == epoch && !self.unconfirmed && self.assignment == *assignment
    }

    pub(super) fn reassign(&mut self, assignment: &Assignment, epoch: Epoch, spec: Option<&Spec>) {
        (self.assignment, self.epoch, self.unconfirmed) = (assignment.clone(), epoch, false);
        if let Some(reason) = assignment.stop {
            self.stop(Cause::Asked(reason));
        }
        if let Some(spec) = spec
            && let Some(group) = spec.job.group(&assignment.group)
            && self.task_states().all(|state| group.task(&state.name).is_some())
        {
            self.spec = (epoch, spec.id);
            self.update(group);
        }
    }

    fn update(&mut self, group: &Group) {
        self.max_run_duration = group.max_run_duration;
        self.stop_on_client_after = group.disconnect.stop_on_client_after;
        self.shutdown_delay = group.shutdown_delay;
        for task in &mut self.tasks {
            if let Some(spec) = group.task(&task.state.name) {
                task.update(spec);
            }
        }
    }

    /// The first cause stands, and a stop is never taken back.
    pub(super) fn stop(&mut self, cause: Cause) {
        self.stop.get_or_insert(cause);
    }

    /// Whether the attempt is its task's current one. News of any other is old.
    pub(super) fn awaits(&self, attempt: AttemptId) -> bool {
        self.tasks.get(attempt.task).is_some_and(|task| task.has_attempt() && task.attempt == attempt.number)
    }

    /// Takes in news of an attempt that it [awaits](Self::awaits).
    pub(super) fn observe(&mut self, attempt: AttemptId, seen: Observation, now: Timestamp, rng: &mut Rng) {
        let started_at = match &seen {
            Observation::Started(at) => Some(*at),
            Observation::Ended(End::Exited(exit)) => Some(exit.started_at),
            Observation::Ended(_) => None,
        };
        if let Some(at) = started_at {
            self.first_start = Some(self.first_start.map_or(at, |first| first.min(at)));
            self.tasks[attempt.task].started(at);
        }
        if let Observation::Ended(end) = seen {
            let terms = Terms { batch: self.batch, deadline: self.deadline() };
            self.tasks[attempt.task].ended(end, terms, now, rng);
        }
        self.sequence += 1;
    }

    pub(super) fn dismantled(&mut self) {
        if self.fixtures == Fixtures::Going {
            self.fixtures = Fixtures::None;
            self.sequence += 1;
        }
    }

    /// A launch from before the reboot may have run without leaving a trace, so none is repeated.
    pub(super) fn rebooted(&mut self) {
        self.unconfirmed = true;
        for task in self.tasks.iter_mut().filter(|task| task.has_attempt()) {
            task.stage = Stage::Launched;
        }
    }

    /// Asks again for everything that was asked for before a crash.
    pub(super) fn resume(&self, spec: &Arc<Spec>, effects: &mut Vec<Effect>) {
        for (attempt, kill) in self.attempts() {
            let task = &self.tasks[attempt.task];
            match task.stage {
                Stage::Launching if task.stopping => {}
                Stage::Launching => effects.push(self.run(attempt.task, spec)),
                _ => effects.push(Effect::Adopt(attempt)),
            }
            if task.stopping {
                effects.push(Effect::Stop(attempt, kill.clone()));
            }
        }
        effects.extend((self.fixtures == Fixtures::Going).then_some(Effect::Dismantle(self.id())));
    }

    fn deadline(&self) -> Option<Timestamp> {
        Some(self.first_start? + self.max_run_duration?)
    }

    fn attempt(&self, position: usize) -> AttemptId {
        AttemptId { alloc: self.id(), task: position, number: self.tasks[position].attempt }
    }

    fn run(&self, position: usize, spec: &Arc<Spec>) -> Effect {
        let state = &self.tasks[position].state;
        Effect::Run(Launch {
            attempt: self.attempt(position),
            task: state.name.clone(),
            first: state.started_at.is_none(),
            assignment: self.assignment.clone(),
            spec: spec.clone(),
        })
    }
}
