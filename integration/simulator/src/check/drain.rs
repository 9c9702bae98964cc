//! A drain touches only its node, at its pace. Batch work is done only when its own tasks succeed, and then for good.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use drover_model::{AllocId, Allocation, Job, Outcome, SlotKey, SlotState, StopReason};

use super::Step;
use super::facts::is_different_work;
use super::processes::Processes;

#[derive(Default)]
pub struct Drains {
    /// Slots that a drain took down in its own time, and that have not recovered.
    down: BTreeMap<SlotKey, AllocId>,
    /// Slots whose work succeeded, and the specification that it succeeded under.
    finished: BTreeMap<SlotKey, Arc<Job>>,
}

impl Drains {
    pub(super) fn check(&mut self, step: &Step, truth: &Processes) -> Result<()> {
        self.down.retain(|key, &mut drained| !has_recovered(step, key, drained));
        step.newly(|alloc| alloc.stop == Some(StopReason::Drained))
            .try_for_each(|alloc| self.check_stop(step, alloc))?;
        self.check_finished(step, truth)
    }

    fn check_stop(&mut self, step: &Step, alloc: &Allocation) -> Result<()> {
        let Step { before, after, now, .. } = *step;
        let (name, migrate) = (before.name(&alloc.slot), before.group(alloc).migrate);
        let drain = after.nodes[&alloc.node].drain.as_ref();
        // A move that starts its new allocation first is seen through, even if the drain is cancelled.
        let is_draining = before.is_draining(alloc.node)
            || after.is_draining(alloc.node)
            || drain.is_some_and(|d| d.started_at == now);
        ensure!(
            is_draining || (migrate.start_first && drain.is_some()),
            "{name} was drained from a node that is not draining"
        );
        if drain.and_then(|drain| drain.deadline).is_some_and(|deadline| deadline <= now) {
            return Ok(());
        }
        ensure!(!before.jobs[&alloc.slot.job].kind.runs_to_completion(), "{name} was not given until the deadline");
        if has_healthy_successor(step, &alloc.slot, alloc.id) {
            return Ok(());
        }
        let could_overlap = before.slots[&alloc.slot].overlap.is_none() && after.slots[&alloc.slot].overlap.is_none();
        let must_start_first = migrate.start_first && alloc.running_since.is_some() && could_overlap;
        ensure!(
            !must_start_first || after.blocked(alloc.slot.job).is_some(),
            "{name} stopped before its successor ran"
        );

        self.down.insert(alloc.slot.clone(), alloc.id);
        let down = self.down.keys().filter(|key| (key.job, &key.group) == (alloc.slot.job, &alloc.slot.group)).count();
        ensure!(
            down <= migrate.max_parallel as usize,
            "{name} makes {down} down, with max_parallel {}",
            migrate.max_parallel
        );
        Ok(())
    }

    fn check_finished(&mut self, step: &Step, truth: &Processes) -> Result<()> {
        let Step { before, after, .. } = *step;
        for alloc in step.ended().filter(|alloc| alloc.outcome == Some(Outcome::Succeeded)) {
            self.finished.insert(alloc.slot.clone(), before.specs[&alloc.spec].clone());
        }
        self.finished
            .retain(|key, spec| after.is_member(key) && !is_different_work(spec, after.spec(key.job), &key.group));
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
                self.finished.contains_key(&slot.key) && truth.of(slot.current).is_some_and(|h| h.succeeded());
            ensure!(succeeded, "{} counts as done, and its tasks did not succeed", after.name(&slot.key));
        }
        Ok(())
    }
}

fn has_recovered(step: &Step, key: &SlotKey, drained: AllocId) -> bool {
    let is_given_up =
        step.after.slots.get(key).is_none_or(|slot| matches!(slot.state, SlotState::Exhausted | SlotState::Retiring));
    let is_overdue =
        |alloc: &Allocation| alloc.stamp.created_at + step.after.group(alloc).migrate.healthy_deadline <= step.now;
    is_given_up || has_healthy_successor(step, key, drained) || successors(step, key, drained).any(is_overdue)
}

fn has_healthy_successor(step: &Step, key: &SlotKey, drained: AllocId) -> bool {
    successors(step, key, drained).any(|alloc| {
        alloc.running_since.is_some_and(|since| since + step.after.group(alloc).migrate.min_healthy_time <= step.now)
    })
}

fn successors<'a>(step: &Step<'a>, key: &'a SlotKey, drained: AllocId) -> impl Iterator<Item = &'a Allocation> {
    step.after
        .allocs_of(key.job)
        .filter(move |alloc| alloc.slot == *key && alloc.id != drained && alloc.outcome.is_none())
}
