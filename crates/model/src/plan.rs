//! What a scheduler proposes. The ledger checks every step of it again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AllocId, EvalId, Hardware, Incarnation, Index, Name, NodeId, Revision, Spec, Unplaced};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub eval: EvalId,
    pub job: Incarnation,
    /// The fence: the plan is refused unless the job is still at this revision.
    pub revision: Revision,
    /// The index that the planner's view had reached.
    pub seen: Index,
    pub groups: Vec<GroupPlan>,
}

impl Plan {
    /// More work than this takes several plans, so that no one command holds up the rest.
    pub const MAX_STEPS: usize = 10_000;

    pub fn steps(&self) -> usize {
        self.groups.iter().map(GroupPlan::steps).sum()
    }
}

/// Steps name slots by index, and are taken in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupPlan {
    pub group: Name,
    /// Whether the steps are about the group's canaries, which have indexes like its members'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canaries: bool,
    /// Slots that the group no longer has room for.
    pub retire: Vec<u32>,
    /// Slots whose allocation takes on the new version as it runs.
    pub update: Vec<u32>,
    /// Slots whose allocation must stop. A later plan fills them, once it has exited.
    pub replace: Vec<u32>,
    pub place: Vec<Placement>,
    pub unplaced: Option<Unplaced>,
}

impl GroupPlan {
    pub fn steps(&self) -> usize {
        self.retire.len() + self.update.len() + self.replace.len() + self.place.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub index: u32,
    pub node: NodeId,
    /// One number for each of [`Group::ports`](crate::job::Group::ports), in that order.
    pub ports: Vec<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Box<Hardware>>,
    /// Allocations of a lower priority whose room it takes, the one that can best be spared first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub displaces: Vec<AllocId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanResult {
    /// It applied whole, and the evaluation is over or blocked.
    Settled,
    /// It applied whole, but the job has more to plan.
    Unfinished,
    /// This many steps were refused. The rest applied.
    Partial { refused: u32 },
    /// The job had moved on. Nothing applied.
    Stale,
}

/// What submitting a job would do, worked out without storing anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// What it would replace.
    pub current: Option<Arc<Spec>>,
    /// The index of the current version, or zero: what a check-and-set must name.
    pub version_index: Index,
    pub groups: Vec<GroupPreview>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupPreview {
    pub group: Name,
    /// Each allocation that runs now.
    pub allocs: Vec<AllocFate>,
    /// New allocations, replacements aside, whether or not there is room for them.
    pub create: u32,
    /// They run beside the others, which are replaced only after a promotion.
    pub canaries: u32,
    pub unplaced: Option<Unplaced>,
    /// How many allocations of other jobs would be evicted for it, and those of them that the caller may see.
    #[serde(default)]
    pub evictions: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<crate::Victim>,
    /// Indexes that would be unused although a higher one is in use.
    pub gaps: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocFate {
    pub alloc: AllocId,
    pub index: u32,
    pub node: NodeId,
    pub node_name: Name,
    pub fate: Fate,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Keep,
    UpdateInPlace,
    Replace,
    Stop,
}
