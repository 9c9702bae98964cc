//! One task of an allocation, from attempt to attempt.

use drover_model::job::{self, RestartMode, RestartPolicy};
use drover_model::{Failure, Span, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::order::Part;
use super::request::Sequel;
use super::restart::{Decision, Window};
use super::{End, Exit, Kill, Loss, StartError, Status};

/// Error messages may quote a job's own text, of any length.
const MAX_MESSAGE_BYTES: usize = 1024;
const SIGKILL: i32 = 9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Task {
    pub state: TaskState,
    pub stage: Stage,
    /// The number of the latest attempt.
    pub attempt: u64,
    /// The latest attempt has been asked to stop.
    pub stopping: bool,
    /// When the latest attempt will be asked to stop, once its `shutdown_delay` is under way.
    pub leaves_at: Option<Timestamp>,
    pub sequel: Option<Sequel>,
    /// It has started since the group last began, so later tasks need not wait for it.
    pub begun: bool,
    pub part: Part,
    pub kill: Kill,
    shutdown_delay: Span,
    policy: RestartPolicy,
    window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    Waiting {
        due: Timestamp,
    },
    /// The attempt may not have begun, so it is asked for again after a crash.
    Launching,
    /// The attempt must not be asked for again.
    Launched,
    Done(Verdict),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Verdict {
    Succeeded,
    Failed(Failure),
    Halted,
}

/// What the allocation knows that bears on how an attempt's end is judged.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub batch: bool,
    pub deadline: Option<Timestamp>,
}

impl Task {
    pub fn new(spec: &job::Task, now: Timestamp) -> Self {
        let state = TaskState {
            name: spec.name.clone(),
            phase: TaskPhase::Pending,
            failed: false,
            restarts: 0,
            last_restart: None,
            started_at: None,
            finished_at: None,
            events: Vec::new(),
        };
        let mut task = Self {
            state,
            stage: Stage::Waiting { due: Timestamp::default() },
            attempt: 0,
            stopping: false,
            leaves_at: None,
            sequel: None,
            begun: false,
            part: Part::of(spec),
            kill: kill_of(spec),
            shutdown_delay: spec.shutdown_delay,
            policy: policy_of(spec),
            window: Window::new(now),
        };
        task.note(now, TaskEventKind::Received, "The node received the task".into());
        task
    }

    /// A restart that is already scheduled keeps its time.
    pub fn update(&mut self, spec: &job::Task) {
        (self.policy, self.kill) = (policy_of(spec), kill_of(spec));
        (self.part, self.shutdown_delay) = (Part::of(spec), spec.shutdown_delay);
    }

    pub fn has_attempt(&self) -> bool {
        matches!(self.stage, Stage::Launching | Stage::Launched)
    }

    pub fn is_running(&self) -> bool {
        self.state.phase == TaskPhase::Running
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match self.stage {
            Stage::Done(verdict) => Some(verdict),
            _ => None,
        }
    }

    pub fn launch(&mut self, now: Timestamp) {
        if self.attempt > 0 {
            self.state.restarts += 1;
            self.state.last_restart = Some(now);
        }
        self.attempt += 1;
        (self.stage, self.stopping) = (Stage::Launching, false);
    }

    pub fn started(&mut self, at: Timestamp) {
        if !self.is_running() {
            (self.stage, self.state.phase, self.state.started_at) = (Stage::Launched, TaskPhase::Running, Some(at));
            self.begun = self.sequel != Some(Sequel::StartOver);
            self.note(at, TaskEventKind::Started, "The task started".into());
        }
    }

    /// Begins the `shutdown_delay`, if there is one to wait out and it has not begun. Returns whether it did.
    pub fn begin_leaving(&mut self, now: Timestamp) -> bool {
        let delay = self.shutdown_delay;
        let begins = delay > Span::ZERO && self.is_running() && self.leaves_at.is_none();
        if begins {
            self.leaves_at = Some(now + delay);
            self.note(now, TaskEventKind::ShutdownDelay, format!("Waiting out the task's shutdown_delay of {delay}"));
        }
        begins
    }

    /// Notes that the attempt is being asked to stop. Without a cause, that is for its sequel.
    pub fn stop(&mut self, cause: Option<&Cause>, now: Timestamp) {
        self.stopping = true;
        let Some(cause) = cause else { return };
        self.note_sibling(cause, now);
        let timeout = self.kill.timeout;
        let message = format!("Stopping because {cause}; it is killed if it has not exited in {timeout}");
        self.note(now, TaskEventKind::Killing { timeout }, message);
    }

    /// Has the attempt stopped, and `sequel` follow. A task that has no attempt goes straight to that.
    pub fn interrupt(&mut self, sequel: Sequel, now: Timestamp) {
        self.begun &= sequel != Sequel::StartOver;
        match (self.stage, sequel) {
            (Stage::Launching | Stage::Launched, _) => self.sequel = self.sequel.max(Some(sequel)),
            (_, Sequel::Abort) => self.finish(Verdict::Failed(Failure::Aborted), now),
            _ => {
                self.stage = Stage::Waiting { due: now };
                (self.state.phase, self.state.finished_at) = (TaskPhase::Pending, None);
            }
        }
    }

    /// Ends a task that is between attempts.
    pub fn abandon(&mut self, cause: &Cause, now: Timestamp) {
        if *cause == Cause::Timeout {
            return self.time_out(now);
        }
        self.note_sibling(cause, now);
        self.note(now, TaskEventKind::Killed, format!("It will not be started, because {cause}"));
        self.finish(Verdict::Halted, now);
    }

    pub fn ended(&mut self, end: End, terms: Terms, now: Timestamp, rng: &mut Rng) {
        (self.state.phase, self.leaves_at) = (TaskPhase::Pending, None);
        let sequel = self.sequel.take();
        match end {
            End::Exited(exit) => self.exited(exit, terms, sequel, rng),
            _ if sequel == Some(Sequel::Abort) => self.finish(Verdict::Failed(Failure::Aborted), now),
            End::NotStarted(error) => self.not_started(error, now, rng),
            // The allocation knows why it was stopped, and settles it as it does any task that waits.
            End::Cancelled => self.stage = Stage::Waiting { due: now },
            End::Vanished(loss) => {
                let message = match loss {
                    Loss::SupervisorKilled => "Its supervisor was killed, so what was left of the task was killed too",
                    Loss::Reboot => "The machine restarted under it",
                };
                self.note(now, terminated(Status::Signal(SIGKILL), false), message.into());
                self.retry(Failure::Signal(SIGKILL), now, rng);
            }
        }
    }

    /// Goes by the recorded times alone, so that it does not matter how late the news is.
    fn exited(&mut self, exit: Exit, terms: Terms, sequel: Option<Sequel>, rng: &mut Rng) {
        let at = exit.exited_at;
        let (failure, message) = match exit.status {
            _ if exit.out_of_memory => (Failure::OutOfMemory, "Killed for using too much memory".into()),
            Status::Code(code) => (Failure::Exit(code), format!("Exit code {code}")),
            Status::Signal(signal) => (Failure::Signal(signal), format!("Ended by signal {signal}")),
        };
        self.note(at, terminated(exit.status, exit.out_of_memory), message);
        if terms.deadline.is_some_and(|deadline| exit.signalled_at.unwrap_or(at) >= deadline) {
            self.time_out(at);
        } else if exit.signalled_at.is_some() || sequel == Some(Sequel::StartOver) {
            self.stopped(sequel, at, rng);
        } else if self.part.runs_to_completion(terms.batch) && failure == Failure::Exit(0) {
            self.finish(Verdict::Succeeded, at);
        } else {
            self.retry(failure, at, rng);
        }
    }

    fn stopped(&mut self, sequel: Option<Sequel>, at: Timestamp, rng: &mut Rng) {
        match sequel {
            Some(Sequel::RestartUnhealthy) => self.retry(Failure::Unhealthy, at, rng),
            Some(Sequel::Restart | Sequel::StartOver) => {
                self.stage = Stage::Waiting { due: at };
                self.note(at, TaskEventKind::Restarting { delay: Span::ZERO }, "Restarting, as asked".into());
            }
            Some(Sequel::Abort) | None => {
                self.note(at, TaskEventKind::Killed, "The task was stopped".into());
                self.finish(sequel.map_or(Verdict::Halted, |_| Verdict::Failed(Failure::Aborted)), at);
            }
        }
    }

    fn not_started(&mut self, error: StartError, now: Timestamp, rng: &mut Rng) {
        self.note(now, error.kind, error.message);
        if error.permanent {
            self.give_up(Failure::StartError, now, "Trying again would not help".into());
        } else {
            self.retry(Failure::StartError, now, rng);
        }
    }

    fn retry(&mut self, failure: Failure, at: Timestamp, rng: &mut Rng) {
        let RestartPolicy { attempts, interval, .. } = self.policy;
        let spent = format!("the limit of {attempts} in {interval} is reached");
        let (due, standing) = match self.window.decide(self.policy, at, rng) {
            Decision::Restart { due, nth } => (due, format!("restart {nth} of {attempts} in {interval}")),
            Decision::Pause { due } => (due, spent),
            Decision::GiveUp if attempts == 0 => {
                return self.give_up(failure, at, "Its policy allows no restarts".into());
            }
            Decision::GiveUp => return self.give_up(failure, at, format!("Not restarting after {failure}: {spent}")),
        };
        self.stage = Stage::Waiting { due };
        let delay = due.since(at);
        let rounded = Span::millis(delay.0 / Span::millis(1).0);
        let second = Timestamp::from_unix_seconds(due.unix_seconds());
        let message = format!("Restarting in {rounded}, at {second}, after {failure}: {standing}");
        self.note(at, TaskEventKind::Restarting { delay }, message);
    }

    fn give_up(&mut self, failure: Failure, at: Timestamp, why: String) {
        self.note(at, TaskEventKind::NotRestarting, why);
        self.finish(Verdict::Failed(failure), at);
    }

    fn time_out(&mut self, at: Timestamp) {
        self.note(at, TaskEventKind::TimedOut, "The allocation ran past its max_run_duration".into());
        self.finish(Verdict::Failed(Failure::Timeout), at);
    }

    fn finish(&mut self, verdict: Verdict, at: Timestamp) {
        self.stage = Stage::Done(verdict);
        self.state.phase = TaskPhase::Dead;
        self.state.failed = matches!(verdict, Verdict::Failed(_));
        self.state.finished_at = Some(at);
    }

    fn note_sibling(&mut self, cause: &Cause, now: Timestamp) {
        let (kind, message) = match cause {
            Cause::SiblingFailed(name) => (TaskEventKind::SiblingFailed, format!("Task {name:?} failed")),
            Cause::LeaderEnded(name) => (TaskEventKind::LeaderDead, format!("The leader, {name:?}, has ended")),
            Cause::WorkDone => (TaskEventKind::MainDead, "The main tasks have ended".into()),
            _ => return,
        };
        self.note(now, kind, message);
    }

    pub fn note(&mut self, time: Timestamp, kind: TaskEventKind, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let events = &mut self.state.events;
        if events.len() == TaskState::MAX_EVENTS {
            events.remove(0);
        }
        events.push(TaskEvent { time, kind, message });
    }
}

/// A poststop task that paused and went on for ever would keep its allocation from ending.
fn policy_of(spec: &job::Task) -> RestartPolicy {
    if Part::of(spec).is_poststop() { RestartPolicy { mode: RestartMode::Fail, ..spec.restart } } else { spec.restart }
}

fn kill_of(spec: &job::Task) -> Kill {
    Kill { signal: spec.kill_signal.clone(), timeout: spec.kill_timeout }
}

fn terminated(status: Status, out_of_memory: bool) -> TaskEventKind {
    let (exit_code, signal) = match status {
        Status::Code(code) => (code, None),
        // As a shell reports it.
        Status::Signal(signal) => (signal.saturating_add(128), Some(signal)),
    };
    TaskEventKind::Terminated { exit_code, signal, out_of_memory }
}
