//! What happens when a task exits, an allocation fails, or a node is drained or cut off.

use serde::{Deserialize, Serialize};

use super::{HealthCheck, JobKind, is_unset};
use crate::Span;

/// Restarts of a task in place, on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartPolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub mode: RestartMode,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub render_templates: bool,
}

impl RestartPolicy {
    pub fn default_for(kind: JobKind) -> Self {
        let (attempts, interval) = match kind {
            JobKind::Service | JobKind::System => (2, Span::minutes(30)),
            JobKind::Batch | JobKind::Sysbatch => (3, Span::hours(24)),
        };
        Self { attempts, interval, delay: Span::seconds(15), mode: RestartMode::Fail, render_templates: false }
    }
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self::default_for(JobKind::Service)
    }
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

    pub fn default_for(kind: JobKind) -> Self {
        let never = Self {
            attempts: 0,
            interval: Span::ZERO,
            unlimited: false,
            delay: Span::ZERO,
            delay_function: DelayFunction::Constant,
            max_delay: Span::ZERO,
        };
        match kind {
            JobKind::Service => Self {
                unlimited: true,
                delay: Span::seconds(30),
                delay_function: DelayFunction::Exponential,
                max_delay: Span::hours(1),
                ..never
            },
            JobKind::Batch => Self { attempts: 1, interval: Span::hours(24), delay: Span::seconds(5), ..never },
            JobKind::System | JobKind::Sysbatch => never,
        }
    }
}

impl Default for ReschedulePolicy {
    fn default() -> Self {
        Self::default_for(JobKind::Service)
    }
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
    #[serde(default, skip_serializing_if = "is_unset")]
    pub start_first: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub health_check: HealthCheck,
}

impl Default for Migrate {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            min_healthy_time: Span::seconds(10),
            healthy_deadline: Span::minutes(5),
            start_first: false,
            health_check: HealthCheck::Checks,
        }
    }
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

impl Default for Disconnect {
    fn default() -> Self {
        Self { lost_after: None, replace: true, reconcile: Reconcile::BestScore, stop_on_client_after: None }
    }
}

/// Which of two allocations stays when a node returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reconcile {
    BestScore,
    KeepOriginal,
    KeepReplacement,
    LongestRunning,
}
