//! Work that can't be placed is never stranded, says why, and starts as soon as it fits.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_model::job::Group;
use drover_model::{EvalStatus, Incarnation, Job, JobStatus, Node, SlotState, Span, Tenancy, Timestamp};

use super::facts::{allows, has_room, is_rack_full, keeps_apart};
use super::preemption::may_displace;
use super::{Facts, Step, claims, per_node};

/// Far longer than a placement takes, and far shorter than the broker's periodic retry, which would hide a lost wake-up.
const PROMPTLY: Span = Span::seconds(10);

pub(super) fn check(step: &Step) -> Result<()> {
    let facts = step.after;
    for job in step.jobs.iter().filter(|job| facts.jobs.contains_key(&job.incarnation)) {
        let id = job.incarnation;
        let blocked = facts.evals_of(id).filter(|eval| eval.status == EvalStatus::Blocked).count();
        ensure!(blocked <= 1 && facts.evals_of(id).count() <= 3, "evaluations of {} pile up", job.key);
        ensure!(facts.blocked(id).is_none_or(|eval| !eval.unplaced.is_empty()), "{} is blocked for no reason", job.key);
        if facts.has_work(job) && job.status != JobStatus::Held && facts.evals_of(id).next().is_none() {
            // Nodes that come after a sysbatch job has finished are no work of its.
            let was_dead = step.before.jobs.get(&id).is_some_and(|old| old.status == JobStatus::Dead);
            for group in &facts.spec(id).groups {
                if job.kind.is_per_node() {
                    let is_over = was_dead && job.kind.runs_to_completion();
                    ensure!(is_over || per_node::due_nodes(facts, id, group).is_empty(), "a node lacks {}", job.key);
                    continue;
                }
                let is_retrying = facts.members(id, &group.name).iter().any(|slot| slot.state.opens_at().is_some());
                ensure!(!is_retrying && waiting(facts, id, group, step.now) == 0, "work of {} is stranded", job.key);
            }
        }
    }
    Ok(())
}

/// How many of the group's allocations could be placed now, if there were room.
pub(super) fn waiting(facts: &Facts, job: Incarnation, group: &Group, now: Timestamp) -> usize {
    let mut members = facts.members(job, &group.name);
    members.retain(|slot| !group.dense_indexes || slot.key.index < group.count);
    let is_leaving = facts.slots.values().any(|slot| slot.key.job == job && slot.state == SlotState::Retiring);
    let missing = if is_leaving { 0 } else { (group.count as usize).saturating_sub(members.len()) };
    missing + members.iter().filter(|slot| slot.state.opens_at().is_some_and(|due| due <= now)).count()
}

pub(super) fn fits_somewhere(facts: &Facts, job: Incarnation, group: &Group) -> bool {
    let spec = &facts.specs[&facts.next_release(job, &group.name).spec];
    spec.group(&group.name).is_some_and(|group| facts.nodes.values().any(|node| fits(facts, job, spec, group, node)))
}

pub(super) fn fits(facts: &Facts, job: Incarnation, spec: &Job, group: &Group, node: &Node) -> bool {
    let holders = || facts.holding(node.info.id).filter(|other| !may_displace(facts, job, other));
    let asked = || group.networks.iter().flat_map(|network| &network.ports);
    let mut taken: BTreeSet<_> = holders().flat_map(|alloc| alloc.ports.iter().copied()).collect();
    let mut rivals = holders().filter(|alloc| alloc.slot.job == job && alloc.tenancy == Tenancy::Holding);
    let dynamic = asked().filter(|port| port.fixed.is_none()).count();
    (per_node::is_in_service(node) && allows(spec, &node.info))
        && has_room(&node.info, holders().map(|alloc| facts.group(alloc)).chain([group]))
        && !claims::keep_out(facts, job, group, &node.info)
        && !rivals.any(|other| keeps_apart(spec, &group.name, &other.slot.group))
        && !is_rack_full(facts, spec, &group.name, node.info.id, facts.allocs_of(job).filter(|it| it.is_live()))
        && asked().filter_map(|port| port.fixed).all(|port| taken.insert(port))
        && node.info.dynamic_ports.clone().filter(|port| !taken.contains(port)).take(dynamic).count() == dynamic
}

#[derive(Default)]
pub struct Waits {
    /// Since when each blocked job has had room.
    could_start: BTreeMap<Incarnation, Timestamp>,
    claims: claims::Idleness,
}

impl Waits {
    pub fn check_promptness(&mut self, facts: &Facts, now: Timestamp) -> Result<()> {
        let earlier = std::mem::take(&mut self.could_start);
        for eval in facts.open_evals.values().filter(|eval| eval.status == EvalStatus::Blocked) {
            let could_start = |group: &Group| match eval.kind.is_per_node() {
                true => per_node::could_start(facts, eval.job, group),
                false => waiting(facts, eval.job, group, now) > 0 && fits_somewhere(facts, eval.job, group),
            };
            if facts.spec(eval.job).groups.iter().any(could_start) {
                let since = *self.could_start.entry(eval.job).or_insert(earlier.get(&eval.job).copied().unwrap_or(now));
                ensure!(now.since(since) < PROMPTLY, "{} has had room for {PROMPTLY}, and still waits", eval.key);
            }
        }
        self.claims.check(facts, now)
    }
}
