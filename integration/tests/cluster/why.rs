//! `drover why` and `drover demand`, with what real nodes report. The gateway's own tests cover every cause.

use drover_integration::harness::{Drover, Shape, text, until};
use serde_json::{Value, json};

use crate::cluster;

/// Waits until the answer has `wanted`, and gives it.
#[track_caller]
fn until_told(cli: &Drover, job: &str, wanted: &str) -> String {
    let mut answer = String::new();
    until(&format!("`drover why {job}` to say {wanted:?}"), || {
        answer = cli.ok(&["why", job]);
        answer.contains(wanted)
    });
    answer
}

#[test]
fn each_job_says_what_is_in_its_way_and_no_more_than_the_token_may_know() {
    let cluster = cluster().acl().client_flag("node-class=small").start();
    let (cli, journal) = (cluster.cli(), &cluster.journal);
    let port = "network {\n port \"db\" { static = 5432 }\n}";
    cli.ok(&["namespace", "apply", "other"]);
    cluster.run(&journal.service("holder", "stay").in_job("namespace = \"other\"").in_group(port)).exited(0);
    let slow_restart = ["attempts = 1", "delay = \"10m\"", "interval = \"1h\""];
    for job in [
        journal.service("waiter", "stay").in_group(port).count(3),
        journal.service("big", "stay").memory(9000),
        journal.service("crash", "printf 'no \\033[2Jconfig\\n' >&2; exit 7").restart(&slow_restart).count(2),
        journal.batch("fine", "exit 0"),
    ] {
        cluster.submit(&job);
    }

    let [holder] = journal.until_live("holder");
    let held = format!(r#"node "node-1", port 5432 is held by allocation {} of job "holder""#, &holder.alloc[..8]);
    until_told(&cli, "waiter", &held);
    until_told(&cli, "big", &format!("the largest node has {} MiB", Shape::NODE_MEMORY));
    until_told(&cli, "crash", r#"2 allocations of group "work": task "main" ends (exit 7)"#);
    until_told(&cli, "crash", r"| no \u{1b}[2Jconfig");
    assert_eq!(cluster.api.get("/v1/job/crash/why")["Findings"][0]["Cause"], "restart-loop");
    cli.run(&["why", "-namespace", "other", "holder"]).exited(0).said("Job \"holder\" is running.");

    let demand: Value = serde_json::from_str(&cli.ok(&["demand", "-json"])).unwrap();
    let small = &demand["classes"][0];
    assert_eq!(
        json!([small["node_class"], small["asks"]["allocations"], small["min_new_nodes"]]),
        json!(["small", 3, 3])
    );
    assert_eq!(demand["unserved"][0]["job_id"], "big");
    assert_eq!(cluster.api.get("/v1/demand")["All"]["Total"]["MemoryMB"], 9000 + 3 * 16);

    let rules = "namespace \"default\" { capabilities = [\"read-job\"] }";
    cli.clone().input(rules).ok(&["acl", "policy", "apply", "reader", "-"]);
    let token = cluster.api.put("/v1/acl/token", &json!({ "Type": "client", "Policies": ["reader"] }));
    let reader = cli.clone().env("DROVER_TOKEN", text(&token["SecretID"]));
    let told = reader.ok(&["why", "-json", "waiter"]) + &reader.ok(&["why", "-json", "crash"]);
    assert!(told.contains("may not see") && told.contains("needs read-logs"), "{told}");
    assert!(!["\"holder", "\"other", &holder.alloc[..8], "2Jconfig"].iter().any(|it| told.contains(it)), "{told}");
    reader.run(&["demand"]).refused("Permission denied");

    until_told(&cli, "fine", "succeeded.");
    let broken = journal.batch("broken", "").to_string().replace("/bin/sh", "/no/shell");
    cli.clone().input(broken).ok(&["job", "run", "-detach", "-"]);
    until_told(&cli, "broken", "out of retries");
    cli.ok(&["system", "gc"]);
    cli.run(&["why", "broken"]).said("only history has it now").said("can't run \"/no/shell\"");
    until_told(&cli, "fine", "succeeded, and only history has it now");
    cli.run(&["why", "absent"]).refused("not found");

    cluster.freeze("scheduler-1");
    cluster.submit(&journal.service("late", "stay"));
    until_told(&cli, "late", "No scheduler has picked it up");
    cluster.thaw("scheduler-1");
}
