//! One command's writes. Each takes effect at once, so rules check everything before they write anything.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Change, Deployment, DeploymentId, Growth, Incarnation, JobKey, JobRecord, Node, NodeEvent,
    NodeId, Record, Refusal, RequestId, Slot, SlotKey, SpecId, Stamp, Timestamp,
};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::rules::News;
use crate::{Header, Ledger};

const NODE_EVENTS_KEPT: usize = 10;

pub(crate) struct Tx<'a> {
    ledger: &'a mut Ledger,
    pub now: Timestamp,
    pub request: RequestId,
    minted: u64,
    changes: Vec<Change>,
    /// Where in `changes` the records are that may be written many times in a command. Only the last write is sent.
    rewritten: BTreeMap<Rewritten, usize>,
    pub reassigned: Vec<(NodeId, AllocId)>,
    pub unsettled: Unsettled,
    pub news: News,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rewritten {
    Job(Incarnation),
    Deployment(DeploymentId),
}

/// What must be looked at again before the command ends.
#[derive(Default)]
pub(crate) struct Unsettled {
    pub jobs: BTreeSet<Incarnation>,
    /// Jobs that a drain may be able to move more of.
    pub migrations: BTreeSet<Incarnation>,
    /// Deployments that may have come to a promotion or an end.
    pub deployments: BTreeSet<DeploymentId>,
    /// Parents that may be able to let another child start.
    pub parents: BTreeSet<JobKey>,
    pub nodes: BTreeMap<NodeId, Growth>,
    /// Specifications that lost a user.
    pub specs: BTreeSet<SpecId>,
}

impl Deref for Tx<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl<'a> Tx<'a> {
    pub fn new(ledger: &'a mut Ledger, request: RequestId) -> Self {
        Self {
            now: ledger.time(),
            ledger,
            request,
            minted: 0,
            changes: Vec::new(),
            rewritten: BTreeMap::new(),
            reassigned: Vec::new(),
            unsettled: Unsettled::default(),
            news: News::default(),
        }
    }

    pub fn into_changes(mut self) -> Vec<Change> {
        // The change log keeps them for a long while.
        self.changes.shrink_to_fit();
        self.changes
    }

    pub fn header_mut(&mut self) -> &mut Header {
        &mut self.ledger.header
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::new(self.index(), self.now)
    }

    /// A new ID that looks random, and is the same on every replica.
    pub fn mint(&mut self) -> Uuid {
        self.minted += 1;
        let input = (self.request.0.as_u128() ^ u128::from(self.minted)).to_le_bytes();
        uuid::Builder::from_random_bytes(xxh3_128_with_seed(&input, self.index().0).to_le_bytes()).into_uuid()
    }

    pub fn emit(&mut self, change: Change) {
        self.ledger.write(&change);
        let key = match &change {
            Change::Put(Record::Job(job)) => Some(Rewritten::Job(job.incarnation)),
            Change::Put(Record::Deployment(deployment)) => Some(Rewritten::Deployment(deployment.id)),
            _ => None,
        };
        if let Some(key) = key {
            let at = *self.rewritten.entry(key).or_insert(self.changes.len());
            if let Some(earlier) = self.changes.get_mut(at) {
                *earlier = change;
                return;
            }
        }
        self.changes.push(change);
    }

    pub fn put(&mut self, record: Record) {
        self.emit(Change::Put(record));
    }

    pub fn remove(&mut self, record: Record) {
        match &record {
            Record::Job(job) => self.unsettled.specs.extend(job.versions().map(|version| version.spec)),
            Record::Alloc(alloc) => self.unsettled.specs.extend([alloc.spec]),
            Record::Deployment(deployment) => self.unsettled.specs.extend(deployment.fallback_specs()),
            _ => {}
        }
        self.emit(Change::Remove(record));
    }

    pub fn put_job(&mut self, mut job: JobRecord) {
        job.stamp.touch(self.index(), self.now);
        self.unsettled.jobs.insert(job.incarnation);
        if job.version.index == self.index() && !job.purged {
            self.note_version(&job);
        }
        self.put(Record::Job(Arc::new(job)));
    }

    pub fn put_alloc(&mut self, mut alloc: Allocation) {
        alloc.stamp.touch(self.index(), self.now);
        self.unsettled.jobs.insert(alloc.slot.job);
        self.tally(&alloc);
        let alloc = Arc::new(alloc);
        self.note_alloc(&alloc);
        self.put(Record::Alloc(alloc));
    }

    pub fn put_slot(&mut self, slot: Slot) {
        self.put(Record::Slot(Arc::new(slot)));
    }

    /// `event` says what happened, for the node's own short history.
    pub fn put_node(&mut self, mut node: Node, event: impl Into<String>) {
        node.stamp.touch(self.index(), self.now);
        node.events.push(NodeEvent { time: self.now, message: event.into() });
        node.events.drain(..node.events.len().saturating_sub(NODE_EVENTS_KEPT));
        self.note_room(node.id(), if node.takes_work() { Growth::Opened } else { Growth::None });
        let slot_index = node.slot_index();
        self.put(Record::Node(Arc::new(node)));
        self.follow_node(slot_index);
    }

    pub fn note_room(&mut self, node: NodeId, growth: Growth) {
        let noted = self.unsettled.nodes.entry(node).or_default();
        *noted = growth.max(*noted);
    }

    pub fn edit_job(&mut self, id: Incarnation, edit: impl FnOnce(&mut JobRecord)) {
        if let Some(mut job) = self.job(id).map(|job| JobRecord::clone(job)) {
            edit(&mut job);
            self.put_job(job);
        }
    }

    pub fn edit_alloc(&mut self, id: AllocId, edit: impl FnOnce(&mut Allocation)) {
        if let Some(mut alloc) = self.copy_alloc(id) {
            edit(&mut alloc);
            self.put_alloc(alloc);
        }
    }

    pub fn edit_deployment(&mut self, id: DeploymentId, edit: impl FnOnce(&mut Deployment)) {
        if let Some(mut deployment) = self.deployment(id).map(|deployment| Deployment::clone(deployment)) {
            self.unsettled.specs.extend(deployment.fallback_specs());
            edit(&mut deployment);
            deployment.stamp.touch(self.index(), self.now);
            self.unsettled.deployments.insert(id);
            self.put(Record::Deployment(Arc::new(deployment)));
        }
    }

    pub fn copy_alloc(&self, id: AllocId) -> Option<Allocation> {
        self.alloc(id).map(|alloc| Allocation::clone(alloc))
    }

    pub fn copy_slot(&self, key: &SlotKey) -> Option<Slot> {
        self.slot(key).map(|slot| Slot::clone(slot))
    }

    pub fn copy_slots(&self, job: Incarnation) -> Vec<Slot> {
        self.slots(job).map(|slot| Slot::clone(slot)).collect()
    }

    pub fn require_node(&self, id: NodeId) -> Result<Node, Refusal> {
        self.node(id).map(|node| Node::clone(node)).ok_or_else(|| Refusal::NotFound(format!("node {id}")))
    }
}
