//! What operators, checks and templates can ask of an allocation that is on this node.

use std::sync::Arc;

use drover_model::{Announcement, Name, TaskEventKind};
use serde::{Deserialize, Serialize};

/// Each `why` becomes the message of a task event. One that comes too late to mean anything is dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Note {
        task: Name,
        kind: TaskEventKind,
        message: String,
    },
    /// Replaces all that the allocation offers.
    Announce(Option<Arc<Announcement>>),
    Signal {
        tasks: Tasks,
        signal: i32,
        why: String,
    },
    Restart {
        tasks: Tasks,
        blame: Blame,
        why: String,
    },
    /// Runs the group from its beginning, prestart tasks included.
    StartOver {
        why: String,
    },
    /// Stops a task and fails it, with no restart.
    Abort {
        task: Name,
        why: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tasks {
    Running,
    Named(Name),
}

/// Whether a restart counts against the restart policy, and waits out its delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    None,
    Unhealthy,
}

/// What follows once an attempt has been stopped on request. A later variant overrules an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Sequel {
    RestartUnhealthy,
    Restart,
    StartOver,
    Abort,
}
