//! A cluster under load, and the ways to measure it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::jobs::Room;
use crate::harness::{Api, Cluster, Process, Shape, text};

pub const REPLICAS: [&str; 3] = ["state-1", "state-2", "state-3"];
const LONGEST_WAIT: Duration = Duration::from_secs(1800);
const MIB: f64 = (1 << 20) as f64;

pub struct Rig {
    /// Before the cluster, so that they end first.
    fleets: Vec<Process>,
    pub cluster: Cluster,
    nodes: u64,
    term: f64,
}

/// Looks often at first, so that a short wait is measured well and a long one costs the cluster little.
#[track_caller]
pub fn wait(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < LONGEST_WAIT, "gave up waiting for {what}");
        sleep((start.elapsed() / 20).clamp(Duration::from_micros(500), Duration::from_millis(100)));
    }
}

/// Submits a job, and returns its evaluation once a scheduler has dealt with it.
pub fn evaluate(api: &Api, job: &Value) -> Value {
    let path = format!("/v1/evaluation/{}", text(&api.put("/v1/jobs", job)["EvalID"]));
    let mut eval = Value::Null;
    wait("an evaluation", || {
        eval = api.get(&format!("{path}?index={}", eval["ModifyIndex"].as_u64().unwrap_or(0)));
        eval["Status"] != "pending"
    });
    eval
}

impl Rig {
    pub fn start(shape: Shape) -> Self {
        let mut rig = Self { fleets: Vec::new(), cluster: shape.replicas(3).nodes(0).start(), nodes: 0, term: 0.0 };
        rig.forget_elections();
        rig
    }

    /// Returns once they are ready. `flags` are those of `drover simulate nodes`.
    pub fn add_nodes(&mut self, count: u64, each: Room, flags: &[&str]) {
        let sizes = [format!("--count={count}"), format!("--cpu={}", each.cpu), format!("--memory={}", each.memory)];
        let words = [&["simulate", "nodes"], &sizes.each_ref().map(String::as_str)[..], flags].concat();
        self.fleets.push(self.cluster.cli().spawn(&words));
        self.nodes += count;
        wait("the nodes to register", || self.nodes_that_are("ready") == self.nodes);
    }

    /// Ends those that were added last, without a word to the cluster.
    pub fn lose_nodes(&mut self) {
        self.fleets.pop();
    }

    pub fn nodes_that_are(&self, status: &str) -> u64 {
        self.metric(&self.cluster.leader(), &format!("drover_fleet_nodes{{status={status:?}}}")).unwrap_or(0.0) as u64
    }

    pub fn api(&self) -> &Api {
        &self.cluster.api
    }

    pub fn summary(&self, job: &str) -> Value {
        self.api().get(&format!("/v1/job/{job}/summary"))
    }

    pub fn children(&self, parent: &str, status: &str) -> u64 {
        self.summary(parent)["Children"][status].as_u64().unwrap()
    }

    pub fn place(&self, job: &Value) {
        let eval = evaluate(self.api(), job);
        assert!(eval["Status"] == "complete" && eval["FailedTGAllocs"].is_null(), "not placed: {eval}");
    }

    /// `None` if the process does not answer, or has no such series.
    pub fn metric(&self, process: &str, series: &str) -> Option<f64> {
        self.cluster.api_of(process).metric(series)
    }

    /// How many plans the schedulers have proposed that had one of these results.
    pub fn plans(&self, results: &[&str]) -> f64 {
        let of = |name: &str, result| self.metric(name, &format!("drover_scheduler_plans_total{{result={result:?}}}"));
        let schedulers = self.cluster.processes().into_keys().filter(|name| name.starts_with("scheduler"));
        schedulers.map(|name| results.iter().map(|result| of(&name, result).unwrap()).sum::<f64>()).sum()
    }

    pub fn forget_elections(&mut self) {
        self.term = self.metric(&self.cluster.leader(), "drover_raft_term").unwrap();
    }

    #[track_caller]
    pub fn check_no_election(&self) {
        assert_eq!(self.metric(&self.cluster.leader(), "drover_raft_term"), Some(self.term), "there was an election");
    }

    pub fn replica_memory(&self, field: &str) -> f64 {
        REPLICAS.map(|name| self.cluster.memory(name, field)).into_iter().fold(0.0, f64::max)
    }

    /// In MiB.
    pub fn disk(&self, process: &str) -> f64 {
        bytes_under(&self.cluster.data().join(process)) as f64 / MIB
    }

    /// The seconds that each kind of service has used so far, and the simulated nodes.
    pub fn cpu(&self) -> BTreeMap<String, f64> {
        let services = self.cluster.processes().into_iter();
        let services = services.map(|(name, pid)| (name.split('-').next().unwrap().to_owned(), pid));
        let mut seconds = BTreeMap::new();
        for (kind, pid) in services.chain(self.fleets.iter().map(|fleet| ("simulated nodes".to_owned(), fleet.pid()))) {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            // User and system time, in hundredths.
            let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
            *seconds.entry(kind).or_default() += ticks.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>();
        }
        seconds
    }
}

/// A file that goes meanwhile counts for nothing.
fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}
