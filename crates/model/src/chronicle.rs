//! What waits in the ledger's outbox for the history service.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AllocId, Allocation, Cursor, Deed, Failure, Incarnation, JobKey, JobRecord, JobSummary, Name, NodeLabel, Outcome,
    SpecId, TaskEvent, Timestamp, Version,
};

/// What one command did that is worth keeping.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chronicle {
    /// It keeps its epoch through a restore, which is how history knows what it has already.
    pub cursor: Cursor,
    pub time: Timestamp,
    /// Roughly the bytes of memory that it keeps in use.
    pub weight: u64,
    pub facts: Vec<Fact>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Version(Box<JobVersion>),
    Job(Box<FinishedJob>),
    /// Told again whenever the allocation changes after its end.
    Alloc(Box<FinishedAlloc>),
    Events(Box<EarlierEvents>),
    Deed(Box<Deed>),
    /// Stands for chronicles that the outbox had no room for, up to and including its own.
    Gap(Gap),
}

/// Names one life of a job in every epoch. An incarnation does not: a restored ledger gives out the same indexes again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Life(pub u64);

impl Life {
    /// Time never falls and indexes rise, so no two sums are alike. A restore takes longer than indexes can make up.
    pub fn of(job: &JobRecord) -> Self {
        let Incarnation(index) = job.incarnation;
        Self(job.stamp.created_at.0.saturating_add(index))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobVersion {
    pub life: Life,
    pub key: JobKey,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinishedJob {
    pub record: Arc<JobRecord>,
    pub summary: JobSummary,
    pub ending: Ending,
    /// Its last, unless that allocation had been collected.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinishedAlloc {
    pub alloc: Arc<Allocation>,
    pub life: Life,
    pub job: JobKey,
    pub parent: Option<Name>,
    pub node: Option<NodeLabel>,
}

/// Those that a task's short list of events no longer has room for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierEvents {
    pub life: Life,
    pub alloc: AllocId,
    pub task: Name,
    pub events: Vec<TaskEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub since: Timestamp,
    pub until: Timestamp,
    /// How many facts were dropped. History may have stored the first of them, and not yet said so.
    pub facts: u64,
}

/// An outcome without its cause. A job's is one of the first three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    Failed,
    Stopped,
    Interrupted,
    Lost,
}

/// The history service has stored every chronicle up to `through`, which it read in that epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub through: Cursor,
    /// The weight that the outbox may hold from now on.
    pub capacity: u64,
}

impl Ending {
    pub const ALL: [Self; 5] = [Self::Succeeded, Self::Failed, Self::Stopped, Self::Interrupted, Self::Lost];

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Interrupted => "interrupted",
            Self::Lost => "lost",
        }
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed(_) => Self::Failed,
            Outcome::Stopped => Self::Stopped,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Lost => Self::Lost,
        }
    }
}

impl FinishedJob {
    /// Such as "failed: exit 7".
    pub fn reason(&self) -> String {
        self.failure.map_or_else(|| self.ending.name().to_owned(), |failure| Outcome::Failed(failure).to_string())
    }
}

impl Chronicle {
    /// The specifications that it points at. The ledger keeps them for it.
    pub fn specs(&self) -> impl Iterator<Item = SpecId> {
        self.facts.iter().filter_map(|fact| match fact {
            Fact::Version(new) => Some(new.version.spec),
            Fact::Job(job) => Some(job.record.version.spec),
            Fact::Alloc(ended) => Some(ended.alloc.spec),
            Fact::Events(_) | Fact::Deed(_) | Fact::Gap(_) => None,
        })
    }
}
