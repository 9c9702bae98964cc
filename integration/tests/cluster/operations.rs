//! What operators do to a running cluster: change its replicas, restore it, and restart it piece by piece.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use drover_integration::harness::{Api, Cluster, Process, text, until, until_equal};
use rustix::process::{Signal, kill_process};

use crate::{cluster, drover, redundant_cluster};

/// An election timeout with which a busy machine does not change the leader.
pub const STEADY: &str = "5s";

fn run_a_probe(cluster: &Cluster, id: &str) {
    cluster.cli().input(cluster.journal.batch(id, "exit 0")).ok(&["job", "run", "-wait", "-"]);
}

fn voters(cluster: &Cluster) -> Vec<String> {
    let servers = cluster.api.get("/v1/operator/raft/configuration")["Servers"].as_array().cloned().unwrap();
    let mut voters = Vec::from_iter(servers.iter().filter(|it| it["Voter"] == true).map(|it| text(&it["Node"])));
    voters.sort();
    voters.iter().map(|name| name.trim_end_matches(".global").to_owned()).collect()
}

pub fn address(cluster: &Cluster, n: u16) -> String {
    format!("127.0.0.1:{}", cluster.ports().first() + 400 + n)
}

/// A replica called `new-N`, which waits to be added.
pub fn newcomer(cluster: &Cluster, n: u16) -> Process {
    let (name, listen) = (format!("new-{n}"), address(cluster, n));
    let data = cluster.data().join(&name);
    let mut replica = drover().env("DROVER_ELECTION_TIMEOUT", STEADY).spawn(&[
        "state",
        "--join",
        "--name",
        &name,
        "--listen",
        &listen,
        "--data-dir",
        data.to_str().unwrap(),
    ]);
    replica.until_said("listening on");
    replica
}

#[test]
fn every_replica_can_be_replaced_while_work_goes_on() {
    // So that newcomers catch up by a snapshot.
    let cluster = cluster().env("DROVER_SNAPSHOT_AFTER", 10).env("DROVER_ELECTION_TIMEOUT", STEADY).start();
    let cli = cluster.cli();
    let raft = |words: &[&str]| cli.run(&[&["operator", "raft"][..], words].concat());
    let peer = |n| format!("new-{n}={}", address(&cluster, n));
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let [web] = cluster.journal.until_live("web");

    raft(&["add-peer", &peer(1)]).refused("must be running");
    raft(&["remove-peer", "state-1"]).refused("too few");
    raft(&["remove-peer", "new-1"]).refused("there is no replica");
    let mut added = Vec::from_iter((1..=3).map(|n| newcomer(&cluster, n)));
    raft(&["add-peer", &format!("other={}", address(&cluster, 1))]).refused("the replica at that address is new-1");
    for n in [1, 2, 2, 3] {
        raft(&["add-peer", &peer(n)]).exited(0);
    }
    assert_eq!(voters(&cluster), ["new-1", "new-2", "new-3", "state-1"]);
    cluster
        .api
        .send("PUT", &format!("/v1/operator/raft/transfer-leadership?address={}", address(&cluster, 2)), "")
        .json();
    assert_eq!(cluster.leader(), "new-2");
    raft(&["transfer-leadership"]).exited(0);
    assert_ne!(cluster.leader(), "new-2");
    raft(&["transfer-leadership", "state-1"]).exited(0).said("state-1 leads");

    // It leads, and it is the only one that the other services were told of.
    cluster.api.send("DELETE", "/v1/operator/raft/peer?id=1", "").json();
    assert_eq!(voters(&cluster), ["new-1", "new-2", "new-3"]);
    run_a_probe(&cluster, "with-the-old-one-running");
    cluster.freeze("state-1");

    // The leader's disk is lost.
    let lost: u16 = cluster.leader().trim_start_matches("new-").parse().unwrap();
    added[usize::from(lost - 1)].signal(Signal::KILL);
    added[usize::from(lost - 1)].finish();
    run_a_probe(&cluster, "with-two");
    raft(&["remove-peer", &format!("new-{}", lost % 3 + 1)]).refused("too few");
    raft(&["remove-peer", &format!("new-{lost}")]).exited(0);
    added.push(newcomer(&cluster, 4));
    raft(&["add-peer", &peer(4)]).exited(0);

    // Only with the vote of the latest can the cluster spare another.
    added[usize::from(lost % 3)].signal(Signal::TERM);
    added[usize::from(lost % 3)].finish().exited(0);
    run_a_probe(&cluster, "with-the-replacement");
    cluster.thaw("state-1");
    assert_eq!((voters(&cluster).len(), cluster.journal.runs("web"), web.is_alive()), (3, vec![web.clone()], true));
}

fn index_of(api: &Api, path: &str) -> u64 {
    api.send("GET", path, "").headers["x-nomad-index"].to_str().unwrap().parse().unwrap()
}

#[test]
fn a_restore_undoes_later_changes_on_every_replica_and_leaves_running_work_alone() {
    // So that the replicas want snapshots of their own while the file arrives.
    let cluster = redundant_cluster().env("DROVER_SNAPSHOT_AFTER", 100).start();
    let (cli, api) = (cluster.cli(), &cluster.api);
    let path = |name| cluster.data().join(name).display().to_string();
    let snapshot = |verb, name| cli.run(&["operator", "snapshot", verb, &path(name)]);
    let colour = || text(&api.get("/v1/var/flag")["Items"]["colour"]);
    let jobs = || Vec::from_iter(api.list("/v1/jobs").iter().map(|job| text(&job["ID"])));
    cluster.run(&cluster.journal.service("old", "stay")).exited(0);
    cli.ok(&["var", "put", "flag", "colour=red"]);
    // Enough that the file goes through the log in several pieces.
    for n in 0..16 {
        let noise = String::from_iter((0..1024).map(|_| uuid::Uuid::new_v4().simple().to_string()));
        cli.ok(&["var", "put", &format!("noise-{n}"), &format!("text={noise}")]);
    }
    snapshot("save", "backup").exited(0);
    snapshot("inspect", "backup").exited(0).said("allocations  1").said("variables    17");
    assert!(api.send("GET", "/v1/operator/snapshot", "").headers["digest"].as_bytes().starts_with(b"sha-256="));

    cli.ok(&["var", "put", "-force", "flag", "colour=blue"]);
    cluster.run(&cluster.journal.service("later", "stay")).exited(0);
    let ([old], [later]) = (cluster.journal.until_live("old"), cluster.journal.until_live("later"));
    let whole = fs::read(path("backup")).unwrap();
    assert!(whole.len() > 512 << 10);
    fs::write(path("half"), &whole[..whole.len() / 2]).unwrap();
    snapshot("restore", "half").refused("can't be used");
    assert_eq!(api.send("PUT", "/v1/operator/snapshot", "drover snapshot\nand no more").status, 400);
    assert_eq!((colour().as_str(), jobs().len()), ("blue", 2));

    let before = index_of(api, "/v1/jobs");
    thread::scope(|scope| {
        let woken = scope.spawn(|| api.get(&format!("/v1/var/flag?index={before}")));
        snapshot("restore", "backup").exited(0);
        assert_eq!(woken.join().unwrap()["Items"]["colour"], "red");
    });
    assert!(index_of(api, "/v1/jobs") > before);
    assert_eq!(jobs(), ["old"]);
    until("the audit trail", || cli.ok(&["history", "audit"]).contains("snapshot.restore"));

    // The node runs work that the cluster has forgotten, and is rid of it by a drain.
    let node = text(&cluster.alloc(&old)["NodeID"]);
    until("the node to say what it runs", || api.get(&format!("/v1/node/{node}")).to_string().contains("unknown"));
    cluster.kill(&cluster.leader());
    assert_eq!((colour().as_str(), old.is_alive(), later.is_alive()), ("red", true, true));
    cli.ok(&["job", "stop", "old"]);
    old.until_gone();
    cli.ok(&["node", "drain", "-enable", "-yes", &node]);
    later.until_gone();
    cli.ok(&["node", "eligibility", "-enable", &node]);
    run_a_probe(&cluster, "fresh");

    let stranger = crate::cluster().nodes(0).start();
    stranger.cli().run(&["operator", "snapshot", "restore", &path("backup")]).refused("--keyring");
}

#[test]
fn restarting_every_service_in_turn_under_load_fails_no_task() {
    let cluster = redundant_cluster().nodes(2).start();
    cluster.run(&cluster.journal.service("web", "stay").count(2)).exited(0);
    let web: [_; 2] = cluster.journal.until_live("web");
    let submitted = AtomicUsize::new(0);
    let count = || submitted.load(Ordering::Relaxed);
    let name = |n| format!("job-{n}");

    thread::scope(|scope| {
        let restarts = scope.spawn(|| {
            for (process, old) in cluster.processes() {
                let (before, api) = (count(), cluster.api_of(&process));
                kill_process(old, Signal::TERM).unwrap();
                until(&format!("{process} to come back"), || cluster.pid(&process) != old);
                until(&format!("{process} to serve"), || drover().run(&["health", api.url()]).code == Some(0));
                until("more work", || count() > before);
            }
        });
        while !restarts.is_finished() {
            let job = cluster.journal.batch(&name(count()), "sleep 0.3").count(2);
            let outcome = cluster.cli().input(job).run(&["job", "run", "-wait", "-"]);
            // With the only gateway away, a command can't begin. One that has begun waits for it.
            if !outcome.stderr.contains("can't reach Drover") {
                outcome.exited(0);
                submitted.fetch_add(1, Ordering::Relaxed);
            }
        }
    });

    for n in 0..count() {
        cluster.until_statuses(&name(n), &["complete", "complete"]);
        assert_eq!(cluster.journal.runs(&name(n)).len(), 2);
    }
    cluster.until_statuses("web", &["running", "running"]);
    until_equal("the same processes", || cluster.journal.live("web"), web);
}
