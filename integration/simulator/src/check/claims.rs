//! The one exception to "starts as soon as it fits": room is kept for larger work that goes first, if that could use it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use drover_model::job::Group;
use drover_model::{Allocation, Evaluation, Incarnation, NodeId, NodeInfo, Span, Timestamp};

use super::Facts;
use super::facts::has_room;

/// The broker has claims reviewed every minute.
const REVIEWED_WITHIN: Span = Span::seconds(75);

/// Whether one allocation of `group` must leave the room on `node` to a claim.
pub(super) fn keep_out(facts: &Facts, job: Incarnation, group: &Group, node: &NodeInfo) -> bool {
    let (spec, size) = (facts.spec(job), group.size());
    if spec.kind.is_per_node() {
        return false;
    }
    let is_older = |other: &Evaluation| facts.blocked(job).is_none_or(|own| other.stamp.created < own.stamp.created);
    let goes_first = |other: &&Evaluation| {
        other.priority > spec.priority
            || (other.priority == spec.priority && (other.key.namespace != spec.namespace || is_older(other)))
    };
    let others = facts.open_evals.values().map(|eval| &**eval).filter(|eval| eval.job != job).filter(goes_first);
    others.flat_map(Evaluation::claims).filter(|claim| claim.node == node.id && !size.covers(claim.size)).any(|claim| {
        let held = facts.holding(node.id).map(|alloc| alloc.resources);
        !node.total.covers(held.chain([claim.size.on(node), size.on(node)]).sum())
            || size.cores.min(claim.size.cores) > 0
            || size.devices.min(claim.size.devices) > 0
    })
}

/// The claims for work that would not fit even after all that ends by itself has ended.
pub(super) fn useless(facts: &Facts) -> Vec<(Incarnation, NodeId)> {
    let stays = |alloc: &&Allocation| alloc.stop.is_none() && !facts.jobs[&alloc.slot.job].kind.runs_to_completion();
    let mut found = Vec::new();
    for eval in facts.open_evals.values().filter(|eval| eval.claims().next().is_some()) {
        for (name, claim) in eval.unplaced.iter().filter_map(|it| Some((&it.group, it.claim?))) {
            // It is for a member or for a canary.
            let specs = [facts.spec(eval.job), &*facts.specs[&facts.next_release(eval.job, name).spec]];
            let would_fit = |group: &Group| {
                let staying = facts.holding(claim.node).filter(stays).map(|alloc| facts.group(alloc));
                let groups: Vec<&Group> = staying.chain([group]).collect();
                facts.nodes.get(&claim.node).is_some_and(|node| has_room(&node.info, groups.into_iter()))
            };
            if !specs.into_iter().filter_map(|spec| spec.group(name)).any(would_fit) {
                found.push((eval.job, claim.node));
            }
        }
    }
    found
}

/// Since when each claim has been [`useless`].
#[derive(Default)]
pub(super) struct Idleness(BTreeMap<(Incarnation, NodeId), Timestamp>);

impl Idleness {
    pub fn check(&mut self, facts: &Facts, now: Timestamp) -> Result<()> {
        let earlier = std::mem::take(&mut self.0);
        for claim @ (job, _) in useless(facts) {
            let since = *self.0.entry(claim).or_insert(earlier.get(&claim).copied().unwrap_or(now));
            ensure!(now.since(since) < REVIEWED_WITHIN, "{} claims a node where it can't fit", facts.jobs[&job].key);
        }
        Ok(())
    }
}
