//! Everything that a run is judged by. Times are since boot.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::Outcome;
use serde::{Deserialize, Serialize};

use super::dealer::Fault;
use super::judge::{Rule, Violation};
use super::listing::{Counts, Eval, Listing};
use super::record::Run;
use super::registers::Call;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub diary: Diary,
    /// `None` if the run was given up before the cluster had been asked.
    pub aftermath: Option<Aftermath>,
}

/// What the harness did and was told, as it went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diary {
    /// From the first fault until the last was healed.
    pub length: Duration,
    pub faults: Vec<Dealt>,
    pub outages: Vec<Outage>,
    pub calls: Vec<Call>,
    /// The request ID of every change that was answered with success.
    pub acknowledged: Vec<String>,
    /// Jobs, other than registers, whose submission was acknowledged.
    pub submitted: Vec<String>,
    pub dispatches: Vec<Dispatch>,
    pub scalings: Vec<Scaling>,
    pub drains: Vec<Drain>,
    pub tallies: Vec<Tally>,
    /// The blocked evaluations, at several moments.
    pub blocked: Vec<Vec<Eval>>,
    /// What was seen to be wrong on the spot.
    pub mishaps: Vec<Violation>,
}

/// How things stood once the faults had ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Aftermath {
    pub listing: Listing,
    pub runs: Vec<Run>,
    /// From Postgres: how often each request is in the audit trail, and the allocations that have a row.
    pub audited: BTreeMap<String, usize>,
    pub archived: BTreeSet<String>,
    /// The SHA-256 of each replica's own copy of the ledger, all at one index.
    pub hashes: Vec<String>,
    pub term: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dealt {
    pub at: Duration,
    pub fault: Fault,
    pub detail: String,
}

/// A time in which a node's client was dead or frozen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    pub node: String,
    pub began: Duration,
    pub ended: Duration,
}

/// One that was acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    pub ticket: String,
    pub child: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    pub began: Duration,
    pub count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drain {
    pub node: String,
    /// The allocations of the steady and the system job that were running there, and wanted, before it began.
    pub serving: Vec<String>,
    pub began: Duration,
    /// Until then it had no deadline, and had not been cancelled.
    pub gentle_until: Duration,
    pub forced: bool,
    pub over_at_index: u64,
}

/// A summary and a listing of one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub job: String,
    pub counted: Counts,
    pub listed: Counts,
}

impl Diary {
    pub fn note(&mut self, rule: Rule, detail: String) {
        self.mishaps.push(Violation { rule, detail });
    }
}

impl Evidence {
    /// How much the run did. The figures of several runs add up.
    pub fn figures(&self) -> Vec<(String, usize)> {
        let (diary, empty) = (&self.diary, Aftermath::default());
        let Aftermath { listing, runs, term, .. } = self.aftermath.as_ref().unwrap_or(&empty);
        let ended_as = |outcome| listing.allocs.iter().filter(|alloc| alloc.ended_as(outcome)).count();
        let figures = [
            ("Seconds of faults", diary.length.as_secs() as usize),
            ("Faults", diary.faults.len()),
            ("Raft terms", *term as usize),
            ("Acknowledged writes", diary.acknowledged.len()),
            ("Calls checked for linearizability", diary.calls.len()),
            ("Of those, with an unknown outcome", diary.calls.iter().filter(|it| it.operation.is_unknown()).count()),
            ("Drains", diary.drains.len()),
            ("Summaries held against listings", diary.tallies.len() + listing.jobs.len()),
            ("Jobs", listing.jobs.len()),
            ("Allocations", listing.allocs.len()),
            ("Of those, lost with a node", ended_as(Outcome::Lost)),
            ("Of those, interrupted", ended_as(Outcome::Interrupted)),
            ("Task processes", runs.len()),
        ];
        let dealt = |fault| (format!("{fault:?}"), diary.faults.iter().filter(|dealt| dealt.fault == fault).count());
        figures.into_iter().map(|(name, figure)| (name.to_owned(), figure)).chain(Fault::ALL.map(dealt)).collect()
    }
}
