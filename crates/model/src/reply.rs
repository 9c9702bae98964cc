//! What the ledger answers to a command.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Cursor, EvalId, Index, JobKey, PlanResult, Stamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// Where the command stands in the ledger. For a resend, where it first did.
    pub cursor: Cursor,
    pub result: Result<Effect, Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Done,
    /// The job that was changed or launched. There is no evaluation if nothing is to be planned yet.
    Job {
        key: JobKey,
        version: u64,
        version_index: Index,
        eval: Option<EvalId>,
    },
    Evaluation(EvalId),
    Evaluations(Vec<EvalId>),
    Token(Arc<crate::access::Token>),
    Variable(Stamp),
    Plan(PlanResult),
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("{0} not found")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// It would be fine in another state of the cluster.
    #[error("{0}")]
    Conflict(String),
    // Nomad's CLI recognises a failed check-and-set by the first four words.
    #[error("Enforcing job modify index {expected}: the job is at index {actual}")]
    JobChanged { expected: Index, actual: Index },
    #[error("Check-and-Set conflict: the variable's index is {actual}, not {expected} (0 stands for no variable)")]
    VariableChanged { expected: Index, actual: Index },
    #[error("Check-and-Set conflict: the scheduler configuration's index is {actual}, not {expected}")]
    SchedulerConfigChanged { expected: Index, actual: Index },
    #[error("Permission denied: {0}")]
    Forbidden(String),
    /// The node should register again at once, after the index of this reply.
    #[error("the node has registered since")]
    Overtaken,
}
