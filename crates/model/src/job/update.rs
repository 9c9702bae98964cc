//! How a new version of a job takes over from the old.

use serde::{Deserialize, Serialize};

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    /// Zero replaces every allocation at once, without a deployment.
    pub max_parallel: u32,
    /// For a system job: the least time from one replacement to the one that follows it.
    pub stagger: Span,
    pub health_check: HealthCheck,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
    pub progress_deadline: Span,
    pub canary: u32,
    pub auto_revert: bool,
    pub auto_promote: bool,
}

impl Update {
    /// Waiting out the stagger is no lack of progress.
    pub(super) fn allowing_for_stagger(self) -> Self {
        let has_deadline = self.progress_deadline > Span::ZERO;
        if has_deadline { Self { progress_deadline: self.progress_deadline + self.stagger, ..self } } else { self }
    }
}

impl Default for Update {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            stagger: Span::seconds(30),
            health_check: HealthCheck::Checks,
            min_healthy_time: Span::seconds(10),
            healthy_deadline: Span::minutes(5),
            progress_deadline: Span::minutes(10),
            canary: 0,
            auto_revert: false,
            auto_promote: false,
        }
    }
}

/// What makes an allocation healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthCheck {
    /// Its tasks run, and its checks, if it has any, pass.
    #[default]
    Checks,
    TaskStates,
    Manual,
}
