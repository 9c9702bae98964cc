//! A change disturbs only the allocations that it must.

use anyhow::{Result, ensure};
use drover_model::{Allocation, Command, Job, OperatorCommand, Outcome, Removal, Slot, SlotKey, SlotState, StopReason};

use super::facts::{allows, is_different_work, is_rack_full, keeps_apart};
use super::{Facts, Step};

pub(super) fn check(step: &Step) -> Result<()> {
    for alloc in step.newly(|alloc| alloc.stop.is_some()) {
        ensure!(
            is_called_for(step, alloc),
            "{} was stopped for nothing: {:?}",
            step.before.name(&alloc.slot),
            alloc.stop
        );
    }
    for &(old, new) in &step.allocs {
        if let Some(old) = old.filter(|old| old.spec != new.spec) {
            let spec = step.after.spec(new.slot.job);
            let may_stay = !is_different_work(&step.before.specs[&old.spec], spec, &new.slot.group)
                && allows(spec, &step.after.nodes[&new.node].info);
            ensure!(may_stay, "{} was updated in place, and had to be replaced", step.after.name(&new.slot));
        }
    }
    for alloc in step.placed().filter(|alloc| !step.before.is_kept(&alloc.slot) && !alloc.is_canary()) {
        check_growth(step, &alloc.slot)?;
    }
    for job in step.jobs.iter().filter(|job| !job.version.stopped && step.after.jobs.contains_key(&job.incarnation)) {
        let slots = step.before.slots.values().filter(|slot| slot.key.job == job.incarnation && !slot.canary);
        let slots = slots.filter(|slot| !step.promotes(slot.key.job, &slot.key.group));
        for slot in slots.filter(|slot| step.before.is_kept(&slot.key) && !step.after.is_kept(&slot.key)) {
            check_removal(step, slot)?;
        }
    }
    Ok(())
}

fn is_called_for(step: &Step, alloc: &Allocation) -> bool {
    let Step { before, after, .. } = *step;
    match alloc.stop {
        Some(StopReason::JobStopped) => after.jobs.get(&alloc.slot.job).is_none_or(|job| job.version.stopped),
        Some(StopReason::ScaledDown) => !after.is_kept(&alloc.slot),
        Some(StopReason::Withdrawn) => before.is_canary(&alloc.slot) && !after.is_kept(&alloc.slot),
        // The rollout's own checks see that a canary took its place.
        Some(StopReason::Updated) if step.promotes(alloc.slot.job, &alloc.slot.group) => true,
        Some(StopReason::Updated) => {
            let spec = after.spec(alloc.slot.job);
            let is_outdated = alloc.version != after.jobs[&alloc.slot.job].version.number;
            let is_different = is_different_work(&before.specs[&alloc.spec], spec, &alloc.slot.group);
            is_outdated
                && (is_different || !allows(spec, &before.nodes[&alloc.node].info) || is_crowded(before, spec, alloc))
        }
        Some(StopReason::Requested) => {
            matches!(step.command, Command::Operator(OperatorCommand::StopAlloc { alloc: id, .. }) if *id == alloc.id)
                || super::restarts::has_turn(after, alloc.id)
        }
        Some(StopReason::NodeLost) => alloc.outcome == Some(Outcome::Lost),
        Some(StopReason::Superseded) => {
            let rivals =
                before.allocs_of(alloc.slot.job).filter(|other| other.slot == alloc.slot && other.id != alloc.id);
            let finished = |other: &Allocation| after.allocs[&other.id].outcome == Some(Outcome::Succeeded);
            rivals.filter(|other| other.outcome.is_none()).any(|other| other.stop.is_none() || finished(other))
        }
        // Drains and preemption have checks of their own.
        Some(StopReason::Drained | StopReason::Preempted) | None => true,
    }
}

/// Whether it shares its node with an allocation that `distinct_hosts` would keep it from, or its rack with too many.
fn is_crowded(facts: &Facts, spec: &Job, alloc: &Allocation) -> bool {
    let mut neighbours =
        facts.allocs_of(alloc.slot.job).filter(|other| other.id != alloc.id && other.node == alloc.node);
    neighbours.any(|other| other.is_wanted() && keeps_apart(spec, &alloc.slot.group, &other.slot.group)) || {
        let others = facts.allocs_of(alloc.slot.job).filter(|other| other.id != alloc.id && other.is_wanted());
        is_rack_full(facts, spec, &alloc.slot.group, alloc.node, others)
    }
}

fn check_growth(step: &Step, key: &SlotKey) -> Result<()> {
    if step.after.spec(key.job).kind.is_per_node() {
        return Ok(());
    }
    let group = step.after.spec(key.job).group(&key.group).expect("a placement has a group");
    let mut used: Vec<_> = step.before.members(key.job, &key.group).iter().map(|slot| slot.key.index).collect();
    used.retain(|&index| !group.dense_indexes || index < group.count);
    let free_below = (0..key.index).filter(|index| !used.contains(index)).count();
    ensure!(
        used.len() + free_below < group.count as usize,
        "{} is not among the lowest free indexes",
        step.after.name(key)
    );
    Ok(())
}

fn check_removal(step: &Step, gone: &Slot) -> Result<()> {
    let Step { before, after, .. } = *step;
    let (name, spec) = (before.name(&gone.key), after.spec(gone.key.job));
    let Some(group) = spec.group(&gone.key.group) else { return Ok(()) };
    if spec.kind.is_per_node() {
        let version = after.jobs[&gone.key.job].version.number;
        let outdated = before.allocs.get(&gone.current).filter(|alloc| alloc.is_wanted() && alloc.version != version);
        let is_surplus = outdated.is_some_and(|alloc| is_crowded(before, spec, alloc));
        return if is_surplus { Ok(()) } else { super::per_node::check_removal(step, gone, group) };
    }
    if group.dense_indexes {
        ensure!(gone.key.index >= group.count, "{name} was removed from below the count of a dense group");
        return Ok(());
    }
    let survivors = after.members(gone.key.job, &gone.key.group);
    ensure!(survivors.len() >= group.count as usize, "{name} was removed though its group has room for it");
    if let Command::Operator(OperatorCommand::ScaleJob { remove, .. }) = step.command {
        let node = before.allocs.get(&gone.current).map(|alloc| Removal::Node(alloc.node));
        let is_named = remove.iter().any(|&named| named == Removal::Alloc(gone.current) || Some(named) == node);
        ensure!(is_named, "{name} was removed without being named");
        return Ok(());
    }
    let members = before.members(gone.key.job, &gone.key.group);
    let ours = standing(before, spec, gone);
    let goes_first = |other: &&&Slot| match (standing(before, spec, other), ours) {
        (Standing::Crowded, _) | (_, Standing::Crowded) => false,
        (Standing::Sound, Standing::Sound) => other.key.index > gone.key.index,
        (theirs, _) => theirs < ours,
    };
    let (ahead, surplus) = (members.iter().filter(goes_first).count(), members.len() - group.count as usize);
    ensure!(ahead < surplus, "{name} ({ours:?}) was removed, with {ahead} due to go before it and {surplus} too many");
    Ok(())
}

/// In the order in which they go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Misplaced,
    FailedOrPending,
    Sound,
    /// One of several on a node that allows one. Which of them is the misplaced one is the ledger's choice.
    Crowded,
}

fn standing(facts: &Facts, spec: &Job, slot: &Slot) -> Standing {
    match facts.allocs.get(&slot.current).filter(|alloc| slot.state == SlotState::Filled && alloc.is_wanted()) {
        Some(alloc) if facts.is_draining(alloc.node) || !allows(spec, &facts.nodes[&alloc.node].info) => {
            Standing::Misplaced
        }
        Some(alloc) if is_crowded(facts, spec, alloc) => Standing::Crowded,
        Some(alloc) if alloc.running_since.is_some() && alloc.cut_off.is_none() => Standing::Sound,
        None if slot.state == SlotState::Done => Standing::Sound,
        _ => Standing::FailedOrPending,
    }
}
