//! Tries the rows of docs/limits.md, at the limit and past it, on a cluster whose processes have a cap on memory.

mod bulk;
mod crowds;
mod nodes;
mod records;
mod requests;
mod waits;

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use drover_integration::harness::{Cluster, confined};
use serde_json::Value;

use crate::hostile::{check_unharmed, job};

/// The first cell of a row, and what tries it.
type Trial = (&'static str, fn(&Cluster));

/// For each other row: the test that tries it.
const ELSEWHERE: &str = include_str!("elsewhere.txt");

fn run(trials: &[Trial], nodes: u16) {
    // Some nodes are only records, and send no heartbeats.
    let cluster = crate::cluster().env("DROVER_HEARTBEAT_TTL", "1h").nodes(nodes).acl().start();
    let processes = cluster.processes();
    for id in ["web", "parent"] {
        let mut idle = job(id);
        idle["Job"]["TaskGroups"][0]["Count"] = 0.into();
        cluster.api.put("/v1/jobs", &idle);
    }
    let mut failed = Vec::new();
    for (row, trial) in trials {
        let start = Instant::now();
        eprintln!("trying: {row}");
        failed.extend(catch_unwind(AssertUnwindSafe(|| trial(&cluster))).err().map(|_| *row));
        eprintln!("  took {:.1?}", start.elapsed());
    }
    assert_eq!(failed, [""; 0]);
    check_unharmed(&cluster, &processes);
}

#[test]
fn limits_on_requests_hold() {
    confined(|| run(requests::TRIALS, 0));
}

#[test]
fn limits_on_records_hold() {
    confined(|| run(records::TRIALS, 0));
}

#[test]
fn limits_on_bulk_hold() {
    confined(|| run(bulk::TRIALS, 1));
}

#[test]
fn limits_on_crowds_hold() {
    confined(|| run(crowds::TRIALS, 1));
}

#[test]
fn limits_on_time_hold() {
    confined(|| std::thread::scope(|scope| waits::LANES.into_iter().for_each(|lane| _ = scope.spawn(|| run(lane, 1)))));
}

#[test]
fn limits_on_nodes_and_tasks_hold() {
    confined(|| run(nodes::TRIALS, 1));
}

#[test]
fn every_row_has_a_trial() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let page = fs::read_to_string(root.join("docs/limits.md")).unwrap();
    let cells = page.lines().filter_map(|line| Some(line.strip_prefix("| ")?.split_once(" | ")?.0));
    let rows = BTreeSet::from_iter(cells.filter(|cell| !["What", "---"].contains(cell)));
    let here = [requests::TRIALS, records::TRIALS, nodes::TRIALS, bulk::TRIALS, crowds::TRIALS, &waits::LANES.concat()]
        .concat();
    let mut covered = BTreeSet::from_iter(here.iter().map(|(row, _)| *row));
    for (row, how) in ELSEWHERE.lines().map(|line| line.split_once(" => ").unwrap()) {
        assert!(covered.insert(row), "{row:?} is there twice");
        let (file, test) = how.split_once(' ').unwrap();
        let source = fs::read_to_string(root.join(file)).unwrap_or_default();
        assert!(source.contains(&format!("fn {test}(")), "{file} has no test {test}");
    }
    let (missing, gone) = (Vec::from_iter(rows.difference(&covered)), Vec::from_iter(covered.difference(&rows)));
    assert!(
        missing.is_empty() && gone.is_empty(),
        "these rows have no trial: {missing:#?}\nthese are no rows: {gone:#?}"
    );
}

fn letters(count: usize) -> String {
    "a".repeat(count)
}

/// The status of the request that `ask` makes is `within` at `limit`, and `past` one further on.
#[track_caller]
fn edge_of(limit: usize, [within, past]: [u16; 2], ask: impl Fn(usize) -> drover_integration::harness::Answer) {
    for (size, status) in [(limit, within), (limit + 1, past)] {
        let answer = ask(size);
        assert_eq!(answer.status, status, "at {size}: {:.300}", answer.body);
    }
}

/// For a body that is taken at `limit`, and is invalid past it.
#[track_caller]
fn edge(cluster: &Cluster, path: &str, limit: usize, body: impl Fn(usize) -> Value) {
    edge_of(limit, [200, 400], |size| cluster.api.send("PUT", path, body(size)));
}

/// As [`edge`], for what `edit` does to a job's one group.
#[track_caller]
fn group_edge(cluster: &Cluster, limit: usize, edit: impl Fn(&mut Value, usize)) {
    edge(cluster, "/v1/job/trial/plan", limit, |size| {
        let mut body = job("trial");
        edit(&mut body["Job"]["TaskGroups"][0], size);
        body
    });
}
