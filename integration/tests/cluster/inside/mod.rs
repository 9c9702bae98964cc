//! Looking inside allocations: their files and logs, signals and restarts.

mod commands;

use std::fs::{self, OpenOptions};
use std::io::Write;

use drover_integration::harness::{text, until, until_equal};
use serde_json::json;

use crate::cluster;

#[test]
fn files_are_listed_read_and_followed_and_no_path_leads_out() {
    let cluster = cluster().start();
    let (cli, api) = (cluster.cli(), &cluster.api);
    let script = r#"
        echo hunter2 >secrets/key; ln -s ../secrets/key local/key; ln -s "$0" local/script; seq 100000 >local/large
        printf 'one\ntwo\nthree\n' >local/notes; ln -s "$NOMAD_TASK_DIR/notes" local/link; echo "$NOMAD_TASK_DIR"; stay"#;
    cluster.submit(&cluster.journal.service("work", script));
    let [run] = cluster.journal.until_started("work");
    until("the files", || cli.ok(&["alloc", "logs", &run.alloc]).ends_with('\n'));
    let notes = format!("{}/notes", cli.ok(&["alloc", "logs", &run.alloc]).trim_end());
    let fs = |words: &[&str]| cli.run(&[&["alloc", "fs", &run.alloc[..8]], words].concat());

    fs(&[]).exited(0).said(" alloc/\n").said(" main/\n");
    assert!(!fs(&["main"]).exited(0).said(" local/\n").stdout.contains("secrets"));
    fs(&["-stat", "-H", "main/local/link"]).exited(0).said("  14  ");
    assert_eq!(fs(&["-n", "2", "main/local/link"]).stdout, "two\nthree\n");
    assert!(fs(&["main/local/large"]).stdout == String::from_iter((1..=100_000).map(|n| format!("{n}\n"))));
    fs(&["main/absent"]).refused("no such file");
    let get = |verb: &str, query: &str| api.send("GET", &format!("/v1/client/fs/{verb}/{}?{query}", run.alloc), "");
    assert_eq!(get("readat", "path=main/local/notes&offset=4&limit=3").body, "two");
    assert_eq!(get("ls", "path=alloc").json()[0]["Name"], "data");
    assert_eq!(get("stat", "path=main/local/notes").json()["Size"], 14);
    let frame = get("stream", "path=main/local/notes&origin=end&offset=3&follow=false").body.replace("{}", "");
    assert_eq!(frame, json!({ "Data": "ZWUK", "File": "main/local/notes", "Offset": 14 }).to_string());
    for path in ["main/secrets", "main/secrets/key", "main/local/key", "main/local/script", "..", "main/../../x"] {
        for verb in ["ls", "stat", "cat"] {
            assert_eq!(get(verb, &format!("path={path}")).status, 403, "{verb} {path}");
        }
    }

    let mut following = cli.spawn(&["fs", "-f", "-c", "6", "-job", "work", "main/local/notes"]);
    following.until_said("three\n");
    OpenOptions::new().append(true).open(&notes).unwrap().write_all(b"four\n").unwrap();
    following.until_said("four\n");
    fs::write(&notes, "new\n").unwrap();
    following.until_said("new\n");
    fs::remove_file(&notes).unwrap();
    assert_eq!(following.finish().exited(0).said("truncated").said("deleted").stdout, "three\nfour\nnew\n");

    cli.run(&["alloc", "gc", &run.alloc]).refused("has not ended");
    cli.ok(&["job", "stop", "work"]);
    fs(&["main/local/large"]).exited(0);
    let collect = format!("/v1/client/allocation/{}/gc", run.alloc);
    until("the directory to go", || api.send("GET", &collect, "").status == 200 && fs(&[]).code == Some(1));
}

#[test]
fn logs_are_followed_across_restarts_of_the_gateway_and_the_node_and_across_allocations() {
    let cluster = cluster().start();
    let cli = cluster.cli();
    let script = r#"
        echo "index $NOMAD_ALLOC_INDEX" >&2; n=0; trap 'n=$((n + 1)); echo "line $n"' HUP; echo ready
        sleep 600 & while :; do wait; done"#;
    cluster.submit(&cluster.journal.service("work", script).count(2).in_task("kill_signal = \"SIGTERM\""));
    let [first, second] = cluster.journal.until_live("work");
    let mut one = cli.spawn(&["alloc", "logs", "-f", &first.alloc]);
    let mut all = cli.spawn(&["job", "logs", "-f", "work"]);
    one.until_said("ready\n");
    all.until_said(&format!("{} work[1].main | ready\n", &second.alloc[..8]));
    for (line, victim) in [(1, "gateway-1"), (2, "node-1")] {
        cluster.kill(victim);
        rustix::process::kill_process(first.pid, rustix::process::Signal::HUP).unwrap();
        one.until_said(&format!("line {line}\n"));
    }
    cli.ok(&["alloc", "stop", &first.alloc]);
    assert_eq!(one.finish().exited(0).stdout, "ready\nline 1\nline 2\n");
    let [.., third] = cluster.journal.until_started::<3>("work");
    all.until_said(&format!("{} work[0].main | ready\n", &third.alloc[..8]));

    let now = cli.ok(&["job", "logs", "-stderr", "work"]);
    let (third, second) = (&third.alloc[..8], &second.alloc[..8]);
    assert_eq!(now, format!("{third} work[0].main | index 0\n{second} work[1].main | index 1\n"));
    cli.run(&["job", "logs", "-all", "-stdout", "-n", "1", "work"]).exited(0).said("| line 2\n");
    cli.run(&["job", "logs", "-task", "other", "work"]).refused("no such task");
    cli.ok(&["job", "stop", "work"]);
    let merged = all.finish().exited(0).stdout;
    assert_eq!(merged.lines().count(), 8, "{merged}");
}

#[test]
fn tasks_are_signalled_restarted_and_stopped_without_their_delay() {
    let cluster = cluster().start();
    let (cli, api) = (cluster.cli(), &cluster.api);
    let before = r#"task "before" {
        driver = "raw_exec"
        lifecycle { hook = "prestart" }
        config {
          command = "/bin/echo"
          args = ["before"]
        }
        logs {
          max_files = 1
          max_file_size = 1
        }
    }"#;
    let script = "trap 'echo caught' HUP; echo ready; sleep 600 & while :; do wait; done";
    let job = cluster.journal.service("work", script).in_task("kill_signal = \"SIGTERM\"");
    cluster.run(&job.clone().in_group(before)).exited(0);
    let [run] = cluster.journal.until_started("work");
    let logged = |task: &str, wanted: &str| until_equal(task, || cli.ok(&["alloc", "logs", &run.alloc, task]), wanted);
    let restarted = |count: u64| {
        let state = || cluster.alloc(&run)["TaskStates"]["main"].take();
        until("the restart", || {
            Some(state()).is_some_and(|main| main["Restarts"] == count && main["State"] == "running")
        });
    };
    logged("main", "ready\n");
    restarted(0);

    assert_eq!(cli.ok(&["alloc", "signal", "-s", "hup", &run.alloc]), "Sent hup to main\n");
    logged("main", "ready\ncaught\n");
    cli.run(&["alloc", "signal", "-s", "SIGNOPE", &run.alloc]).refused("not a signal");
    cli.run(&["alloc", "signal", &run.alloc, "before"]).refused("not running");
    cli.run(&["alloc", "restart", &run.alloc, "nobody"]).refused("has no task");

    // The job allows no restart, and these spend none.
    api.put(&format!("/v1/client/allocation/{}/restart", run.alloc), &json!({ "TaskName": "main" }));
    logged("main", "ready\ncaught\nready\n");
    logged("before", "before\n");
    restarted(1);
    cli.run(&["alloc", "restart", "-all-tasks", &run.alloc]).exited(0).said("before");
    logged("before", "before\nbefore\n");
    restarted(2);
    cli.ok(&["job", "stop", "work"]);
    cli.run(&["alloc", "restart", &run.alloc]).refused("has ended");

    // No wait in a test is as long as this delay.
    cluster.run(&job.in_group("shutdown_delay = \"10m\"")).exited(0);
    let [slow] = cluster.journal.until_live("work");
    cli.ok(&["alloc", "stop", "-no-shutdown-delay", &slow.alloc]);
    slow.until_gone();
    let [slow] = cluster.journal.until_live("work");
    cli.ok(&["job", "stop", "-detach", "work"]);
    api.send("DELETE", "/v1/job/work?no_shutdown_delay=true", "").json();
    slow.until_gone();

    let node = text(&cluster.alloc(&run)["NodeID"]);
    let machine = api.get(&format!("/v1/client/stats?node_id={node}"));
    assert!(machine["Memory"]["Total"].as_u64() > machine["Memory"]["Used"].as_u64(), "{machine}");
    assert!(machine["CPU"][0]["Idle"].is_f64() && machine["AllocDirStats"]["Size"].as_u64() > Some(0), "{machine}");
    // It waits only three seconds for the node.
    let has_usage = |status: String| status.contains("The Whole Machine") && status.contains("cpu0");
    until("the node's usage", || has_usage(cli.run(&["node", "status", "-stats", &node]).stdout));
}
