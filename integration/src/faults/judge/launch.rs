//! `periodic`, and the dispatches that it covers.

use std::time::Duration;

use drover_model::Outcome;

use super::{Case, Findings, Rule, grouped};
use crate::faults::evidence::{Diary, Dispatch};
use crate::faults::jobs::{Kind, MAX_CONCURRENT};

pub(super) fn check(case: &Case, diary: &Diary, found: &mut Findings) {
    check_turns(case, Kind::Tick, 1, found);
    check_turns(case, Kind::Queue, MAX_CONCURRENT, found);

    let dispatched = case.listing.jobs.iter().filter(|job| job.parent == Kind::Queue.name());
    let tickets = grouped(dispatched, |job| job.meta.get("ticket").map_or("", String::as_str));
    for (ticket, children) in &tickets {
        found.unless(children.len() == 1, Rule::Periodic, || format!("{ticket} has {} children", children.len()));
    }
    for Dispatch { ticket, child } in &diary.dispatches {
        let is_kept = tickets.get(ticket.as_str()).is_some_and(|children| children.iter().any(|job| job.id == *child));
        found.unless(is_kept, Rule::Survive, || format!("{child} was acknowledged for {ticket}, and is gone"));
    }
}

/// When a child starts, fewer than `limit` of those before it have their work still to finish. That is both the
/// limit and the order, and it holds across lost nodes.
fn check_turns(case: &Case, parent: Kind, limit: usize, found: &mut Findings) {
    let name = parent.name();
    let mut children = Vec::from_iter(case.listing.jobs.iter().filter(|job| job.parent == name));
    children.sort_by_key(|job| job.create_index);
    let mut finishes = Vec::<Duration>::new();
    for child in children {
        let allocs = case.allocs_of(&child.id);
        for run in allocs.iter().flat_map(|alloc| case.runs_of(&alloc.id)) {
            let ahead = finishes.iter().filter(|&&finish| finish > run.started).count();
            found.unless(ahead < limit, Rule::Periodic, || format!("{} started with {ahead} unfinished", child.id));
        }
        let success = allocs.iter().find(|alloc| alloc.ended_as(Outcome::Succeeded));
        finishes.push(success.and_then(|alloc| case.last_run(alloc)?.ended()).unwrap_or(Duration::MAX));
    }
}
