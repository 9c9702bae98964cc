//! The course of a deployment: its start, its promotion, its end, and what operators do to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Deployment, DeploymentId, DeploymentStatus, Effect, Incarnation, JobKey, Name, Record,
    Refusal, Rollout, Scope, Slot, SlotState, Span, Steer, StopReason, Trigger,
};

use crate::Cohort;
use crate::per_node::can_host;
use crate::tx::Tx;

impl Tx<'_> {
    /// For the job's new version, if any of its groups has a rolling update.
    pub(crate) fn start_deployment(&mut self, job: Incarnation) {
        let Some((record, spec)) = self.job(job).cloned().zip(self.current_spec(job)) else { return };
        let rolling = spec.groups.iter().filter_map(|group| Some((group, spec.rolling_update(group)?)));
        let groups: BTreeMap<_, _> =
            rolling.map(|(it, policy)| (it.name.clone(), Rollout::new(policy, it.count))).collect();
        if groups.is_empty() {
            return;
        }
        let id = DeploymentId(self.mint());
        self.put(Record::Deployment(Arc::new(Deployment {
            id,
            job,
            key: record.key.clone(),
            version: record.version.number,
            version_index: record.version.index,
            status: DeploymentStatus::Running,
            reason: String::new(),
            reverted_to: None,
            groups,
            stamp: self.stamp(),
        })));
        self.edit_job(job, |job| job.version.deployment = Some(id));
    }

    pub(crate) fn cancel_deployment(&mut self, job: Incarnation, why: &str) {
        if let Some(id) = self.deployment_of(job).filter(|it| it.status.is_active()).map(|it| it.id) {
            self.edit_deployment(id, |it| (it.status, it.reason) = (DeploymentStatus::Cancelled, why.into()));
        }
    }

    /// A group with an old version to stay on is given no longer than its progress deadline to find room. Any other
    /// waits for as long as that takes, and its clock starts with its first allocation.
    pub(crate) fn set_scope(&mut self, id: DeploymentId, group: &Name, scope: Option<Scope>) {
        let now = self.now;
        self.edit_deployment(id, |deployment| {
            let Some(rollout) = deployment.groups.get_mut(group) else { return };
            rollout.scope = scope;
            if scope != Some(Scope::Additive) && rollout.policy.progress_deadline > Span::ZERO {
                rollout.progress_by.get_or_insert(now + rollout.policy.progress_deadline);
            }
        });
    }

    /// Takes the step that its counts may now call for.
    pub(crate) fn review(&mut self, id: DeploymentId) {
        let running = self.deployment(id).filter(|it| it.status == DeploymentStatus::Running).cloned();
        let Some(deployment) = running else { return };
        let groups = || deployment.groups.iter();
        let waiting = unpromoted(&deployment);
        let is_hasty = |rollout: &Rollout| rollout.policy.progress_deadline == Span::ZERO;
        if let Some((name, _)) = groups().find(|(_, rollout)| rollout.unhealthy > 0 && is_hasty(rollout)) {
            self.fail(id, self.diagnosis(&deployment, name));
        } else if groups().any(|(name, rollout)| rollout.fallback().is_some() && !self.is_sound(&deployment, name)) {
            // A promotion waits for all the canaries.
        } else if !waiting.is_empty() && deployment.promotes_itself() {
            self.promote(&deployment, &waiting);
        } else if waiting.is_empty() && groups().all(|(name, _)| self.is_sound(&deployment, name)) {
            self.edit_deployment(id, |it| it.status = DeploymentStatus::Successful);
            self.edit_job(deployment.job, |job| job.version.stable = true);
        }
    }

    /// A group that only waits for a promotion, or for another group, is not late.
    pub(crate) fn check_progress(&mut self, id: DeploymentId) {
        let Some(deployment) = self.deployment(id).cloned() else { return };
        let due = deployment.groups.iter().filter(|(_, rollout)| rollout.progress_by.is_some_and(|at| at <= self.now));
        let due: Vec<_> = due.map(|(name, _)| name).collect();
        match due.iter().find(|name| !self.is_sound(&deployment, name)) {
            Some(late) => self.fail(id, self.diagnosis(&deployment, late)),
            None => self.edit_deployment(id, |it| {
                it.groups.iter_mut().filter(|(name, _)| due.contains(name)).for_each(|(_, it)| it.progress_by = None);
            }),
        }
    }

    pub(crate) fn steer(&mut self, job: &JobKey, id: DeploymentId, steer: Steer) -> Result<Effect, Refusal> {
        let deployment = self
            .deployment(id)
            .filter(|it| it.key == *job)
            .cloned()
            .ok_or_else(|| Refusal::NotFound(format!("deployment {id}")))?;
        if !deployment.status.is_active() {
            let status = deployment.status.name();
            return Err(Refusal::Conflict(format!("deployment {} is over: its status is {status}", id.short())));
        }
        match steer {
            Steer::Promote(groups) => self.promote(&deployment, &self.promotable(&deployment, groups)?),
            Steer::Pause => self.edit_deployment(id, |it| it.status = DeploymentStatus::Paused),
            Steer::Resume if deployment.status == DeploymentStatus::Running => {}
            Steer::Resume => {
                let now = self.now;
                self.edit_deployment(id, |it| {
                    it.status = DeploymentStatus::Running;
                    for rollout in it.groups.values_mut() {
                        rollout.progress_by = rollout.progress_by.map(|_| now + rollout.policy.progress_deadline);
                    }
                });
            }
            Steer::Fail => self.fail(id, "An operator failed it".into()),
            Steer::Judge { healthy, unhealthy } => self.take_verdicts(id, &healthy, &unhealthy)?,
        }
        self.edit_job(deployment.job, |job| job.revision = job.revision.next());
        Ok(self.plan_if_runnable(deployment.job, Trigger::DeploymentMoved))
    }

    fn take_verdicts(&mut self, id: DeploymentId, healthy: &[AllocId], unhealthy: &[AllocId]) -> Result<(), Refusal> {
        let mut verdicts = Vec::new();
        for (named, is_healthy) in healthy.iter().map(|id| (id, true)).chain(unhealthy.iter().map(|id| (id, false))) {
            let own = self.copy_alloc(*named).filter(|it| it.trial.as_ref().is_some_and(|it| it.deployment == id));
            let stranger = || Refusal::Invalid(format!("allocation {named} is not of deployment {}", id.short()));
            verdicts.push((is_healthy, own.ok_or_else(stranger)?));
        }
        verdicts.into_iter().for_each(|(is_healthy, alloc)| self.judge(is_healthy, alloc));
        if let Some(first) = unhealthy.first() {
            self.fail(id, format!("An operator called allocation {} unhealthy", first.short()));
        }
        Ok(())
    }

    fn promotable(&self, deployment: &Deployment, named: Vec<Name>) -> Result<Vec<Name>, Refusal> {
        let waiting = unpromoted(deployment);
        if let Some(other) = named.iter().find(|name| !waiting.contains(name)) {
            return Err(Refusal::Conflict(format!("the deployment has no canaries to promote in a group {other:?}")));
        } else if waiting.is_empty() {
            return Err(Refusal::Conflict("the deployment has no canaries to promote".into()));
        }
        let groups: Vec<_> = waiting.into_iter().filter(|name| named.is_empty() || named.contains(name)).collect();
        match deployment.groups.iter().find(|(name, _)| groups.contains(name) && !self.is_sound(deployment, name)) {
            Some((name, rollout)) => {
                let (healthy, wanted) = (rollout.healthy.min(rollout.canary_count()), rollout.canary_count());
                Err(Refusal::Conflict(format!("group {name:?} has {healthy} of {wanted} healthy canaries")))
            }
            None => Ok(groups),
        }
    }

    /// Each canary takes over its index from the member beside it.
    fn promote(&mut self, deployment: &Deployment, groups: &[Name]) {
        let (job, now) = (deployment.job, self.now);
        for slot in self.copy_slots(job).into_iter().filter(|slot| groups.contains(&slot.key.group)) {
            let Some(slot) = self.copy_slot(&slot.key).filter(|slot| slot.state != SlotState::Retiring) else {
                continue;
            };
            if slot.canary {
                let member = self.seat(job, &Cohort::members(&slot.key.group), slot.key.index).map(|it| it.key.clone());
                member.into_iter().for_each(|key| self.retire(&key, StopReason::Updated));
                [Some(slot.current), slot.overlap].into_iter().flatten().for_each(|id| self.graduate(id));
                self.put_slot(Slot { canary: false, ..slot });
            } else if matches!(slot.state, SlotState::Retrying { .. } | SlotState::Exhausted) {
                // It was the fallback that failed here.
                self.put_slot(Slot { state: SlotState::Vacant, retries: Default::default(), ..slot });
            }
        }
        self.edit_deployment(deployment.id, |it| {
            for (_, rollout) in it.groups.iter_mut().filter(|(name, _)| groups.contains(name)) {
                let patience = rollout.policy.progress_deadline;
                (rollout.promoted, rollout.progress_by) = (true, (patience > Span::ZERO).then(|| now + patience));
            }
        });
        self.edit_job(job, |job| job.revision = job.revision.next());
        self.trigger(job, Trigger::DeploymentMoved);
    }

    fn graduate(&mut self, id: AllocId) {
        if let Some(mut alloc) = self.copy_alloc(id).filter(Allocation::is_canary) {
            alloc.trial.iter_mut().for_each(|trial| trial.canary = false);
            self.reassigned.push((alloc.node, id));
            self.put_alloc(alloc);
        }
    }

    fn fail(&mut self, id: DeploymentId, reason: String) {
        let Some(deployment) = self.deployment(id).cloned() else { return };
        let job = deployment.job;
        let reverts = deployment.groups.values().any(|rollout| rollout.policy.auto_revert);
        let stable = self.last_stable(job).filter(|_| reverts);
        self.edit_deployment(id, |it| {
            (it.status, it.reason, it.reverted_to) = (DeploymentStatus::Failed, reason, stable.map(|it| it.number));
        });
        for slot in self.copy_slots(job).iter().filter(|slot| slot.canary) {
            self.retire(&slot.key, StopReason::Withdrawn);
        }
        stable.into_iter().for_each(|version| self.bring_back(job, version));
        self.edit_job(job, |job| job.revision = job.revision.next());
        self.trigger(job, Trigger::DeploymentMoved);
    }

    /// Whether the group has all that it can have for now in good health: its canaries, or else its members.
    fn is_sound(&self, deployment: &Deployment, group: &Name) -> bool {
        let Some(rollout) = deployment.groups.get(group).filter(|rollout| rollout.scope.is_some()) else {
            return false;
        };
        if self.job(deployment.job).is_some_and(|job| job.kind.is_per_node()) {
            return self.is_sound_on_nodes(deployment, group);
        }
        let (canaries, wanted) = (rollout.fallback().is_some(), awaited(rollout));
        // The count spares most reviews a walk of the slots, which have the last word.
        if rollout.healthy < wanted {
            return false;
        }
        let slots = self.group_slots(deployment.job, group);
        let cohort: Vec<_> =
            slots.filter(|slot| slot.canary == canaries && slot.state != SlotState::Retiring).collect();
        cohort.len() == wanted as usize && cohort.into_iter().all(|slot| self.is_healthy_in(deployment, slot))
    }

    /// It does not wait for a node that is out of service, or that never had room. But some node must have tried it.
    fn is_sound_on_nodes(&self, deployment: &Deployment, name: &Name) -> bool {
        let Some(group) = self.current_spec(deployment.job).and_then(|spec| spec.group(name)) else { return false };
        let is_awaited = |slot: &Slot| {
            let is_in_service = || self.node_of_slot(slot.key.index).is_some_and(|node| can_host(node, group));
            self.is_in_flight(slot, Some(deployment)) || (slot.state == SlotState::Filled && is_in_service())
        };
        let was_tried = group.count == 0 || deployment.groups.values().any(|rollout| rollout.healthy > 0);
        // The last slots are the last to be replaced, and those of the newest nodes, so the walk mostly ends at once.
        let mut members = self.group_slots(deployment.job, name).rev().filter(|slot| slot.is_member());
        was_tried && members.all(|slot| self.is_healthy_in(deployment, slot) || !is_awaited(slot))
    }

    fn is_healthy_in(&self, deployment: &Deployment, slot: &Slot) -> bool {
        let alloc = self.seat_of(slot).wanted.filter(|alloc| alloc.cut_off.is_none());
        let trial = alloc.and_then(|alloc| alloc.trial.as_ref()).filter(|it| it.deployment == deployment.id);
        trial.is_some_and(|trial| trial.is_healthy() == Some(true))
    }

    /// Why the group has stalled.
    fn diagnosis(&self, deployment: &Deployment, group: &Name) -> String {
        let Some(rollout) = deployment.groups.get(group) else { return String::new() };
        let named = if deployment.groups.len() > 1 { format!("Group {group:?}: ") } else { String::new() };
        if rollout.unhealthy > 0 {
            return format!("{named}{} of {} unhealthy: {}", rollout.unhealthy, rollout.placed, rollout.trouble);
        }
        let is_unjudged = |alloc: &&Arc<Allocation>| {
            let trial = alloc.trial.as_ref().filter(|_| alloc.is_wanted());
            trial.is_some_and(|trial| trial.deployment == deployment.id && trial.verdict.is_none())
        };
        let unjudged =
            self.group_slots(deployment.job, group).filter_map(|it| self.alloc(it.current)).find(is_unjudged);
        let blocked = self.job(deployment.job).and_then(|job| self.eval(job.evals.blocked?));
        let unplaced = blocked.and_then(|eval| eval.unplaced.iter().find(|unplaced| unplaced.group == *group));
        let cause = unjudged.map(|alloc| self.trouble_of(alloc)).or_else(|| unplaced?.reasons().into_iter().next());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{named}No progress for {}{cause}", rollout.policy.progress_deadline)
    }
}

/// How many healthy allocations the group needs for now.
pub(super) fn awaited(rollout: &Rollout) -> u32 {
    if rollout.fallback().is_some() { rollout.canary_count() } else { rollout.count }
}

fn unpromoted(deployment: &Deployment) -> Vec<Name> {
    deployment.groups.iter().filter(|(_, rollout)| rollout.fallback().is_some()).map(|(name, _)| name.clone()).collect()
}
