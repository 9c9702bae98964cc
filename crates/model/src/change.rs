//! What commands do to the ledger. The same values feed its indexes, its subscribers and its snapshots.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Allocation, Chronicle, Deployment, Evaluation, Index, JobRecord, Namespace, Node, NodeId, Reply, RequestId,
    Resources, Slot, Spec, Timestamp,
};

/// A record as it now stands, or as it stood when it was removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Put(Record),
    Remove(Record),
    /// Derived and never stored, so that the broker can follow free capacity without following allocations.
    Room(Room),
}

impl Change {
    /// What a change of the usual size takes, encoded.
    pub const USUAL_BYTES: usize = 512;

    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Put(record) | Self::Remove(record) => Some(record),
            Self::Room(_) => None,
        }
    }

    /// As how many changes of the usual size it counts, wherever they are counted to bound memory or time.
    pub fn weight(&self) -> usize {
        if self.is_surely_small() { 1 } else { (crate::codec::size(self) / Self::USUAL_BYTES).max(1) }
    }

    /// A wide plan is made of these, and to measure them would take a twelfth of the ledger's time.
    fn is_surely_small(&self) -> bool {
        match self.record() {
            None => true,
            Some(Record::Slot(slot)) => slot.retries.is_empty(),
            Some(Record::Alloc(alloc)) => {
                let has_parts = alloc.hardware.is_some() || alloc.preemption.is_some() || alloc.services.is_some();
                !has_parts && alloc.tasks.is_empty() && alloc.retries.is_empty() && alloc.ports.len() < 32
            }
            Some(_) => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Namespace(Arc<Namespace>),
    Access(crate::access::Access),
    Region(Arc<crate::Region>),
    SchedulerConfig(Arc<crate::SchedulerConfig>),
    NodePool(Arc<crate::NodePool>),
    Variable(Arc<crate::Variable>),
    Node(Arc<Node>),
    Spec(Arc<Spec>),
    Job(Arc<JobRecord>),
    Slot(Arc<Slot>),
    Chronicle(Arc<Chronicle>),
    Alloc(Arc<Allocation>),
    Eval(Arc<Evaluation>),
    Deployment(Arc<Deployment>),
    Receipt(Arc<Receipt>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub node: NodeId,
    /// `None` if the node takes no work.
    pub free: Option<Resources>,
    pub growth: Growth,
}

/// Which waiting work might fit on a node now that did not before. Each includes the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Growth {
    #[default]
    None,
    /// Resources were freed, for work that was already allowed there.
    Freed,
    /// The node itself is new or changed, so any work may be allowed there.
    Opened,
}

/// The remembered answer to an operator's request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub request: RequestId,
    /// Of the encoded command, to notice an ID that is used again for something else.
    pub digest: u64,
    pub at: Timestamp,
    pub reply: Reply,
}

/// The changes of one command, in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub index: Index,
    pub changes: Vec<Change>,
}

/// The part of the change stream that one kind of subscriber needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// Enough to plan against.
    Planning,
    /// Evaluations and free capacity.
    Queue,
    /// What users can watch: jobs, allocations, evaluations and nodes.
    Events,
    /// The same with specifications, and never a reset: it starts as near its cursor as the replica remembers.
    Recent,
}

impl Feed {
    /// What this feed has of a change. Planning does without what tasks have reported, which is most of an allocation.
    pub fn share_of(self, change: &Change) -> Option<Change> {
        let has_reports = |alloc: &Allocation| self == Self::Planning && !alloc.tasks.is_empty();
        let bare = |alloc: &Allocation| Record::Alloc(Arc::new(Allocation { tasks: Vec::new(), ..alloc.clone() }));
        self.carries(change).then(|| match change {
            Change::Put(Record::Alloc(alloc)) if has_reports(alloc) => Change::Put(bare(alloc)),
            Change::Remove(Record::Alloc(alloc)) if has_reports(alloc) => Change::Remove(bare(alloc)),
            _ => change.clone(),
        })
    }

    pub fn any_carries(change: &Change) -> bool {
        [Self::Planning, Self::Queue, Self::Events, Self::Recent].iter().any(|feed| feed.carries(change))
    }

    pub fn carries(self, change: &Change) -> bool {
        let Some(record) = change.record() else { return self == Self::Queue };
        match record {
            Record::Access(_) => false,
            Record::Chronicle(_) => false,
            Record::Eval(_) => true,
            Record::Region(_) | Record::NodePool(_) | Record::Variable(_) => false,
            Record::Node(_) | Record::Job(_) | Record::Alloc(_) | Record::Deployment(_) => self != Self::Queue,
            Record::SchedulerConfig(_) => matches!(self, Self::Planning | Self::Queue),
            Record::Spec(_) => matches!(self, Self::Planning | Self::Recent),
            Record::Slot(_) => self == Self::Planning,
            Record::Namespace(_) | Record::Receipt(_) => false,
        }
    }
}
