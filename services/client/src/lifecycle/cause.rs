//! Why an allocation's tasks must stop.

use std::fmt;

use drover_model::{Name, Span, StopReason};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Cause {
    Asked(StopReason),
    Unassigned,
    CutOff(Span),
    Timeout,
    SiblingFailed(Name),
    SiblingHalted(Name),
    LeaderEnded(Name),
    WorkDone,
    /// For poststop tasks, which have had this long.
    Overstayed(Span),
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
            Self::LeaderEnded(name) => write!(f, "the leader, {name:?}, has ended"),
            Self::WorkDone => f.write_str("the main tasks have ended"),
            Self::Overstayed(span) => write!(f, "the allocation was asked to stop {span} ago"),
        }
    }
}
