//! How much of what a new version calls for may happen now. It is part of reconciliation, so no plan can go faster.

use std::collections::BTreeSet;
use std::mem::take;

use drover_model::job::{Group, Update, replacement_cause};
use drover_model::{
    Allocation, Deployment, DeploymentStatus, Release, Rollout, Scope, Slot, SlotState, Span, StopReason, Timestamp,
};

use crate::reconcile::Seat;
use crate::{GroupWork, Ledger, RetireCause, Subject};

impl Ledger {
    /// Defers the replacements that must wait. Returns how many canaries the group should have.
    pub(crate) fn pace(
        &self,
        subject: Subject,
        group: &Group,
        seats: &[Seat],
        now: Timestamp,
        work: &mut GroupWork,
    ) -> u32 {
        let Some(policy) = subject.spec.rolling_update(group) else { return 0 };
        // A version that is only previewed has none yet.
        let deployment = subject.job.filter(|_| subject.version.is_some()).and_then(|job| self.deployment_of(job));
        let status = deployment.map_or(DeploymentStatus::Running, |deployment| deployment.status);
        let stored = deployment.and_then(|deployment| deployment.groups.get(&group.name));
        let mut rollout = Rollout::new(policy, group.count);
        (rollout.scope, rollout.promoted) = stored.map_or((None, false), |stored| (stored.scope, stored.promoted));
        if rollout.scope.is_none() {
            work.scope = Some(self.scope(subject, group, policy, seats, work));
            rollout.scope = work.scope;
        }
        work.fallback = rollout.fallback();
        if work.fallback.is_some() && work.scope.is_some() && deployment.is_some() {
            // The leader vetted this plan before it knew of a fallback, so the next one fills these.
            work.open.clear();
        }

        let deployment = deployment.map(|it| &**it);
        let rests_until = |seat: &Seat| end_of_stagger(seat, deployment?, policy.stagger).filter(|&end| end > now);
        let room = match status {
            DeploymentStatus::Successful => return 0,
            DeploymentStatus::Running if work.fallback.is_none() => {
                let busy =
                    seats.iter().filter(|seat| self.is_in_flight(seat.slot, deployment) || rests_until(seat).is_some());
                (policy.max_parallel as usize).saturating_sub(busy.count())
            }
            _ => 0,
        };
        // Those that serve nobody go first.
        let mut outdated: Vec<_> = seats.iter().filter_map(|seat| seat.wanted).collect();
        outdated.retain(|alloc| work.replace.contains_key(&alloc.slot.index));
        outdated.sort_by_key(|alloc| is_serving(alloc));
        work.deferred = take(&mut work.replace);
        work.replace.extend(outdated.iter().take(room).filter_map(|it| work.deferred.remove_entry(&it.slot.index)));
        if !work.deferred.is_empty() && status == DeploymentStatus::Running {
            work.next_due = seats.iter().filter_map(rests_until).chain(work.next_due).min();
        }
        if work.fallback.is_some() && status.is_active() { rollout.canary_count() } else { 0 }
    }

    fn scope(&self, subject: Subject, group: &Group, policy: Update, seats: &[Seat], work: &GroupWork) -> Scope {
        let outdated =
            seats.iter().filter_map(|seat| seat.wanted).filter(|it| work.replace.contains_key(&it.slot.index));
        // After a rollout that stopped half-way, the oldest is the one that was trusted.
        let Some(fallback) = outdated.map(|alloc| Release { version: alloc.version, spec: alloc.spec }).min() else {
            return Scope::Additive;
        };
        match policy.canary.min(work.replace.len() as u32) {
            count if count > 0 && !self.has_proved_itself(subject, group) => Scope::Canaries { count, fallback },
            _ => Scope::Rolling,
        }
    }

    /// Whether this very work was once promoted, or is stable. It then needs no promotion to come back.
    fn has_proved_itself(&self, subject: Subject, group: &Group) -> bool {
        let versions = subject.job.and_then(|job| self.job(job)).into_iter().flat_map(|job| job.versions());
        let mut trusted = versions.filter(|version| {
            let deployment = version.deployment.and_then(|id| self.deployment(id));
            let unfailed = deployment.filter(|deployment| deployment.status != DeploymentStatus::Failed);
            version.stable || unfailed.and_then(|it| it.groups.get(&group.name)).is_some_and(|it| it.promoted)
        });
        trusted.any(|version| {
            self.spec(version.spec).is_some_and(|old| replacement_cause(old, subject.spec, &group.name).is_none())
        })
    }

    /// Whether the slot has been taken out of service for this version, and is not yet back in good health.
    pub(crate) fn is_in_flight(&self, slot: &Slot, deployment: Option<&Deployment>) -> bool {
        let is_unproven = |alloc: &Allocation| {
            let trial = alloc.trial.as_ref().filter(|trial| deployment.is_some_and(|it| it.id == trial.deployment));
            alloc.stop == Some(StopReason::Updated) || trial.is_some_and(|trial| trial.is_healthy() != Some(true))
        };
        match slot.state {
            SlotState::Filled | SlotState::Vacant => self.alloc(slot.current).is_some_and(|last| is_unproven(last)),
            // Under a preview, these are about to be given another chance.
            SlotState::Retrying { .. } | SlotState::Exhausted => deployment.is_some(),
            SlotState::Done | SlotState::Retiring => false,
        }
    }

    /// Keeps `count` canaries, each beside a member. `work` already says which of those `present` are outdated.
    pub(crate) fn staff_canaries<'a>(
        &self,
        subject: Subject,
        count: u32,
        members: impl Iterator<Item = &'a Seat<'a>>,
        present: &[Seat],
        now: Timestamp,
        work: &mut GroupWork,
    ) {
        let mut members: Vec<_> = members.collect();
        let member_indexes: BTreeSet<_> = members.iter().map(|seat| seat.slot.key.index).collect();
        let (outdated, mut kept) = (take(&mut work.replace), BTreeSet::new());
        for Seat { slot, .. } in present {
            let index = slot.key.index;
            if kept.len() < count as usize && member_indexes.contains(&index) && !outdated.contains_key(&index) {
                kept.insert(index);
                self.note_opening(slot, slot.state, now, work);
            } else {
                work.update.remove(&index);
                work.retire.insert(index, RetireCause::CanaryWithdrawn);
            }
        }
        let is_current = |seat: &Seat| seat.wanted.is_some_and(|alloc| Some(alloc.version) == subject.version);
        members.retain(|seat| !kept.contains(&seat.slot.key.index));
        members.sort_by_key(|seat| is_current(seat));
        for key in members.iter().map(|seat| &seat.slot.key).take((count as usize).saturating_sub(kept.len())) {
            // A place whose last holder is still stopping is waited for, though not by a preview.
            if subject.version.is_none() || self.free_place(key.job, &key.group, key.index).is_some() {
                work.open.insert(key.index, Default::default());
            }
        }
    }
}

/// When a system job's replacement stops holding up the next, however soon it is healthy.
fn end_of_stagger(seat: &Seat, deployment: &Deployment, stagger: Span) -> Option<Timestamp> {
    let is_own = |alloc: &Allocation| alloc.previous.is_some() && alloc.stamp.created > deployment.version_index;
    seat.wanted.filter(|alloc| alloc.slot.is_for_node() && is_own(alloc)).map(|alloc| alloc.stamp.created_at + stagger)
}

fn is_serving(alloc: &Allocation) -> bool {
    let was_unhealthy = alloc.trial.as_ref().is_some_and(|trial| trial.is_healthy() == Some(false));
    alloc.running_since.is_some() && alloc.cut_off.is_none() && !was_unhealthy
}
