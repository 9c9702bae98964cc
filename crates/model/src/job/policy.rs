//! What happens when a task exits, an allocation fails, or a node is drained or cut off.

use serde::{Deserialize, Serialize};

use crate::Span;

/// Restarts of a task in place, on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartPolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub mode: RestartMode,
}

/// What follows once an interval's attempts are spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartMode {
    Delay,
    Fail,
}

/// Replacements of an allocation that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReschedulePolicy {
    pub attempts: u32,
    pub interval: Span,
    pub unlimited: bool,
    pub delay: Span,
    pub delay_function: DelayFunction,
    /// Zero means no ceiling.
    pub max_delay: Span,
}

impl ReschedulePolicy {
    /// A slot remembers each attempt, so their number has a limit.
    pub const MAX_ATTEMPTS: u32 = 1000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DelayFunction {
    Constant,
    Exponential,
    Fibonacci,
}

/// The pace at which a drain moves a service's allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migrate {
    pub max_parallel: u32,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
    pub start_first: bool,
}

/// The `disconnect` block, and its older spellings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disconnect {
    /// How long allocations on a silent node stay `unknown` before they are lost. Without it, they are lost at once.
    pub lost_after: Option<Span>,
    /// True runs the work at least once, false at most once.
    pub replace: bool,
    pub reconcile: Reconcile,
    /// How long a node that can't reach the cluster lets the allocation run.
    pub stop_on_client_after: Option<Span>,
}

/// Which of two allocations stays when a node returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reconcile {
    BestScore,
    KeepOriginal,
    KeepReplacement,
    LongestRunning,
}
