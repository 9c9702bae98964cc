//! A long queue of children behind a full cluster.

use std::iter::repeat_n;

use super::figures::{percentile, timed};
use super::jobs::{self, Room};
use super::rig::{Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape, text};

const NODES: u64 = 100;
/// What children leave on each node, where only the urgent jobs fit.
const SPARE: Room = Room { cpu: 50, memory: 50 };
const URGENT: Room = Room { cpu: 10, memory: 10 };
const CALLERS: usize = 128;
const SAMPLES: u64 = 50;
const ALL_RESULTS: [&str; 4] = ["settled", "unfinished", "partial", "stale"];

pub fn run(drover: &Drover, size: Size) -> Figures {
    let (mut rig, mut figures) = (Rig::start(Shape::new(drover.clone())), Figures::default());
    let waiting = size.of(1_000_000);
    rig.add_nodes(NODES, Room { cpu: Room::TASK.cpu + SPARE.cpu, memory: Room::TASK.memory + SPARE.memory }, &[]);
    rig.api().put("/v1/jobs", &jobs::parent("deep"));
    let dispatch = || text(&rig.api().put("/v1/job/deep/dispatch", &serde_json::json!({}))["DispatchedJobID"]);
    let running = Vec::from_iter((0..NODES).map(|_| dispatch()));
    wait("the cluster to fill", || rig.children("deep", "Running") == NODES);
    let on_empty_queue = place_urgent(&rig, "before");

    let took = timed(|| {
        rig.api().flood("/v1/job/deep/dispatch", CALLERS, repeat_n("{}".to_owned(), waiting as usize));
        let blocked = || rig.metric("broker-1", r#"drover_broker_jobs{state="blocked"}"#);
        wait("every child to be tried", || blocked() == Some(waiting as f64));
    });
    figures.add("Children waiting", waiting as f64);
    figures.add("Dispatched and found blocked, s", took.as_secs_f64());
    figures.add("Largest replica, MiB", rig.replica_memory("VmRSS"));
    figures.add("Broker, MiB", rig.cluster.memory("broker-1", "VmRSS"));
    figures.add("Urgent job placed, empty queue, p50 ms", on_empty_queue);
    figures.add("Urgent job placed, full queue, p50 ms", place_urgent(&rig, "after"));

    let plans_before = rig.plans(&ALL_RESULTS);
    let free_one = |(freed, child): (u64, &String)| {
        timed(|| {
            rig.api().send("DELETE", &format!("/v1/job/{}", child.replace('/', "%2F")), "").json();
            wait("the next child to start", || rig.children("deep", "Pending") == waiting - freed);
        })
    };
    let mut samples = Vec::from_iter((1..=SAMPLES).zip(&running).map(free_one));
    assert_eq!(rig.children("deep", "Running"), NODES);
    figures.add("One child stopped until the next is placed, p50 ms", percentile(&mut samples, 50));
    figures.add("Plans for each place that is freed", (rig.plans(&ALL_RESULTS) - plans_before) / SAMPLES as f64);
    rig.check_no_election();
    figures
}

fn place_urgent(rig: &Rig, prefix: &str) -> f64 {
    let job = |number| jobs::with(jobs::batch(&format!("{prefix}-{number}"), 1, URGENT), "Priority", 90);
    percentile(&mut Vec::from_iter((0..SAMPLES).map(|number| timed(|| rig.place(&job(number))))), 50)
}
