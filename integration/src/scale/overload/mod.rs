//! More than a cluster can serve. It must say that it is busy, keep its leader and its nodes, and recover by itself.

mod storm;

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use drover_proto::v1::allocation_service_client::AllocationServiceClient;
use drover_proto::v1::job_service_client::JobServiceClient;
use drover_proto::v1::{JobSource, ListAllocationsRequest, RunJobRequest, SourceFile};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use serde_json::json;

use self::storm::storm;
use super::figures::{percentile, timed};
use super::jobs::{self, Room};
use super::rig::{Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape};

const JOBS: u64 = 10;
const BETWEEN_WRITES: Duration = Duration::from_millis(20);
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
        let _unread = [abandon(rig, &listing, size.of(4000)), abandon(rig, "/v1/event/stream", size.of(1000))];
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

/// Connections that ask for `path`, and read nothing.
fn abandon(rig: &Rig, path: &str, count: u64) -> Vec<TcpStream> {
    let ask = |_| {
        let mut socket = rig.api().open_socket();
        socket.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).unwrap();
        socket
    };
    (0..count).map(ask).collect()
}

/// Makes small writes for as long as `load` runs, and then sees the cluster recover.
fn bear(rig: &Rig, title: &str, figures: &mut Figures, load: impl FnOnce(&mut Figures)) {
    let (is_over, api) = (AtomicBool::new(false), rig.api());
    let (mut samples, mut failed) = (Vec::new(), 0);
    scope(|scope| {
        scope.spawn(|| {
            while samples.is_empty() || !is_over.load(Ordering::Relaxed) {
                samples.push(timed(|| {
                    failed += u32::from(api.send("PUT", "/v1/namespace/probe", json!({})).status != 200)
                }));
                sleep(BETWEEN_WRITES);
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| load(figures)));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    let recovered = timed(|| wait("a listing", || api.send("GET", "/v1/allocations?per_page=1", "").status == 200));
    figures.add(format!("{title}: another caller's writes, p99 ms"), percentile(&mut samples, 99));
    figures.add(format!("{title}: another caller's writes that failed"), failed.into());
    figures.add(format!("{title}: from the end until a listing is served, s"), recovered.as_secs_f64());
    figures.add(format!("{title}: the gateway's peak so far, MiB"), rig.memory("gateway-1", "VmHWM"));
    figures.add(format!("{title}: a replica's peak so far, MiB"), rig.replica_memory("VmHWM"));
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
    figures.add("Reconnection: the new leader's peak, MiB", rig.memory(&leader, "VmHWM"));
    assert_eq!(rig.nodes_that_are("ready"), nodes, "a live node was given up");
    rig.check_no_election();
}
