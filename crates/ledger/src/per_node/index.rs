//! What lets a change of one node cost a system job no more than that node's share.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Incarnation, Index, JobRecord, JobStatus, NodeId, Record, SlotKey};

use crate::indexes::Edit;

#[derive(Default)]
pub(crate) struct PerNodeIndex {
    /// The jobs that a node's change may concern.
    pub jobs: BTreeSet<Incarnation>,
    pub nodes_by_slot_index: BTreeMap<u32, NodeId>,
    pub nodes_by_change: BTreeSet<(Index, NodeId)>,
    /// The slots of nodes that need an allocation.
    pub open_slots: BTreeSet<SlotKey>,
}

impl PerNodeIndex {
    pub fn edit(&mut self, edit: Edit, record: &Record) {
        match record {
            Record::Job(job) if follows_nodes(job) => edit.set(&mut self.jobs, job.incarnation),
            Record::Node(node) => {
                edit.map(&mut self.nodes_by_slot_index, node.slot_index(), node.id());
                edit.set(&mut self.nodes_by_change, (node.stamp.modified, node.id()));
            }
            Record::Slot(slot) if slot.key.is_for_node() && slot.state.opens_at().is_some() => {
                edit.set(&mut self.open_slots, slot.key.clone());
            }
            _ => {}
        }
    }
}

/// A sysbatch job that has finished is not started again by a node that comes later.
fn follows_nodes(job: &JobRecord) -> bool {
    let has_finished = job.status == JobStatus::Dead && job.kind.runs_to_completion();
    job.kind.is_per_node() && !job.is_stopped() && job.status != JobStatus::Held && !has_finished
}
