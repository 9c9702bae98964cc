//! Reads that look at every job or every node, and answer with totals and one page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::access::{Capability, Need, Subject};
use crate::job::JobKind;
use crate::{AllocId, AllocStatus, Incarnation, JobKey, Name, NodeId, NodeStanding, Resources, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scan {
    pub of: Sought,
    /// In lower case. It may be empty.
    pub text: String,
    pub skip: u32,
    pub size: u32,
    /// A quiet ledger's own time stands still, and some troubles come or go with time alone.
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sought {
    Jobs(JobsSought),
    Nodes(Option<NodeStanding>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobsSought {
    /// `None` for all. Totals can't be redacted afterwards, so these must be ones that the caller may see.
    pub namespaces: Option<Vec<Name>>,
    pub kin: Kin,
    pub kind: Option<JobKind>,
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kin {
    /// A parent stands for its children. Those whose parent has gone stand for themselves.
    #[default]
    Elders,
    All,
    ChildrenOf(Name),
}

/// In the order in which jobs are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Condition {
    Troubled,
    Active,
    Ended,
}

/// Gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trouble {
    OutOfRetries,
    RestartLoop,
    Rescheduling,
    FailingCheck,
    DeploymentFailed,
    NodeSilent,
    Unplaced,
    SlowToStart,
    DeploymentPaused,
    AwaitsPromotion,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scanned {
    Jobs(JobsFound),
    /// The nodes of the page are the excerpt's.
    Nodes(NodesFound),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobsFound {
    pub page: Vec<JobFound>,
    /// Of those that match in all but their condition.
    pub conditions: BTreeMap<Condition, u64>,
    /// Of all jobs in the namespaces.
    pub queue: QueueDepth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFound {
    pub job: Incarnation,
    /// Its gravest, or that of its children.
    pub trouble: Option<Trouble>,
    pub troubled_children: u64,
}

/// How many jobs wait for each thing, and who is there to plan them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueDepth {
    pub ready: u64,
    pub ready_since: Option<Timestamp>,
    pub delayed: u64,
    pub blocked: u64,
    pub held: u64,
    /// Those that follow the replica which answered. The ledger leaves these two to it.
    pub brokers: u32,
    pub schedulers: u32,
}

/// The totals are of the nodes that match the text, whatever their standing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodesFound {
    pub standings: BTreeMap<NodeStanding, u64>,
    /// Allocations that hold resources.
    pub allocations: u64,
    /// This and the next four count only nodes that take work.
    pub capacity: Resources,
    pub allocated: Resources,
    /// How many have said what they use, and what that comes to.
    #[serde(default)]
    pub measured: u64,
    #[serde(default)]
    pub used: Resources,
    /// How many nodes have each tenth of their CPU or their memory allocated, whichever is more.
    pub fullness: [u64; 10],
    pub tenants: BTreeMap<NodeId, Tenants>,
    /// Of the nodes of the page that have said.
    #[serde(default)]
    pub used_by: BTreeMap<NodeId, Resources>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenants {
    pub count: u64,
    /// The largest [`Tenants::MAX_LISTED`], by job.
    pub listed: Vec<Tenant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub alloc: AllocId,
    pub job: JobKey,
    pub group: Name,
    pub resources: Resources,
    pub status: AllocStatus,
    pub trouble: Option<Trouble>,
}

impl Tenants {
    pub const MAX_LISTED: usize = 100;
}

impl Scan {
    pub const MAX_PAGE: u32 = 100;

    /// What it takes to scan the jobs of a namespace, or of any one.
    pub fn need_of_jobs(namespace: Option<&Name>) -> Need {
        Need::All([Capability::ListJobs, Capability::ReadJob].map(|it| Need::within(namespace, it)).into())
    }

    pub fn need(&self) -> Need {
        match &self.of {
            Sought::Jobs(JobsSought { namespaces: None, .. }) => Need::Management,
            Sought::Jobs(JobsSought { namespaces: Some(names), .. }) => {
                Need::All(names.iter().map(|name| Self::need_of_jobs(Some(name))).collect())
            }
            Sought::Nodes(_) => Need::of(Subject::Node, Capability::Read),
        }
    }
}
