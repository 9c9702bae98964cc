//! Judging the allocations of a deployment, by the ledger's clock, and keeping its counts.

use drover_model::job::{HealthCheck, Update};
use drover_model::{
    AllocId, Allocation, Deployment, Incarnation, Name, Outcome, Rollout, Scope, Span, Trial, Trigger, Verdict,
};

use super::deployments::awaited;
use crate::health::{ailment, cause_of_end};
use crate::tx::Tx;

/// What one allocation adds to its deployment's counts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Share {
    placed: bool,
    healthy: bool,
    unhealthy: bool,
}

impl Share {
    fn of(alloc: &Allocation, deployment: &Deployment) -> Self {
        let Some(trial) = alloc.trial.as_ref().filter(|trial| trial.deployment == deployment.id) else {
            return Self::default();
        };
        let healthy = trial.is_healthy() == Some(true) && alloc.is_wanted() && alloc.cut_off.is_none();
        Self { placed: true, healthy, unhealthy: trial.is_healthy() == Some(false) }
    }
}

impl Tx<'_> {
    /// For an allocation that is placed with the job's current version now, or takes it on.
    pub(crate) fn open_trial(&self, job: Incarnation, group: &Name, canary: bool) -> Option<Box<Trial>> {
        let deployment = self.deployment_of(job).filter(|deployment| deployment.status.is_active())?;
        let policy = deployment.groups.get(group)?.policy;
        let deadline = (policy.health_check != HealthCheck::Manual).then(|| self.now + policy.healthy_deadline);
        Some(Box::new(Trial { deployment: deployment.id, canary, healthy_at: None, deadline, verdict: None }))
    }

    /// Brings what is known of its health up to date. `broken` says that a task has restarted since the last time.
    pub(crate) fn examine(&self, alloc: &mut Allocation, broken: bool) {
        let Some(group) = alloc.trial.as_ref().and_then(|_| self.own_group(alloc)) else { return };
        let Some(policy) = self.policy_of(alloc).filter(|policy| policy.health_check != HealthCheck::Manual) else {
            return;
        };
        let is_sound = ailment(alloc, group, policy.health_check).is_none();
        let verdict = self.verdict(true);
        let Some(trial) = alloc.trial.as_mut().filter(|trial| trial.verdict.is_none()) else { return };
        let unbroken = trial.healthy_at.filter(|_| !broken);
        trial.healthy_at = is_sound.then(|| unbroken.unwrap_or(self.now + policy.min_healthy_time));
        trial.verdict = trial.healthy_at.filter(|&at| at <= self.now).map(|_| verdict);
    }

    /// Its time has come, one way or the other. One that became sound in time is healthy, however late the leader is.
    pub(crate) fn judge_in_time(&mut self, id: AllocId) {
        let Some(alloc) = self.copy_alloc(id) else { return };
        let in_time = |trial: &Trial| trial.healthy_at.is_some() && trial.healthy_at == trial.due();
        self.judge(alloc.trial.as_deref().is_some_and(in_time) && alloc.cut_off.is_none(), alloc);
    }

    pub(crate) fn judge(&mut self, healthy: bool, mut alloc: Allocation) {
        alloc.trial.iter_mut().for_each(|trial| trial.verdict = Some(self.verdict(healthy)));
        self.put_alloc(alloc);
    }

    /// One that fails before it has been judged is unhealthy.
    pub(crate) fn judge_by_its_end(&self, alloc: &mut Allocation) {
        if let (Some(trial), Some(Outcome::Failed(_)), None) = (&mut alloc.trial, alloc.outcome, alloc.stop) {
            trial.verdict.get_or_insert(self.verdict(false));
        }
    }

    /// Called with each allocation that is about to be written, so that the counts can't drift.
    pub(crate) fn tally(&mut self, alloc: &Allocation) {
        let deployment = alloc.trial.as_ref().and_then(|trial| self.deployment(trial.deployment));
        let Some(deployment) = deployment.filter(|deployment| deployment.status.is_active()) else { return };
        let before = self.alloc(alloc.id).map(|old| Share::of(old, deployment)).unwrap_or_default();
        let (id, after, now) = (deployment.id, Share::of(alloc, deployment), self.now);
        let Some(mut rollout) = deployment.groups.get(&alloc.slot.group).cloned().filter(|_| before != after) else {
            return;
        };
        // The time in which it only waited, for a promotion or for another group, is not held against it.
        let stops_waiting = before.healthy && !after.healthy && rollout.healthy >= awaited(&rollout);
        let count =
            |count: &mut u32, was, is| *count = count.saturating_add(u32::from(is)).saturating_sub(u32::from(was));
        count(&mut rollout.placed, before.placed, after.placed);
        count(&mut rollout.healthy, before.healthy, after.healthy);
        count(&mut rollout.unhealthy, before.unhealthy, after.unhealthy);
        if !before.placed && alloc.is_canary() && rollout.canaries.len() < Rollout::MAX_LISTED_CANARIES {
            rollout.canaries.push(alloc.id);
        }
        if after.unhealthy && !before.unhealthy {
            rollout.trouble = self.trouble_of(alloc);
        }
        let has_progressed = after.healthy && !before.healthy;
        let restarts_clock = has_progressed || stops_waiting || rollout.progress_by.is_none();
        if rollout.policy.progress_deadline > Span::ZERO && restarts_clock {
            rollout.progress_by = Some(now + rollout.policy.progress_deadline);
        }
        // A node that comes back into service can bring an old allocation that the scope knows nothing of.
        let survey = self.job(alloc.slot.job).and_then(|job| job.survey.as_deref());
        let has_outdated = survey.map_or(rollout.scope != Some(Scope::Additive), |survey| survey.has_outdated);
        let may_replace_more = has_progressed && has_outdated && rollout.fallback().is_none();
        self.edit_deployment(id, |deployment| deployment.groups.extend([(alloc.slot.group.clone(), rollout)]));
        if may_replace_more {
            self.trigger(alloc.slot.job, Trigger::DeploymentMoved);
        }
    }

    /// Why it is not healthy.
    pub(crate) fn trouble_of(&self, alloc: &Allocation) -> String {
        let Some((group, policy)) = self.own_group(alloc).zip(self.policy_of(alloc)) else { return String::new() };
        match (cause_of_end(alloc), ailment(alloc, group, policy.health_check)) {
            (Some(cause), _) => cause,
            (None, Some(ailment)) => ailment.describe(alloc),
            (None, None) if policy.health_check == HealthCheck::Manual => "no operator called it healthy".into(),
            (None, None) => format!("it had not stayed up for {}", policy.min_healthy_time),
        }
    }

    fn verdict(&self, healthy: bool) -> Verdict {
        Verdict { healthy, at: self.now, index: self.index() }
    }

    fn policy_of(&self, alloc: &Allocation) -> Option<Update> {
        Some(self.deployment(alloc.trial.as_ref()?.deployment)?.groups.get(&alloc.slot.group)?.policy)
    }
}
