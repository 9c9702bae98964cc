//! The history service, on SQLite and on a real Postgres.

use std::os::unix::fs::PermissionsExt;

use std::fs;

use drover_integration::harness::{Cluster, Port, Postgres, text, until, until_equal};
use serde_json::{Value, json};

use crate::{cluster, drover};

fn history(cluster: &Cluster, arguments: &str) -> Value {
    let words = Vec::from_iter(["history", "-json"].into_iter().chain(arguments.split(' ')));
    serde_json::from_str(&cluster.cli().ok(&words)).unwrap()
}

fn dispatch(cluster: &Cluster, count: usize) {
    (0..count).for_each(|_| _ = cluster.api.put("/v1/job/report/dispatch", &json!({})));
}

fn until_children_ended(cluster: &Cluster, count: u64) {
    let ended = || cluster.api.get("/v1/job/report/summary")["Children"]["Dead"].as_u64();
    until_equal("the children to end", ended, Some(count));
}

#[test]
fn collected_work_is_still_there_for_drovers_commands_and_gone_for_nomads_api() {
    let cluster = cluster().start();
    let cli = cluster.cli();
    cluster.submit(&cluster.journal.batch("report", "exit 0").in_job("parameterized {}"));
    dispatch(&cluster, 3);
    cluster.submit(&cluster.journal.batch("broken", "exit 7"));
    cluster.until_statuses("broken", &["failed"]);
    until_children_ended(&cluster, 3);
    let alloc = text(&cluster.allocs("broken")[0]["ID"]);
    cli.ok(&["system", "gc"]);
    for path in ["/v1/job/broken".to_owned(), format!("/v1/allocation/{alloc}")] {
        assert_eq!(cluster.api.send("GET", &path, "").status, 404);
    }

    let note = "This is from its history";
    cli.run(&["job", "status", "broken"]).exited(0).said(note).said("failed: exit 7").said(&alloc[..8]);
    cli.run(&["alloc", "status", &alloc[..8]]).exited(0).said(note).said("node-1").said("Terminated");
    cli.run(&["job", "history", "broken"]).exited(0).said(note).said("Version");
    cli.run(&["job", "inspect", "broken"]).exited(0).said(note).said("raw_exec");
    cli.run(&["job", "status", "never"]).refused("no job in namespace");

    let totals = history(&cluster, "totals -node node-1 -since 1h");
    assert_eq!([&totals["jobs"]["succeeded"], &totals["allocations"]["failed"]], [3, 1]);
    assert_eq!(history(&cluster, "totals -until 1h")["jobs"]["succeeded"], 0);
    assert_eq!(history(&cluster, "allocs -outcome failed")["allocations"][0]["id"], alloc);
    let first = history(&cluster, "-job report -per-page 2");
    let rest = history(&cluster, &format!("-job report -page-token {}", text(&first["next_page_token"])));
    assert_eq!([&first, &rest].map(|page| page["jobs"].as_array().unwrap().len()), [2, 1]);
    cli.run(&["job", "history", &text(&rest["jobs"][0]["job_id"])]).exited(0).said(note);
    cli.run(&["history", "-page-token", "x"]).refused("page_token");
    cli.run(&["history", "audit"]).exited(0).said("system.gc").said("job.dispatch");

    // The cluster keeps twenty versions.
    for count in 2..=23 {
        cluster.api.put("/v1/job/report/scale", &json!({"Count": count, "Target": {"Group": "work"}}));
    }
    let versions: Vec<Value> = serde_json::from_str(&cli.ok(&["job", "history", "-json", "report"])).unwrap();
    assert!(versions.iter().map(|version| version["version"].as_u64().unwrap()).eq((0..=22).rev()));
    assert!(versions[..22].iter().all(|version| version["diff"].is_object()));
    let mode = cluster.data().join("history-1/history.db").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "other users of the machine can read the jobs");
}

#[test]
fn outages_of_postgres_and_of_history_hold_up_no_work_and_leave_each_row_once() {
    let Some(mut postgres) = Postgres::new() else { return };
    let cluster = cluster().flag("database", postgres.url()).env("DROVER_LOG_LEVEL", "debug").start();
    let (port, state) = (Port::claim(), cluster.api_of("state-1").url().replace("http://", "--state="));
    let listen = format!("--listen=127.0.0.1:{}", port.number);
    let second = drover().env("DROVER_DATABASE", postgres.url());
    let second = second.spawn(&["history-service", &listen, &state, "--log-level=trace"]);
    cluster.submit(&cluster.journal.batch("report", "exit 0").in_job("parameterized {}"));
    dispatch(&cluster, 5);
    until("the first rows", || history(&cluster, "totals")["jobs"]["succeeded"] != 0);

    postgres.kill();
    dispatch(&cluster, 5);
    cluster.kill("history-1");
    until_children_ended(&cluster, 10);
    cluster.cli().ok(&["system", "gc"]);
    cluster.cli().run(&["history"]).refused("history is unavailable");
    cluster.kill("state-1");
    postgres.start();
    cluster.api.get("/v1/jobs");
    dispatch(&cluster, 5);
    until_children_ended(&cluster, 5);

    let counts = "SELECT (SELECT COUNT(*) FROM jobs WHERE family = 'report' AND outcome = 'succeeded'), \
        (SELECT COUNT(*) FROM allocations), (SELECT COUNT(*) FROM task_events WHERE type = 'Started'), \
        (SELECT COUNT(*) FROM audit WHERE action = 'job.dispatch'), (SELECT COUNT(*) FROM gaps)";
    until_equal("the rows", || postgres.query(counts), "15|15|15|15|0");
    let metrics = || cluster.api_of("state-1").send("GET", "/metrics", "").body;
    until("the outbox to be empty", || metrics().contains("drover_ledger_outbox_bytes 0\n"));
    let logs = second.output() + &fs::read_to_string(cluster.data().join("logs/history-1.log")).unwrap();
    assert!(logs.contains("history is falling behind") && !logs.contains(Postgres::PASSWORD), "{logs}");
}

#[test]
fn the_audit_trail_names_the_token_and_a_token_sees_only_its_namespaces() {
    let cluster = cluster().acl().start();
    let cli = cluster.cli();
    cli.ok(&["namespace", "apply", "team"]);
    cli.clone().input("namespace \"team\" { policy = \"write\" }").ok(&["acl", "policy", "apply", "team", "-"]);
    let token = cluster.api.put("/v1/acl/token", &json!({"Name": "deploy", "Type": "client", "Policies": ["team"]}));
    let team = cli.clone().env("DROVER_TOKEN", text(&token["SecretID"])).env("DROVER_NAMESPACE", "team");
    team.clone().input(cluster.journal.batch("theirs", "exit 0")).ok(&["job", "run", "-wait", "-"]);
    cli.clone().input(cluster.journal.batch("ours", "exit 0")).ok(&["job", "run", "-wait", "-"]);
    cli.ok(&["var", "put", "db", "password=hunter2"]);
    cluster.run(&cluster.journal.service("visited", "stay")).exited(0);
    let [visited] = cluster.journal.until_started("visited");
    cli.ok(&["alloc", "exec", &visited.alloc, "echo", "hunter2"]);
    let ours = text(&cluster.allocs("ours")[0]["ID"]);
    cli.ok(&["system", "gc"]);

    let entries = history(&cluster, "audit -namespace * -actor deploy");
    let [entry] = &entries["entries"].as_array().unwrap()[..] else { panic!("{entries}") };
    assert_eq!(text(&entry["actor"]), format!("deploy ({})", text(&token["AccessorID"])));
    let trail = history(&cluster, "audit -namespace *").to_string();
    assert!(trail.contains("allocation.exec"), "{trail}");
    assert!(trail.contains("variable.put") && !trail.contains("hunter2") && !trail.contains(&text(&token["SecretID"])));

    team.run(&["history"]).exited(0).said("theirs");
    for command in ["history audit", "history -namespace=default", "history totals -namespace=*"] {
        team.run(&Vec::from_iter(command.split(' '))).refused("Permission denied");
    }
    team.run(&["alloc", "status", &ours]).refused("not found");
    cli.ok(&["alloc", "status", &ours]);
}

#[test]
fn a_url_that_cannot_be_used_is_refused_without_showing_it() {
    for (service, flag) in [
        ("history-service", "--database=mysql://user:hunter2@127.0.0.1/db"),
        ("history-service", "--database=postgres://user:hunter2@127.0.0.1:port/db"),
        ("broker", "--redis=redis://:hunter2@127.0.0.1:port"),
    ] {
        let outcome = drover().run(&[service, "--listen=127.0.0.1:0", flag]).exited(1);
        assert!(outcome.stderr.contains(flag.split('=').next().unwrap()) && !outcome.stderr.contains("hunter2"));
    }
}
