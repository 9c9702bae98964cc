//! How an allocation is asked to stop, how it ends, and what that makes of its slot.

use std::sync::Arc;

use drover_model::job::replacement_cause;
use drover_model::{
    AllocId, Allocation, Effect, Growth, Outcome, Record, Refusal, Slot, SlotKey, SlotState, StopReason, Tenancy,
    Trigger,
};

use crate::tx::Tx;

/// Whether an allocation's processes are known to be gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Confirmed,
    Presumed,
}

impl Tx<'_> {
    /// The first reason stands. Nothing is freed, and the slot stays filled, until the allocation has ended.
    pub(crate) fn ask_to_stop(&mut self, id: AllocId, reason: StopReason) {
        let Some(mut alloc) = self.copy_alloc(id).filter(Allocation::is_wanted) else { return };
        alloc.stop = Some(reason);
        self.reassigned.push((alloc.node, id));
        // There is no point in waiting for a silent node to bring back what is no longer wanted.
        if alloc.cut_off.is_some() && self.may_run_twice(&alloc) {
            self.lose(alloc, Exit::Presumed);
        } else {
            self.put_alloc(alloc);
        }
    }

    /// Waives the shutdown delays of an allocation that has been asked to stop.
    pub(crate) fn hurry(&mut self, id: AllocId) {
        if let Some(alloc) = self.copy_alloc(id).filter(|alloc| alloc.stop.is_some() && !alloc.no_shutdown_delay) {
            self.reassigned.push((alloc.node, id));
            self.put_alloc(Allocation { no_shutdown_delay: true, ..alloc });
        }
    }

    pub(crate) fn stop_on_request(&mut self, id: AllocId, no_shutdown_delay: bool) -> Result<Effect, Refusal> {
        let alloc = self.copy_alloc(id).ok_or_else(|| Refusal::NotFound(format!("allocation {id}")))?;
        let job = alloc.slot.job;
        if let Some(outcome) = alloc.outcome {
            return Err(Refusal::Conflict(format!("allocation {} has already ended: {outcome}", id.short())));
        } else if alloc.cut_off.is_some() {
            // The operator vouches for what the cluster can't know.
            self.lose(Allocation { stop: alloc.stop.or(Some(StopReason::Requested)), ..alloc }, Exit::Presumed);
        } else {
            self.ask_to_stop(id, StopReason::Requested);
        }
        if no_shutdown_delay {
            self.hurry(id);
        }
        let eval = self.trigger(job, Trigger::AllocStopped).or_else(|| self.completed_eval(job, Trigger::AllocStopped));
        Ok(eval.map_or(Effect::Done, Effect::Evaluation))
    }

    /// Takes the slot out of its group. It is kept for as long as an allocation of it is live.
    pub(crate) fn retire(&mut self, key: &SlotKey, reason: StopReason) {
        let Some(slot) = self.copy_slot(key).filter(|slot| slot.state != SlotState::Retiring) else { return };
        let (current, overlap) = (slot.current, slot.overlap);
        self.release_reservation(&slot);
        self.keep_while_live(Slot { state: SlotState::Retiring, ..slot });
        [Some(current), overlap].into_iter().flatten().for_each(|id| self.ask_to_stop(id, reason));
    }

    /// Returns whether the slot was kept.
    fn keep_while_live(&mut self, slot: Slot) -> bool {
        let is_live = slot.overlap.is_some() || self.alloc(slot.current).is_some_and(|alloc| alloc.is_live());
        if is_live {
            self.put_slot(slot);
        } else {
            self.remove(Record::Slot(slot.into()));
        }
        is_live
    }

    /// A predecessor is to be the slot's current allocation again, as if it had never been replaced. That leaves it free
    /// to have its one successor later.
    pub(crate) fn reinstate(&mut self, slot: &Slot, id: AllocId) {
        if let Some(next) = self.alloc(id).and_then(|alloc| alloc.next).filter(|_| slot.current != id) {
            self.edit_alloc(id, |alloc| alloc.next = None);
            self.edit_alloc(next, |next| next.previous = None);
            self.release_reservation(slot);
        }
    }

    fn release_reservation(&mut self, slot: &Slot) {
        if self.alloc(slot.current).is_some_and(|last| last.tenancy == Tenancy::Reserved) {
            self.release(slot.current);
        }
    }

    pub(crate) fn release(&mut self, id: AllocId) {
        if let Some(alloc) = self.copy_alloc(id) {
            self.note_room(alloc.node, Growth::Freed);
            self.put_alloc(Allocation { tenancy: Tenancy::Released, ..alloc });
        }
    }

    /// If its node returns and still runs it, it is told to stop.
    pub(crate) fn lose(&mut self, alloc: Allocation, exit: Exit) {
        self.reassigned.push((alloc.node, alloc.id));
        self.end(Allocation { stop: alloc.stop.or(Some(StopReason::NodeLost)), ..alloc }, Outcome::Lost, exit);
    }

    /// Gives a live allocation its one outcome.
    pub(crate) fn end(&mut self, mut alloc: Allocation, outcome: Outcome, exit: Exit) {
        let slot = self.copy_slot(&alloc.slot);
        let awaits_successor = alloc.stop == Some(StopReason::Updated)
            && slot.as_ref().is_some_and(|slot| slot.state == SlotState::Filled && slot.current == alloc.id);
        (alloc.outcome, alloc.cut_off) = (Some(outcome), None);
        self.judge_by_its_end(&mut alloc);
        alloc.tenancy = match exit {
            Exit::Presumed => Tenancy::Holding,
            Exit::Confirmed if awaits_successor => Tenancy::Reserved,
            Exit::Confirmed => Tenancy::Released,
        };
        self.note_room(alloc.node, if alloc.tenancy == Tenancy::Released { Growth::Freed } else { Growth::None });
        self.put_alloc(alloc.clone());
        // An outdated allocation may be part of what its job's blocked evaluation says is waiting, and any may have
        // been in its way.
        let was_counted = self
            .job(alloc.slot.job)
            .is_some_and(|job| job.evals.blocked.is_some() && job.version.number != alloc.version)
            || self.waits_for_quota(alloc.slot.job);
        if slot.is_some_and(|slot| self.vacate(slot, &alloc, outcome)) || awaits_successor || was_counted {
            let trigger = match (outcome, alloc.stop) {
                (Outcome::Failed(_), _) => Trigger::AllocFailed,
                (Outcome::Lost, _) => Trigger::NodeChanged,
                (_, Some(StopReason::Drained)) => Trigger::NodeDrained,
                (_, Some(StopReason::Preempted)) => Trigger::Preempted,
                _ => Trigger::AllocStopped,
            };
            self.trigger(alloc.slot.job, trigger);
        }
        self.forget_failure_if_out_of_service(&alloc.slot);
    }

    /// Returns whether the job now has something to plan.
    fn vacate(&mut self, mut slot: Slot, ended: &Allocation, outcome: Outcome) -> bool {
        slot.overlap = slot.overlap.filter(|&id| id != ended.id);
        if slot.state == SlotState::Retiring {
            let key = slot.key.clone();
            return !self.keep_while_live(slot) && self.may_grow_into(&key);
        }
        let state = self.state_after(&slot, ended, outcome);
        // Work that stops waiting changes the job's account of what waits.
        let had_work = slot.state.opens_at().is_some();
        if state == SlotState::Done {
            // Whichever of the slot's two allocations finishes the work, the other is no longer needed.
            let other = [Some(slot.current), slot.overlap].into_iter().flatten().find(|&id| id != ended.id);
            let overlap = other.filter(|&id| self.alloc(id).is_some_and(|other| other.is_live()));
            self.reinstate(&slot, ended.id);
            self.put_slot(Slot { state, current: ended.id, overlap, ..slot });
            overlap.into_iter().for_each(|id| self.ask_to_stop(id, StopReason::Superseded));
            return had_work;
        }
        let is_current = slot.current == ended.id;
        self.put_slot(Slot { state: if is_current { state } else { slot.state }, ..slot });
        is_current && (had_work || state.opens_at().is_some())
    }

    fn state_after(&self, slot: &Slot, ended: &Allocation, outcome: Outcome) -> SlotState {
        let fallback = self.fallback(slot.key.job, &slot.key.group).filter(|_| !slot.canary);
        let next = fallback.map_or(self.current_spec(slot.key.job), |fallback| self.spec(fallback.spec));
        let (Some(old), Some(new)) = (self.spec(ended.spec), next) else {
            return SlotState::Vacant;
        };
        let is_same_work = Arc::ptr_eq(old, new) || replacement_cause(old, new, &slot.key.group).is_none();
        match (outcome, new.group(&slot.key.group)) {
            // What an older version achieved, or failed to, says nothing about the new one.
            _ if !is_same_work => SlotState::Vacant,
            (Outcome::Succeeded, _) if new.kind.runs_to_completion() => SlotState::Done,
            // A service has no work that it could finish.
            (Outcome::Succeeded | Outcome::Failed(_), Some(group)) => {
                self.after_failure(slot, ended.node, &group.reschedule)
            }
            _ => SlotState::Vacant,
        }
    }

    /// Whether a canary or a node could have been waiting for this place, or growth: that takes no index past the count.
    fn may_grow_into(&self, key: &SlotKey) -> bool {
        let group = self.current_spec(key.job).and_then(|spec| spec.group(&key.group));
        group.is_some_and(|group| key.shown_index() < group.count) || self.fallback(key.job, &key.group).is_some()
    }
}
