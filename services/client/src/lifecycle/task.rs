//! One task of an allocation, from attempt to attempt.

use std::fmt;

use drover_model::job::{self, RestartPolicy};
use drover_model::{Failure, Name, Span, StopReason, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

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
    pub kill: Kill,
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

/// Why an allocation's tasks must stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Cause {
    Asked(StopReason),
    Unassigned,
    CutOff(Span),
    Timeout,
    SiblingFailed(Name),
    SiblingHalted(Name),
}

/// What the allocation knows that bears on how an attempt's end is judged.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub runs_to_completion: bool,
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
            kill: kill_of(spec),
            policy: spec.restart,
            window: Window::new(now),
        };
        task.note(now, TaskEventKind::Received, "The node received the task".into());
        task
    }

    /// A restart that is already scheduled keeps its time.
    pub fn update(&mut self, spec: &job::Task) {
        (self.policy, self.kill) = (spec.restart, kill_of(spec));
    }

    pub fn has_attempt(&self) -> bool {
        matches!(self.stage, Stage::Launching | Stage::Launched)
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
        if self.state.phase != TaskPhase::Running {
            (self.stage, self.state.phase, self.state.started_at) = (Stage::Launched, TaskPhase::Running, Some(at));
            self.note(at, TaskEventKind::Started, "The task started".into());
        }
    }

    /// Notes that the attempt is being asked to stop.
    pub fn stop(&mut self, cause: &Cause, now: Timestamp) {
        self.stopping = true;
        self.note_sibling(cause, now);
        let timeout = self.kill.timeout;
        let message = format!("Stopping because {cause}; it is killed if it has not exited in {timeout}");
        self.note(now, TaskEventKind::Killing { timeout }, message);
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
        self.state.phase = TaskPhase::Pending;
        match end {
            End::Exited(exit) => self.exited(exit, terms, rng),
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
    fn exited(&mut self, exit: Exit, terms: Terms, rng: &mut Rng) {
        let at = exit.exited_at;
        let (failure, message) = match exit.status {
            _ if exit.out_of_memory => (Failure::OutOfMemory, "Killed for using too much memory".into()),
            Status::Code(code) => (Failure::Exit(code), format!("Exit code {code}")),
            Status::Signal(signal) => (Failure::Signal(signal), format!("Ended by signal {signal}")),
        };
        self.note(at, terminated(exit.status, exit.out_of_memory), message);
        if terms.deadline.is_some_and(|deadline| exit.signalled_at.unwrap_or(at) >= deadline) {
            self.time_out(at);
        } else if exit.signalled_at.is_some() {
            self.note(at, TaskEventKind::Killed, "The task was stopped".into());
            self.finish(Verdict::Halted, at);
        } else if terms.runs_to_completion && failure == Failure::Exit(0) {
            self.finish(Verdict::Succeeded, at);
        } else {
            self.retry(failure, at, rng);
        }
    }

    fn not_started(&mut self, error: StartError, now: Timestamp, rng: &mut Rng) {
        let kind = if error.in_setup { TaskEventKind::SetupFailure } else { TaskEventKind::DriverFailure };
        self.note(now, kind, error.message);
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
        if let Cause::SiblingFailed(name) = cause {
            self.note(now, TaskEventKind::SiblingFailed, format!("Task {name:?} failed"));
        }
    }

    fn note(&mut self, time: Timestamp, kind: TaskEventKind, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let events = &mut self.state.events;
        if events.len() == TaskState::MAX_EVENTS {
            events.remove(0);
        }
        events.push(TaskEvent { time, kind, message });
    }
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

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked(reason) => reason.fmt(f),
            Self::Unassigned => f.write_str("the cluster no longer has it on this node"),
            Self::CutOff(span) => write!(f, "the node has not reached the cluster for {span}"),
            Self::Timeout => f.write_str("the allocation ran past its max_run_duration"),
            Self::SiblingFailed(name) => write!(f, "task {name:?} failed"),
            Self::SiblingHalted(name) => write!(f, "task {name:?} was stopped"),
        }
    }
}
