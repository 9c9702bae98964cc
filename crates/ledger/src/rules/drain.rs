//! Drains. Services move off the node at the pace of their `migrate` block; batch work may finish until the deadline;
//! system jobs, which the others may rely on, go last.

use std::collections::BTreeMap;

use drover_model::job::{Group, JobKind, Migrate};
use drover_model::{
    AllocId, Allocation, Drain, DrainEnd, Effect, Incarnation, Migration, Name, Node, NodeId, Refusal, Slot, SlotKey,
    SlotState, Span, StopReason, Timestamp, Trigger,
};

use crate::lookup::LIVE;
use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn start_drain(
        &mut self,
        id: NodeId,
        deadline: Option<Span>,
        ignore_system: bool,
        meta: BTreeMap<String, String>,
    ) -> Result<Effect, Refusal> {
        let node = self.require_node(id)?;
        let started_at = node.active_drain().map_or(self.now, |drain| drain.started_at);
        let drain = Drain {
            started_at,
            deadline: deadline.map(|span| self.now + span),
            expired: false,
            ignore_system,
            meta,
            end: None,
        };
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
        self.drained_from(id)
            .map(|alloc| alloc.id)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| self.stop_for_drain(it));
    }

    pub(crate) fn drain_system_jobs_if_last(&mut self, id: NodeId) {
        if self.is_draining(id) && self.drained_from(id).all(|alloc| self.is_of_system_job(alloc)) {
            let last: Vec<_> = self.drained_from(id).map(|alloc| alloc.id).collect();
            last.into_iter().for_each(|alloc| self.ask_to_stop(alloc, StopReason::Drained));
        }
    }

    /// The allocations that must end for the node's drain to be complete.
    fn drained_from(&self, id: NodeId) -> impl Iterator<Item = &Allocation> {
        let spares_system = self.node(id).and_then(|node| node.active_drain()).is_some_and(|it| it.ignore_system);
        let live = self.node_allocs(id, LIVE).map(|alloc| &**alloc);
        live.filter(move |alloc| !(spares_system && self.is_of_system_job(alloc)))
    }

    pub(crate) fn finish_drain_if_empty(&mut self, id: NodeId) {
        if self.is_draining(id)
            && self.drained_from(id).next().is_none()
            && let Ok(mut node) = self.require_node(id)
        {
            node.drain.iter_mut().for_each(|drain| drain.end = Some(DrainEnd::Completed(self.now)));
            self.put_node(node, "Node drain complete");
        }
    }

    pub(crate) fn is_migrating(&self, job: Incarnation) -> bool {
        self.job(job).is_some_and(|job| job.migration.is_some())
    }

    pub(crate) fn migrate(&mut self, job: Incarnation) {
        let Some(spec) = self.current_spec(job).filter(|spec| spec.kind == JobKind::Service).cloned() else { return };
        let unfinished: Vec<_> = spec.groups.iter().filter_map(|group| self.migrate_group(job, group)).collect();
        let next_step = unfinished.iter().filter_map(|migration| migration.next_step).min();
        let migration = (!unfinished.is_empty()).then_some(Migration { next_step });
        if self.job(job).is_some_and(|job| job.migration != migration) {
            self.edit_job(job, |job| job.migration = migration);
        }
    }

    /// Moves as many as leaves `count - max_parallel` slots sound. A slot that is not, for whatever reason, holds up a
    /// move: a drain must not take down what is left of a group that is already short.
    fn migrate_group(&mut self, job: Incarnation, group: &Group) -> Option<Migration> {
        let slots = self.group_slots(job, &group.name).filter(|slot| slot.state != SlotState::Retiring);
        let (mut sound, mut movable, mut is_unfinished, mut next_step) = (0u32, Vec::new(), false, None);
        for slot in slots.cloned().collect::<Vec<_>>() {
            let predecessor = self.serving_predecessor(&slot);
            let current = self.reachable(slot.current).filter(|_| slot.state == SlotState::Filled);
            let must_move = current.is_some_and(|alloc| self.is_draining(alloc.node));
            let is_idle = current.is_some_and(|alloc| alloc.running_since.is_none());
            match current.and_then(|alloc| self.sound_at(alloc, &group.migrate, predecessor.is_some())) {
                // It is there on trial, and holds up nothing.
                _ if slot.canary => {
                    predecessor.into_iter().for_each(|id| self.ask_to_stop(id, StopReason::Drained));
                    if must_move {
                        self.ask_to_stop(slot.current, StopReason::Drained);
                    }
                }
                Some(time) if time <= self.now => {
                    sound += 1;
                    predecessor.into_iter().for_each(|id| self.ask_to_stop(id, StopReason::Drained));
                    movable.extend(must_move.then_some(slot.key.clone()));
                }
                // It serves nobody, so moving it costs nothing.
                _ if must_move && is_idle => {
                    self.ask_to_stop(slot.current, StopReason::Drained);
                    is_unfinished |= predecessor.is_some();
                }
                time => {
                    is_unfinished |= must_move || predecessor.is_some();
                    next_step = next_step.into_iter().chain(time).min();
                }
            }
        }
        is_unfinished |= !movable.is_empty();
        let room = sound.saturating_add(group.migrate.max_parallel).saturating_sub(group.count);
        let starting = movable.iter().take(room.min(group.migrate.max_parallel) as usize);
        starting.for_each(|key| self.start_move(key, group.migrate.start_first));
        is_unfinished.then_some(Migration { next_step })
    }

    fn start_move(&mut self, key: &SlotKey, start_first: bool) {
        let Some(slot) = self.copy_slot(key) else { return };
        let is_running = self.alloc(slot.current).is_some_and(|alloc| alloc.running_since.is_some());
        if start_first && is_running && slot.overlap.is_none() {
            self.put_slot(Slot { state: SlotState::Vacant, overlap: Some(slot.current), ..slot });
            self.trigger(key.job, Trigger::NodeDrained);
        } else {
            self.ask_to_stop(slot.current, StopReason::Drained);
        }
    }

    /// With no room for a second allocation, the move goes on in the ordinary order.
    pub(crate) fn give_up_starting_first(&mut self, job: Incarnation, group: &Name) {
        if self.is_migrating(job) {
            let unplaced = self.group_slots(job, group).filter(|slot| slot.overlap == Some(slot.current));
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

    /// When the allocation stops holding up a drain, if that is known yet: once it is healthy, or has had its chance to
    /// be. While a predecessor still serves, only health will do.
    fn sound_at(&self, alloc: &Allocation, migrate: &Migrate, has_predecessor: bool) -> Option<Timestamp> {
        let group = self.own_group(alloc)?;
        let healthy = alloc.healthy_since(group, migrate.health_check).map(|since| since + migrate.min_healthy_time);
        let given_up = (!has_predecessor).then(|| alloc.stamp.created_at + migrate.healthy_deadline);
        healthy.into_iter().chain(given_up).min()
    }
}
