//! How one version of a service takes over, and how each of its allocations has fared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::job::Update;
use crate::{AllocId, DeploymentId, Incarnation, Index, JobKey, Name, SpecId, Stamp, Timestamp};

/// It is kept for as long as its version is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub id: DeploymentId,
    pub job: Incarnation,
    pub key: JobKey,
    pub version: u64,
    pub version_index: Index,
    pub status: DeploymentStatus,
    /// Why it failed or was cancelled.
    pub reason: String,
    /// The stable version that its failure brought back.
    pub reverted_to: Option<u64>,
    /// Those that have a rolling `update`.
    pub groups: BTreeMap<Name, Rollout>,
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeploymentStatus {
    Running,
    Paused,
    Successful,
    Failed,
    /// Its job was stopped, or got a newer version.
    Cancelled,
}

/// One group's part in a deployment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub policy: Update,
    pub count: u32,
    /// The first plan finds this out, since it takes the job's constraints.
    pub scope: Option<Scope>,
    pub promoted: bool,
    /// Every canary that was placed, up to [`Rollout::MAX_LISTED_CANARIES`].
    pub canaries: Vec<AllocId>,
    pub placed: u32,
    /// While the deployment is under way, those that stop are taken off again.
    pub healthy: u32,
    pub unhealthy: u32,
    /// Why the latest unhealthy allocation was.
    pub trouble: String,
    /// It fails then, unless another allocation becomes healthy or there is nothing to wait for.
    pub progress_by: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// No allocation has to be replaced.
    Additive,
    Rolling,
    /// Until they are promoted, any other slot that needs an allocation gets one of `fallback`.
    Canaries {
        count: u32,
        fallback: Release,
    },
}

/// A version of a job, as far as an allocation needs to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub version: u64,
    pub spec: SpecId,
}

/// An allocation's part in a deployment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub deployment: DeploymentId,
    /// Until it is promoted.
    pub canary: bool,
    /// When it will have been sound for `min_healthy_time`, if it is sound now.
    pub healthy_at: Option<Timestamp>,
    /// `None` if only an operator can judge it.
    pub deadline: Option<Timestamp>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub healthy: bool,
    pub at: Timestamp,
    pub index: Index,
}

/// What an operator can do to a deployment that is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steer {
    /// The groups that are named, or else all that have canaries.
    Promote(Vec<Name>),
    Pause,
    Resume,
    Fail,
    Judge {
        healthy: Vec<AllocId>,
        unhealthy: Vec<AllocId>,
    },
}

impl DeploymentStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }

    /// Nomad's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Successful => "successful",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Deployment {
    /// When it fails for want of progress, if nothing else happens.
    pub fn deadline(&self) -> Option<Timestamp> {
        let earliest = self.groups.values().filter_map(|group| group.progress_by).min();
        earliest.filter(|_| self.status == DeploymentStatus::Running)
    }

    /// What its groups stay on until their canaries are promoted.
    pub fn fallback_specs(&self) -> impl Iterator<Item = SpecId> {
        self.groups.values().filter_map(|group| Some(group.fallback()?.spec))
    }

    pub fn promotes_itself(&self) -> bool {
        self.groups.values().filter(|group| group.fallback().is_some()).all(|group| group.policy.auto_promote)
    }

    /// Whether only an operator can move it on, since its canaries are healthy.
    pub fn awaits_promotion(&self) -> bool {
        let mut canaries = self.groups.values().filter(|group| group.fallback().is_some());
        !self.promotes_itself() && canaries.all(|group| group.healthy >= group.canary_count())
    }

    /// One sentence for people.
    pub fn description(&self) -> String {
        let has_canaries = self.groups.values().any(|group| group.fallback().is_some());
        match (self.status, self.reverted_to) {
            (DeploymentStatus::Running, _) if has_canaries && self.promotes_itself() => {
                "Under way, and promoted once its canaries are healthy".into()
            }
            (DeploymentStatus::Running, _) if has_canaries => "Under way, and its canaries need promotion".into(),
            (DeploymentStatus::Running, _) => "Under way".into(),
            (DeploymentStatus::Paused, _) => "Paused".into(),
            (DeploymentStatus::Successful, _) => "Completed successfully".into(),
            (_, Some(version)) => format!("{}; rolling back to version {version}", self.reason),
            (_, None) => self.reason.clone(),
        }
    }
}

impl Rollout {
    pub const MAX_LISTED_CANARIES: usize = 1000;

    pub fn new(policy: Update, count: u32) -> Self {
        Self {
            policy,
            count,
            scope: None,
            promoted: false,
            canaries: Vec::new(),
            placed: 0,
            healthy: 0,
            unhealthy: 0,
            trouble: String::new(),
            progress_by: None,
        }
    }

    pub fn canary_count(&self) -> u32 {
        if let Some(Scope::Canaries { count, .. }) = self.scope { count } else { 0 }
    }

    /// What the group stays on, for as long as it has canaries that were not promoted.
    pub fn fallback(&self) -> Option<Release> {
        match self.scope {
            Some(Scope::Canaries { fallback, .. }) if !self.promoted => Some(fallback),
            _ => None,
        }
    }
}

impl Trial {
    /// When it is judged, if nothing else happens.
    pub fn due(&self) -> Option<Timestamp> {
        self.healthy_at.into_iter().chain(self.deadline).min().filter(|_| self.verdict.is_none())
    }

    pub fn is_healthy(&self) -> Option<bool> {
        self.verdict.map(|verdict| verdict.healthy)
    }
}
