//! System and sysbatch jobs have one allocation on each node that takes work and that they allow, and no other.

use anyhow::{Result, ensure};
use drover_model::job::{Group, JobKind};
use drover_model::{
    Allocation, Command, Incarnation, JobStatus, Node, NodeStatus, OperatorCommand, Slot, SlotState, Tenancy,
};

use super::blocked::fits;
use super::facts::allows;
use super::{Facts, Step};

pub(super) fn is_in_service(node: &Node) -> bool {
    node.status == NodeStatus::Ready && node.eligible && node.strays.is_empty()
}

pub(super) fn node_of<'a>(facts: &'a Facts, slot: &Slot) -> Option<&'a Node> {
    facts.nodes.values().map(|node| &**node).find(|node| node.slot_index() == slot.key.index)
}

fn holders<'a>(
    facts: &'a Facts,
    job: Incarnation,
    group: &'a str,
    node: &Node,
) -> impl Iterator<Item = &'a Allocation> {
    let is_own = move |it: &&Allocation| it.slot.job == job && it.slot.group == group && it.tenancy == Tenancy::Holding;
    facts.holding(node.id()).filter(is_own)
}

pub(super) fn check(step: &Step) -> Result<()> {
    let Step { before, after, .. } = *step;
    for alloc in step.placed().filter(|alloc| after.jobs[&alloc.slot.job].kind.is_per_node()) {
        let (job, node, name) = (alloc.slot.job, &after.nodes[&alloc.node], after.name(&alloc.slot));
        ensure!(alloc.slot.index == node.slot_index(), "{name} was placed in the slot of another node");
        ensure!(holders(after, job, &alloc.slot.group, node).count() == 1, "{name} is twice on {}", node.info.name);
        ensure!(after.group(alloc).count == 1, "{name} was placed with a count of 0");
    }
    for job in step.jobs.iter().filter(|job| job.kind == JobKind::Sysbatch && job.status != JobStatus::Dead) {
        let had_finished = before.jobs.get(&job.incarnation).is_some_and(|old| old.status == JobStatus::Dead);
        let is_asked = matches!(step.command, Command::Operator(command) if is_about_a_job(command));
        ensure!(!had_finished || is_asked, "{} had finished, and came back to life by itself", job.key);
    }
    Ok(())
}

fn is_about_a_job(command: &OperatorCommand) -> bool {
    use OperatorCommand::{EvaluateJob, RegisterJob, RevertJob, ScaleJob};
    matches!(
        command,
        RegisterJob { .. } | ScaleJob { .. } | RevertJob { .. } | EvaluateJob { force_reschedule: true, .. }
    )
}

/// A slot goes when the job no longer wants it, or when nothing runs in it and its node takes no work.
pub(super) fn check_removal(step: &Step, gone: &Slot, group: &Group) -> Result<()> {
    let (facts, spec) = (step.after, step.after.spec(gone.key.job));
    let Some(node) = node_of(facts, gone).filter(|node| group.count > 0 && allows(spec, &node.info)) else {
        return Ok(());
    };
    let is_idle = facts.allocs.get(&gone.current).is_none_or(|alloc| alloc.outcome.is_some());
    let is_renewed = facts.jobs[&gone.key.job].version != step.before.jobs[&gone.key.job].version;
    let must_be_kept = spec.kind == JobKind::Sysbatch && gone.latest().is_some() && !is_renewed;
    let name = facts.name(&gone.key);
    ensure!(is_idle && !is_in_service(node) && !must_be_kept, "{name} was taken off {}", node.info.name);
    Ok(())
}

/// The nodes that should be given an allocation of the group, and have no predecessor that is still stopping.
pub(super) fn due_nodes<'a>(facts: &'a Facts, job: Incarnation, group: &'a Group) -> Vec<&'a Node> {
    let members = facts.members(job, &group.name);
    let is_due = |node: &&Node| {
        let slot = members.iter().find(|slot| slot.key.index == node.slot_index());
        let is_owed = facts.jobs[&job].kind == JobKind::Sysbatch && slot.is_some_and(|slot| slot.latest().is_some());
        (group.count > 0 && allows(facts.spec(job), &node.info) && (is_in_service(node) || is_owed))
            && slot.is_none_or(|slot| slot.state.opens_at().is_some())
            && !holders(facts, job, &group.name, node).any(|alloc| alloc.outcome.is_none())
    };
    facts.nodes.values().map(|node| &**node).filter(is_due).collect()
}

pub(super) fn could_start(facts: &Facts, job: Incarnation, group: &Group) -> bool {
    let is_free = |node: &Node| holders(facts, job, &group.name, node).next().is_none();
    due_nodes(facts, job, group).into_iter().any(|node| is_free(node) && fits(facts, job, facts.spec(job), group, node))
}

pub(super) fn check_at_rest(facts: &Facts, id: Incarnation, group: &Group) -> Result<()> {
    let (job, spec, members) = (&facts.jobs[&id], facts.spec(id), facts.members(id, &group.name));
    let name = format!("{}.{}", job.key.id, group.name);
    if job.kind == JobKind::Sysbatch && job.status == JobStatus::Dead {
        let is_over = |slot: &&Slot| matches!(slot.state, SlotState::Done | SlotState::Exhausted);
        ensure!(members.iter().all(is_over), "{name} is dead, with work left to do");
        return Ok(());
    }
    ensure!(group.count > 0 || members.is_empty(), "{name} has slots, and a count of 0");
    ensure!(!could_start(facts, id, group), "{name} waits, and has room");
    let mut outdated = 0;
    for slot in members.iter().filter(|slot| slot.state == SlotState::Filled) {
        let alloc = facts.allocs.get(&slot.current).filter(|alloc| alloc.is_wanted());
        let node = alloc.map(|alloc| &facts.nodes[&alloc.node]).filter(|node| allows(spec, &node.info));
        ensure!(node.is_some(), "{name} has a dead slot, or one on a node that it rules out");
        let is_old = alloc.is_some_and(|alloc| alloc.version != job.version.number);
        outdated += usize::from(is_old && node.is_some_and(|node| is_in_service(node)));
    }
    let is_homeless = group.count > 0 && !facts.slots.keys().any(|key| key.job == id);
    let waiting = due_nodes(facts, id, group).len() + usize::from(is_homeless);
    let accounts =
        facts.blocked(id).into_iter().flat_map(|eval| eval.unplaced.iter()).filter(|it| it.group == group.name);
    let said: usize = accounts.map(|unplaced| unplaced.count as usize).sum();
    // What waits for its turn in a deployment does not wait for room.
    let least = if facts.rollout(id, &group.name).is_some() { waiting } else { waiting + outdated };
    let is_true = (least..=waiting + outdated).contains(&said);
    ensure!(is_true, "{name} says that {said} wait: {waiting} do, and {outdated} are outdated");
    Ok(())
}
