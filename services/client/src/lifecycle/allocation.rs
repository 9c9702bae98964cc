//! An allocation that has not ended: its tasks, and what binds them together.

use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    AllocId, AllocReport, Assignment, Epoch, Progress, Span, Spec, SpecId, TaskPhase, TaskState, Timestamp,
};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::task::{Cause, Stage, Task, Terms, Verdict};
use super::{AttemptId, Effect, End, Kill, Launch, Observation};

/// Specifications are named for indexes, which mean nothing outside their epoch.
pub(super) type SpecKey = (Epoch, SpecId);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    assignment: Assignment,
    /// The epoch that last assigned it. No other can stop it by leaving it out.
    epoch: Epoch,
    spec: SpecKey,
    runs_to_completion: bool,
    max_run_duration: Option<Span>,
    stop_on_client_after: Option<Span>,
    tasks: Vec<Task>,
    first_start: Option<Timestamp>,
    stop: Option<Cause>,
    /// The machine has rebooted. Nothing starts until the cluster says that it still wants this here.
    unconfirmed: bool,
    sequence: u64,
}

impl Allocation {
    /// `None` if the specification lacks the assigned group.
    pub(super) fn new(assignment: &Assignment, epoch: Epoch, spec: &Spec, now: Timestamp) -> Option<Self> {
        let group = spec.job.group(&assignment.group)?;
        Some(Self {
            assignment: assignment.clone(),
            epoch,
            spec: (epoch, spec.id),
            runs_to_completion: spec.job.kind.runs_to_completion(),
            max_run_duration: group.max_run_duration,
            stop_on_client_after: group.disconnect.stop_on_client_after,
            tasks: group.tasks.iter().map(|task| Task::new(task, now)).collect(),
            first_start: None,
            stop: assignment.stop.map(Cause::Asked),
            unconfirmed: false,
            sequence: 1,
        })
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

    pub(super) fn report(&self) -> AllocReport {
        let tasks = self.task_states().cloned().collect();
        AllocReport { id: self.id(), sequence: self.sequence, progress: self.progress(), tasks }
    }

    pub(super) fn progress(&self) -> Progress {
        if self.tasks.iter().any(|task| task.verdict().is_none()) {
            let running = self.task_states().any(|state| state.phase == TaskPhase::Running);
            return if running { Progress::Running } else { Progress::Starting };
        }
        match self.culprit().and_then(Task::verdict) {
            Some(Verdict::Failed(failure)) => Progress::Failed(failure),
            Some(Verdict::Halted) => Progress::Halted,
            Some(Verdict::Succeeded) | None => Progress::Succeeded,
        }
    }

    /// The task that failed first, or else one that was halted.
    fn culprit(&self) -> Option<&Task> {
        let failed = self.tasks.iter().filter(|task| task.state.failed).min_by_key(|task| task.state.finished_at);
        failed.or_else(|| self.tasks.iter().find(|task| task.verdict() == Some(Verdict::Halted)))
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
            let terms = Terms { runs_to_completion: self.runs_to_completion, deadline: self.deadline() };
            self.tasks[attempt.task].ended(end, terms, now, rng);
        }
        self.sequence += 1;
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
    }

    /// Starts what is due and stops what must stop. The cluster has been silent since `silent_from`, if that is past.
    pub(super) fn settle(&mut self, spec: &Arc<Spec>, silent_from: Timestamp, now: Timestamp, out: &mut Vec<Effect>) {
        if let Some(patience) = self.stop_on_client_after.filter(|&patience| now >= silent_from + patience) {
            self.stop(Cause::CutOff(patience));
        }
        let cause = self.cause_to_stop(now);
        for position in 0..self.tasks.len() {
            let (attempt, task) = (self.attempt(position), &mut self.tasks[position]);
            match (task.stage, &cause) {
                (Stage::Waiting { .. }, Some(cause)) => task.abandon(cause, now),
                (Stage::Waiting { due }, None) if due <= now && !self.unconfirmed => {
                    task.launch(now);
                    out.push(self.run(position, spec));
                    if attempt.number == 0 {
                        // A first launch changes nothing that is reported.
                        continue;
                    }
                }
                (Stage::Launching | Stage::Launched, Some(cause)) if !task.stopping => {
                    task.stop(cause, now);
                    out.push(Effect::Stop(attempt, task.kill.clone()));
                }
                _ => continue,
            }
            self.sequence += 1;
        }
    }

    /// When [`Self::settle`] will next have something to do, if nothing else happens.
    pub(super) fn next_wake(&self, silent_from: Timestamp) -> Option<Timestamp> {
        let restarts = self.tasks.iter().filter_map(|task| match task.stage {
            Stage::Waiting { due } if !self.unconfirmed => Some(due),
            _ => None,
        });
        let stoppable = |task: &Task| task.verdict().is_none() && !(task.has_attempt() && task.stopping);
        let cut_off = self.stop_on_client_after.map(|patience| silent_from + patience);
        let stops = self.deadline().into_iter().chain(cut_off).filter(|_| self.tasks.iter().any(stoppable));
        restarts.chain(stops).min()
    }

    fn cause_to_stop(&self, now: Timestamp) -> Option<Cause> {
        let timeout = || self.deadline().is_some_and(|deadline| now >= deadline).then_some(Cause::Timeout);
        let sibling = || {
            let TaskState { name, failed, .. } = &self.culprit()?.state;
            Some(if *failed { Cause::SiblingFailed(name.clone()) } else { Cause::SiblingHalted(name.clone()) })
        };
        self.stop.clone().or_else(timeout).or_else(sibling)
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
