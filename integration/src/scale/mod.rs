//! The scale benchmark: real services, and simulated nodes that send heartbeats and reports but run nothing.
//!
//! A case panics if the work was not really done, or if a leader was elected while none had been killed. It never judges a
//! time. docs/performance.md has the figures.

mod bystander;
mod deep;
mod figures;
mod heavy;
mod jobs;
mod long;
mod nomad;
mod overload;
mod quality;
mod rig;
mod wide;
mod workers;

use std::str::FromStr;

pub use figures::{Figures, table};

use crate::harness::Drover;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Case {
    /// 1,000,000 allocations on 10,000 nodes; then a snapshot, a dead node, a restart and a failover
    Wide,
    /// 1,000,000 dispatched children wait on a full cluster
    Deep,
    /// 1,000,000 children run through to history
    Long,
    /// 1, 2, 4 and 8 schedulers, with each kind of broker. It needs redis-server
    Workers,
    /// How much of a mixed workload fits, beside Nomad if `nomad` is on PATH
    Quality,
    /// Ten times the load that it can serve, 5,000 watchers, readers that never read, and 10,000 nodes that reconnect
    Overload,
    /// Single jobs that are near the limits, on 2,000 nodes
    Heavy,
}

impl Case {
    pub fn run(self, drover: &Drover, size: Size) -> Figures {
        match self {
            Self::Wide => wide::run(drover, size),
            Self::Deep => deep::run(drover, size),
            Self::Long => long::run(drover, size),
            Self::Workers => workers::run(drover, size),
            Self::Quality => quality::run(drover, size),
            Self::Overload => overload::run(drover, size),
            Self::Heavy => heavy::run(drover, size),
        }
    }
}

/// A share of the full size.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub f64);

impl Size {
    fn of(self, full: u64) -> u64 {
        ((full as f64 * self.0).round() as u64).max(1)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().ok().filter(|share| (0.001..=10.0).contains(share)).map(Self).ok_or("it must be from 0.001 to 10")
    }
}
