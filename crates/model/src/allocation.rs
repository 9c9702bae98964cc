//! One attempt at a slot's work, on one node.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use crate::job::{Group, HealthCheck, JobKind};
use crate::{
    AllocId, Announcement, EvalId, Hardware, NodeId, Registry, Resources, Retry, ServiceInstance, SlotKey, SpecId,
    Stamp, TaskState, Timestamp, Trial,
};

/// "Asked to stop" (`stop`), "how it ended" (`outcome`) and "still holds resources" (`tenancy`) are three facts.
///
/// A ledger can hold millions, so what most of them lack is kept behind one pointer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocId,
    pub slot: SlotKey,
    pub spec: SpecId,
    pub version: u64,
    pub node: NodeId,
    pub eval: EvalId,
    pub resources: Resources,
    /// One number for each of [`Group::ports`](crate::job::Group::ports), in that order.
    pub ports: Vec<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Box<Hardware>>,
    pub previous: Option<AllocId>,
    pub next: Option<AllocId>,
    /// The slot's retry record when this was placed.
    pub retries: ThinVec<Retry>,
    pub stop: Option<StopReason>,
    /// An operator has said that its stop is not to wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_shutdown_delay: bool,
    pub outcome: Option<Outcome>,
    pub tenancy: Tenancy,
    /// Since when its tasks have run without a restart, by the ledger's clock.
    pub running_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Box<Trial>>,
    /// Its node is silent, and its `disconnect` block says to wait.
    pub cut_off: Option<CutOff>,
    /// The sequence number of the latest report.
    pub reported: u64,
    pub tasks: Vec<TaskState>,
    /// As last reported. Not all of it need be [in the catalogue](Self::listed).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub services: Option<Arc<Announcement>>,
    /// Since when it has run with every one of its checks [content](crate::CheckResult::allows_update), if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passing_since: Option<Timestamp>,
    /// The instances that an operator took out of the catalogue. Each stays out until its node withdraws it.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub delisted: ThinVec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<Box<crate::Preemption>>,
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutOff {
    pub since: Timestamp,
    /// `None` with `replace = false`: only its node or an operator can say that it is over.
    pub lost_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    JobStopped,
    ScaledDown,
    /// The job's new version needs a different allocation.
    Updated,
    Drained,
    /// An operator stopped this one allocation.
    Requested,
    NodeLost,
    /// Its slot had two allocations after a disconnection, and kept the other.
    Superseded,
    /// It was a canary that is not going to be promoted.
    Withdrawn,
    /// Work of a higher priority has been given its room.
    Preempted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Failed(Failure),
    /// Signalled before its work was done, for a reason that is not the job's own. It spends no retry.
    Interrupted,
    Lost,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    Exit(i32),
    Signal(i32),
    OutOfMemory,
    StartError,
    Timeout,
    /// Its checks failed, and `check_restart` had it stopped.
    Unhealthy,
    /// The node stopped it for want of something that it relies on, such as a template.
    Aborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tenancy {
    /// Its node has not confirmed that it exited, whatever the outcome says.
    Holding,
    /// It exited to be replaced. Its room is kept until its job's next plan, so that other work can't slip in.
    Reserved,
    Released,
}

/// What Nomad calls the client status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AllocStatus {
    Pending,
    Running,
    Unknown,
    Complete,
    Failed,
    Lost,
}

impl Allocation {
    pub fn is_live(&self) -> bool {
        self.outcome.is_none()
    }

    /// Live, and not asked to stop.
    pub fn is_wanted(&self) -> bool {
        self.is_live() && self.stop.is_none()
    }

    /// The services that its node last reported, wherever they are registered.
    pub fn instances(&self) -> impl Iterator<Item = &ServiceInstance> + Clone {
        self.services.iter().flat_map(|announcement| &announcement.instances)
    }

    /// Since when it has been healthy by this measure. `group` is the one that it runs.
    pub fn healthy_since(&self, group: &Group, measure: HealthCheck) -> Option<Timestamp> {
        let by_checks = measure == HealthCheck::Checks && group.lasting_checks() > 0;
        if by_checks { self.passing_since } else { self.running_since }
    }

    /// What the catalogue has of it: nothing, once it is asked to stop or its node is silent.
    pub fn listed(&self) -> impl Iterator<Item = &ServiceInstance> + Clone {
        let is_on_offer = self.is_wanted() && self.cut_off.is_none();
        self.instances().filter(move |instance| {
            is_on_offer && instance.registry == Registry::Catalogue && !self.delisted.contains(&instance.id)
        })
    }

    pub fn is_canary(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.canary)
    }

    pub fn name(&self, job_id: &str) -> String {
        format!("{job_id}.{}[{}]", self.slot.group, self.slot.shown_index())
    }

    pub fn status(&self, kind: JobKind) -> AllocStatus {
        match self.outcome {
            None if self.cut_off.is_some() => AllocStatus::Unknown,
            None if self.running_since.is_some() => AllocStatus::Running,
            None => AllocStatus::Pending,
            // Callers take `complete` batch work for finished.
            Some(Outcome::Interrupted) if kind.runs_to_completion() => AllocStatus::Lost,
            Some(Outcome::Succeeded | Outcome::Stopped | Outcome::Interrupted) => AllocStatus::Complete,
            Some(Outcome::Failed(_)) => AllocStatus::Failed,
            Some(Outcome::Lost) => AllocStatus::Lost,
        }
    }
}

/// A node's whole view of one allocation. It is sent until committed, and a higher sequence number replaces a lower.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocReport {
    pub id: AllocId,
    /// From 1, and never repeated for different contents, also across restarts of the client.
    pub sequence: u64,
    pub progress: Progress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub services: Option<Arc<Announcement>>,
    pub tasks: Vec<TaskState>,
}

/// The last three promise that no process of the allocation is left, and that none will start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// No task runs: none has started yet, or they wait to restart.
    Starting,
    Running,
    Succeeded,
    Failed(Failure),
    /// The node ended it, by a signal or before it began. Its exit code says nothing about its work.
    Halted,
}

impl Progress {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Starting | Self::Running)
    }
}

impl fmt::Display for AllocStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Unknown => "unknown",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Lost => "lost",
        })
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JobStopped => "the job was stopped",
            Self::ScaledDown => "the job no longer needs it",
            Self::Updated => "the job's new version replaces it",
            Self::Drained => "its node is being drained",
            Self::Requested => "an operator stopped it",
            Self::Withdrawn => "it is a canary that is no longer wanted",
            Self::Preempted => "work of a higher priority needs its room",
            Self::NodeLost => "its node was lost",
            Self::Superseded => "another allocation took its place while a node was cut off",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Failed(failure) => write!(f, "failed: {failure}"),
            Self::Interrupted => f.write_str("interrupted"),
            Self::Lost => f.write_str("lost"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
            Self::OutOfMemory => f.write_str("out of memory"),
            Self::StartError => f.write_str("could not start"),
            Self::Timeout => f.write_str("ran past max_run_duration"),
            Self::Unhealthy => f.write_str("failing checks"),
            Self::Aborted => f.write_str("aborted by its node"),
        }
    }
}
