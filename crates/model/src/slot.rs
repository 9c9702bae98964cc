//! A group's work is a set of slots. Allocations come and go; the slot remembers what they amounted to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use crate::{AllocId, Incarnation, Name, NodeId, Span, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SlotKey {
    pub job: Incarnation,
    pub group: Name,
    /// From zero, or for a job that runs on each node, that node's [`slot_index`](crate::Node::slot_index).
    pub index: u32,
    /// An index has two places, so that a canary can have a slot beside the one that it is to succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub twin: bool,
}

impl SlotKey {
    /// Indexes from here up stand for nodes. No `count` comes near it.
    pub const FIRST_NODE_INDEX: u32 = 1 << 31;

    /// No slot of the job comes before it.
    pub fn first_of(job: Incarnation) -> Self {
        Self { job, group: Name::default(), index: 0, twin: false }
    }

    pub fn is_for_node(&self) -> bool {
        self.index >= Self::FIRST_NODE_INDEX
    }

    /// The index in an allocation's name and in `NOMAD_ALLOC_INDEX`.
    pub fn shown_index(&self) -> u32 {
        if self.is_for_node() { 0 } else { self.index }
    }
}

/// A slot comes into being with its first allocation, or when its node is found to have to wait for one. It lasts until
/// its group no longer has room for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub key: SlotKey,
    pub state: SlotState,
    /// It does not count towards its group's size until it is promoted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canary: bool,
    /// The latest allocation. Once it has ended, garbage collection may take its record.
    pub current: AllocId,
    /// A predecessor that may still run beside `current`: it is cut off, or being drained with `start_first`.
    pub overlap: Option<AllocId>,
    /// The replacements that still count against the reschedule policy, oldest first.
    pub retries: ThinVec<Retry>,
}

impl Slot {
    pub fn filled(key: SlotKey, first: AllocId) -> Self {
        Self { key, state: SlotState::Filled, canary: false, current: first, overlap: None, retries: ThinVec::new() }
    }

    /// For a node that waits for its first allocation.
    pub fn unstarted(key: SlotKey) -> Self {
        Self { state: SlotState::Vacant, ..Self::filled(key, AllocId::MIN) }
    }

    /// `current`, unless the slot has never had an allocation.
    pub fn latest(&self) -> Option<AllocId> {
        Some(self.current).filter(|&id| id != AllocId::MIN)
    }

    /// Whether it counts towards its group's size.
    pub fn is_member(&self) -> bool {
        !self.canary && self.state != SlotState::Retiring
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlotState {
    /// `current` has not ended. Even if it was asked to stop, nothing else starts here until it has.
    Filled,
    /// It needs an allocation, at no cost to its retries.
    Vacant,
    /// `current` failed on `node`. The next allocation spends a retry, and is not placed before `due`.
    Retrying { node: NodeId, delay: Span, due: Timestamp },
    /// Its batch work succeeded.
    Done,
    /// It failed with no retry left, and stays so until a new job version or a forced reschedule.
    Exhausted,
    /// No longer wanted. Its index is not used again until `current` has ended.
    Retiring,
}

impl SlotState {
    /// From when an allocation may be placed here, if one is needed.
    pub fn opens_at(self) -> Option<Timestamp> {
        match self {
            Self::Vacant => Some(Timestamp::default()),
            Self::Retrying { due, .. } => Some(due),
            Self::Filled | Self::Done | Self::Exhausted | Self::Retiring => None,
        }
    }
}

/// One replacement of a failed allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub at: Timestamp,
    pub failed: AllocId,
    pub node: NodeId,
    pub delay: Span,
}

/// The indexes that stay unused below a used one, once a group whose slots are `used` has grown to `count`.
pub fn index_gaps(used: &BTreeSet<u32>, count: u32) -> Vec<u32> {
    let highest = used.range(..SlotKey::FIRST_NODE_INDEX).next_back();
    let free = (0..highest.copied().unwrap_or(0)).filter(|index| !used.contains(index));
    free.skip((count as usize).saturating_sub(used.len())).collect()
}
