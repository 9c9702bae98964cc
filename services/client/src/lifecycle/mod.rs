//! Everything that a node decides, with no I/O, clock or ambient randomness: events and time in, effects out.
//!
//! The caller feeds a [`Node`] its [`Event`]s, and then asks for what is [`Ready`]. It must store the entries durably
//! before it carries out the effects. After a crash it gives what it had stored to [`Node::resume`], which asks again
//! for whatever may not have been done. Events may be repeated or late.

mod allocation;
mod attempt;
mod cause;
mod node;
mod order;
mod request;
mod restart;
mod session;
mod task;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use drover_model::{AllocId, AllocReport, Assignment, Assignments, Cursor, Epoch, Index, Name, Span, Spec, Timestamp};
use serde::{Deserialize, Serialize};

pub use allocation::Allocation;
pub use attempt::{AttemptId, End, Exit, Kill, Loss, Observation, StartError, Status};
pub use node::{Node, Start};
pub use request::{Blame, Request, Tasks};
pub use view::{TaskView, View};

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Assigned(Assignments),
    Observed(AttemptId, Observation),
    Asked(AllocId, Request),
    Dismantled(AllocId),
    /// What the node says of itself has changed, so it must register again.
    Redescribed,
    /// Finished allocations that are to lose their directories now.
    Collect(Collect),
    /// A heartbeat was answered, and the next is due after `interval`.
    Heartbeat {
        register: bool,
        interval: Span,
    },
    Committed(MessageId, Cursor),
    Refused(MessageId),
    /// A registration was refused at this index, because the node had registered since the one that it named.
    Overtaken(MessageId, Index),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collect {
    Oldest(usize),
    /// The same, but for those whose sticky disk a replacement may still come for.
    Spare(usize),
    One(AllocId),
}

#[derive(Debug, Default)]
pub struct Ready {
    /// To be stored first: all of them, or none.
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
}

/// Each of `Run`, `Adopt` and `Stop` also asks for the attempt's observations, until it has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Start the attempt, unless it has ever been started.
    Run(Launch),
    /// Never start the attempt. If there is no trace of it, it has [vanished](End::Vanished).
    Adopt(AttemptId),
    /// Signal the attempt. If there is no trace of it, never start it: it is [cancelled](End::Cancelled).
    Stop(AttemptId, Kill),
    /// Pass on a signal, which is no request to stop. It is not asked for again after a crash.
    Signal(AttemptId, i32),
    /// Take down what the allocation's tasks shared, and answer with [`Event::Dismantled`].
    Dismantle(AllocId),
    /// The attempt will not be asked about again, so its traces can go.
    Release(AttemptId),
    /// Remove a finished allocation's directory.
    Discard(AllocId),
    /// Drop the stream of assignments, then register. It supersedes any earlier message.
    Register(Message),
    /// It supersedes any earlier message.
    Report(Message),
    /// Open a new stream of assignments.
    Attend,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub attempt: AttemptId,
    pub task: Name,
    /// No earlier attempt of this task has run.
    pub first: bool,
    pub assignment: Assignment,
    pub spec: Arc<Spec>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub id: MessageId,
    pub reports: Vec<AllocReport>,
    /// An index that the ledger had reached before `reports` were drawn up.
    pub after: Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId(u64);

/// What a node stores. A later entry for an allocation replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Spec(Epoch, Arc<Spec>),
    Live(Box<Allocation>),
    Finished(Finished),
    Forgotten(AllocId),
    /// From when the cluster counts as out of reach, so that restarting the client buys a cut-off task no time.
    SilentFrom(Timestamp),
}

impl Entry {
    pub fn allocation(&self) -> Option<AllocId> {
        match self {
            Self::Live(alloc) => Some(alloc.id()),
            Self::Finished(finished) => Some(finished.report.id),
            Self::Forgotten(id) => Some(*id),
            Self::Spec(..) | Self::SilentFrom(_) => None,
        }
    }
}

/// What is kept of an allocation that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    report: AllocReport,
    /// Where the ledger recorded the end.
    committed: Option<Cursor>,
    /// Its disk is sticky, so its directory is kept for a replacement, however many others have finished since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wanted_until: Option<Timestamp>,
}
