//! What a node reports about each task of an allocation.

use serde::{Deserialize, Serialize};

use crate::{Name, Span, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskState {
    pub name: Name,
    pub phase: TaskPhase,
    pub failed: bool,
    pub restarts: u64,
    pub last_restart: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The latest [`TaskState::MAX_EVENTS`], oldest first.
    pub events: Vec<TaskEvent>,
}

impl TaskState {
    pub const MAX_EVENTS: usize = 10;
    /// A task that has stayed up this long since its last restart is no longer in a loop.
    pub const SETTLED_AFTER: Span = Span::minutes(1);

    /// What keeps it from starting, if it has said, such as `variable db`.
    pub fn awaited(&self) -> Option<&str> {
        let event = self.events.last().filter(|event| event.kind == TaskEventKind::Waiting)?;
        event.message.strip_prefix("Waiting for ").filter(|_| self.phase == TaskPhase::Pending)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskPhase {
    Pending,
    Running,
    Dead,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub time: Timestamp,
    pub kind: TaskEventKind,
    /// One sentence for people.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskEventKind {
    Received,
    TaskSetup,
    /// It can't start until something that the message names is there.
    Waiting,
    Driver,
    DownloadingArtifacts,
    ArtifactFailure,
    Template,
    Service,
    Vault,
    RestartSignaled,
    Signaling,
    LeaderDead,
    MainDead,
    ShutdownDelay,
    SetupFailure,
    DriverFailure,
    Started,
    Terminated {
        exit_code: i32,
        signal: Option<i32>,
        out_of_memory: bool,
    },
    Restarting {
        delay: Span,
    },
    NotRestarting,
    SiblingFailed,
    TimedOut,
    Killing {
        timeout: Span,
    },
    Killed,
}

impl TaskEventKind {
    /// The name that Nomad's users know it by.
    pub fn title(self) -> &'static str {
        match self {
            Self::Received => "Received",
            Self::TaskSetup => "Task Setup",
            Self::Waiting => "Waiting",
            Self::Driver => "Driver",
            Self::DownloadingArtifacts => "Downloading Artifacts",
            Self::ArtifactFailure => "Failed Artifact Download",
            Self::Service => "Service",
            Self::Template => "Template",
            Self::Vault => "Vault",
            Self::RestartSignaled => "Restart Signaled",
            Self::Signaling => "Signaling",
            Self::LeaderDead => "Leader Task Dead",
            Self::MainDead => "Main Tasks Dead",
            Self::ShutdownDelay => "Waiting for shutdown delay",
            Self::SetupFailure => "Setup Failure",
            Self::DriverFailure => "Driver Failure",
            Self::Started => "Started",
            Self::Terminated { .. } => "Terminated",
            Self::Restarting { .. } => "Restarting",
            Self::NotRestarting => "Not Restarting",
            Self::SiblingFailed => "Sibling Task Failed",
            Self::TimedOut => "Timed Out",
            Self::Killing { .. } => "Killing",
            Self::Killed => "Killed",
        }
    }
}
