//! `restart` and `reschedule`.

use super::{Case, Findings, Rule, grouped};
use crate::faults::jobs::{Kind, RESCHEDULE_DELAY, RESCHEDULES, RESTART_DELAY, RESTARTS};
use crate::faults::record::{End, TICK};

pub(super) fn check_restarts(case: &Case, found: &mut Findings) {
    for alloc in &case.listing.allocs {
        let runs = case.runs_of(&alloc.id);
        found.unless(runs.len() <= RESTARTS + 1, Rule::Restart, || format!("{alloc} ran {} times", runs.len()));
        for pair in runs.windows(2) {
            let waited = case.until(pair[0]) + RESTART_DELAY <= pair[1].started + TICK;
            found.unless(waited, Rule::Restart, || format!("{alloc} was restarted too soon: {pair:?}"));
            // A container can end while the engine is away, and then counts as killed.
            let was_due = matches!(pair[0].end, Some((_, End::Exit(1..)))) || alloc.kind().is_docker();
            found.unless(was_due, Rule::Restart, || format!("{alloc} was restarted with no failure: {pair:?}"));
        }
        // A container's attempts can also be spent on start errors.
        if alloc.has_failed() && !alloc.is_stopped() && !alloc.kind().is_docker() {
            found.unless(runs.len() > RESTARTS, Rule::Restart, || format!("{alloc} was given up after {runs:?}"));
        }
    }
}

pub(super) fn check_reschedules(case: &Case, found: &mut Findings) {
    let heirs = case.listing.allocs.iter().filter(|alloc| !alloc.previous_allocation.is_empty());
    for (previous, heirs) in grouped(heirs, |alloc| alloc.previous_allocation.as_str()) {
        let Some(&previous) = case.allocs.get(previous) else { continue };
        // One that comes back may be kept in place of its successor, and be replaced again.
        let is_alone = heirs.len() == 1 || previous.kind() == Kind::Patient;
        found.unless(is_alone, Rule::Reschedule, || format!("{previous} has {} successors", heirs.len()));
        let failure = case.last_run(previous).filter(|_| previous.has_failed() && !previous.is_stopped());
        if let Some((failure, next)) = failure.zip(case.runs_of(&heirs[0].id).first()) {
            let waited = case.until(failure) + RESCHEDULE_DELAY <= next.started + TICK;
            found.unless(waited, Rule::Reschedule, || format!("{previous} was replaced too soon: {next:?}"));
        }
    }
    // However often it was lost or drained on the way, only failures count.
    for job in case.listing.jobs.iter().filter(|job| Kind::of(&job.id) == Kind::Crash && job.status == "dead") {
        let allocs = case.allocs_of(&job.id);
        let failures = allocs.iter().filter(|alloc| alloc.has_failed()).count();
        let is_spent = failures == RESCHEDULES + 1 && allocs.last().is_some_and(|last| last.has_failed());
        found.unless(is_spent, Rule::Reschedule, || format!("{} ended after {failures} failures", job.id));
    }
}
