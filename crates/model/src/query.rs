//! Reads of the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::Port;
use crate::{
    AllocId, Allocation, Chronicle, Deployment, DeploymentId, Epoch, EvalId, Evaluation, Incarnation, Index, JobKey,
    JobRecord, Listing, Name, Namespace, Node, NodeId, Resources, ServiceSummary, Slot, Spec, SpecId, TaskRef,
    VariableEntry, VariableKey,
};

/// A `namespace` of `None` means all of them. An ID's `prefix` may be the whole ID, or empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    Namespaces {
        prefix: Name,
    },
    Access(crate::access::AccessQuery),
    /// Those that this one has joined.
    Regions,
    SchedulerConfig,
    /// With its contents. A node names a `reader`, and sees what that task may.
    Variable {
        key: VariableKey,
        reader: Option<TaskRef>,
    },
    /// Without their contents.
    Variables {
        namespace: Option<Name>,
        prefix: Name,
        reader: Option<TaskRef>,
    },
    /// With a summary of each.
    Jobs {
        namespace: Option<Name>,
        prefix: Name,
    },
    /// Those of them that users see, with a summary of each and its blocked evaluation.
    JobsAmong(Vec<Incarnation>),
    Scan(Box<crate::Scan>),
    /// Only what the ledger still has of these, in [`Excerpt::referenced`].
    Referents(Box<Referents>),
    /// Those that are not stopped and have a group with a `scaling` block.
    ScalableJobs {
        namespace: Option<Name>,
    },
    /// With its current specification, and its open evaluations.
    Job {
        key: JobKey,
        with: JobParts,
    },
    /// As [`Query::Job`] with its summary, slots and allocations, and with its circumstances.
    Why(JobKey),
    /// With the specification of a job from each line, and with every node if there is any line.
    Backlog {
        namespace: Option<Name>,
    },
    Allocs {
        namespace: Option<Name>,
        prefix: Name,
    },
    Alloc(AllocId),
    /// A summary of each service in the catalogue.
    Services {
        namespace: Option<Name>,
    },
    /// Its instances, healthy or not. The name's case does not matter.
    Service {
        namespace: Option<Name>,
        name: Name,
    },
    /// The oldest chronicles, as many as make up `weight`. Its index is above 1 while there are any.
    Outbox {
        weight: u64,
    },
    /// `status` is one of [`EvalStatus::name`](crate::EvalStatus::name).
    Evals {
        namespace: Option<Name>,
        prefix: Name,
        job: Option<Name>,
        status: Option<Name>,
    },
    Eval {
        id: EvalId,
        with_allocs: bool,
    },
    Deployments {
        namespace: Option<Name>,
        prefix: Name,
    },
    Deployment {
        id: DeploymentId,
        with_allocs: bool,
    },
    /// By name, the built-in ones included.
    NodePools {
        prefix: Name,
    },
    /// Those whose ID starts with `prefix`, or else whose name is `prefix`.
    Nodes {
        prefix: Name,
    },
    Node {
        id: NodeId,
        with_allocs: bool,
    },
}

/// The parts of a job that take time in proportion to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobParts {
    pub summary: bool,
    pub slots: bool,
    pub allocs: bool,
    pub evals: bool,
    /// The specification of every version that is kept.
    #[serde(default)]
    pub versions: bool,
}

impl JobParts {
    pub const NONE: Self = Self { summary: false, slots: false, allocs: false, evals: false, versions: false };
    pub const SUMMARY: Self = Self { summary: true, ..Self::NONE };
    pub const ALLOCS: Self = Self { allocs: true, ..Self::NONE };
    pub const VERSIONS: Self = Self { versions: true, ..Self::NONE };
    /// What it takes to say how the job stands.
    pub const PROGRESS: Self = Self { summary: true, slots: true, allocs: true, ..Self::NONE };
}

/// What records point at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Referents {
    pub jobs: BTreeSet<Incarnation>,
    pub specs: BTreeSet<SpecId>,
    pub nodes: BTreeSet<NodeId>,
}

/// The records that answer a query, all from one moment. What is not found is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub epoch: Epoch,
    /// The answer has not changed since this index, but for `usage` and `circumstances`. A blocking query waits for it to
    /// grow.
    pub index: Index,
    pub namespaces: Vec<Arc<Namespace>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<Arc<crate::access::Token>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Arc<crate::access::Policy>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Arc<crate::Region>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduler_config: Option<crate::SchedulerConfig>,
    /// By namespace, then path.
    #[serde(default)]
    pub variables: Vec<VariableEntry>,
    /// By namespace, then ID.
    pub jobs: Vec<Arc<JobRecord>>,
    pub summaries: BTreeMap<Incarnation, JobSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub circumstances: Option<Box<crate::Circumstances>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backlog: Option<Box<crate::Backlog>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scanned: Option<Box<crate::Scanned>>,
    pub slots: Vec<Arc<Slot>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chronicles: Vec<Arc<Chronicle>>,
    pub allocs: Vec<Arc<Allocation>>,
    pub services: Vec<ServiceSummary>,
    pub instances: Vec<Listing>,
    pub evals: Vec<Arc<Evaluation>>,
    /// For a job, those of the versions that are kept, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deployments: Vec<Arc<Deployment>>,
    pub nodes: Vec<Arc<Node>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Arc<crate::NodePool>>,
    /// What allocations hold on each of `nodes`.
    pub usage: BTreeMap<NodeId, Resources>,
    pub referenced: Referenced,
}

/// What the jobs and allocations of an excerpt point at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Referenced {
    pub specs: BTreeMap<SpecId, Arc<Spec>>,
    /// The job of every allocation.
    pub jobs: BTreeMap<Incarnation, Arc<JobRecord>>,
    /// The node of every allocation, unless it was purged.
    pub nodes: BTreeMap<NodeId, NodeLabel>,
    /// The failed allocations that their job's delayed evaluation is to replace.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub followups: BTreeSet<(Incarnation, AllocId)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLabel {
    pub name: Name,
    pub datacenter: Name,
    pub address: IpAddr,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub host_networks: BTreeMap<String, IpAddr>,
}

impl NodeLabel {
    pub fn address_of(&self, port: &Port) -> IpAddr {
        port.address_among(&self.host_networks).unwrap_or(self.address)
    }
}

/// Counted from the same indexes that listings read, at the moment of the read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSummary {
    pub groups: BTreeMap<Name, GroupSummary>,
    pub children: ChildrenSummary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupSummary {
    /// Slots that wait for a node.
    pub queued: u64,
    /// Slots that wait out a reschedule delay.
    pub delayed: u64,
    /// Slots whose batch work succeeded.
    pub done: u64,
    /// Slots that failed with no retry left.
    pub exhausted: u64,
    // The rest count allocations, by status.
    pub starting: u64,
    pub running: u64,
    pub unknown: u64,
    pub complete: u64,
    pub failed: u64,
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildrenSummary {
    pub pending: u64,
    pub running: u64,
    pub dead: u64,
}
