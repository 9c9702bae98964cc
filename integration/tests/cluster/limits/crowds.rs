//! How many things a node or a cluster does at once, and how often.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::time::Instant;

use drover_integration::harness::{Cluster, text, until, until_equal, until_some};
use hickory_server::proto::rr::RecordType;
use rustix::process::Signal;
use serde_json::json;

use super::Trial;
use super::nodes::start;
use crate::operations::{STEADY, address, newcomer};
use crate::services::resolve;

pub const TRIALS: &[Trial] = &[
    ("Artifacts that one node fetches at once", |cluster| {
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        mute.set_nonblocking(true).unwrap();
        let artifact = format!("artifact {{ source = \"http://{}/a\" }}", mute.local_addr().unwrap());
        cluster.submit(&cluster.journal.batch("fetching", "").count(17).in_task(&artifact));
        let accept = || until_some("a download", || mute.accept().ok());
        let mut open = Vec::from_iter((0..16).map(|_| accept()));
        until_equal("all to want theirs", || with_event(cluster, "fetching", "Downloading Artifacts"), 17);
        assert!(mute.accept().is_err());
        open.pop();
        accept();
    }),
    ("Updates of one variable, service or key to one task", |cluster| {
        let put = |n: u32| cluster.api.put("/v1/var/nomad/jobs/fickle", &json!({ "Items": { "n": n.to_string() } }));
        put(0);
        let source = "{{ with nomadVar `nomad/jobs/fickle` }}{{ .n }}{{ end }}";
        let template = json!([{ "DestPath": "local/n", "EmbeddedTmpl": source, "ChangeMode": "noop" }]);
        let alloc = start(cluster, "fickle", |task| task["Templates"] = template.clone());
        cluster.until_statuses("fickle", &["running"]);
        let shown =
            || fs::read_to_string(cluster.data().join("node-1/alloc").join(&alloc).join("main/local/n")).unwrap();
        let start = Instant::now();
        let seen = BTreeSet::from_iter((1..=200).map(|n| (put(n), shown()).1));
        assert!(seen.len() as u128 <= start.elapsed().as_millis() / 100 + 3, "{seen:?} in {:?}", start.elapsed());
        until_equal("the latest", shown, "200");
    }),
    ("Names that one node follows for DNS", |cluster| {
        for first in (0..=1024).step_by(64) {
            let service = |n| json!({ "Name": format!("s{n}"), "Provider": "nomad" });
            start(cluster, &format!("named-{first}"), |task| {
                task["Services"] = (first..first + 64).map(service).collect()
            });
        }
        let ask = |n: usize| resolve(cluster, &format!("s{n}.service.drover"), RecordType::A, false);
        (0..=1024).for_each(|n| until_equal("an address", || ask(n), ["127.0.0.1"]));
        let answers = cluster.while_frozen("state-1", || [0, 1023, 1024].map(ask));
        assert_eq!(answers, [["127.0.0.1"], ["127.0.0.1"], ["ServFail"]]);
    }),
    ("Logs that `job logs -f` follows at once, two for each task", |_| {
        let cluster = crate::cluster().start();
        cluster.submit(&cluster.journal.batch("many", "").memory(10).count(201));
        cluster.until_statuses("many", &["complete"; 201]);
        cluster.cli().run(&["job", "logs", "-f", "many"]).exited(1).said("over 400 logs");
    }),
    ("Replicas, with those added later", |_| {
        let cluster = crate::cluster().nodes(0).env("DROVER_ELECTION_TIMEOUT", STEADY).start();
        let peer = |n| format!("new-{n}={}", address(&cluster, n));
        let add = |n| cluster.cli().run(&["operator", "raft", "add-peer", &peer(n)]);
        let _added = Vec::from_iter((1..=6).map(|n| (newcomer(&cluster, n), add(n).exited(0))));
        add(7).refused("at most 7 replicas");
    }),
    ("Allocations in bridge mode on one machine", |_| {
        if !crate::bridge::can_run() {
            return;
        }
        // The bridge takes one of the two addresses. Under its own name it has no lease of a run that was interrupted.
        let name = format!("bridge-name=trial{}", std::process::id());
        let cluster = crate::cluster().client_flag("bridge-subnet=198.19.0.0/30").client_flag(name).start();
        let bridged = |id| cluster.journal.service(id, "stay").in_group("network { mode = \"bridge\" }");
        cluster.run(&bridged("first")).exited(0);
        cluster.run(&bridged("second")).exited(1).said("no IP addresses available");
    }),
    ("A task's `kill_timeout` when `drover dev` stops", |_| {
        let mut cluster = crate::cluster().start();
        let job = cluster.journal.service("deaf", "trap '' INT TERM; echo deaf; stay");
        cluster.run(&job.in_task("kill_timeout = \"10m\"")).exited(0);
        let [deaf] = cluster.journal.until_live("deaf");
        until("it to ignore signals", || !cluster.cli().ok(&["alloc", "logs", &deaf.alloc]).is_empty());
        cluster.end(Signal::TERM).exited(0);
        assert!(!deaf.is_alive());
    }),
];

/// How many of a job's allocations have had an event of this type.
fn with_event(cluster: &Cluster, job: &str, kind: &str) -> usize {
    let has_had = |events: &Vec<_>| events.iter().any(|event: &serde_json::Value| text(&event["Type"]) == kind);
    cluster
        .allocs(job)
        .iter()
        .filter_map(|it| it["TaskStates"]["main"]["Events"].as_array())
        .filter(|it| has_had(it))
        .count()
}
