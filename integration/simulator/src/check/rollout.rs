//! A deployment goes no faster than its policy says, its counts are true, and it ends only as its allocations earned.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use drover_model::{
    Allocation, Command, Deployment, DeploymentStatus, Incarnation, OperatorCommand, Rollout, Slot, SlotState, Span,
    StopReason,
};

use super::blocked::fits;
use super::per_node::{is_in_service, node_of};
use super::{Facts, Step};

pub(super) fn check(step: &Step) -> Result<()> {
    step.newly(|alloc| alloc.stop == Some(StopReason::Updated)).try_for_each(|alloc| check_pace(step, alloc))?;
    for alloc in step.placed().filter(|alloc| alloc.is_canary()) {
        let is_current = alloc.version == step.after.jobs[&alloc.slot.job].version.number;
        ensure!(is_current && step.after.is_canary(&alloc.slot), "{} is no true canary", step.after.name(&alloc.slot));
    }
    for (old, alloc) in &step.allocs {
        let verdict = |alloc: &Allocation| alloc.trial.as_ref().and_then(|trial| trial.verdict);
        if verdict(alloc).is_some_and(|verdict| verdict.healthy) && verdict(alloc) != old.and_then(verdict) {
            check_health(step, alloc)?;
        }
    }
    for job in step.jobs.iter().filter(|job| step.after.jobs.contains_key(&job.incarnation)) {
        for deployment in step.after.deployments.values().filter(|it| it.job == job.incarnation) {
            let is_current = job.version.deployment == Some(deployment.id) && !job.version.stopped;
            ensure!(is_current || !deployment.status.is_active(), "an old deployment of {} goes on", job.key);
            check_course(step, deployment)
                .with_context(|| format!("in version {} of {}", deployment.version, job.key))?;
        }
    }
    Ok(())
}

fn check_pace(step: &Step, stopped: &Allocation) -> Result<()> {
    let (facts, job, group) = (step.after, stopped.slot.job, &stopped.slot.group);
    let Some((deployment, rollout)) = facts.deployment(job).zip(facts.rollout(job, group)) else { return Ok(()) };
    let (name, members) = (facts.name(&stopped.slot), facts.members(job, group));
    if step.promotes(job, group) {
        let heir = members.iter().find(|slot| slot.key.index == stopped.slot.index);
        let was_canary =
            heir.is_some_and(|slot| step.before.is_canary(&slot.key) && is_healthy(facts, deployment, slot));
        ensure!(was_canary, "{name} was stopped by a promotion, and no healthy canary took its place");
        return Ok(());
    }
    let was = step.before.deployments[&deployment.id].status;
    if was == DeploymentStatus::Successful {
        return Ok(());
    }
    ensure!(was == DeploymentStatus::Running, "{name} was replaced by a deployment that is {was:?}");
    ensure!(rollout.canary_count() == 0 || rollout.promoted, "{name} was replaced before a promotion");
    let is_out = |slot: &&&Slot| {
        let Some(last) = facts.allocs.get(&slot.current) else { return false };
        // Those that this very plan placed or updated took nothing out of service.
        let was_new = step.before.allocs.get(&last.id).is_some_and(|last| last.version == deployment.version);
        last.stop == Some(StopReason::Updated) || (was_new && verdict_of(last, deployment) != Some(true))
    };
    let rests = |slot: &&&Slot| {
        let last = step.before.allocs.get(&slot.current).filter(|it| it.is_wanted() && it.slot.is_for_node());
        let replacement = last.filter(|it| it.previous.is_some() && it.stamp.created > deployment.version_index);
        replacement.is_some_and(|it| step.now < it.stamp.created_at + rollout.policy.stagger)
    };
    let is_out = |slot: &&&Slot| is_out(slot) || rests(slot);
    let (out, allowed) = (members.iter().filter(is_out).count(), rollout.policy.max_parallel as usize);
    ensure!(out <= allowed, "{name} was replaced, which leaves {out} out of service where {allowed} may be");
    Ok(())
}

fn check_health(step: &Step, alloc: &Allocation) -> Result<()> {
    let deployment = alloc.trial.as_ref().and_then(|trial| step.after.deployments.get(&trial.deployment));
    let Some(rollout) = deployment.and_then(|it| it.groups.get(&alloc.slot.group)) else { return Ok(()) };
    let has_run = alloc.running_since.is_some_and(|since| since + rollout.policy.min_healthy_time <= step.now);
    ensure!(has_run, "{} is called healthy too early", step.after.name(&alloc.slot));
    Ok(())
}

fn check_course(step: &Step, deployment: &Deployment) -> Result<()> {
    let (facts, before) = (step.after, step.before.deployments.get(&deployment.id));
    let has_changed = before.is_none_or(|before| before.status != deployment.status);
    ensure!(!has_changed || before.is_none_or(|before| before.status.is_active()), "it ended twice");
    for (name, rollout) in &deployment.groups {
        let members = facts.members(deployment.job, name);
        match deployment.status {
            DeploymentStatus::Running | DeploymentStatus::Paused => {
                let serving = facts.allocs_of(deployment.job).filter(|it| it.is_wanted() && it.cut_off.is_none());
                let healthy = serving.filter(|it| it.slot.group == *name && verdict_of(it, deployment) == Some(true));
                ensure!(
                    healthy.count() == rollout.healthy as usize,
                    "{name} does not have {} healthy",
                    rollout.healthy
                );
                let indexes: BTreeSet<_> = members.iter().map(|slot| slot.key.index).collect();
                ensure!(indexes.len() == members.len(), "two members of {name} have one index");
            }
            DeploymentStatus::Successful if has_changed => {
                // A drain may take one away in the same command.
                let earned = |slot: &&Slot| verdict_of(&facts.allocs[&slot.current], deployment) == Some(true);
                let is_whole = if facts.jobs[&deployment.job].kind.is_per_node() {
                    members.iter().filter(|slot| is_at_work(facts, slot)).all(earned)
                } else {
                    members.len() == rollout.count as usize && members.iter().all(earned)
                };
                ensure!(is_whole, "it succeeded, and not all of {name} are healthy");
            }
            _ => {}
        }
    }
    if let Some(before) = before.filter(|_| has_changed && deployment.status == DeploymentStatus::Failed) {
        let is_asked = matches!(step.command, Command::Operator(OperatorCommand::SteerDeployment { .. }));
        let is_late = |it: &Rollout| it.progress_by.is_some_and(|at| at <= step.now);
        let is_hasty = |it: &Rollout| it.policy.progress_deadline == Span::ZERO && it.unhealthy > 0;
        let had_cause = before.groups.values().any(is_late) || deployment.groups.values().any(is_hasty);
        ensure!(is_asked || (had_cause && before.status == DeploymentStatus::Running), "it failed for no reason");
        ensure!(canaries(facts, deployment.job).next().is_none(), "it failed, and kept its canaries");
    }
    Ok(())
}

/// A deployment that is still running has something to wait for.
pub(super) fn check_at_rest(facts: &Facts) -> Result<()> {
    for deployment in facts.deployments.values() {
        let (job, key) = (deployment.job, &deployment.key);
        let is_kept =
            facts.jobs.get(&job).is_some_and(|it| it.versions().any(|it| it.deployment == Some(deployment.id)));
        ensure!(is_kept, "a deployment of {key} is leaked");
        if deployment.status != DeploymentStatus::Running {
            continue;
        }
        ensure!(deployment.deadline().is_none(), "the deployment of {key} has yet to meet its deadline");
        let is_exhausted = facts.slots.values().any(|it| it.key.job == job && it.state == SlotState::Exhausted);
        let has_canaries = deployment.groups.values().any(|it| it.canary_count() > 0 && !it.promoted);
        let is_untried = facts.jobs[&job].kind.is_per_node()
            && !facts.slots.values().any(|slot| slot.key.job == job && is_at_work(facts, slot));
        let is_excused = facts.blocked(job).is_some() || is_exhausted || is_untried;
        ensure!(is_excused || (has_canaries && !deployment.promotes_itself()), "the deployment of {key} is stuck");
        for (name, rollout) in deployment.groups.iter().filter(|(_, rollout)| !rollout.promoted) {
            let (spec, present) = (facts.spec(job), canaries(facts, job).filter(|it| it.key.group == *name).count());
            let has_room =
                spec.group(name).is_some_and(|it| facts.nodes.values().any(|at| fits(facts, job, spec, it, at)));
            let wanted = rollout.canary_count() as usize;
            ensure!(present == wanted || (present < wanted && !has_room), "{key} has {present} of {wanted} canaries");
        }
    }
    for job in facts.jobs.keys().filter(|&&job| canaries(facts, job).next().is_some()) {
        let is_awaited = facts.deployment(*job).is_some_and(|deployment| deployment.status.is_active());
        ensure!(is_awaited, "{} has a canary left over", facts.jobs[job].key);
    }
    Ok(())
}

/// Whether a node's slot has an allocation, and the node is in service.
fn is_at_work(facts: &Facts, slot: &Slot) -> bool {
    slot.state == SlotState::Filled && node_of(facts, slot).is_some_and(is_in_service)
}

fn canaries(facts: &Facts, job: Incarnation) -> impl Iterator<Item = &Slot> {
    let slots = facts.slots.values().map(|slot| &**slot);
    slots.filter(move |slot| slot.key.job == job && slot.canary && slot.state != SlotState::Retiring)
}

fn is_healthy(facts: &Facts, deployment: &Deployment, slot: &Slot) -> bool {
    facts.allocs.get(&slot.current).is_some_and(|alloc| verdict_of(alloc, deployment) == Some(true))
}

fn verdict_of(alloc: &Allocation, deployment: &Deployment) -> Option<bool> {
    alloc.trial.as_ref().filter(|trial| trial.deployment == deployment.id)?.is_healthy()
}
