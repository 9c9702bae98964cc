//! Where Nomad's commands mislead, and Drover's must not. `docs/guarantees.md` lists these with the rest.

use drover_integration::harness::{Cluster, text, until, until_equal};
use serde_json::{Value, json};

use crate::cluster;

#[test]
fn commands_say_what_happened_in_the_users_own_words() {
    let cluster = cluster().acl().start();
    validation_catches_slips(&cluster);
    a_status_tells_waiting_from_running_and_success_from_failure(&cluster);
    history_keeps_every_version_with_who_and_why(&cluster);
    stability_is_only_a_label(&cluster);
    names_work_wherever_they_are_shown(&cluster);
}

fn validation_catches_slips(cluster: &Cluster) {
    let job = cluster.journal.service("slip", "stay").in_group("network {\n port \"http\" {}\n}");
    let validate = |job: String| cluster.cli().input(job).run(&["job", "validate", "-"]);
    validate(job.to_string().replace("command =", "comand =")).exited(1).said("did you mean \"command\"?");
    let service = "service {\n name = \"web\"\n port = \"htpp\"\n}";
    validate(job.clone().in_group(service).to_string()).exited(1).said("did you mean \"http\"?");
    let warned = validate(job.to_string().replace("raw_exec", "rawexec")).exited(0).said("did you mean \"raw_exec\"?");
    assert_eq!(warned.stderr.matches("warning: ").count(), 1, "{warned:?}");
    warned.said("no node has a driver \"rawexec\"");
}

fn a_status_tells_waiting_from_running_and_success_from_failure(cluster: &Cluster) {
    let template = r#"template {
        data        = "{{ with nomadVar \"nomad/jobs/waits\" }}{{ .key }}{{ end }}"
        destination = "local/key"
    }"#;
    for (job, id, state, reason) in [
        (
            cluster.journal.service("waits", "stay").in_task(template),
            "waits",
            "WAITING",
            "waiting for variable nomad/jobs/waits",
        ),
        (cluster.journal.batch("passes", "exit 0"), "passes", "SUCCEEDED", "succeeded"),
        (cluster.journal.batch("fails", "exit 7"), "fails", "FAILED", "failed: exit 7"),
    ] {
        cluster.submit(&job);
        until(reason, || cluster.cli().ok(&["job", "status", "-short", id]).contains(reason));
        let status: Value = serde_json::from_str(&cluster.cli().ok(&["job", "status", "-json", id])).unwrap();
        assert_eq!(status["job"]["state"], format!("JOB_STATE_{state}"));
    }
}

fn history_keeps_every_version_with_who_and_why(cluster: &Cluster) {
    let token = cluster.api.put("/v1/acl/token", &json!({ "Name": "deployer", "Type": "management" }));
    let cli = cluster.cli().env("DROVER_TOKEN", text(&token["SecretID"]));
    for timeout in ["2s", "1m30s"] {
        let job = cluster.journal.service("web", "stay").count(0).in_task(&format!("kill_timeout = {timeout:?}"));
        cli.clone().input(job).ok(&["job", "run", "-detach", "-"]);
    }
    // More than the ledger keeps.
    for count in [1, 0].repeat(11) {
        cluster
            .api
            .put("/v1/job/web/scale", &json!({ "Count": count, "Target": { "Group": "work" }, "Message": "load" }));
    }
    let history = cli.ok(&["job", "history", "web"]);
    let rows = Vec::from_iter(history.lines().skip(1));
    assert!(rows.len() == 24 && rows[0].contains("job.scale group work to 0: load"), "{history}");
    assert!(
        rows[22].contains("deployer") && rows[22].contains("job.run") && rows[22].contains("kill_timeout"),
        "{history}"
    );
    cli.run(&["job", "history", "-p", "-version", "1", "web"]).exited(0).said("kill_timeout: 2s => 1m30s");
    assert_eq!(cli.ok(&["job", "scaling-events", "web"]).lines().skip(1).count(), 22);
    let larger = cluster.journal.service("kept", "stay").count(3);
    cluster.submit(&larger.clone().count(0));
    cli.ok(&["job", "scale", "-detach", "-m", "for the sale", "kept", "1"]);
    cli.clone().input(larger).ok(&["job", "run", "-detach", "-preserve-counts", "-"]);
    assert_eq!(cluster.api.get("/v1/job/kept")["TaskGroups"][0]["Count"], 1);
    cli.run(&["job", "scaling-events", "kept"]).exited(0).said("for the sale");
}

fn stability_is_only_a_label(cluster: &Cluster) {
    for (flag, stable) in [("-stable", true), ("-unstable", false)] {
        cluster.cli().ok(&["job", "label", "web", "22", flag]);
        let versions = cluster.api.get("/v1/job/web/versions")["Versions"].clone();
        assert_eq!(json!([versions[0]["Version"], versions[1]["Stable"]]), json!([23, stable]));
    }
}

fn names_work_wherever_they_are_shown(cluster: &Cluster) {
    let (cli, alloc) = (cluster.cli(), cluster.allocs("waits").remove(0));
    let (id, name) = (text(&alloc["ID"]), text(&alloc["Name"]));
    assert_eq!(cluster.api.get("/v1/node/node-1")["ID"], alloc["NodeID"]);
    cluster.api.put("/v1/node/node-1/eligibility", &json!({ "Eligibility": "ineligible" }));
    cli.run(&["node", "status", "node-1"]).exited(0).said("ineligible");
    cli.run(&["alloc", "status", &name]).exited(0).said(&id);
    for (given, shown) in
        [("node-1", "dc1"), (&id[..8], &id), ("wai", &name), (&text(&alloc["EvalID"]), "Triggered By")]
    {
        cli.run(&["status", given]).exited(0).said(shown);
    }
    cli.run(&["status", "nothing"]).refused("no job");
    cli.run(&["status", "-ca-cert", "ca.pem"]).refused("-ca-cert needs an address with https://");
    cli.run(&["job", "status", "-filter", "Type == none"]).exited(0).said("meet the filter");
    // A completion waits only a second.
    until_equal("a job's name", || cli.run(&["complete", "--", "why", "wa"]).stdout, "waits\n");
    until_equal("a node's name", || cli.run(&["complete", "--", "node", "gc", ""]).stdout, "node-1\n");

    cli.run(&["job", "scale", "waits", "0", "-remove", &name]).exited(0);
    // The only node is ineligible.
    let scaled = cli.ok(&["job", "scale", "-detach", "waits", "1"]);
    cli.run(&["eval", "status", "-monitor", scaled.split_whitespace().last().unwrap()]).exited(2);
}
