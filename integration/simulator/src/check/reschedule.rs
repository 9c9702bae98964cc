//! `attempts = N` allows N replacements in the interval: never more, never early, and not spent on anything else.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_model::{AllocId, Allocation, Command, OperatorCommand, Outcome, SlotKey, SlotState, Timestamp};

use super::Step;
use super::facts::is_different_work;

#[derive(Default)]
pub struct Retries(BTreeMap<SlotKey, Record>);

#[derive(Default)]
struct Record {
    /// The failure that the next placement makes up for, unless it has been forgiven.
    owed: Option<(AllocId, Timestamp)>,
    /// The replacements that surely count against the policy.
    replacements: Vec<Timestamp>,
    /// Every failure of the slot, forgiven or not.
    failures: u32,
}

impl Retries {
    pub(super) fn check(&mut self, step: &Step) -> Result<()> {
        let Step { before, after, now, .. } = *step;
        self.0.retain(|key, _| after.is_kept(key));
        self.forgive(step);
        for alloc in step.ended().filter(|a| matches!(a.outcome, Some(Outcome::Failed(_))) && after.is_kept(&a.slot)) {
            let record = self.0.entry(alloc.slot.clone()).or_default();
            record.failures += 1;
            let is_same_work =
                !is_different_work(&before.specs[&alloc.spec], after.next_spec(&alloc.slot), &alloc.slot.group);
            if is_same_work && before.slots[&alloc.slot].current == alloc.id {
                record.owed = Some((alloc.id, now));
            }
        }
        step.placed().try_for_each(|alloc| self.check_placement(step, alloc))?;

        for slot in after.slots.values().filter(|slot| slot.state == SlotState::Exhausted) {
            let Some(group) = after.next_spec(&slot.key).group(&slot.key.group) else { continue };
            let failures = self.0.get(&slot.key).map_or(0, |record| record.failures);
            let is_spent = !group.reschedule.unlimited && failures > group.reschedule.attempts;
            ensure!(is_spent, "{} is given up after {failures} failures", after.name(&slot.key));
        }
        if step.placed().next().is_some() {
            let mut succeeded = BTreeSet::new();
            let forked = after.allocs.values().filter_map(|alloc| alloc.previous).find(|&id| !succeeded.insert(id));
            ensure!(forked.is_none(), "{forked:?} has two successors");
        }
        Ok(())
    }

    /// A new version or a promotion may wipe the record. A forced reschedule allows one replacement, whatever the record says.
    fn forgive(&mut self, step: &Step) {
        for (key, record) in &mut self.0 {
            let job = &step.after.jobs[&key.job];
            let forced =
                Command::Operator(OperatorCommand::EvaluateJob { job: job.key.clone(), force_reschedule: true });
            let is_promoted = step.promotes(key.job, &key.group) && !step.before.is_canary(key);
            if job.version.number != step.before.jobs[&key.job].version.number || is_promoted {
                (record.owed, record.replacements) = (None, Vec::new());
            } else if *step.command == forced {
                record.owed = None;
            }
        }
    }

    fn check_placement(&mut self, step: &Step, alloc: &Allocation) -> Result<()> {
        let Some(record) = self.0.get_mut(&alloc.slot) else { return Ok(()) };
        // An allocation that came back from a silent node may have taken the failed one's place.
        let is_owed = |&(failed, _): &(AllocId, Timestamp)| step.before.slots[&alloc.slot].current == failed;
        let Some((failed, at)) = record.owed.take().filter(is_owed) else { return Ok(()) };
        let (name, policy) = (step.after.name(&alloc.slot), step.after.group(alloc).reschedule);
        let spent = record.replacements.iter().filter(|&&time| step.now.since(time) < policy.interval).count();
        ensure!(
            policy.unlimited || spent < policy.attempts as usize,
            "{name} got replacement {} of {}",
            spent + 1,
            policy.attempts
        );
        ensure!(step.now >= at + policy.delay, "{name} was replaced after {}, before its delay", step.now.since(at));
        let is_linked =
            alloc.previous == Some(failed) && alloc.retries.last().map(|retry| retry.failed) == Some(failed);
        ensure!(is_linked, "{name} does not name the allocation that it replaces");
        record.replacements.push(step.now);
        Ok(())
    }
}
