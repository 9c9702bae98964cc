//! The arithmetic of a restart policy.

use drover_model::job::{RestartMode, RestartPolicy};
use drover_model::{Span, Timestamp};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// A delay is lengthened by up to this fraction of itself, so that tasks that failed together do not restart together.
const JITTER_DIVISOR: u64 = 4;

/// The interval in which restarts are being counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Window {
    opened_at: Timestamp,
    failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// The `nth` restart of this interval.
    Restart {
        due: Timestamp,
        nth: u32,
    },
    /// The interval's attempts are spent, so the next start waits for its end.
    Pause {
        due: Timestamp,
    },
    GiveUp,
}

impl Window {
    pub fn new(opened_at: Timestamp) -> Self {
        Self { opened_at, failures: 0 }
    }

    /// Counts a run that ended at `ended_at`.
    pub fn decide(&mut self, policy: RestartPolicy, ended_at: Timestamp, rng: &mut Rng) -> Decision {
        if ended_at >= self.opened_at + policy.interval {
            *self = Self::new(ended_at);
        }
        self.failures = self.failures.saturating_add(1);
        let earliest = ended_at + policy.delay;
        let jitter = Span(rng.u64(..=policy.delay.0 / JITTER_DIVISOR));
        match policy.mode {
            _ if self.failures <= policy.attempts => Decision::Restart { due: earliest + jitter, nth: self.failures },
            RestartMode::Delay => Decision::Pause { due: earliest.max(self.opened_at + policy.interval) + jitter },
            RestartMode::Fail => Decision::GiveUp,
        }
    }
}
