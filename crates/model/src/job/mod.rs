//! A job's specification, with every default filled in.

mod change;
mod constraint;
mod group;
mod launch;
mod network;
mod policy;
mod task;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use change::*;
pub use constraint::*;
pub use group::*;
pub use launch::*;
pub use network::*;
pub use policy::*;
pub use task::*;

use crate::{JobKey, Name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Name,
    pub name: String,
    pub namespace: Name,
    pub region: String,
    pub kind: JobKind,
    pub priority: u8,
    /// A `*` in one stands for any text.
    pub datacenters: Vec<String>,
    pub constraints: Vec<Constraint>,
    pub meta: BTreeMap<String, String>,
    pub periodic: Option<Periodic>,
    pub parameterized: Option<Parameterized>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JobKind {
    Service,
    Batch,
    System,
    Sysbatch,
}

impl JobKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Sysbatch => "sysbatch",
        }
    }

    /// Whether a task that exits 0 has finished its work.
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }
}

impl Job {
    pub fn key(&self) -> JobKey {
        JobKey::new(self.namespace.clone(), self.id.clone())
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn launches_children(&self) -> bool {
        self.periodic.is_some() || self.parameterized.is_some()
    }

    /// The same job with another count for one group, or why it can't have that count.
    pub fn with_count(&self, group: &str, count: u32) -> Result<Self, String> {
        if count > Group::MAX_COUNT {
            return Err(format!("count {count} is above the limit of {}", Group::MAX_COUNT));
        }
        let mut job = self.clone();
        let found = job.groups.iter_mut().find(|candidate| candidate.name == group);
        found.ok_or_else(|| format!("job {:?} has no group {group:?}", self.id))?.count = count;
        Ok(job)
    }
}
