//! What the state service tells a node to run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AllocId, Child, Cursor, Hardware, JobKey, Name, Spec, SpecId, StopReason};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignments {
    pub cursor: Cursor,
    /// Whether these are all the allocations that hold the node, or only those that changed.
    pub complete: bool,
    pub allocs: Vec<Assignment>,
    /// Each specification that `allocs` point at, once and in order.
    pub specs: Vec<Arc<Spec>>,
    /// Allocations of another epoch that the node is to stop, because it was drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evicted: Vec<AllocId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub id: AllocId,
    /// For a child this differs from the ID in the specification, which is its parent's.
    pub job: JobKey,
    pub child: Option<Arc<Child>>,
    pub group: Name,
    pub index: u32,
    /// It changes with an update in place.
    pub spec: SpecId,
    /// One number for each of [`Group::ports`](crate::job::Group::ports), in that order.
    pub ports: Vec<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Box<Hardware>>,
    /// Its services have their `canary_tags` and `canary_meta`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canary: bool,
    /// Once set, the node must end the allocation and say so, even if it never started it.
    pub stop: Option<StopReason>,
    /// Set with `stop` or later: no `shutdown_delay` is to be waited for, not even one that has begun.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_shutdown_delay: bool,
    /// It is this allocation's turn in a rolling restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Box<crate::RestartOrder>>,
    /// If its disk is sticky, the allocations that may have that disk, latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predecessors: Vec<AllocId>,
}
