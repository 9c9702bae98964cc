//! Drains. Services move off the node at the pace of their `migrate` block; batch work may finish until the deadline.

use std::collections::BTreeMap;

use drover_model::job::Migrate;
use drover_model::{
    AllocId, Allocation, Drain, DrainEnd, Effect, Incarnation, Name, Node, NodeId, Refusal, Slot, SlotKey, SlotState,
    Span, StopReason, Timestamp, Trigger,
};

use crate::lookup::LIVE;
use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn start_drain(
        &mut self,
        id: NodeId,
        deadline: Option<Span>,
        meta: BTreeMap<String, String>,
    ) -> Result<Effect, Refusal> {
        let node = self.require_node(id)?;
        let started_at = node.active_drain().map_or(self.now, |drain| drain.started_at);
        let drain =
            Drain { started_at, deadline: deadline.map(|span| self.now + span), expired: false, meta, end: None };
        self.put_node(Node { eligible: false, drain: Some(drain), ..node }, "Node drain started");
        if deadline == Some(Span::ZERO) {
            self.expire_drain(id);
        }
        let jobs: Vec<_> = self.node_allocs(id, LIVE).map(|alloc| alloc.slot.job).collect();
        self.unsettled.migrations.extend(jobs);
        Ok(Effect::Done)
    }

    /// What was already asked to stop does stop, and is replaced once.
    pub(crate) fn cancel_drain(&mut self, id: NodeId, mark_eligible: bool) -> Result<Effect, Refusal> {
        let mut node = self.require_node(id)?;
        if let Some(drain) = node.drain.as_mut().filter(|drain| drain.end.is_none()) {
            drain.end = Some(DrainEnd::Canceled(self.now));
            self.put_node(node, "Node drain canceled");
        }
        if mark_eligible { self.set_eligible(id, true) } else { Ok(Effect::Done) }
    }

    pub(crate) fn expire_drain(&mut self, id: NodeId) {
        let Ok(mut node) = self.require_node(id) else { return };
        node.drain.iter_mut().for_each(|drain| drain.expired = true);
        self.put_node(node, "Node drain reached its deadline");
        self.holders(id).into_iter().for_each(|alloc| self.stop_for_drain(alloc));
    }

    pub(crate) fn finish_drain_if_empty(&mut self, id: NodeId) {
        if self.is_draining(id)
            && self.node_allocs(id, LIVE).next().is_none()
            && let Ok(mut node) = self.require_node(id)
        {
            node.drain.iter_mut().for_each(|drain| drain.end = Some(DrainEnd::Completed(self.now)));
            self.put_node(node, "Node drain complete");
        }
    }

    pub(crate) fn is_migrating(&self, job: Incarnation) -> bool {
        let first = SlotKey { job, group: Name::default(), index: 0 };
        self.indexes.migrating.range(first..).next().is_some_and(|key| key.job == job)
    }

    /// Finishes the moves whose new allocation is healthy, and starts as many others as that makes room for.
    pub(crate) fn migrate(&mut self, job: Incarnation) {
        let Some(spec) = self.current_spec(job).filter(|spec| !spec.kind.runs_to_completion()).cloned() else { return };
        let mut look_again = None;
        for group in &spec.groups {
            let keys: Vec<_> =
                self.slots(job).map(|slot| slot.key.clone()).filter(|key| key.group == group.name).collect();
            let mut moving = 0;
            for key in &keys {
                let Some(slot) = self.slot(key).filter(|slot| slot.migrating).map(|slot| Slot::clone(slot)) else {
                    continue;
                };
                match self.move_ends_at(&slot, &group.migrate) {
                    Some(time) if time <= self.now => self.finish_move(slot),
                    time => {
                        moving += 1;
                        look_again = look_again.into_iter().chain(time).min();
                    }
                }
            }
            let waiting = keys.iter().filter_map(|key| self.slot(key)).filter(|slot| self.must_move(slot));
            let room = group.migrate.max_parallel.saturating_sub(moving) as usize;
            let starting: Vec<_> = waiting.take(room).map(|slot| Slot::clone(slot)).collect();
            starting.into_iter().for_each(|slot| self.start_move(slot, group.migrate.start_first));
        }
        if self.job(job).is_some_and(|job| job.migrate_at != look_again) {
            self.edit_job(job, |job| job.migrate_at = look_again);
        }
    }

    fn must_move(&self, slot: &Slot) -> bool {
        let is_draining = |alloc: &Allocation| self.is_draining(alloc.node);
        !slot.migrating && slot.state == SlotState::Filled && self.reachable(slot.current).is_some_and(is_draining)
    }

    fn start_move(&mut self, slot: Slot, start_first: bool) {
        let (job, current) = (slot.key.job, slot.current);
        let is_running = self.alloc(current).is_some_and(|alloc| alloc.running_since.is_some());
        if start_first && is_running && slot.overlap.is_none() {
            self.put_slot(Slot { state: SlotState::Vacant, overlap: Some(current), migrating: true, ..slot });
            self.trigger(job, Trigger::NodeDrained);
        } else {
            self.put_slot(Slot { migrating: true, ..slot });
            self.ask_to_stop(current, StopReason::Drained);
        }
    }

    /// When the move stops counting against `max_parallel`, if that is known yet.
    fn move_ends_at(&self, slot: &Slot, migrate: &Migrate) -> Option<Timestamp> {
        match slot.state {
            SlotState::Filled => {
                let alloc = self.alloc(slot.current).filter(|alloc| alloc.is_wanted())?;
                let healthy = alloc.running_since.map(|since| since + migrate.min_healthy_time);
                // While a predecessor still serves, only a healthy successor is a reason to stop it.
                let given_up = alloc.stamp.created_at + migrate.healthy_deadline;
                healthy.into_iter().chain(self.serving_predecessor(slot).is_none().then_some(given_up)).min()
            }
            SlotState::Exhausted => self.serving_predecessor(slot).is_none().then_some(self.now),
            _ => None,
        }
    }

    fn finish_move(&mut self, slot: Slot) {
        let predecessor = self.serving_predecessor(&slot);
        self.put_slot(Slot { migrating: false, ..slot });
        predecessor.into_iter().for_each(|id| self.ask_to_stop(id, StopReason::Drained));
    }

    /// With no room for a second allocation, the move goes on in the ordinary order.
    pub(crate) fn give_up_starting_first(&mut self, job: Incarnation, group: &Name) {
        if self.is_migrating(job) {
            let unplaced =
                self.slots(job).filter(|slot| slot.key.group == *group && slot.overlap == Some(slot.current));
            let predecessors: Vec<_> = unplaced.filter_map(|slot| self.serving_predecessor(slot)).collect();
            predecessors.into_iter().for_each(|id| self.stop_for_drain(id));
        }
    }

    /// Stops an allocation out of turn. If it was to be replaced first and has not been, its slot waits for its exit.
    fn stop_for_drain(&mut self, id: AllocId) {
        let slot = self.reachable(id).and_then(|alloc| self.copy_slot(&alloc.slot));
        if let Some(slot) = slot.filter(|slot| slot.current == id && slot.overlap == Some(id)) {
            self.put_slot(Slot { state: SlotState::Filled, overlap: None, ..slot });
        }
        self.ask_to_stop(id, StopReason::Drained);
    }

    fn serving_predecessor(&self, slot: &Slot) -> Option<AllocId> {
        slot.overlap.filter(|&id| self.reachable(id).is_some())
    }

    /// The allocation, if it is wanted and its node can be told otherwise.
    fn reachable(&self, id: AllocId) -> Option<&Allocation> {
        self.alloc(id).map(|alloc| &**alloc).filter(|alloc| alloc.is_wanted() && alloc.cut_off.is_none())
    }
}
