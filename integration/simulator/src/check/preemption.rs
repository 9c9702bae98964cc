//! Work is evicted only for work well above it that needs its room, and is then interrupted, not stopped.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use drover_model::job::JobKind;
use drover_model::{AllocId, Allocation, Incarnation, NodeId, Outcome, StopReason};

use super::facts::has_room;
use super::{Facts, Step};

pub(super) fn check(step: &Step) -> Result<()> {
    for alloc in step.placed() {
        for displaced in alloc.awaits().iter().map(|id| &step.before.allocs[id]) {
            let is_allowed = displaced.node == alloc.node && may_displace(step.before, alloc.slot.job, displaced);
            ensure!(is_allowed, "{} may not displace {:?}", step.after.name(&alloc.slot), displaced.id);
        }
    }
    for victim in step.newly(|alloc| alloc.stop == Some(StopReason::Preempted)) {
        let name = step.after.name(&victim.slot);
        let preemptor = step.placed().find(|alloc| Some(alloc.id) == victim.preempted_by());
        let preemptor = preemptor.with_context(|| format!("{name} was evicted for nothing that was placed"))?;
        ensure!(preemptor.awaits().contains(&victim.id), "what {name} was evicted for does not wait for it");
        ensure!(is_in_the_way(step, victim, preemptor), "{name} was evicted, and was not in the way");
    }
    for victim in step.ended().filter(|alloc| alloc.stop == Some(StopReason::Preempted)) {
        ensure!(victim.outcome != Some(Outcome::Stopped), "{:?} was evicted, and counts as stopped", victim.id);
    }
    Ok(())
}

pub(super) fn may_displace(facts: &Facts, job: Incarnation, other: &Allocation) -> bool {
    let (spec, on) = (facts.spec(job), facts.scheduler_config.preemption);
    let is_on = match spec.kind {
        JobKind::Service => on.service,
        JobKind::Batch => on.batch,
        JobKind::System => on.system,
        JobKind::Sysbatch => on.sysbatch,
    };
    is_on && other.outcome.is_none() && facts.spec(other.slot.job).priority + 10 <= spec.priority
}

/// What holds room on the node, but for what this command's placements wait for.
pub(super) fn staying<'a>(step: &'a Step, node: NodeId) -> Vec<&'a Allocation> {
    let displaced: BTreeSet<&AllocId> = step.placed().flat_map(Allocation::awaits).collect();
    step.after.holding(node).filter(|alloc| !displaced.contains(&alloc.id)).collect()
}

/// Judged at the fullest that the node can have been during the command.
fn is_in_the_way(step: &Step, victim: &Allocation, preemptor: &Allocation) -> bool {
    let sides = [step.before, step.after].into_iter();
    let mut holders: BTreeMap<_, _> =
        sides.flat_map(|facts| facts.holding(victim.node).map(move |alloc| (alloc.id, facts.group(alloc)))).collect();
    holders.retain(|id, _| *id == victim.id || !preemptor.awaits().contains(id));
    !has_room(&step.after.nodes[&victim.node].info, holders.into_values())
        || victim.ports.iter().any(|port| preemptor.ports.contains(port))
        || victim.units().any(|unit| preemptor.units().any(|other| other == unit))
}
