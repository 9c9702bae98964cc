//! One run of one task, and what can be learnt about it. Supervisors store these types.

use std::fmt;

use drover_model::{AllocId, Span, TaskEventKind, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub alloc: AllocId,
    /// The task's position in the allocation's reports.
    pub task: usize,
    /// From 1.
    pub number: u64,
}

impl AttemptId {
    pub fn parse(text: &str) -> Option<Self> {
        let (alloc, rest) = text.split_once('.')?;
        let (task, number) = rest.split_once('.')?;
        Some(Self { alloc: alloc.parse().ok()?, task: task.parse().ok()?, number: number.parse().ok()? })
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.alloc, self.task, self.number)
    }
}

/// How a task is stopped: `signal` first, and SIGKILL after `timeout`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kill {
    /// Without one, the driver's default.
    pub signal: Option<String>,
    pub timeout: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observation {
    Started(Timestamp),
    /// No process of the attempt is left, and none will start.
    Ended(End),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(Exit),
    NotStarted(StartError),
    /// It was asked to stop before it was started.
    Cancelled,
    /// It may have run, and nothing recorded how it ended.
    Vanished(Loss),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub started_at: Timestamp,
    /// When the supervisor signalled the task, if it did so before the task exited.
    pub signalled_at: Option<Timestamp>,
    pub exited_at: Timestamp,
    pub status: Status,
    pub out_of_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    SupervisorKilled,
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartError {
    pub message: String,
    /// Known to happen again on every attempt.
    pub permanent: bool,
    /// The event that tells of it.
    pub kind: TaskEventKind,
}

impl StartError {
    pub fn passing(message: impl Into<String>) -> Self {
        Self { message: message.into(), permanent: false, kind: TaskEventKind::DriverFailure }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::passing(message) }
    }

    /// What the task needs around it was at fault, not its driver.
    pub fn in_setup(self) -> Self {
        Self { kind: TaskEventKind::SetupFailure, ..self }
    }
}
