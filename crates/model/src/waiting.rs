//! What the ledger knows about why work waits, beyond the job's own records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AllocId, JobKey, Name, NodeId, SpecId, Timestamp, Unplaced};

/// How the rest of the cluster bears on one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Circumstances {
    /// The nodes in the job's pool and datacenters that take no work. Counted only if some of its work is unplaced.
    pub absent_nodes: BTreeMap<Absence, u32>,
    /// Likewise, how many nodes each other datacenter has.
    pub nodes_elsewhere: BTreeMap<Name, u32>,
    /// The first few of the static ports that keep its work off nodes that would otherwise do.
    pub taken_ports: Vec<TakenPort>,
    /// The nodes of its allocations that are being drained, each with its deadline.
    pub drains: BTreeMap<NodeId, Option<Timestamp>>,
    /// When a scheduler last finished with any job.
    pub last_planned: Timestamp,
    /// Among its own children, or its parent's if it is a child.
    pub family: Family,
}

impl Circumstances {
    /// Leaves that a port is held, and takes out by whom and where, for a caller who may not see that.
    pub(crate) fn redact(&mut self, sees: impl Fn(&JobKey) -> bool, sees_nodes: bool) {
        for taken in &mut self.taken_ports {
            if matches!(&taken.holder, PortHolder::Alloc { job, .. } if !sees(job)) {
                taken.holder = PortHolder::Hidden;
            }
            if !sees_nodes && !matches!(taken.holder, PortHolder::Alloc { .. }) {
                taken.node = None;
            }
        }
        if !sees_nodes {
            self.nodes_elsewhere.clear();
        }
    }
}

/// Why a node takes no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Absence {
    Down,
    Disconnected,
    Draining,
    Ineligible,
    RunsStrays,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TakenPort {
    /// The group that asks for it.
    pub group: Name,
    pub port: u16,
    /// `None` if the caller may not know.
    pub node: Option<Name>,
    pub holder: PortHolder,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PortHolder {
    /// Its configuration reserves the port.
    Node,
    Alloc {
        job: JobKey,
        id: AllocId,
        /// It was asked to stop or is lost, and its node has not confirmed that it exited.
        leaving: bool,
    },
    /// An allocation that the caller may not see.
    Hidden,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Family {
    pub held: u64,
    /// Those that have been let start and have not ended.
    pub active: u64,
    /// For a held child: how many are before it, up to [`Family::MAX_COUNTED_AHEAD`].
    pub ahead: u64,
    /// For a parent: the IDs of its oldest pending, its oldest running and its latest finished children.
    pub sample: Vec<Name>,
}

impl Family {
    pub const MAX_COUNTED_AHEAD: u64 = 10_000;
}

/// All the work that waits for room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// Longest first.
    pub lines: Vec<WaitingLine>,
    /// How many allocations of each namespace are in lines past [`Backlog::MAX_LINES`].
    pub omitted: BTreeMap<Name, u64>,
}

impl Backlog {
    pub const MAX_LINES: usize = 1000;
}

/// The allocations of one namespace that ask the same of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitingLine {
    pub allocations: u64,
    pub jobs: u64,
    /// One of those jobs, which stands for them all.
    pub job: JobKey,
    pub spec: SpecId,
    pub unplaced: Unplaced,
}
