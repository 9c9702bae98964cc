//! What autoscalers read and leave behind: a group's policy, and the reasons for its counts.

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::{EvalId, Index, JobKey, Name, Timestamp};

/// Why a group was scaled, or could not be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScalingNote {
    pub message: String,
    /// A JSON object as text, or empty.
    pub meta: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScalingEvent {
    pub group: Name,
    /// `None` if only the note was left.
    pub count: Option<u32>,
    pub previous: u32,
    pub note: ScalingNote,
    pub eval: Option<EvalId>,
    pub index: Index,
    pub at: Timestamp,
}

/// A policy is no record but a group's `scaling` block, so its ID is made from where that is.
pub fn scaling_policy_id(job: &JobKey, group: &str) -> Uuid {
    Uuid::from_u128(xxh3_128([job.namespace.as_str(), job.id.as_str(), group].join("\0").as_bytes()))
}
