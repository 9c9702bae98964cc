//! Silent nodes. Their tasks may still run, and the `disconnect` block says what to make of that.

use drover_model::job::{Disconnect, Reconcile};
use drover_model::{
    AllocId, Allocation, CutOff, Dimension, Incarnation, Index, Node, NodeId, NodeStatus, Slot, SlotState, Span,
    StopReason, Trigger,
};

use super::slots::Exit;
use crate::tx::Tx;

impl Tx<'_> {
    /// A registration after `decided_at` is newer than the silence.
    pub(crate) fn mark_silent(&mut self, id: NodeId, decided_at: Index) {
        let is_due = |node: &Node| node.status == NodeStatus::Ready && node.registered <= decided_at;
        let Some(node) = self.require_node(id).ok().filter(is_due) else { return };
        // It goes on to `Down` once no allocation waits for it, which may be at the end of this command.
        self.put_node(
            Node { status: NodeStatus::Disconnected, status_since: self.now, ..node },
            "Node missed its heartbeats",
        );
        for alloc in self.holders(id) {
            self.copy_alloc(alloc).filter(Allocation::is_live).into_iter().for_each(|alloc| self.cut_off(alloc));
        }
    }

    /// Whether the job would rather risk two copies of the allocation than wait to be sure of it.
    pub(crate) fn may_run_twice(&self, alloc: &Allocation) -> bool {
        self.group_of(alloc)
            .is_none_or(|group| group.disconnect.replace && group.disconnect.stop_on_client_after.is_none())
    }

    fn cut_off(&mut self, alloc: Allocation) {
        let Some((group, slot)) = self.group_of(&alloc).zip(self.copy_slot(&alloc.slot)) else {
            return self.lose(alloc, Exit::Presumed);
        };
        let Disconnect { lost_after, replace, stop_on_client_after, reconcile: _ } = group.disconnect;
        let longest_kill = group.tasks.iter().map(|task| task.kill_timeout).max().unwrap_or_default();
        let since = alloc.cut_off.map_or(self.now, |cut_off| cut_off.since);
        let waiting = |alloc, patience: Option<Span>| Allocation {
            cut_off: Some(CutOff { since, lost_at: patience.map(|patience| since + patience) }),
            ..alloc
        };
        // A slot waits for one predecessor at a time.
        let can_overlap = alloc.is_wanted() && slot.current == alloc.id && slot.overlap.is_none();
        match (replace, stop_on_client_after, lost_after) {
            (false, ..) => self.put_alloc(waiting(alloc, None)),
            (true, Some(patience), _) => self.put_alloc(waiting(alloc, Some(patience + longest_kill))),
            // No other node can stand in for it.
            (true, None, Some(patience)) if alloc.slot.is_for_node() && alloc.is_wanted() => {
                self.put_alloc(waiting(alloc, Some(patience)));
            }
            (true, None, Some(patience)) if can_overlap => {
                self.put_slot(Slot { state: SlotState::Vacant, overlap: Some(alloc.id), ..slot });
                self.trigger(alloc.slot.job, Trigger::NodeChanged);
                self.put_alloc(waiting(alloc, Some(patience)));
            }
            (true, None, Some(patience)) if alloc.cut_off.is_some() && slot.overlap == Some(alloc.id) => {
                self.put_alloc(waiting(alloc, Some(patience)));
            }
            (true, None, _) => self.lose(alloc, Exit::Presumed),
        }
    }

    /// A new version's `disconnect` block applies to allocations that are already cut off, unless it counts on their
    /// node, which can't have heard of it.
    pub(crate) fn reconsider_cut_offs(&mut self, job: Incarnation) {
        let ids: Vec<_> = self.unreleased(job).filter(|alloc| alloc.cut_off.is_some()).map(|alloc| alloc.id).collect();
        for id in ids {
            let is_ours_to_judge = |alloc: &Allocation| {
                self.group_of(alloc).is_some_and(|group| group.disconnect.stop_on_client_after.is_none())
            };
            self.copy_alloc(id).filter(is_ours_to_judge).into_iter().for_each(|alloc| self.cut_off(alloc));
        }
    }

    pub(crate) fn stop_waiting(&mut self, id: AllocId) {
        self.copy_alloc(id).into_iter().for_each(|alloc| self.lose(alloc, Exit::Presumed));
    }

    /// Its node is back, and it has not ended. If it was replaced meanwhile, one of the two must go.
    pub(crate) fn reconnect(&mut self, alloc: Allocation) {
        let mut original = Allocation { cut_off: None, ..alloc };
        self.examine(&mut original, false);
        let (id, job) = (original.id, original.slot.job);
        self.put_alloc(original.clone());
        self.unsettled.migrations.insert(job);
        let is_contested = |slot: &Slot| slot.overlap == Some(id) && original.is_wanted();
        let Some(slot) = self.copy_slot(&original.slot).filter(is_contested) else { return };

        let replacement = self.copy_alloc(slot.current).filter(|other| other.id != id && other.is_live());
        if replacement.as_ref().is_some_and(|replacement| self.prefers(replacement, &original)) {
            return self.ask_to_stop(id, StopReason::Superseded);
        }
        self.reinstate(&slot, id);
        let overlap = replacement.map(|replacement| replacement.id);
        self.put_slot(Slot { state: SlotState::Filled, current: id, overlap, ..slot });
        overlap.into_iter().for_each(|replacement| self.ask_to_stop(replacement, StopReason::Superseded));
        // A plan made for the other allocation must not land on this one.
        self.edit_job(job, |job| job.revision = job.revision.next());
        self.trigger(job, Trigger::NodeChanged);
    }

    fn prefers(&self, replacement: &Allocation, original: &Allocation) -> bool {
        if !replacement.is_wanted() || replacement.cut_off.is_some() {
            return false;
        }
        if replacement.version > original.version && replacement.spec != original.spec {
            return true;
        }
        let (theirs, ours) = (replacement.running_since, original.running_since);
        match self.group_of(original).map_or(Reconcile::BestScore, |group| group.disconnect.reconcile) {
            Reconcile::KeepOriginal => false,
            Reconcile::KeepReplacement => true,
            Reconcile::LongestRunning => theirs.is_some_and(|theirs| ours.is_none_or(|ours| theirs < ours)),
            Reconcile::BestScore => {
                (theirs.is_some(), self.fullness(replacement.node)) > (ours.is_some(), self.fullness(original.node))
            }
        }
    }

    /// What bin packing goes by, in whole numbers so that every replica agrees.
    fn fullness(&self, id: NodeId) -> u64 {
        let capacity = self.node(id).map(|node| node.info.capacity()).unwrap_or_default();
        let used = self.usage(id).resources;
        let per_mille = |d| used.get(d).saturating_mul(1000).checked_div(capacity.get(d)).unwrap_or(0);
        per_mille(Dimension::Cpu).saturating_add(per_mille(Dimension::Memory))
    }
}
