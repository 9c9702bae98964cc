//! Evicting work for work of a higher priority.
//!
//! The new allocation is made at once, and counts against its node beside those that it displaces. So the node looks
//! fuller than it is and nothing can slip in, and its slot is filled and nothing more is evicted for it. Its node hears of
//! it only when they have exited.
//!
//! That never overcommits the node. Of the allocations that run there, take the one that was placed last: it was checked
//! to fit beside all that held room then, but for those that it displaced, and they have gone.

use std::collections::BTreeSet;

use drover_model::{AllocId, Growth, Incarnation, Job, NodeId, Placement, Preemption, StopReason, Tenancy};

use crate::lookup::LIVE;
use crate::tx::Tx;
use crate::{Ledger, Usage};

impl Ledger {
    /// The highest priority that a job with this specification may displace, if it may preempt at all.
    pub fn reach_of(&self, spec: &Job) -> Option<u8> {
        Preemption::reach(spec.priority).filter(|_| self.scheduler_config().preemption.include(spec.kind))
    }

    /// False only if no job has so low a priority, which spares a search of the whole fleet.
    pub fn may_have_work_up_to(&self, priority: u8) -> bool {
        self.indexes.spec_priorities.first().is_some_and(|&(lowest, _)| lowest <= priority)
    }

    /// Those of the placement's `displaces` that it can't do without. `None` if it names one that the job may not
    /// displace, or does not fit even so.
    pub(super) fn must_displace(
        &self,
        job: Incarnation,
        placement: &Placement,
        mut usage: Usage,
        fits: impl Fn(&Usage) -> bool,
    ) -> Option<Vec<AllocId>> {
        let (reach, mut seen) = (self.reach_of(self.current_spec(job)?), BTreeSet::new());
        let named = placement.displaces.iter().filter(|&&id| seen.insert(id)).filter_map(|&id| self.alloc(id));
        let mut displaced: Vec<_> = named.filter(|alloc| alloc.is_live()).collect();
        for alloc in &displaced {
            if alloc.node != placement.node || reach? < self.current_spec(alloc.slot.job)?.priority {
                return None;
            }
            usage.release(alloc);
        }
        if !fits(&usage) {
            return None;
        }
        // The planner's view may have been fuller than the node is now.
        displaced.reverse();
        displaced.retain(|alloc| {
            usage.hold(alloc);
            let is_needed = !fits(&usage);
            if is_needed {
                usage.release(alloc);
            }
            is_needed
        });
        Some(displaced.into_iter().map(|alloc| alloc.id).collect())
    }
}

impl Tx<'_> {
    /// Returns what `preemptor` is to record of it.
    pub(super) fn displace(&mut self, awaits: Vec<AllocId>, preemptor: AllocId) -> Option<Box<Preemption>> {
        if awaits.is_empty() {
            return None;
        }
        let is_wanted = |id: &AllocId| self.alloc(*id).is_some_and(|alloc| alloc.is_wanted());
        let evicted: Vec<_> = awaits.iter().copied().filter(is_wanted).collect();
        for &id in &evicted {
            self.edit_alloc(id, |alloc| alloc.preemption.get_or_insert_default().by = Some(preemptor));
            self.ask_to_stop(id, StopReason::Preempted);
        }
        Some(Box::new(Preemption { by: None, evicted, awaits }))
    }

    /// Tells the node of the allocations whose room has come free.
    pub(super) fn start_preemptors(&mut self, node: NodeId) {
        let waiting = self.indexes.preemptors.range((node, AllocId::MIN)..=(node, AllocId::MAX));
        let has_exited = |id: &AllocId| self.alloc(*id).is_none_or(|alloc| alloc.tenancy != Tenancy::Holding);
        let is_ready = |id: &AllocId| self.alloc(*id).is_some_and(|alloc| alloc.awaits().iter().all(has_exited));
        for id in waiting.map(|&(_, id)| id).filter(is_ready).collect::<Vec<_>>() {
            self.edit_alloc(id, |alloc| alloc.preemption.iter_mut().for_each(|it| it.awaits = Vec::new()));
            self.reassigned.push((node, id));
        }
    }

    /// The job's priority has fallen, so its room may now be of use to blocked work.
    pub(super) fn expose_to_preemption(&mut self, job: Incarnation) {
        let nodes: Vec<_> = self.job_allocs(job, LIVE).map(|alloc| alloc.node).collect();
        nodes.into_iter().for_each(|node| self.note_room(node, Growth::Freed));
    }
}
