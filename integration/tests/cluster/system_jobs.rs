//! System jobs, and rolling restarts. The simulator tests their rules; this is the way from both APIs to the nodes.

use drover_integration::harness::{text, until_equal};
use serde_json::json;

use crate::cluster;

#[test]
fn a_system_job_follows_its_nodes_and_is_restarted_on_each_in_turn() {
    let cluster = cluster().nodes(2).start();
    let (cli, journal) = (cluster.cli(), &cluster.journal);
    let agent = journal.system("agent", "stay").in_group("update { min_healthy_time = \"50ms\" }");
    cluster.run(&agent).exited(0).said("2 of 2 healthy");
    let first = journal.until_live::<2>("agent");
    assert_eq!(first.each_ref().map(|run| run.index), [0, 0]);
    assert_eq!(cluster.alloc(&first[0])["Name"], "agent.work[0]");
    cli.run(&["job", "scale", "agent", "2"]).refused("once on each node");

    cli.run(&["node", "drain", "-enable", "-ignore-system", "node-1"]).exited(0).said("is drained");
    assert_eq!(journal.live("agent"), first);
    cli.run(&["node", "drain", "-enable", "node-1"]).exited(0).said("is drained");
    journal.until_live::<1>("agent");
    cli.ok(&["node", "drain", "-disable", "node-1"]);
    cluster.until_statuses("agent", &["complete", "running", "running"]);

    let before = journal.until_live::<2>("agent");
    cli.run(&["job", "restart", "agent", "-task", "mian"]).refused("has no task \"mian\"");
    cli.run(&["job", "restart", "agent", "-batch-size", "50%"]).exited(0).said("2 of 2 restarted");
    let after = journal.until_live::<2>("agent");
    assert!(after.iter().all(|run| !before.contains(run) && before.iter().any(|old| old.alloc == run.alloc)));

    cluster.api.put("/v1/job/agent/restart", &json!({"Reschedule": true, "BatchWait": 3_600_000_000_000u64}));
    let told = || text(&cluster.api.get("/v1/job/agent/restart")["StatusDescription"]);
    until_equal("the first batch", told, "1 of 2 restarted; waiting for the next batch");
    cli.ok(&["job", "restart", "agent", "-cancel"]);
    cli.run(&["job", "restart", "agent", "-monitor"]).exited(1).said("an operator ended it");
    assert_eq!(journal.live("agent").iter().filter(|run| after.contains(run)).count(), 1);
}
