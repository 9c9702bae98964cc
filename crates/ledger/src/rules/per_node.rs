//! What a node's changes mean to system and sysbatch jobs, and what their plans leave on record.

use std::collections::BTreeMap;

use drover_model::job::{Group, JobKind};
use drover_model::{Allocation, Incarnation, Index, Node, Slot, SlotKey, SlotState, StopReason, Survey, Trigger};

use crate::tx::Tx;
use crate::{Cohort, GroupWork};

impl Tx<'_> {
    /// A new node's slot index follows from when it joined, and those numbers come round again in time.
    pub(crate) fn with_own_slot_index(&self, mut node: Node) -> Node {
        while self.node_of_slot(node.slot_index()).is_some() {
            node.moved_index = Some(node.slot_index().wrapping_add(1));
        }
        node
    }

    /// The node with this slot index has changed, or is gone.
    pub(crate) fn follow_node(&mut self, index: u32) {
        for job in self.indexes.per_node.jobs.iter().copied().collect::<Vec<_>>() {
            let Some(spec) = self.current_spec(job).cloned() else { continue };
            for group in spec.groups.iter().filter(|group| group.count > 0) {
                let slot = self.seat(job, &Cohort::members(&group.name), index).cloned();
                if self.may_need_plan(slot.as_deref(), index) {
                    self.trigger(job, Trigger::NodeChanged);
                }
                slot.into_iter().for_each(|slot| self.forget_failure_if_out_of_service(&slot.key));
            }
        }
    }

    /// Most nodes that register do so again, and already run what they should.
    fn may_need_plan(&self, slot: Option<&Slot>, index: u32) -> bool {
        let Some(slot) = slot else { return self.takes_work_for(index) };
        let version = self.job(slot.key.job).map(|job| job.version.number);
        slot.state.opens_at().is_some()
            || self.seat_of(slot).wanted.is_some_and(|alloc| Some(alloc.version) != version)
            || self.deployment_of(slot.key.job).is_some_and(|deployment| deployment.status.is_active())
    }

    /// A node that comes back into service gets a system job afresh, even if the job had failed there.
    pub(crate) fn forget_failure_if_out_of_service(&mut self, key: &SlotKey) {
        let has_failed = key.is_for_node() && self.slot(key).is_some_and(|slot| slot.state == SlotState::Exhausted);
        if has_failed
            && self.is_system(key.job)
            && !self.node_of_slot(key.index).is_some_and(|node| node.is_available())
        {
            self.retire(key, StopReason::ScaledDown);
            self.trigger(key.job, Trigger::NodeChanged);
        }
    }

    /// Work that a new version opens again was not interrupted, so it does not wait for a node that is out of service.
    pub(crate) fn drop_if_renewed_in_vain(&mut self, key: &SlotKey, state: SlotState) {
        if key.is_for_node() && state == SlotState::Vacant && !self.takes_work_for(key.index) {
            self.retire(key, StopReason::ScaledDown);
        }
    }

    fn takes_work_for(&self, index: u32) -> bool {
        self.node_of_slot(index).is_some_and(|node| node.takes_work())
    }

    fn is_system(&self, job: Incarnation) -> bool {
        self.job(job).is_some_and(|job| job.kind == JobKind::System)
    }

    pub(crate) fn is_of_system_job(&self, alloc: &Allocation) -> bool {
        alloc.slot.is_for_node() && self.is_system(alloc.slot.job)
    }

    /// Gives a slot to each node that a plan `left` waiting, so that the next plan need not find it again. The job's
    /// constraints were judged on the nodes as they were at `judged`.
    pub(crate) fn record_survey(&mut self, job: Incarnation, left: &BTreeMap<Cohort, GroupWork>, judged: Index) {
        for (cohort, work) in left {
            for &index in work.open.keys().chain(work.held_up.keys()) {
                let was_judged = self.node_of_slot(index).is_some_and(|node| node.stamp.modified <= judged);
                if was_judged && self.seat(job, cohort, index).is_none() {
                    self.free_place(job, &cohort.group, index)
                        .into_iter()
                        .for_each(|it| self.put_slot(Slot::unstarted(it)));
                }
            }
        }
        let has_outdated =
            left.values().any(|it| it.retire.len() + it.update.len() + it.replace.len() + it.deferred.len() > 0);
        self.edit_job(job, |job| {
            job.survey = Some(Box::new(Survey { version: job.version.number, through: judged, has_outdated }));
        });
        if let Some(spec) = self.current_spec(job).cloned() {
            spec.groups.iter().for_each(|group| self.recount_rollout(job, group));
        }
    }

    fn recount_rollout(&mut self, job: Incarnation, group: &Group) {
        let Some(deployment) = self.deployment_of(job).filter(|it| it.status.is_active()) else { return };
        let count = self.group_slots(job, &group.name).filter(|slot| slot.is_member()).count() as u32;
        if deployment.groups.get(&group.name).is_some_and(|rollout| rollout.count != count) {
            self.edit_deployment(deployment.id, |it| {
                it.groups.get_mut(&group.name).into_iter().for_each(|rollout| rollout.count = count);
            });
        }
    }
}
