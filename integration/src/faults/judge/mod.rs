//! Holds the evidence of a run against the promises. It goes by the order of events, and not by their speed.

mod launch;
mod linearizable;
mod rest;
mod retries;
mod stops;
mod summary;
mod survive;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use linearizable::linearizable;
use serde::{Deserialize, Serialize};

use super::evidence::{Aftermath, Evidence};
use super::listing::{Alloc, Listing};
use super::record::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    Linearizable,
    Restart,
    Scale,
    Drain,
    Reschedule,
    Periodic,
    Summary,
    Blocked,
    Survive,
    /// Once healed, the cluster takes writes, and does all that it was asked.
    Converges,
    /// Each change and each ended allocation reaches Postgres, once.
    History,
    /// All hash alike.
    Replicas,
    Leftovers,
    /// No panic, and no service that ends by itself.
    Crashes,
    /// A fault makes a call unavailable, and never a mistake.
    Answers,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}

pub fn judge(Evidence { diary, aftermath }: &Evidence) -> Vec<Violation> {
    let mut found = Findings([diary.mishaps.clone(), linearizable(&diary.calls)].concat());
    if let Some(aftermath) = aftermath {
        let case = Case::new(aftermath);
        retries::check_restarts(&case, &mut found);
        retries::check_reschedules(&case, &mut found);
        stops::check_causes(&case, diary, &mut found);
        stops::check_scaling(&case, diary, &mut found);
        stops::check_drains(&case, diary, &mut found);
        launch::check(&case, diary, &mut found);
        summary::check_counts(&case, diary, &mut found);
        summary::check_blocked(&case, diary, &mut found);
        survive::check(&case, diary, &mut found);
        found.0.extend(unrest(&diary.acknowledged, aftermath));
        let hashes = &aftermath.hashes;
        found.unless(hashes.iter().all(|hash| *hash == hashes[0]), Rule::Replicas, || format!("{hashes:?}"));
    }
    found.0
}

/// What time could still put right.
pub fn unrest(acknowledged: &[String], aftermath: &Aftermath) -> Vec<Violation> {
    let mut found = Findings(Vec::new());
    rest::check_work(&Case::new(aftermath), &mut found);
    rest::check_history(acknowledged, aftermath, &mut found);
    found.0
}

struct Findings(Vec<Violation>);

impl Findings {
    fn unless(&mut self, holds: bool, rule: Rule, detail: impl FnOnce() -> String) {
        self.0.extend((!holds).then(|| Violation { rule, detail: detail() }));
    }
}

/// The cluster's account and the tasks' own, side by side. Every list is oldest first.
struct Case<'a> {
    listing: &'a Listing,
    runs: &'a [Run],
    allocs: BTreeMap<&'a str, &'a Alloc>,
    allocs_by_job: BTreeMap<&'a str, Vec<&'a Alloc>>,
    runs_by_alloc: BTreeMap<&'a str, Vec<&'a Run>>,
}

impl<'a> Case<'a> {
    fn new(Aftermath { listing, runs, .. }: &'a Aftermath) -> Self {
        Self {
            listing,
            runs,
            allocs: listing.allocs.iter().map(|alloc| (alloc.id.as_str(), alloc)).collect(),
            allocs_by_job: grouped(&listing.allocs, |alloc| alloc.job.as_str()),
            runs_by_alloc: grouped(runs, |run| run.alloc.as_str()),
        }
    }

    fn allocs_of(&self, job: &str) -> &[&'a Alloc] {
        self.allocs_by_job.get(job).map_or(&[], Vec::as_slice)
    }

    fn runs_of(&self, alloc: &str) -> &[&'a Run] {
        self.runs_by_alloc.get(alloc).map_or(&[], Vec::as_slice)
    }

    fn last_run(&self, alloc: &Alloc) -> Option<&'a Run> {
        self.runs_of(&alloc.id).last().copied()
    }

    /// The process of an allocation that is running. The end of the run shows whether it really lives.
    fn live_run(&self, alloc: &Alloc) -> Option<&'a Run> {
        self.last_run(alloc).filter(|run| run.end.is_none() && alloc.is_running())
    }

    /// The latest time at which the process is known to have lived.
    fn until(&self, run: &Run) -> Duration {
        let is_live = || self.allocs.get(run.alloc.as_str()).is_some_and(|alloc| self.live_run(alloc) == Some(run));
        run.ended().unwrap_or_else(|| if is_live() { Duration::MAX } else { run.started })
    }

    /// The pairs of which the second started while the first lived.
    fn overlaps(&self, runs: &[&'a Run]) -> Vec<(&'a Run, &'a Run)> {
        let mut pairs = Vec::new();
        for (position, &first) in runs.iter().enumerate() {
            let (until, later) = (self.until(first), runs[position + 1..].iter());
            let beside = later.take_while(|it| it.started < until).filter(|it| self.until(it) > first.started);
            pairs.extend(beside.map(|&second| (first, second)));
        }
        pairs
    }
}

fn grouped<'a, T, K: Ord>(items: impl IntoIterator<Item = &'a T>, key: impl Fn(&'a T) -> K) -> BTreeMap<K, Vec<&'a T>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    items.into_iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups
}
