//! `scale` and `drain`: nothing is stopped without cause, and nothing that was stopped counts as done.

use std::time::Duration;

use drover_model::{Outcome, StopReason};

use super::{Case, Findings, Rule, grouped};
use crate::faults::evidence::{Diary, Drain};
use crate::faults::jobs::Kind;
use crate::faults::listing::Alloc;
use crate::faults::record::{End, Run, TICK};

fn signalled_at(case: &Case, alloc: &Alloc) -> Option<Duration> {
    case.last_run(alloc)?.ended_by(End::Signalled)
}

pub(super) fn check_causes(case: &Case, diary: &Diary, found: &mut Findings) {
    for alloc in &case.listing.allocs {
        let (kind, signalled) = (alloc.kind(), signalled_at(case, alloc));
        if alloc.stopped_for(StopReason::Drained) {
            // Its own node may have stopped it for being cut off, before the drain began and the cluster knew.
            let signalled = signalled.filter(|_| kind != Kind::Fenced);
            let explains = |drain: &Drain| {
                let from = if kind.is_batch() { drain.forced.then_some(drain.gentle_until) } else { Some(drain.began) };
                let is_in_time = from.is_some_and(|from| signalled.is_none_or(|at| from <= at + TICK));
                drain.node == alloc.node_name && alloc.create_index < drain.over_at_index && is_in_time
            };
            found.unless(diary.drains.iter().any(explains), Rule::Drain, || format!("no drain could stop {alloc}"));
        } else if alloc.is_stopped() {
            let rightful: &[StopReason] = match kind {
                Kind::Web => &[StopReason::NodeLost, StopReason::Updated, StopReason::ScaledDown],
                Kind::Elastic => &[StopReason::NodeLost, StopReason::ScaledDown],
                Kind::Patient => &[StopReason::NodeLost, StopReason::Superseded],
                Kind::Single => &[],
                _ => &[StopReason::NodeLost],
            };
            let has_cause = rightful.iter().any(|&reason| alloc.stopped_for(reason));
            found.unless(has_cause, Rule::Scale, || format!("{alloc} was stopped: {}", alloc.desired_description));
        } else {
            let is_left_alone = signalled.is_none() || kind == Kind::Fenced;
            found.unless(is_left_alone, Rule::Survive, || format!("{alloc} was signalled unasked"));
        }
    }
}

/// The nth allocation to go does so only once the counts have fallen by n in all.
pub(super) fn check_scaling(case: &Case, diary: &Diary, found: &mut Findings) {
    let (mut count, mut removals) = (Kind::Elastic.count(), Vec::<Duration>::new());
    for scaling in &diary.scalings {
        removals.extend((scaling.count..count).map(|_| scaling.began));
        count = scaling.count;
    }
    let removed = case.allocs_of(&Kind::Elastic.name()).iter().filter(|it| it.stopped_for(StopReason::ScaledDown));
    let mut signals = Vec::from_iter(removed.filter_map(|&alloc| Some((signalled_at(case, alloc)?, alloc))));
    signals.sort_by_key(|&(at, _)| at);
    for (position, (at, alloc)) in signals.into_iter().enumerate() {
        let was_asked = removals.get(position).is_some_and(|&asked| asked <= at + TICK);
        found.unless(was_asked, Rule::Scale, || format!("{alloc} is one more than the lower counts called for"));
    }
}

pub(super) fn check_drains(case: &Case, diary: &Diary, found: &mut Findings) {
    for drain in &diary.drains {
        let serving = drain.serving.iter().filter_map(|id| case.allocs.get(id.as_str()).copied());
        let moved = serving.filter(|alloc| alloc.stopped_for(StopReason::Drained));
        let moved = moved.filter_map(|alloc| Some((signalled_at(case, alloc)?, alloc)));
        let mut moved = Vec::from_iter(moved.filter(|&(at, _)| at + TICK < drain.gentle_until));
        moved.sort_by_key(|&(at, _)| at);
        let (system, steady): (Vec<_>, Vec<_>) = moved.into_iter().partition(|(_, it)| it.kind() == Kind::Everywhere);

        for pair in steady.windows(2) {
            let [(left, first), (at, second)] = pair else { continue };
            let heirs = case.allocs_of(&first.job).iter().filter(|it| it.name == first.name && it.id != first.id);
            let mut starts = heirs.flat_map(|heir| case.runs_of(&heir.id)).map(|run| run.started);
            let was_replaced = starts.any(|start| (*left..=*at).contains(&start));
            found.unless(was_replaced, Rule::Drain, || format!("{second} was moved before {first} ran again"));
        }
        for (at, alloc) in system {
            let was_given_up =
                |run: &Run| case.allocs.get(run.alloc.as_str()).is_some_and(|it| it.ended_as(Outcome::Lost));
            let lives = |run: &&Run| run.node == drain.node && run.started < at && at < case.until(run);
            let beside = case.runs.iter().filter(lives).find(|run| !was_given_up(run));
            found.unless(beside.is_none(), Rule::Drain, || format!("{alloc} did not go last: {beside:?}"));
        }
    }
    for job in case.listing.jobs.iter().filter(|job| Kind::of(&job.id).is_batch()) {
        check_work_is_done(case, &job.id, job.status == "dead", found);
    }
}

/// Each index succeeds once, by its own exit, and is not run again.
fn check_work_is_done(case: &Case, job: &str, is_dead: bool, found: &mut Findings) {
    let kind = Kind::of(job);
    let slots = grouped(case.allocs_of(job).iter().copied(), |alloc| alloc.name.as_str());
    for (name, allocs) in &slots {
        for (position, alloc) in allocs.iter().enumerate().filter(|(_, alloc)| alloc.ended_as(Outcome::Succeeded)) {
            let last = case.last_run(alloc);
            let has_succeeded = last.is_some_and(|run| run.ended_by(End::Exit(0)).is_some());
            found.unless(has_succeeded, Rule::Drain, || format!("{alloc} counts as done after {last:?}"));
            found.unless(position + 1 == allocs.len(), Rule::Survive, || format!("{alloc} was done, and ran again"));
        }
        let is_done = allocs.iter().any(|alloc| alloc.ended_as(Outcome::Succeeded));
        found.unless(is_done || !is_dead || kind == Kind::Crash, Rule::Drain, || format!("{name} was left undone"));
    }
    let is_whole = slots.len() == kind.count() as usize || job == kind.name();
    found.unless(is_whole || !is_dead, Rule::Survive, || format!("{job} ended with {} indexes run", slots.len()));
}
