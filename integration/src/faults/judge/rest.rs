//! What a healed cluster comes to by itself.

use std::collections::BTreeSet;

use super::{Case, Findings, Rule};
use crate::faults::evidence::Aftermath;
use crate::faults::jobs::Kind;
use crate::faults::site::NODES;

pub(super) fn check_work(case: &Case, found: &mut Findings) {
    let listing = case.listing;
    for node in &listing.nodes {
        found.unless(node.takes_any_work(), Rule::Converges, || format!("{node:?}"));
    }
    found.unless(listing.nodes.len() == usize::from(NODES), Rule::Converges, || format!("{:?}", listing.nodes));
    for eval in &listing.evals {
        let is_hopeless = Kind::of(&eval.job) == Kind::Giant && eval.status == "blocked";
        let rule = if eval.status == "blocked" { Rule::Blocked } else { Rule::Converges };
        found.unless(is_hopeless, rule, || format!("{} still waits: {eval:?}", eval.job));
    }
    for job in listing.jobs.iter().filter(|job| Kind::of(&job.id).is_batch() && job.id != Kind::of(&job.id).name()) {
        found.unless(job.status == "dead", Rule::Converges, || format!("{} is {}", job.id, job.status));
    }
    for (job, latest) in &listing.services {
        let (kind, live) = (Kind::of(job), Vec::from_iter(case.allocs_of(job).iter().filter(|it| !it.has_ended())));
        for alloc in &live {
            let is_current = !alloc.is_stopped() && case.live_run(alloc).is_some_and(|run| run.stamp == latest.stamp);
            found.unless(is_current, Rule::Converges, || format!("{alloc} does not run the latest version"));
        }
        let wanted = match kind {
            Kind::Everywhere => NODES.into(),
            Kind::Giant => 0,
            _ => latest.count as usize,
        };
        let places =
            BTreeSet::from_iter(live.iter().map(|it| if kind == Kind::Everywhere { &it.node_name } else { &it.name }));
        let is_full = live.len() == wanted && places.len() == wanted;
        found.unless(is_full, Rule::Converges, || format!("{job} wants {wanted}, and has {live:?}"));
    }
    // A container may be killed before it can note it, so only the search for leftovers can tell of those.
    for run in case.runs.iter().filter(|run| run.end.is_none() && !Kind::of(&run.job).is_docker()) {
        let is_wanted = case.allocs.get(run.alloc.as_str()).is_some_and(|alloc| case.live_run(alloc) == Some(run));
        found.unless(is_wanted, Rule::Survive, || format!("{run:?} runs unwanted, or was killed with no warning"));
    }
}

pub(super) fn check_history(acknowledged: &[String], aftermath: &Aftermath, found: &mut Findings) {
    let Aftermath { listing, audited, archived, .. } = aftermath;
    for request in acknowledged {
        found.unless(audited.contains_key(request), Rule::History, || format!("request {request} is not in the audit"));
    }
    for (request, &times) in audited {
        found.unless(times == 1, Rule::History, || format!("request {request} is in the audit {times} times"));
    }
    for alloc in listing.allocs.iter().filter(|alloc| alloc.has_ended()) {
        found.unless(archived.contains(&alloc.id), Rule::History, || format!("{alloc} is not in history"));
    }
}
