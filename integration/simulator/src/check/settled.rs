//! What a cluster at rest looks like: everything that can run does, at its latest version, and nothing else.

use anyhow::{Result, ensure};
use drover_model::job::Group;
use drover_model::{EvalStatus, JobRecord, JobStatus, NodeStatus, SlotState, Tenancy, Timestamp};

use super::Facts;
use super::blocked::{fits_somewhere, waiting};
use super::launch::siblings;
use super::processes::Processes;

pub(super) fn check(facts: &Facts, truth: &Processes) -> Result<()> {
    for eval in facts.open_evals.values() {
        ensure!(eval.status == EvalStatus::Blocked, "an evaluation of {} is {:?}", eval.key, eval.status);
    }
    ensure!(super::claims::useless(facts).is_empty(), "a claim that is of no use has yet to be reviewed");
    for (id, _) in truth.running() {
        ensure!(facts.allocs.get(&id).is_some_and(|alloc| alloc.is_wanted()), "{id:?} runs, and is not wanted");
    }
    for alloc in facts.allocs.values().filter(|alloc| alloc.tenancy != Tenancy::Released) {
        let runs = truth.of(alloc.id).is_some_and(|history| history.is_running()) && alloc.running_since.is_some();
        let (name, is_batch) = (facts.name(&alloc.slot), facts.jobs[&alloc.slot.job].kind.runs_to_completion());
        ensure!(runs && alloc.cut_off.is_none(), "{name} ({:?}) holds room, and does not run", alloc.id);
        ensure!(!is_batch, "{name} has not finished");
        let slot = facts.slots.get(&alloc.slot).filter(|slot| slot.state != SlotState::Retiring);
        // A drain that has no deadline waits for as long as a successor can't run.
        let is_stuck = facts.blocked(alloc.slot.job).is_some()
            || facts.slots.values().any(|slot| slot.key.job == alloc.slot.job && slot.state == SlotState::Exhausted);
        ensure!(
            slot.is_some_and(|slot| slot.current == alloc.id || is_stuck),
            "{name} ({:?}) is one too many",
            alloc.id
        );
        let goes_later = facts.is_system(alloc) && facts.holding(alloc.node).any(|other| !facts.is_system(other));
        ensure!(!facts.is_draining(alloc.node) || is_stuck || goes_later, "{name} has not left its draining node");
    }
    for node in facts.nodes.values() {
        let name = &node.info.name;
        ensure!(node.status == NodeStatus::Ready && node.strays.is_empty(), "{name} has not come back");
        ensure!(!facts.is_draining(node.id()) || facts.holding(node.id()).next().is_some(), "{name} drains nothing");
    }
    for id in facts.specs.keys() {
        let is_version = facts.jobs.values().any(|job| job.versions().any(|version| version.spec == *id));
        let is_run = facts.allocs.values().any(|alloc| alloc.spec == *id);
        let is_told_of = || facts.outbox.values().flat_map(|told| told.specs()).any(|spec| spec == *id);
        let mut rollouts = facts.deployments.values().flat_map(|deployment| deployment.groups.values());
        let is_fallback = rollouts.any(|rollout| rollout.fallback().is_some_and(|fallback| fallback.spec == *id));
        ensure!(is_version || is_fallback || is_run || is_told_of(), "specification {id} is leaked");
    }
    super::rollout::check_at_rest(facts)?;
    facts.jobs.values().try_for_each(|job| check_job(facts, job))
}

fn check_job(facts: &Facts, job: &JobRecord) -> Result<()> {
    let (id, key) = (job.incarnation, &job.key);
    ensure!(!job.purged, "{key} was purged, and is still there");
    ensure!(!job.restart.as_ref().is_some_and(|restart| restart.is_running()), "{key} is still being restarted");
    if job.status == JobStatus::Held {
        ensure!(siblings(facts, job).any(|other| facts.is_active(other.incarnation)), "{key} waits for no sibling");
        return Ok(());
    }
    let groups = if facts.has_work(job) { &facts.spec(id).groups[..] } else { &[] };
    for slot in facts.slots.keys().filter(|slot| slot.job == id) {
        ensure!(groups.iter().any(|group| group.name == slot.group), "{} has no group", facts.name(slot));
    }
    groups.iter().try_for_each(|group| check_group(facts, job, group))
}

fn check_group(facts: &Facts, job: &JobRecord, group: &Group) -> Result<()> {
    if job.kind.is_per_node() {
        return super::per_node::check_at_rest(facts, job.incarnation, group);
    }
    let (id, name) = (job.incarnation, format!("{}.{}", job.key.id, group.name));
    let members = facts.members(id, &group.name);
    ensure!(members.len() <= group.count as usize, "{name} has {} slots, not {}", members.len(), group.count);
    ensure!(!group.dense_indexes || members.iter().all(|slot| slot.key.index < group.count), "{name} is not dense");

    let waiting = waiting(facts, id, group, Timestamp(u64::MAX));
    ensure!(waiting == 0 || !fits_somewhere(facts, id, group), "{name} waits, and has room");
    let filled =
        members.iter().filter(|slot| slot.state == SlotState::Filled).map(|slot| facts.allocs.get(&slot.current));
    ensure!(filled.clone().all(|alloc| alloc.is_some_and(|alloc| alloc.is_wanted())), "{name} has a dead slot");
    let outdated = filled.flatten().filter(|alloc| alloc.version != job.version.number).count();
    let accounts =
        facts.blocked(id).into_iter().flat_map(|eval| eval.unplaced.iter()).filter(|it| it.group == group.name);
    let said: usize = accounts.map(|unplaced| unplaced.count as usize).sum();
    // What waits for its turn in a deployment does not wait for room, though a canary may.
    let true_counts = match facts.rollout(id, &group.name) {
        Some(rollout) => waiting..=waiting + outdated + rollout.canary_count() as usize,
        None => waiting + outdated..=waiting + outdated,
    };
    ensure!(true_counts.contains(&said), "{name} says that {said} wait: {waiting} do, and {outdated} are outdated");
    Ok(())
}
