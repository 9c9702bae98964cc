//! More than a cluster can serve. It must say that it is busy, keep its leader and its nodes, and recover by itself.

mod storm;

use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_proto::v1::allocation_service_client::AllocationServiceClient;
use drover_proto::v1::job_service_client::JobServiceClient;
use drover_proto::v1::{JobSource, ListAllocationsRequest, RunJobRequest, SourceFile};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use serde_json::json;

use self::storm::storm;
use super::bystander::{bear, idle_readers};
use super::jobs::{self, Room};
use super::rig::{Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape};

const JOBS: u64 = 10;
/// Each is a process, since a node's connections to the three replicas take three of its files.
const FLEETS: u64 = 5;

pub fn run(drover: &Drover, size: Size) -> Figures {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let mut figures = Figures::default();
    callers(drover, size, &mut figures);
    reconnection(drover, size, &mut figures);
    figures
}

fn job(number: u64, size: Size) -> serde_json::Value {
    jobs::batch(&format!("job-{number}"), size.of(1000), Room::TASK)
}

fn callers(drover: &Drover, size: Size, figures: &mut Figures) {
    let (mut rig, nodes) = (Rig::start(Shape::new(drover.clone())), size.of(1000));
    rig.add_nodes(nodes, Room::TASK.times(4 * JOBS), &[]);
    (0..JOBS).for_each(|number| rig.place(&job(number, size)));
    let (rig, processes) = (&rig, rig.cluster.processes());
    // At full size, longer than a request waits for its turn.
    let lasting = Duration::from_secs_f64((15.0 * size.0).clamp(1.0, 15.0));

    let groups = String::from_iter((0..20).map(|group| {
        format!("group \"g{group}\" {{\ncount = 0\ntask \"t\" {{\ndriver = \"raw_exec\"\nconfig {{ command = \"a\" }}\n}}\n}}\n")
    }));
    let file = SourceFile { name: "job".into(), text: format!("job \"j\" {{\ntype = \"batch\"\n{groups}}}\n").into() };
    let submission = RunJobRequest {
        source: Some(JobSource { file: Some(file), ..JobSource::default() }),
        ..RunJobRequest::default()
    };
    bear(rig, "Submissions", figures, |figures| {
        storm(rig.api(), "Submissions", lasting, figures, async |channel| {
            JobServiceClient::new(channel).run_job(submission.clone()).await.map(drop)
        });
    });
    bear(rig, "Listings", figures, |figures| {
        storm(rig.api(), "Listings", lasting, figures, async |channel| {
            AllocationServiceClient::new(channel).list_allocations(ListAllocationsRequest::default()).await.map(drop)
        });
    });
    bear(rig, "Watchers", figures, |figures| {
        let index = rig.api().send("GET", "/v1/allocations?prefix=none", "").headers["x-nomad-index"].clone();
        let listing = format!("/v1/allocations?index={}", index.to_str().unwrap());
        let _unread =
            [idle_readers(rig, &listing, size.of(4000)), idle_readers(rig, "/v1/event/stream", size.of(1000))];
        figures.add("Watchers that never read", (size.of(4000) + size.of(1000)) as f64);
        let start = Instant::now();
        for update in (0..).take_while(|_| start.elapsed() < lasting) {
            rig.api().put("/v1/jobs", &jobs::with(job(update % JOBS, size), "Priority", 51 + update / JOBS % 2));
            sleep(lasting / 15);
        }
    });

    assert_eq!(rig.cluster.processes(), processes, "a service stopped");
    assert_eq!(rig.nodes_that_are("ready"), nodes, "a live node was given up");
    assert_eq!(rig.api().list("/v1/allocations").len() as u64, JOBS * size.of(1000), "work was replaced");
    rig.check_no_election();
}

/// Each node has connections of its own, as real ones do.
fn reconnection(drover: &Drover, size: Size, figures: &mut Figures) {
    let (mut rig, nodes) = (Rig::start(Shape::new(drover.clone())), FLEETS * size.of(10_000 / FLEETS));
    (0..FLEETS).for_each(|_| rig.add_nodes(nodes / FLEETS, Room::TASK, &["--sharing=1"]));
    rig.check_no_election();
    let (leader, start) = (rig.cluster.pid(&rig.cluster.leader()), Instant::now());
    kill_process(leader, Signal::KILL).unwrap();
    let is_stored = || rig.api().send("PUT", "/v1/namespace/probe", json!({})).status == 200;
    wait("a write", is_stored);
    figures.add("Nodes that reconnect", nodes as f64);
    figures.add("Leader killed until a write, s", start.elapsed().as_secs_f64());
    rig.forget_elections();
    let leader = rig.cluster.leader();
    wait("the nodes to come back", || rig.metric(&leader, "drover_state_attending_nodes") >= Some(nodes as f64));
    figures.add("Leader killed until every node is back, s", start.elapsed().as_secs_f64());
    // The replica that was killed may not be back yet.
    figures.add("Reconnection: the new leader's peak, MiB", rig.cluster.memory(&leader, "VmHWM"));
    assert_eq!(rig.nodes_that_are("ready"), nodes, "a live node was given up");
    rig.check_no_election();
}
