//! How the whole region schedules, as its operators have set it.

use serde::{Deserialize, Serialize};

use crate::Index;
use crate::job::JobKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulerConfig {
    pub algorithm: Algorithm,
    pub preemption: Preemptors,
    /// Kept for the tools that read it back. A task's `memory_max` holds either way.
    pub memory_oversubscription: bool,
    /// No job is submitted, reverted, scaled or dispatched.
    pub reject_job_registration: bool,
    /// No evaluation is handed to a scheduler.
    pub pause_eval_broker: bool,
    /// What a check-and-set must name. The ledger sets it.
    pub modified: Index,
}

impl SchedulerConfig {
    /// What a cluster has from its first command on.
    pub const INITIAL: Self = Self {
        algorithm: Algorithm::Binpack,
        preemption: Preemptors { system: true, sysbatch: false, service: false, batch: false },
        memory_oversubscription: false,
        reject_job_registration: false,
        pause_eval_broker: false,
        modified: Index(1),
    };
}

impl Default for SchedulerConfig {
    fn default() -> Self {
        Self::INITIAL
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    /// The fullest node that has room.
    Binpack,
    /// The emptiest node.
    Spread,
}

impl Algorithm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Binpack => "binpack",
            Self::Spread => "spread",
        }
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let found = [Self::Binpack, Self::Spread].into_iter().find(|algorithm| algorithm.name() == name);
        found.ok_or_else(|| format!("the scheduler algorithm must be binpack or spread, not {name:?}"))
    }
}

/// The types of job that may evict work of a lower priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preemptors {
    pub system: bool,
    pub sysbatch: bool,
    pub service: bool,
    pub batch: bool,
}

impl Preemptors {
    pub fn include(self, kind: JobKind) -> bool {
        match kind {
            JobKind::System => self.system,
            JobKind::Sysbatch => self.sysbatch,
            JobKind::Service => self.service,
            JobKind::Batch => self.batch,
        }
    }
}

/// The algorithm, and whatever is switched on.
impl std::fmt::Display for SchedulerConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let switches = [
            (self.preemption.system, "system jobs preempt"),
            (self.preemption.sysbatch, "sysbatch jobs preempt"),
            (self.preemption.service, "service jobs preempt"),
            (self.preemption.batch, "batch jobs preempt"),
            (self.memory_oversubscription, "memory oversubscription"),
            (self.reject_job_registration, "jobs rejected"),
            (self.pause_eval_broker, "broker paused"),
        ];
        f.write_str(self.algorithm.name())?;
        switches.into_iter().filter(|&(is_on, _)| is_on).try_for_each(|(_, words)| write!(f, ", {words}"))
    }
}
