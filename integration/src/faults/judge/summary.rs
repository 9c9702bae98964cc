//! `summary` and `blocked`: what the cluster says of its work.

use super::{Case, Findings, Rule, grouped};
use crate::faults::evidence::{Diary, Tally};
use crate::faults::jobs::{GROUP, Kind};
use crate::faults::listing::Counts;
use crate::faults::site::NODES;

pub(super) fn check_counts(case: &Case, diary: &Diary, found: &mut Findings) {
    let jobs = &case.listing.jobs;
    let at_the_end = jobs.iter().map(|job| Tally {
        job: job.id.clone(),
        counted: job.job_summary.counts(),
        listed: Counts::of(case.allocs_of(&job.id).iter().copied()),
    });
    for tally in diary.tallies.iter().cloned().chain(at_the_end) {
        found.unless(tally.counted == tally.listed, Rule::Summary, || format!("{tally:?}"));
    }
    let children = grouped(jobs, |job| (job.parent.clone(), job.status.clone()));
    for job in jobs {
        for (status, &counted) in &job.job_summary.children {
            let listed = children.get(&(job.id.clone(), status.to_lowercase())).map_or(0, Vec::len);
            found.unless(counted == listed, Rule::Summary, || format!("{}: {counted} {status} of {listed}", job.id));
        }
    }
}

pub(super) fn check_blocked(case: &Case, diary: &Diary, found: &mut Findings) {
    for evals in diary.blocked.iter().chain([&case.listing.evals]) {
        for (job, evals) in grouped(evals.iter().filter(|eval| eval.status == "blocked"), |eval| eval.job.as_str()) {
            found.unless(evals.len() == 1, Rule::Blocked, || format!("{job} has {} blocked evaluations", evals.len()));
            let has_figures = evals[0].unplaced[GROUP]["NodesEvaluated"].is_u64();
            found.unless(has_figures, Rule::Blocked, || format!("{job} does not say why it waits"));
        }
    }
    let giant = case.listing.evals.iter().find(|eval| eval.job == Kind::Giant.name() && eval.status == "blocked");
    let says_why = giant.is_some_and(|eval| {
        let figures = &eval.unplaced[GROUP];
        // They are from its last plan, when nodes may have been away.
        figures["NodesEvaluated"].as_u64() <= Some(NODES.into())
            && figures["NodesExhausted"] == figures["DimensionExhausted"]["memory"].as_u64().unwrap_or(0)
    });
    found.unless(says_why, Rule::Blocked, || format!("the job that fits nowhere has {giant:?}"));
}
