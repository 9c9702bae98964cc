//! A great many allocations that run, and what the replicas then have to go through.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::figures::{percentile, timed};
use super::jobs::{self, Room};
use super::rig::{REPLICAS, Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape};

const PER_JOB: u64 = 1000;
const PER_NODE: u64 = 128;
const CALLERS: usize = 16;
const BETWEEN_WRITES: Duration = Duration::from_millis(2);
const USUAL_WRITES: usize = 2000;

pub fn run(drover: &Drover, size: Size) -> Figures {
    let (mut rig, mut figures, jobs) = (Rig::start(Shape::new(drover.clone())), Figures::default(), size.of(1000));
    rig.add_nodes(size.of(10_000), Room::TASK.times(PER_NODE), &[]);
    fill(&rig, jobs, &mut figures);
    snapshot(&rig, jobs, &mut figures);
    lose_a_node(&mut rig, &mut figures);
    figures.add("Largest replica at its peak, MiB", rig.replica_memory("VmHWM"));
    restart_a_follower(&rig, &mut figures);
    rig.check_no_election();
    fail_over(&mut rig, size.of(10_000), &mut figures);
    until_all_run(&rig, jobs);
    assert_eq!(rig.nodes_that_are("down"), 1, "a live node was given up");
    rig.check_no_election();
    figures
}

fn job(number: u64) -> serde_json::Value {
    jobs::batch(&format!("wide-{number}"), PER_JOB, Room::TASK)
}

fn until_all_run(rig: &Rig, jobs: u64) {
    for number in 0..jobs {
        wait("a job to run", || rig.summary(&format!("wide-{number}"))["Summary"]["work"]["Running"] == PER_JOB);
    }
}

fn fill(rig: &Rig, jobs: u64, figures: &mut Figures) {
    let before = rig.cpu();
    let took = timed(|| {
        rig.api().flood("/v1/jobs", CALLERS, (0..jobs).map(|number| job(number).to_string()));
        until_all_run(rig, jobs);
    });
    let allocations = rig.metric(&rig.cluster.leader(), r#"drover_ledger_records{kind="allocations"}"#).unwrap();
    assert_eq!(allocations as u64, jobs * PER_JOB);
    figures.add("Allocations", allocations);
    figures.add("Placed and reported running, s", took.as_secs_f64());
    for (kind, seconds) in rig.cpu() {
        figures.add(format!("CPU of {kind}, s"), seconds - before[&kind]);
    }
    figures.add("Largest replica, MiB", rig.replica_memory("VmRSS"));
    figures.add("Scheduler, MiB", rig.cluster.memory("scheduler-1", "VmRSS"));
}

/// It is the replicas' own snapshot, which all three take at once. Updates in place bring it on.
fn snapshot(rig: &Rig, jobs: u64, figures: &mut Figures) {
    let is_under_way = || REPLICAS.iter().any(|name| rig.cluster.data().join(name).join("snapshot.building").exists());
    let write = || {
        sleep(BETWEEN_WRITES);
        timed(|| _ = rig.api().put("/v1/namespace/probe", &json!({ "Name": "probe" })))
    };
    wait("earlier snapshots to end", || !is_under_way());
    let mut usual = Vec::from_iter(std::iter::repeat_with(write).take(USUAL_WRITES));
    for update in (0..).take_while(|_| !is_under_way()) {
        rig.place(&jobs::with(job(update % jobs), "Priority", 51 + update / jobs % 2));
    }
    let (start, mut during) = (Instant::now(), vec![write()]);
    during.extend(std::iter::from_fn(|| is_under_way().then(write)));
    figures.add("Snapshot, s", start.elapsed().as_secs_f64());
    figures.add("Write p99, usually, ms", percentile(&mut usual, 99));
    figures.add("Write p99, during the snapshot, ms", percentile(&mut during, 99));
}

fn lose_a_node(rig: &mut Rig, figures: &mut Figures) {
    rig.add_nodes(1, Room::TASK, &[]);
    rig.lose_nodes();
    let took = timed(|| wait("the node to be given up", || rig.nodes_that_are("down") == 1));
    figures.add("A dead node is noticed, s", took.as_secs_f64());
}

fn restart_a_follower(rig: &Rig, figures: &mut Figures) {
    let leader = rig.cluster.leader();
    let follower = REPLICAS.into_iter().find(|name| *name != leader).unwrap();
    let applied = |name: &str| rig.metric(name, "drover_raft_applied_entry");
    rig.cluster.kill(follower);
    let wanted = applied(&leader);
    let took = timed(|| wait("the follower to catch up", || applied(follower) >= wanted));
    figures.add("A follower starts and catches up, s", took.as_secs_f64());
}

fn fail_over(rig: &mut Rig, nodes: u64, figures: &mut Figures) {
    let (leader, start) = (rig.cluster.pid(&rig.cluster.leader()), Instant::now());
    kill_process(leader, Signal::KILL).unwrap();
    rig.place(&jobs::batch("after", 1, Room::TASK));
    figures.add("Leader killed to next placement, s", start.elapsed().as_secs_f64());
    rig.forget_elections();
    let leader = rig.cluster.leader();
    wait("the nodes to come back", || rig.metric(&leader, "drover_state_attending_nodes") >= Some(nodes as f64));
    figures.add("Leader killed until every node is back, s", start.elapsed().as_secs_f64());
}
