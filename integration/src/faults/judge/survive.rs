//! `survive`: nothing is forgotten, no exit is mistaken, and nothing is given out twice.

use std::collections::BTreeSet;

use drover_model::{Failure, Outcome};

use super::{Case, Findings, Rule, grouped};
use crate::faults::evidence::Diary;
use crate::faults::jobs::Kind;
use crate::faults::record::{End, Run};
use crate::faults::site::NODE_MEMORY;

pub(super) fn check(case: &Case, diary: &Diary, found: &mut Findings) {
    let jobs = BTreeSet::from_iter(case.listing.jobs.iter().map(|job| &job.id));
    for job in &diary.submitted {
        found.unless(jobs.contains(job), Rule::Survive, || format!("{job} was acknowledged, and is gone"));
    }
    for run in case.runs {
        let is_known = case.allocs.get(run.alloc.as_str()).is_some_and(|alloc| alloc.node_name == run.node);
        found.unless(is_known, Rule::Survive, || format!("the cluster does not know of {run:?}"));
    }
    // A container can also fail by its engine's absence.
    for alloc in case.listing.allocs.iter().filter(|alloc| alloc.has_failed() && !alloc.kind().is_docker()) {
        let end = case.last_run(alloc).and_then(|run| run.end);
        let is_true =
            matches!(end, Some((_, End::Exit(code))) if alloc.ended_as(Outcome::Failed(Failure::Exit(code.into()))));
        found.unless(is_true, Rule::Survive, || format!("{alloc} {}, after {end:?}", alloc.client_description));
    }
    check_room(case, found);
    check_copies(case, diary, found);
}

fn check_room(case: &Case, found: &mut Findings) {
    for (node, runs) in grouped(case.runs, |run| run.node.as_str()) {
        let mut living: Vec<&Run> = Vec::new();
        for run in runs {
            living.push(run);
            living.retain(|other| case.until(other) > run.started);
            let memory: u32 = living.iter().map(|run| run.memory).sum();
            found.unless(memory <= NODE_MEMORY, Rule::Survive, || format!("{node} gave out {memory} MiB: {living:?}"));
        }
    }
    let with_ports = case.runs.iter().filter(|run| run.port.is_some());
    for runs in grouped(with_ports, |run| (run.node.as_str(), run.port)).values() {
        let shared = case.overlaps(runs);
        found.unless(shared.is_empty(), Rule::Survive, || format!("a port had two holders: {shared:?}"));
    }
}

/// One index runs twice at once only where its `disconnect` block allows that.
fn check_copies(case: &Case, diary: &Diary, found: &mut Findings) {
    let slots = grouped(case.runs, |run| match Kind::of(&run.job) {
        Kind::Everywhere => (run.job.as_str(), run.node.as_str(), 0),
        _ => (run.job.as_str(), "", run.index),
    });
    for (first, second) in slots.values().flat_map(|runs| case.overlaps(runs)) {
        let was_lost = |run: &Run| case.allocs.get(run.alloc.as_str()).is_some_and(|it| it.ended_as(Outcome::Lost));
        let lost_its_client = |run: &Run| {
            let mut outages = diary.outages.iter().filter(|outage| outage.node == run.node);
            outages.any(|outage| outage.began <= case.until(run) && first.started <= outage.ended)
        };
        let is_allowed = match Kind::of(&first.job) {
            _ if first.alloc == second.alloc => false,
            Kind::Single | Kind::Everywhere => false,
            // A client that was away may have failed to stop the first, or have started the second late.
            Kind::Fenced => [first, second].into_iter().any(|run| was_lost(run) && lost_its_client(run)),
            Kind::Patient => first.node != second.node || was_lost(first) || was_lost(second),
            _ => was_lost(first) || was_lost(second),
        };
        found.unless(is_allowed, Rule::Survive, || format!("two copies ran at once: {first:?} and {second:?}"));
    }
}
