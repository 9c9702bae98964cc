//! The commands, as a user runs them.

use std::process::Stdio;

use drover_integration::harness::Job;
use serde_json::Value;

use crate::{cluster, drover};

/// The line of `output` that has `text`.
#[track_caller]
fn line_with<'a>(output: &'a str, text: &str) -> &'a str {
    output.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("{text:?} is not in:\n{output}"))
}

#[test]
fn a_plan_says_what_a_change_would_do_and_its_index_guards_the_run() {
    let cluster = cluster().start();
    let job = cluster.journal.service("web", "stay").count(2);
    let plan = |job: &Job| cluster.cli().input(job).run(&["job", "plan", "-"]);
    plan(&job).exited(1).said("2 to start").said("-check-index 0 -");
    cluster.run(&job).exited(0);
    plan(&job).exited(0).said("is unchanged").said("2 left alone");
    let [zero, one] = cluster.journal.until_live("web");

    let changed = job.clone().count(1).memory(32);
    let output = plan(&changed).exited(1).said("count: 2 => 1").said("memory: 16 => 32").stdout;
    assert!(line_with(&output, &zero.alloc[..8]).contains("replace"), "{output}");
    assert!(line_with(&output, &one.alloc[..8]).contains("stop"), "{output}");
    let index = line_with(&output, "Job Modify Index").rsplit(' ').next().unwrap();

    cluster.cli().input(&changed).ok(&["job", "run", "-check-index", index, "-"]);
    assert!(!zero.is_alive() && !one.is_alive());
    cluster.cli().input(&job).run(&["job", "run", "-check-index", index, "-"]).refused("modify index");

    cluster.cli().run(&["job", "history", "-p", "we"]).exited(0).said("Version 1").said("memory: 16 => 32");
    let first = cluster.cli().ok(&["job", "inspect", "-version", "0", "web"]);
    cluster.cli().input(first).run(&["job", "plan", "-"]).exited(1).said("count: 1 => 2");
}

#[test]
fn run_fails_when_the_work_does() {
    let cluster = cluster().start();
    let job = cluster.journal.service("typo", "stay").restart(&["attempts = 3", "delay = \"1m\"", "interval = \"1h\""]);
    let job = job.to_string().replace("/bin/sh", "/bin/no-such-shell");
    cluster.cli().input(job).run(&["job", "run", "-"]).exited(1).said("no-such-shell").said("drover why typo");
}

#[test]
fn a_change_needs_an_exact_name() {
    let cluster = cluster().start();
    let cli = cluster.cli();
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let [run] = cluster.journal.until_live("web");
    let node = cli.ok(&["node", "status", "-quiet"]);

    cli.run(&["job", "status", "we"]).exited(0).said(&run.alloc[..8]);
    cli.run(&["job", "stop", "we"]).refused("not found");
    cli.run(&["job", "stop", "web", "we"]).refused("not found");
    cli.run(&["-detach", "stop", "we", "-purge"]).refused("not found");
    cli.run(&["job", "scale", "we", "0"]).refused("not found");
    cli.run(&["alloc", "stop", &run.alloc[..2]]).refused("at least the first 8 digits");
    cli.run(&["node", "drain", "-enable", "-force", &node[..2]]).refused("give its name");
    assert!(run.is_alive());

    cli.ok(&["alloc", "stop", &run.alloc[..8]]);
    let [_, replacement] = cluster.journal.until_started("web");
    assert!(!run.is_alive());
    cli.run(&["stop", "web"]).exited(0).said("has stopped");
    assert!(!replacement.is_alive());

    cluster.freeze("node-1");
    cli.ok(&["node", "purge", "node-1"]);
    assert_eq!(cli.ok(&["node", "status"]), "No nodes\n");
}

#[test]
fn every_status_has_a_table_and_json() {
    let cluster = cluster().start();
    let cli = cluster.cli();
    let job = cluster.journal.service("web", "stay");
    cluster.run(&job.in_group("network {\n port \"http\" {}\n}")).exited(0);
    let [run] = cluster.journal.until_live("web");
    cli.ok(&["namespace", "apply", "-description=a\x1b[2Jb", "team"]);
    let eval = cluster.alloc(&run)["EvalID"].as_str().unwrap().to_owned();

    for (command, shown, pointer, value) in [
        (&["job", "status"][..], "1 of 1 running", "/0/id", "web"),
        (&["job", "status", "web"], "web.work[0]", "/allocations/0/id", &run.alloc),
        (&["job", "allocs", "we"], "web.work[0]", "/0/id", &run.alloc),
        (&["why", "web"], "is running", "/findings/0/cause", "CAUSE_RUNNING"),
        (&["namespace", "status", "team"], "team", "/name", "team"),
        (&["eval", "status", "-monitor", &eval], "complete", "/id", &eval),
        (&["alloc", "status"], "web.work[0]", "/0/node_name", "node-1"),
        (&["alloc", "status", &run.alloc[..8]], "127.0.0.1:", "/ports/0/label", "http"),
        (&["node", "status"], "16/1024 MiB", "/0/state", "NODE_STATE_READY"),
        (&["node", "status", "node-1"], "web.work[0]", "/datacenter", "dc1"),
        (&["eval", "list", "-job=web", "-status=complete"], &eval[..8], "/0/job_id", "web"),
        (&["eval", "status", &eval[..8]], &run.alloc[..8], "/id", &eval),
        (&["namespace", "list"], r"a\u{1b}[2Jb", "/1/description", "a\x1b[2Jb"),
        (&["server", "members"], "leader", "/members/0/name", "state-1"),
    ] {
        assert!(!cli.run(command).exited(0).said(shown).stdout.contains('\x1b'), "{command:?}");
        let json: Value = serde_json::from_str(&cli.ok(&[command, &["-json"]].concat())).unwrap();
        assert_eq!(json.pointer(pointer).and_then(Value::as_str), Some(value), "{command:?}: {json:#}");
    }
    assert!(cli.ok(&["why", "web", "-force-color"]).starts_with("\x1b[32m"));
}

#[test]
fn logs_are_tailed_and_followed_until_the_task_ends() {
    let cluster = cluster().start();
    let cli = cluster.cli();
    cluster.run(&cluster.journal.batch("count", "trap 'echo done' EXIT; seq 30; stay")).exited(0);
    let [run] = cluster.journal.until_live("count");

    let mut following = cli.spawn(&["alloc", "logs", "-f", "-job", "count"]);
    following.until_said("30\n");
    assert_eq!(cli.ok(&["alloc", "logs", "-tail", "-n", "2", &run.alloc, "main"]), "29\n30\n");
    assert_eq!(cli.ok(&["alloc", "logs", "-tail", &run.alloc]).lines().count(), 10);
    run.exit(0);
    following.finish().exited(0).said("1\n2\n").said("30\ndone\n");
}

#[test]
fn a_wait_outlasts_the_gateway() {
    let cluster = cluster().start();
    let mut waiting = cluster.cli().input(cluster.journal.batch("work", "stay")).spawn(&["job", "run", "-wait", "-"]);
    waiting.until_said("running");
    cluster.kill("gateway-1");
    let [run] = cluster.journal.until_live("work");
    run.exit(9);
    waiting.finish().exited(9);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    // A socket, since its closed state holds even if a process that another test is starting inherits the other end.
    let (output, _reader) = std::os::unix::net::UnixStream::pair().unwrap();
    output.shutdown(std::net::Shutdown::Write).unwrap();
    let ended =
        drover().command(&["version"]).stdout(Stdio::from(std::os::fd::OwnedFd::from(output))).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), Vec::new()));
}

#[test]
fn a_mistyped_flag_is_not_mistaken_for_a_result() {
    drover().run(&["job", "run", "-detatch", "x.hcl"]).exited(1).said("--detach");
    drover().run(&["job", "plan", "-detach", "x.hcl"]).exited(255);
    drover().run(&["job", "plan", "-help"]).exited(0).said("Exit codes");
}
