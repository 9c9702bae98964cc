//! Work that can't be placed says why, in figures, and starts as soon as it fits.

use drover_integration::harness::{Cluster, Shape};
use serde_json::{Value, json};

use crate::{cluster, redundant_cluster};

fn blocked_evaluations(cluster: &Cluster, job: &str) -> Vec<Value> {
    let mut evaluations = cluster.api.list(&format!("/v1/job/{job}/evaluations"));
    evaluations.retain(|evaluation| evaluation["Status"] == "blocked");
    evaluations
}

fn queued(cluster: &Cluster, job: &str) -> Value {
    cluster.api.get(&format!("/v1/job/{job}/summary"))["Summary"]["work"]["Queued"].clone()
}

#[test]
fn work_that_is_too_large_says_so_and_starts_when_a_larger_node_joins() {
    let cluster = cluster().start();
    let job = cluster.journal.service("big", "stay").count(2).memory(9000);
    let figures = format!("needs 9000 MiB of memory; the largest node has {} MiB", Shape::NODE_MEMORY);
    cluster.run(&job).exited(2).said("2 allocations can't be placed").said(&figures);
    cluster.cli().run(&["job", "status", "big"]).exited(0).said(&figures);

    let status: Value = serde_json::from_str(&cluster.cli().ok(&["job", "status", "-json", "big"])).unwrap();
    let unplaced = &status["job"]["groups"][0]["unplaced"];
    assert_eq!([&unplaced["count"], &unplaced["need"]["memory_mb"]], [2, 9000]);

    let fleet = ["simulate", "nodes", "--count", "2", "--cpu", "1000", "--memory", "10000", "--racks", "2"];
    let _fleet = cluster.cli().spawn(&fleet);
    cluster.until_statuses("big", &["running", "running"]);
    assert_eq!((blocked_evaluations(&cluster, "big"), queued(&cluster, "big")), (vec![], json!(0)));
}

#[test]
fn waiting_work_has_one_evaluation_and_outlasts_the_leader_the_broker_and_a_scheduler() {
    let cluster = redundant_cluster().start();
    let most_of_the_node = |id| cluster.journal.batch(id, "stay").memory(Shape::NODE_MEMORY - 100);
    cluster.run(&most_of_the_node("holder")).exited(0);
    cluster.run(&most_of_the_node("waiter")).exited(2).said("the most free on one is 100 MiB");

    for victim in [&cluster.leader(), "scheduler-2"] {
        cluster.kill(victim);
        cluster.cli().run(&["job", "eval", "waiter"]).exited(2);
    }
    let [blocked] = &blocked_evaluations(&cluster, "waiter")[..] else { panic!("not exactly one blocked evaluation") };
    assert_eq!(blocked["FailedTGAllocs"]["work"]["DimensionExhausted"], json!({ "memory": 1 }));
    assert_eq!(queued(&cluster, "waiter"), 1);
    assert_eq!(cluster.journal.runs("waiter"), []);

    // The room comes free while no broker is there to see it.
    cluster.freeze("broker-1");
    let [holder] = cluster.journal.until_live("holder");
    holder.exit(0);
    cluster.until_statuses("holder", &["complete"]);
    cluster.kill("broker-1");
    cluster.until_statuses("waiter", &["running"]);
    assert_eq!((blocked_evaluations(&cluster, "waiter"), queued(&cluster, "waiter")), (vec![], json!(0)));
}

#[test]
fn a_port_is_handed_on_only_when_its_holder_has_exited() {
    let cluster = cluster().start();
    let with_the_port = |id, script| {
        let job = cluster.journal.service(id, script).in_task("kill_timeout = \"30s\"\nkill_signal = \"SIGTERM\"");
        job.in_group("network {\n port \"db\" { static = 5432 }\n}")
    };
    let slow_to_stop = "trap '' TERM; echo ready; stay";
    cluster.run(&with_the_port("holder", slow_to_stop)).exited(0);
    let [holder] = cluster.journal.until_live("holder");
    cluster.cli().spawn(&["alloc", "logs", "-f", &holder.alloc]).until_said("ready");

    cluster.cli().ok(&["job", "stop", "-detach", "holder"]);
    cluster.run(&with_the_port("waiter", "stay")).exited(2).said("port 5432 (db) is taken on 1 of 1 nodes");
    holder.exit(0);
    cluster.until_statuses("waiter", &["running"]);
}

#[test]
fn urgent_work_evicts_once_it_may_and_starts_when_its_victim_has_exited() {
    let cluster = cluster().start();
    let most_of_the_node = Shape::NODE_MEMORY - 100;
    let victim = cluster.journal.batch("victim", "trap '' TERM; echo ready; stay").memory(most_of_the_node);
    cluster.run(&victim.in_job("priority = 20").in_task("kill_timeout = \"30s\"\nkill_signal = \"SIGTERM\"")).exited(0);
    let [first] = cluster.journal.until_live("victim");
    cluster.cli().spawn(&["alloc", "logs", "-f", &first.alloc]).until_said("ready");
    cluster.run(&cluster.journal.service("urgent", "stay").memory(most_of_the_node)).exited(2);

    cluster.cli().ok(&["operator", "scheduler", "set-config", "-preempt-service-scheduler=true"]);
    cluster.until_statuses("urgent", &["pending"]);
    let (evicted, urgent) = (cluster.alloc(&first), cluster.allocs("urgent").remove(0));
    assert_eq!([&evicted["DesiredStatus"], &evicted["PreemptedByAllocation"]], [&json!("evict"), &urgent["ID"]]);
    assert_eq!(urgent["PreemptedAllocations"], json!([first.alloc]));
    assert_eq!(cluster.journal.runs("urgent"), []);

    first.exit(0);
    cluster.until_statuses("urgent", &["running"]);
    cluster.cli().ok(&["job", "stop", "-detach", "urgent"]);
    let [_, _again] = cluster.journal.until_started("victim");
}
