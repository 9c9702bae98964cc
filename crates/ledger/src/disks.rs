//! Whose ephemeral disk an allocation may take over.

use drover_model::job::EphemeralDisk;
use drover_model::{AllocId, Allocation, Node, NodeId, NodeStatus, Refusal};

use crate::Ledger;

/// How far back a disk is looked for, through allocations that ended before they could use it.
const MAX_PREDECESSORS: usize = 4;

impl Ledger {
    fn disk_of(&self, alloc: &Allocation) -> Option<&EphemeralDisk> {
        Some(&self.own_group(alloc)?.ephemeral_disk)
    }

    /// Latest first, back to one that started a task: it had the disk, so what older ones have is out of date.
    pub(crate) fn disk_predecessors(&self, alloc: &Allocation) -> Vec<AllocId> {
        let latest = alloc.previous.filter(|_| self.disk_of(alloc).is_some_and(EphemeralDisk::is_handed_on));
        let never_ran = |alloc: &Allocation| alloc.tasks.iter().all(|task| task.started_at.is_none());
        let before = |&id: &AllocId| self.alloc(id).filter(|alloc| never_ran(alloc))?.previous;
        std::iter::successors(latest, before).take(MAX_PREDECESSORS).collect()
    }

    /// The node that has `predecessor`'s disk, provided that `asker` may have a copy of it for `heir`.
    pub fn disk_source(&self, asker: NodeId, heir: AllocId, predecessor: AllocId) -> Result<&Node, Refusal> {
        let may_ask = self.alloc(heir).is_some_and(|heir| {
            heir.node == asker
                && heir.is_wanted()
                && self.disk_of(heir).is_some_and(|disk| disk.migrate)
                && self.disk_predecessors(heir).contains(&predecessor)
        });
        if !may_ask {
            return Err(Refusal::Forbidden(format!("the node has no claim to the disk of {}", predecessor.short())));
        }
        match self.alloc(predecessor).and_then(|alloc| self.node(alloc.node)) {
            Some(node) if node.status == NodeStatus::Ready => Ok(node),
            Some(node) => Err(Refusal::Conflict(format!("node {:?} is not ready", node.info.name))),
            None => Err(Refusal::Conflict("the cluster no longer knows where it ran".to_owned())),
        }
    }
}
