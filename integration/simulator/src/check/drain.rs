//! A drain touches only its node, at its pace. Batch work is done only when its own tasks succeed, and then for good.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use drover_model::{Allocation, Job, Outcome, SlotKey, SlotState, StopReason, Timestamp};

use super::facts::is_different_work;
use super::processes::Processes;
use super::{Facts, Step};

#[derive(Default)]
pub struct Drains {
    /// Slots whose work succeeded, and the specification that it succeeded under.
    finished: BTreeMap<SlotKey, Arc<Job>>,
}

impl Drains {
    pub(super) fn check(&mut self, step: &Step, truth: &Processes) -> Result<()> {
        step.newly(|alloc| alloc.stop == Some(StopReason::Drained)).try_for_each(|alloc| check_stop(step, alloc))?;
        self.check_finished(step, truth)
    }

    fn check_finished(&mut self, step: &Step, truth: &Processes) -> Result<()> {
        let Step { before, after, .. } = *step;
        let counts =
            |key: &SlotKey, spec: &Job| after.is_kept(key) && !is_different_work(spec, after.spec(key.job), &key.group);
        self.finished.retain(|key, spec| counts(key, spec));
        let successes = step.ended().filter(|alloc| alloc.outcome == Some(Outcome::Succeeded));
        let successes = successes.map(|alloc| (alloc.slot.clone(), before.specs[&alloc.spec].clone()));
        self.finished.extend(successes.filter(|(key, spec)| counts(key, spec)));
        for alloc in step.placed() {
            ensure!(
                !self.finished.contains_key(&alloc.slot),
                "{} had succeeded, and runs again",
                after.name(&alloc.slot)
            );
        }
        for slot in after.slots.values().filter(|slot| slot.state == SlotState::Done) {
            if after.spec(slot.key.job).group(&slot.key.group).is_none() {
                continue;
            }
            let succeeded =
                self.finished.contains_key(&slot.key) && truth.of(slot.current).is_some_and(|h| h.may_have_succeeded());
            ensure!(succeeded, "{} counts as done, and its tasks did not succeed", after.name(&slot.key));
        }
        Ok(())
    }
}

fn check_stop(step: &Step, alloc: &Allocation) -> Result<()> {
    let Step { before, after, now, .. } = *step;
    let (job, name, migrate) = (alloc.slot.job, before.name(&alloc.slot), before.group(alloc).migrate);
    let drain = after.nodes[&alloc.node].drain.as_ref();
    let is_draining = before.is_draining(alloc.node) || drain.is_some_and(|drain| drain.started_at == now);
    // A move that starts its new allocation first is seen through, even if the drain is cancelled.
    let is_moving_first = migrate.start_first && before.slots[&alloc.slot].overlap == Some(alloc.id);
    ensure!(is_draining || is_moving_first, "{name} was drained from a node that is not draining");
    let is_spared = before.is_system(alloc) && drain.is_some_and(|drain| drain.ignore_system);
    ensure!(!is_spared, "{name} was stopped by a drain that ignores system jobs");
    if drain.and_then(|drain| drain.deadline).is_some_and(|deadline| deadline <= now) {
        return Ok(());
    }
    if before.is_system(alloc) {
        let is_last = after.holding(alloc.node).all(|other| other.outcome.is_some() || after.is_system(other));
        ensure!(is_last, "{name} was drained ahead of other work");
        return Ok(());
    }
    if before.is_canary(&alloc.slot) {
        return Ok(());
    }
    ensure!(!before.jobs[&job].kind.runs_to_completion(), "{name} was not given until the deadline");

    let is_healthy = |other: &Allocation| other.running_since.is_some_and(|at| at + migrate.min_healthy_time <= now);
    let others = || after.allocs_of(job).filter(|other| other.slot.group == alloc.slot.group && other.id != alloc.id);
    let is_succeeded = others().any(|other| other.slot == alloc.slot && other.outcome.is_none() && is_healthy(other));
    if is_succeeded || (is_moving_first && after.blocked(job).is_some()) || alloc.running_since.is_none() {
        return Ok(());
    }
    let could_overlap = after.slots[&alloc.slot].overlap.is_none();
    ensure!(!(migrate.start_first && could_overlap), "{name} stopped before its successor ran");

    let has_had_its_chance = |other: &Allocation| other.stamp.created_at + migrate.healthy_deadline <= now;
    let is_up = |other: &&Allocation| other.is_wanted() && (is_healthy(other) || has_had_its_chance(other));
    let (left, count) =
        (others().filter(is_up).count() as u32, after.spec(job).group(&alloc.slot.group).map(|g| g.count));
    ensure!(Some(left + migrate.max_parallel) >= count, "{name} was drained, leaving {left} of {count:?}");
    Ok(())
}

pub(super) fn check_deadlines(facts: &Facts, due_by: Timestamp) -> Result<()> {
    for node in facts.nodes.values().filter(|node| facts.is_draining(node.id())) {
        let is_overdue =
            node.drain.as_ref().and_then(|drain| drain.deadline).is_some_and(|deadline| deadline <= due_by);
        let may_stay = |it: &Allocation| facts.is_system(it) && node.drain.as_ref().is_some_and(|it| it.ignore_system);
        let is_spared = facts.holding(node.id()).any(|alloc| alloc.is_wanted() && !may_stay(alloc));
        ensure!(!(is_overdue && is_spared), "{} is past its deadline, and not all has been stopped", node.info.name);
    }
    Ok(())
}
