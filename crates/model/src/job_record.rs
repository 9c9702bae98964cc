//! What the ledger knows about a job, beyond its specification.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::job::JobKind;
use crate::{DeploymentId, EvalId, Incarnation, Index, Job, JobKey, Name, Release, Revision, SpecId, Stamp, Timestamp};

/// A specification as it was submitted. Versions, children and allocations point at it and never hold a copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub id: SpecId,
    pub job: Arc<Job>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    pub incarnation: Incarnation,
    pub key: JobKey,
    /// The same in every version.
    pub kind: JobKind,
    pub version: Version,
    /// The latest few versions before this one, oldest first.
    pub earlier: Vec<Version>,
    /// Users no longer see the job. It stays only until its allocations have let go of their nodes.
    pub purged: bool,
    pub status: JobStatus,
    pub child: Option<Arc<Child>>,
    pub revision: Revision,
    /// The index of the latest thing that a planner must have seen for the job's evaluation to end.
    pub triggered: Index,
    pub evals: OpenEvals,
    /// The latest tick of a periodic job that was launched or skipped.
    pub last_tick: Option<Timestamp>,
    pub next_tick: Option<Timestamp>,
    /// Present while a drain has some of the job's allocations left to move.
    pub migration: Option<Migration>,
    /// For a job that runs on each node, once it has been planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survey: Option<Box<Survey>>,
    /// The latest few that came with a note, oldest first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scalings: Option<Arc<Vec<crate::ScalingEvent>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Arc<crate::Restart>>,
    pub stamp: Stamp,
}

impl JobRecord {
    pub fn is_stopped(&self) -> bool {
        self.version.stopped
    }

    pub fn parent(&self) -> Option<JobKey> {
        self.child.as_ref().map(|child| JobKey::new(self.key.namespace.clone(), child.parent.clone()))
    }

    /// Whether the job only launches children, and has no allocations of its own.
    pub fn is_parent(&self, spec: &Job) -> bool {
        self.child.is_none() && spec.launches_children()
    }

    /// Newest first.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        std::iter::once(&self.version).chain(self.earlier.iter().rev())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub spec: SpecId,
    pub stopped: bool,
    /// What Nomad calls the job modify index.
    pub index: Index,
    pub submitted_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentId>,
    /// A label that a successful deployment sets. `auto_revert` goes back to the latest version that has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stable: bool,
    /// The earlier version that it brought back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts_to: Option<u64>,
}

impl Version {
    pub fn new(number: u64, spec: SpecId, index: Index, submitted_at: Timestamp) -> Self {
        Self { number, spec, stopped: false, index, submitted_at, deployment: None, stable: false, reverts_to: None }
    }

    pub fn release(&self) -> Release {
        Release { version: self.number, spec: self.spec }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JobStatus {
    /// A dispatched child that waits its turn under `max_concurrent`.
    Held,
    /// It has work to do, and no allocation at the moment.
    Pending,
    Running,
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    /// When the next of its allocations becomes healthy, if nothing else happens.
    pub next_step: Option<Timestamp>,
}

/// How much of the fleet a job's plans have dealt with, so that the next need look only at what is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub version: u64,
    /// Each node that has not changed since this index has its slots, if that version allows it any.
    pub through: Index,
    /// Some slots have yet to be brought into line with that version.
    pub has_outdated: bool,
}

/// A job has at most one open evaluation of each kind, however often it is triggered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenEvals {
    pub pending: Option<EvalId>,
    pub blocked: Option<EvalId>,
    pub delayed: Option<EvalId>,
}

impl OpenEvals {
    pub fn iter(&self) -> impl Iterator<Item = EvalId> + use<> {
        [self.pending, self.blocked, self.delayed].into_iter().flatten()
    }
}

/// How a launched job differs from its parent, whose specification it shares.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child {
    pub parent: Name,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Periodic,
    Dispatch(DispatchInput),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DispatchInput {
    /// Laid over the parent's meta.
    pub meta: BTreeMap<String, String>,
    pub payload: Bytes,
    pub idempotency_token: Option<String>,
}

impl DispatchInput {
    pub fn bytes(&self) -> usize {
        self.payload.len() + self.meta.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
    }
}

impl Child {
    pub fn input(&self) -> Option<&DispatchInput> {
        match &self.origin {
            Origin::Periodic => None,
            Origin::Dispatch(input) => Some(input),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    pub name: Name,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    pub stamp: Stamp,
}
