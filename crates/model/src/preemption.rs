//! Taking room from work of a lower priority.

use serde::{Deserialize, Serialize};

use crate::job::JobKind;
use crate::{AllocId, Allocation, JobKey, Name, NodeId};

/// An allocation's part in preemption, on either side.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preemption {
    /// The allocation that this one was evicted for.
    pub by: Option<AllocId>,
    /// Those that were evicted for this one.
    pub evicted: Vec<AllocId>,
    /// Those whose room it has: the evicted, and any that were stopping anyway. Emptied when all have exited.
    pub awaits: Vec<AllocId>,
}

impl Preemption {
    /// For one placement.
    pub const MAX_DISPLACED: usize = 1024;
    const PRIORITY_GAP: u8 = 10;

    /// The highest priority that work of this one may displace.
    pub fn reach(priority: u8) -> Option<u8> {
        priority.checked_sub(Self::PRIORITY_GAP)
    }
}

impl Allocation {
    pub fn preempted_by(&self) -> Option<AllocId> {
        self.preemption.as_ref()?.by
    }

    pub fn evicted(&self) -> &[AllocId] {
        self.preemption.as_ref().map_or(&[], |preemption| &preemption.evicted)
    }

    pub fn awaits(&self) -> &[AllocId] {
        self.preemption.as_ref().map_or(&[], |preemption| &preemption.awaits)
    }

    /// Whether its node must not hear of it yet. One that is asked to stop will never start, so its node may.
    pub fn is_held_back(&self) -> bool {
        !self.awaits().is_empty() && self.is_wanted() && self.reported == 0
    }
}

/// An allocation that submitting a job would evict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Victim {
    pub alloc: AllocId,
    pub job: JobKey,
    pub kind: JobKind,
    pub priority: u8,
    pub group: Name,
    pub node: NodeId,
    pub node_name: Name,
}
