//! A request that a job be planned, and why some of its work could not be placed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::JobKind;
use crate::{
    DeploymentId, Dimension, EvalId, Incarnation, Index, JobKey, Name, NodeId, RequestId, Resources, Size, Stamp,
    Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluation {
    pub id: EvalId,
    /// The request that opened it, for following one request through the logs of several services.
    pub request: RequestId,
    pub job: Incarnation,
    pub key: JobKey,
    pub kind: JobKind,
    pub priority: u8,
    pub trigger: Trigger,
    pub status: EvalStatus,
    /// The one that was under way when it was opened, or began while it was pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentId>,
    pub previous: Option<EvalId>,
    /// The blocked evaluation that took over what this one could not place.
    pub blocked: Option<EvalId>,
    pub unplaced: Arc<[Unplaced]>,
    /// The index that its latest planner had seen. Room that appeared later has not been tried.
    pub planned: Index,
    pub stamp: Stamp,
}

impl Evaluation {
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        self.unplaced.iter().filter_map(|unplaced| unplaced.claim).filter(|_| self.status == EvalStatus::Blocked)
    }
}

/// Lets a run of evaluations that say the same hold one copy of it. A parent's children can wait by the million, and the
/// account of why is the larger part of each.
#[derive(Clone, Default)]
pub struct SharedAccount(Arc<[Unplaced]>);

impl SharedAccount {
    /// An equal evaluation.
    pub fn share(&mut self, eval: Arc<Evaluation>) -> Arc<Evaluation> {
        if eval.unplaced.is_empty() {
            eval
        } else if eval.unplaced == self.0 {
            Arc::new(Evaluation { unplaced: self.0.clone(), ..Arc::unwrap_or_clone(eval) })
        } else {
            self.0 = eval.unplaced.clone();
            eval
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvalStatus {
    Pending,
    /// Waits out a reschedule delay.
    Delayed(Timestamp),
    /// Waits for room.
    Blocked,
    Complete,
    /// Another evaluation did its work, or the work is no longer wanted.
    Canceled,
}

impl EvalStatus {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Complete | Self::Canceled)
    }

    /// Nomad's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending | Self::Delayed(_) => "pending",
            Self::Blocked => "blocked",
            Self::Complete => "complete",
            Self::Canceled => "canceled",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    JobRegistered,
    JobStopped,
    JobScaled,
    PeriodicLaunch,
    NodeChanged,
    NodeDrained,
    AllocFailed,
    AllocStopped,
    QueuedAllocs,
    DeploymentMoved,
    Preempted,
}

impl Trigger {
    /// Nomad's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::JobRegistered => "job-register",
            Self::JobStopped => "job-deregister",
            Self::JobScaled => "job-scaling",
            Self::PeriodicLaunch => "periodic-job",
            Self::NodeChanged => "node-update",
            Self::NodeDrained => "node-drain",
            Self::AllocFailed => "alloc-failure",
            Self::AllocStopped => "alloc-stop",
            Self::DeploymentMoved => "deployment-watcher",
            Self::Preempted => "preemption",
            Self::QueuedAllocs => "queued-allocs",
        }
    }
}

/// Work of one group for which no node would do, in figures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unplaced {
    pub group: Name,
    pub count: u32,
    /// What each allocation asks for.
    pub need: Resources,
    /// The least free room on a node that could change the answer. A replacement reuses its predecessor's.
    pub wakes_on: Resources,
    /// The nodes that the constraints allow, in order, if they are few. Room on any other is of no use.
    pub only_on: Option<Vec<NodeId>>,
    /// Equal for work that any node either can or can't take alike.
    pub shape: u64,
    /// If `shape` holds for this job alone: the one that it shares with all work that asks the same of an empty node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_shape: Option<u64>,
    /// The available nodes, in each of the job's datacenters.
    pub available: BTreeMap<Name, u32>,
    /// How many of those each constraint ruled out.
    pub filtered: BTreeMap<String, u32>,
    /// How many of the rest lacked each thing.
    pub exhausted: BTreeMap<Lack, u32>,
    pub filtered_by_class: BTreeMap<Name, u32>,
    pub exhausted_by_class: BTreeMap<Name, u32>,
    /// The most of each resource on any node that the constraints allow: in all, and free.
    pub largest: Resources,
    pub most_free: Resources,
    /// It may displace other work, so less free room than `wakes_on` can be enough.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preempts: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

/// A node on which room is left to gather for one blocked allocation: smaller work that comes after it in the order
/// may use only what it does not need. Planners keep to this. The ledger does not check it, since it is no promise of safety.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub node: NodeId,
    pub size: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lack {
    Resource(Dimension),
    StaticPort {
        label: Name,
        port: u16,
    },
    DynamicPorts,
    Cores {
        count: u64,
    },
    Device {
        name: Name,
        count: u32,
    },
    /// There is room, but other work has a [`Claim`] on it.
    Claimed,
}

/// In Nomad's words, which autoscalers match on.
impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(dimension) => f.write_str(dimension.name()),
            Self::StaticPort { label, port } => write!(f, "network: reserved port collision {label}={port}"),
            Self::DynamicPorts => f.write_str("network: dynamic port selection failed"),
            Self::Claimed => f.write_str("room claimed by larger work"),
            Self::Cores { .. } => f.write_str("cores"),
            Self::Device { name, .. } => write!(f, "devices: {name}"),
        }
    }
}

impl Unplaced {
    /// Why it waits, a sentence for each cause.
    pub fn reasons(&self) -> Vec<String> {
        if self.available.is_empty() {
            return vec!["no node in the job's datacenters is ready and eligible".to_owned()];
        }
        let total: u32 = self.available.values().sum();
        let filtered = self.filtered.iter().map(|(rule, nodes)| format!("{rule} rules out {nodes} of {total} nodes"));
        let mut lacks = Vec::from_iter(&self.exhausted);
        // Summaries give only the first, and what no node could ever give matters more than what is taken now.
        lacks.sort_by_key(|&(lack, _)| !matches!(*lack, Lack::Resource(d) if self.need.get(d) > self.largest.get(d)));
        let exhausted = lacks.into_iter().map(|(lack, &nodes)| self.describe(lack, nodes, total));
        let claim = self.claim.map(|claim| format!("room is being kept for it on node {}", claim.node.short()));
        filtered.chain(exhausted).chain(claim).collect()
    }

    fn describe(&self, lack: &Lack, nodes: u32, total: u32) -> String {
        match *lack {
            Lack::Resource(d) => {
                let (need, unit, name) = (self.need.get(d), d.unit(), d.name());
                let (largest, free) = (self.largest.get(d), self.most_free.get(d));
                if need > largest {
                    format!("needs {need} {unit} of {name}; the largest node has {largest} {unit}")
                } else {
                    format!(
                        "needs {need} {unit} of {name}, which {nodes} of {total} nodes lack; \
                         the most free on one is {free} {unit}"
                    )
                }
            }
            Lack::StaticPort { ref label, port } => {
                format!("port {port} ({label}) is taken on {nodes} of {total} nodes")
            }
            Lack::DynamicPorts => format!("too few dynamic ports are free on {nodes} of {total} nodes"),
            Lack::Claimed => format!("the room on {nodes} of {total} nodes is kept for larger work that goes first"),
            Lack::Cores { count } => format!("needs {count} of a node's cores, which {nodes} of {total} nodes lack"),
            Lack::Device { ref name, count } => {
                format!("needs {count} of device {name:?}, which {nodes} of {total} nodes lack")
            }
        }
    }
}
