//! No acknowledged write is lost, tasks outlive every Drover process, and their exit status is never lost.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use drover_integration::harness::{Cluster, Detour, Port, Run, text, until, until_equal};
use rustix::process::Signal;

use crate::{cluster, drover, redundant_cluster};

/// The exit codes that the cluster has on record for the allocation of `run`.
fn exit_codes(cluster: &Cluster, run: &Run) -> Vec<i64> {
    let events = cluster.alloc(run)["TaskStates"]["main"]["Events"].as_array().cloned().unwrap();
    events
        .iter()
        .filter(|event| event["Type"] == "Terminated")
        .map(|event| event["ExitCode"].as_i64().unwrap())
        .collect()
}

/// Once this returns, the cluster has been through a whole job since whatever came before.
fn run_a_probe(cluster: &Cluster, id: &str) {
    cluster.cli().input(cluster.journal.batch(id, "exit 0")).ok(&["job", "run", "-wait", "-"]);
}

#[test]
fn every_acknowledged_job_runs_once_while_each_service_is_killed() {
    let cluster = redundant_cluster().nodes(2).start();
    let acknowledged = AtomicUsize::new(0);
    let count = || acknowledged.load(Ordering::Relaxed);
    let name = |n| format!("job-{n}");

    thread::scope(|scope| {
        let faults = scope.spawn(|| {
            for victim in ["leader", "broker-1", "scheduler-1", "node-2", "leader"] {
                let before = count();
                until("more jobs to be acknowledged", || count() >= before + 2);
                cluster.kill(&if victim == "leader" { cluster.leader() } else { victim.to_owned() });
            }
        });
        // The CLI sends a job again until it is acknowledged, so every one of these must succeed.
        while !faults.is_finished() {
            cluster.submit(&cluster.journal.batch(&name(count()), "exit 0").count(2));
            acknowledged.fetch_add(1, Ordering::Relaxed);
            // Keeps a few jobs in every stage, without burying the nodes.
            until("the nodes to keep up", || cluster.journal.all().len() + 2 * 4 >= 2 * count());
        }
    });

    for job in (0..count()).map(name) {
        cluster.until_statuses(&job, &["complete", "complete"]);
    }
    let mut ran = Vec::from_iter(cluster.journal.all().into_iter().map(|run| (run.job, run.index)));
    ran.sort();
    let wanted = BTreeSet::from_iter((0..count()).flat_map(|n| [(name(n), 0), (name(n), 1)]));
    assert_eq!(ran, Vec::from_iter(wanted));
}

#[test]
fn work_that_a_killed_scheduler_or_broker_held_is_still_placed() {
    let cluster = redundant_cluster().start();
    for (victim, job) in [("scheduler-1", "first"), ("broker-1", "second")] {
        // A frozen scheduler still has its request for work with the broker, which answers it with a lease.
        ["scheduler-1", "scheduler-2"].iter().for_each(|name| cluster.freeze(name));
        cluster.submit(&cluster.journal.service(job, "stay").count(2));
        assert_eq!(cluster.allocs(job).len(), 0);
        cluster.kill(victim);
        ["scheduler-1", "scheduler-2"].iter().for_each(|name| cluster.thaw(name));
        cluster.until_statuses(job, &["running", "running"]);
    }
    run_a_probe(&cluster, "probe");
    assert_eq!([cluster.journal.runs("first").len(), cluster.journal.runs("second").len()], [2, 2]);
}

#[test]
fn a_scheduler_that_is_cut_off_from_state_leaves_the_work_to_others() {
    let cluster = cluster().start();
    let address = |name| cluster.api_of(name).url().trim_start_matches("http://").to_owned();
    let state = address("state-1").rsplit(':').next().unwrap().parse().unwrap();
    let (detour, own, nowhere) = (Detour::to(state), Port::claim(), Port::claim());
    let flags =
        [("state", detour.port), ("listen", own.number)].map(|(flag, port)| format!("--{flag}=127.0.0.1:{port}"));
    let mut second = drover().spawn(&["scheduler", &flags[0], &flags[1], "--broker", &address("broker-1")]);
    second.until_said("loaded the ledger");
    detour.lead_to(nowhere.number);
    cluster.kill("state-1");

    // With a new broker, only the second is there to be given the job.
    let leave_it_to_the_second = || (cluster.freeze("scheduler-1"), cluster.kill("broker-1"));
    leave_it_to_the_second();
    cluster.submit(&cluster.journal.batch("work", "exit 0"));
    second.until_said("has not reached");
    cluster.thaw("scheduler-1");
    cluster.until_statuses("work", &["complete"]);

    detour.lead_to(state);
    second.until_said("takes work again");
    leave_it_to_the_second();
    run_a_probe(&cluster, "by-the-second");
    cluster.thaw("scheduler-1");
}

#[test]
fn a_cluster_that_is_killed_whole_carries_on_from_its_data() {
    let mut cluster = redundant_cluster().nodes(2).start();
    cluster.run(&cluster.journal.service("web", "stay").count(3)).exited(0);
    cluster.run(&cluster.journal.batch("work", "stay")).exited(0);
    run_a_probe(&cluster, "finished");
    let (web, [work]) = (cluster.journal.until_live::<3>("web"), cluster.journal.until_live("work"));
    let nodes = cluster.cli().ok(&["node", "status", "-quiet"]);

    // Nothing can have scheduled this one, so only the log knows of it.
    ["scheduler-1", "scheduler-2"].iter().for_each(|name| cluster.freeze(name));
    cluster.submit(&cluster.journal.batch("last", "exit 0"));
    cluster.end(Signal::KILL);
    assert!(cluster.ports().are_free());
    work.exit(7);
    cluster.start_again();

    cluster.until_statuses("last", &["complete"]);
    cluster.until_statuses("work", &["failed"]);
    assert_eq!(exit_codes(&cluster, &work), [7]);
    assert_eq!(cluster.cli().ok(&["node", "status", "-quiet"]), nodes);
    assert_eq!(cluster.journal.live("web"), web);
    assert_eq!(["web", "work", "finished", "last"].map(|job| cluster.journal.runs(job).len()), [3, 1, 1, 1]);

    cluster.cli().ok(&["job", "stop", "web"]);
    assert_eq!(cluster.journal.live("web"), []);
}

#[test]
fn an_exit_that_the_client_missed_is_reported_and_not_run_again() {
    let cluster = cluster().start();
    cluster.run(&cluster.journal.batch("work", "stay").count(3)).exited(0);
    let [while_frozen, before_the_kill, after_the_kill] = cluster.journal.until_live("work");

    cluster.freeze("node-1");
    while_frozen.exit(3);
    cluster.thaw("node-1");
    cluster.until_statuses("work", &["failed", "running", "running"]);

    cluster.freeze("node-1");
    before_the_kill.exit(4);
    cluster.kill("node-1");
    run_a_probe(&cluster, "probe");
    after_the_kill.exit(5);

    cluster.until_statuses("work", &["failed"; 3]);
    let runs = [while_frozen, before_the_kill, after_the_kill];
    assert_eq!(runs.map(|run| exit_codes(&cluster, &run)), [[3], [4], [5]]);
    assert_eq!(cluster.journal.runs("work").len(), 3);
}

#[test]
fn a_minority_takes_no_writes_and_tasks_run_on() {
    let cluster = redundant_cluster().start();
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let web = cluster.journal.until_live::<1>("web");
    let leader = cluster.leader();
    let followers = Vec::from_iter(["state-1", "state-2", "state-3"].into_iter().filter(|name| *name != leader));

    followers.iter().for_each(|name| cluster.freeze(name));
    let mut write = cluster.cli().input(cluster.journal.batch("late", "exit 0")).spawn(&["job", "run", "-detach", "-"]);
    // This takes a second, which is many times what the write would.
    cluster.kill("broker-1");
    assert!(write.is_running(), "{}", write.output());
    followers.iter().for_each(|name| cluster.thaw(name));

    write.finish().exited(0);
    cluster.until_statuses("late", &["complete"]);
    assert_eq!(cluster.journal.live("web"), web);
}

#[test]
fn a_lost_nodes_work_is_replaced_and_its_old_task_ends_when_it_returns() {
    let cluster =
        cluster().nodes(2).env("DROVER_HEARTBEAT_INTERVAL", "500ms").env("DROVER_HEARTBEAT_TTL", "5s").start();
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let [old] = cluster.journal.until_live("web");
    let node = cluster.node_of(&old);
    let status = || text(&cluster.api.get(&format!("/v1/node/{}", text(&cluster.alloc(&old)["NodeID"])))["Status"]);

    cluster.freeze(&node);
    cluster.until_statuses("web", &["lost", "running"]);
    let [_, new] = cluster.journal.until_started("web");
    assert_eq!(status(), "down");
    assert_ne!(cluster.node_of(&new), node);
    assert_eq!(new.index, old.index);

    cluster.thaw(&node);
    old.until_gone();
    until_equal("the node's status", status, "ready");
    assert_eq!(cluster.journal.live("web"), [new]);
}
