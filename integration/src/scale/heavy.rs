//! Jobs that are valid, and as costly as one job can be made. None may exhaust a service or hold up other callers.

use std::thread::scope;

use serde_json::{Value, json};

use super::bystander::{bear, idle_readers};
use super::figures::timed;
use super::jobs::{self, Room};
use super::rig::{Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape, text};

const BALLAST_BYTES: usize = 1 << 20;
const SMALL: Room = Room { cpu: 10, memory: 16 };

/// What it is called, and what it does to a cluster of this many nodes.
type Load = (&'static str, fn(&Rig, u64));

const LOADS: [Load; 8] = [
    ("A mebibyte on every node", on_every_node),
    ("Its children, with event streams", children),
    ("Its scales", scales),
    ("Its readers", readers),
    ("A preview of many rules", preview),
    ("A system job of many groups", system_job),
    ("A rollout of many groups", rollout),
    ("A drain of a wide service", drain),
];

pub fn run(drover: &Drover, size: Size) -> Figures {
    let (mut figures, nodes) = (Figures::default(), size.of(2000));
    for (title, load) in LOADS {
        // A cluster for each, so that the peaks are its own.
        let mut rig = Rig::start(Shape::new(drover.clone()));
        rig.add_nodes(nodes, SMALL.times(200), &[]);
        let processes = rig.cluster.processes();
        bear(&rig, title, &mut figures, |figures| {
            figures.add(format!("{title}: s"), timed(|| load(&rig, nodes)).as_secs_f64());
        });
        assert_eq!(rig.cluster.processes(), processes, "a service stopped");
        assert_eq!(rig.nodes_that_are("ready"), nodes, "a live node was given up");
        rig.check_no_election();
    }
    figures
}

fn bulky(job: Value) -> Value {
    jobs::with(job, "Meta", json!({ "ballast": "x".repeat(BALLAST_BYTES) }))
}

fn of_kind(kind: &str, id: &str, count: u64) -> Value {
    let mut job = jobs::with(jobs::batch(id, count, SMALL), "Type", kind);
    job["Job"]["TaskGroups"][0]["ReschedulePolicy"].take();
    job
}

/// Each group has rules of its own, which every node meets.
fn with_rules(mut job: Value, groups: u64, rules: u64) -> Value {
    let model = job["Job"]["TaskGroups"][0].take();
    let group = |number| {
        let rule = |at| json!({ "LTarget": "${meta.rack}", "Operand": "!=", "RTarget": format!("{number}-{at}") });
        let mut group = model.clone();
        (group["Name"], group["Constraints"]) = (format!("g{number}").into(), (0..rules).map(rule).collect());
        group
    };
    jobs::with(job, "TaskGroups", Value::from_iter((0..groups).map(group)))
}

fn until_running(rig: &Rig, job: &str, count: u64) {
    let running = |summary: Value| -> u64 {
        summary["Summary"].as_object().unwrap().values().map(|group| group["Running"].as_u64().unwrap()).sum()
    };
    wait("its allocations", || running(rig.summary(job)) == count);
}

fn on_every_node(rig: &Rig, nodes: u64) {
    rig.api().put("/v1/jobs", &bulky(of_kind("system", "heavy", 1)));
    until_running(rig, "heavy", nodes);
    assert_eq!(rig.api().send("DELETE", "/v1/job/heavy", "").status, 200);
    until_running(rig, "heavy", 0);
}

fn children(rig: &Rig, nodes: u64) {
    rig.api().put("/v1/jobs", &bulky(jobs::parent("heavy")));
    let _unread = idle_readers(rig, "/v1/event/stream", nodes / 2);
    (0..nodes).for_each(|_| _ = rig.api().put("/v1/job/heavy/dispatch", &json!({})));
    wait("the children", || rig.children("heavy", "Running") == nodes);
}

fn scales(rig: &Rig, nodes: u64) {
    rig.place(&bulky(jobs::batch("heavy", 1, SMALL)));
    for number in 0..nodes {
        rig.api().put("/v1/job/heavy/scale", &json!({ "Target": { "Group": "work" }, "Count": 2 + number % 2 }));
    }
}

fn readers(rig: &Rig, nodes: u64) {
    scales(rig, 20);
    let read = |path: &str| {
        let status = rig.api().send("GET", path, "").status;
        assert!([200, 429].contains(&status), "{status} for {path}");
    };
    scope(|scope| {
        for path in ["/v1/job/heavy/summary", "/v1/job/heavy/scale"] {
            (0..nodes / 4).for_each(|_| _ = scope.spawn(move || read(path)));
        }
    });
}

fn preview(rig: &Rig, _: u64) {
    rig.api().put("/v1/job/heavy/plan", &with_rules(jobs::batch("heavy", 1, SMALL), 1000, 30));
}

fn system_job(rig: &Rig, nodes: u64) {
    rig.api().put("/v1/jobs", &with_rules(of_kind("system", "heavy", 1), 25, 39));
    until_running(rig, "heavy", 25 * nodes);
}

fn rollout(rig: &Rig, nodes: u64) {
    let mut job = of_kind("service", "heavy", nodes.div_ceil(100));
    job["Job"]["TaskGroups"][0]["Update"] = json!({ "MinHealthyTime": 1 });
    rig.api().put("/v1/jobs", &with_rules(job, 1000, 0));
    wait("its deployment", || rig.api().get("/v1/job/heavy/deployment")["Status"] == "successful");
}

fn drain(rig: &Rig, nodes: u64) {
    let mut job = of_kind("service", "heavy", 50 * nodes);
    job["Job"]["TaskGroups"][0]["Migrate"] = json!({ "MaxParallel": 100, "MinHealthyTime": 1 });
    job["Job"]["TaskGroups"][0]["Update"] = json!({ "MaxParallel": 0 });
    rig.api().put("/v1/jobs", &job);
    until_running(rig, "heavy", 50 * nodes);
    let node = text(&rig.api().list("/v1/allocations?per_page=1")[0]["NodeID"]);
    rig.api().put(&format!("/v1/node/{node}/drain"), &json!({ "DrainSpec": {} }));
    wait("the drain", || rig.api().get(&format!("/v1/node/{node}"))["Drain"] == false);
    rig.api().put(&format!("/v1/node/{node}/eligibility"), &json!({ "Eligibility": "eligible" }));
}
