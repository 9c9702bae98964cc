//! Jobs in the styles that people still keep, run as they are. `docker/old_style.rs` has one more.

use drover_integration::harness::{needs, text, until, until_equal};
use serde_json::json;

use crate::cluster;

/// No indentation, a network in its task, and a regular expression for its nodes.
const PINNED: &str = r#"job "store" {
datacenters = ["dc1"]
constraint {
attribute = "${node.unique.name}"
operator = "regexp"
value = "NODES"
}
constraint { distinct_hosts = true }
update { min_healthy_time = "10ms" }
group "store" {
count = COUNT
task "keep" {
driver = "raw_exec"
config {
command= "/bin/sleep"
args = ["600"]
}
resources {
memory = 20
// disk = 50
network {
mbits = 5
}
}
}
task "announce" {
lifecycle { hook = "poststart" }
driver = "raw_exec"
config { command = "/bin/true" }
resources { memory = 20 }
}
}
}"#;

/// The job's poststart task exits 0, and its deployments succeed all the same (Nomad issue 10058).
#[test]
fn narrowing_a_pinned_job_while_lowering_its_count_stops_only_what_is_no_longer_allowed() {
    let cluster = cluster().nodes(3).start();
    let run = |nodes: &str, count: &str| {
        cluster.cli().input(PINNED.replace("NODES", nodes).replace("COUNT", count)).ok(&["job", "run", "-"]);
        assert_eq!(cluster.api.get("/v1/job/store/deployment")["Status"], "successful");
    };
    run("node-[123]", "3");
    // Not the highest index, which a lower count alone would take.
    let (mut leaving, staying): (Vec<_>, Vec<_>) =
        cluster.allocs("store").into_iter().partition(|alloc| alloc["Name"] == "store.store[0]");
    run(&format!("{}|{}", text(&staying[0]["NodeName"]), text(&staying[1]["NodeName"])), "2");

    cluster.until_statuses("store", &["complete", "running", "running"]);
    let now = cluster.allocs("store");
    assert_eq!(now.iter().find(|alloc| alloc["ClientStatus"] == "complete").unwrap()["ID"], leaving.remove(0)["ID"]);
    assert!(now.iter().all(|alloc| alloc["TaskStates"]["keep"]["Restarts"] == 0));
}

/// The script `restart_delay_mode` has the timing of such a policy.
#[test]
fn json_of_2016_is_restarted_in_place_past_its_attempts() {
    if !needs::root() {
        return;
    }
    let check = json!({
        "Id": "", "Name": "alive", "Type": "http", "Command": "", "Args": null, "Path": "/alive", "Protocol": "",
        "PortLabel": "", "Interval": 3_000_000_000_u64, "Timeout": 1_000_000_000,
    });
    let network = json!({
        "Public": false, "CIDR": "", "IP": "", "MBits": 5, "ReservedPorts": null,
        "DynamicPorts": [{ "Label": "web", "Value": 0 }],
    });
    let task = json!({
        "Name": "worker", "Driver": "exec", "User": "", "Config": { "command": "/bin/sh", "args": ["-c", "exit 1"] },
        "Constraints": null, "Artifacts": null, "Meta": null,
        "Services": [{ "Id": "", "Name": "workers", "Tags": ["old"], "PortLabel": "web", "Checks": [check] }],
        "Resources": { "CPU": 20, "MemoryMB": 50, "DiskMB": 300, "IOPS": 0, "Networks": [network] },
    });
    let restart = json!({ "Interval": 5_000_000_000_u64, "Attempts": 2, "Delay": 50_000_000, "Mode": "delay" });
    let job = json!({ "Job": {
        "Region": "north", "ID": "worker", "Name": "worker", "Type": "service", "AllAtOnce": false,
        "Datacenters": ["dc1"], "Constraints": null, "Periodic": null, "Update": { "Stagger": 0, "MaxParallel": 0 },
        "TaskGroups": [{ "Name": "workers", "Count": 1, "Tasks": [task], "RestartPolicy": restart, "Meta": null }],
        "Status": "dead", "StatusDescription": "", "CreateIndex": 40, "ModifyIndex": 52, "JobModifyIndex": 40,
    }});
    let cluster = cluster().flag("region", "north").start();
    cluster.api.put("/v1/jobs", &job);

    until_equal("its allocation", || cluster.allocs("worker").len(), 1);
    let restarts = || cluster.allocs("worker")[0]["TaskStates"]["worker"]["Restarts"].as_u64();
    until("the starts of a second interval", || restarts() >= Some(4));
    assert_eq!(cluster.allocs("worker").len(), 1);
}
