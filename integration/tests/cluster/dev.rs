//! `drover dev` itself.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use drover_integration::harness::{Drover, Journal, Outcome, Ports, text, until};
use rustix::process::Signal;

use crate::{cluster, drover, redundant_cluster};

fn dev(ports: &Ports, data: &Path, more: &[&str]) -> Outcome {
    let (port, data) = (format!("--port={}", ports.first()), format!("--data-dir={}", data.display()));
    drover().run(&[&["dev", &port, &data], more].concat())
}

#[test]
fn every_process_has_its_name_and_serves_metrics() {
    let cluster = redundant_cluster().nodes(2).flag("region", "west").start();
    let names = Vec::from_iter(cluster.processes().into_keys());
    let wanted = "broker-1 gateway-1 history-1 node-1 node-2 scheduler-1 scheduler-2 state-1 state-2 state-3";
    assert_eq!(names.join(" "), wanted);
    for name in &names {
        let metrics = cluster.api_of(name).send("GET", "/metrics", "");
        assert!(metrics.status == 200 && metrics.body.contains("# TYPE drover_"), "{name}: {metrics:?}");
    }

    let configuration = cluster.api.get("/v1/operator/raft/configuration");
    let mut replicas = Vec::from_iter(configuration["Servers"].as_array().unwrap().iter().map(|it| text(&it["Node"])));
    replicas.sort();
    assert_eq!(replicas, ["state-1.west", "state-2.west", "state-3.west"]);
    assert_eq!(cluster.cli().ok(&["server", "members"]).matches("west").count(), 3);
    cluster.cli().run(&["job", "status", "-region=east"]).refused("can't forward to region \"east\"");
}

#[test]
fn a_signal_stops_everything_and_the_data_can_be_used_again() {
    let mut cluster = cluster().start();
    cluster.run(&cluster.journal.service("web", "stay").count(2)).exited(0);
    cluster.journal.until_live::<2>("web");
    cluster.freeze("node-1");
    cluster.freeze("state-1");

    cluster.end(Signal::INT).exited(0);
    assert_eq!(cluster.journal.live("web"), []);
    assert!(cluster.processes().is_empty() && cluster.ports().are_free());

    dev(cluster.ports(), cluster.data(), &["--replicas=3"]).refused("was made with --replicas 1 --region global");
    cluster.start_again();
    cluster.journal.until_live::<2>("web");
}

#[test]
fn a_service_shows_its_output_and_keeps_a_temporary_cluster_up() {
    let (ports, journal, temporary) = (Ports::claim(), Journal::default(), tempfile::tempdir().unwrap());
    let job = journal.service("web", r"printf 'one\033[2J\n'; echo two >&2; stay");
    let drover = drover().env("TMPDIR", temporary.path().display()).input(job);
    let mut dev = drover.spawn(&["dev", "-", "--port", &ports.first().to_string()]);
    for line in [r"main[0] | one\u{1b}[2J", "main[0] | two", "1 of 1 running"] {
        dev.until_said(line);
    }
    let [run] = journal.until_live("web");
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 1);

    dev.signal(Signal::TERM);
    assert_eq!(dev.finish().exited(0).stderr, "");
    assert!(!run.is_alive());
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn a_hang_up_stops_the_tasks_unless_it_was_to_be_ignored() {
    let (ports, journal) = (Ports::claim(), Journal::default());
    let (program, port) = (drover().command(&[]).get_program().display().to_string(), ports.first().to_string());
    for (disposition, heeds) in [("--default-signal=HUP", true), ("--ignore-signal=HUP", false)] {
        let env = Drover::new("env").input(journal.service("web", "stay"));
        let mut dev = env.spawn(&[disposition, &program, "dev", "-", "--port", &port]);
        dev.until_said("1 of 1 running");
        let [run] = journal.until_live("web");
        dev.signal(Signal::HUP);
        if !heeds {
            drover().ok(&["job", "restart", "web", &format!("-address=127.0.0.1:{port}")]);
            dev.signal(Signal::TERM);
        }
        dev.finish().exited(0);
        assert!(!run.is_alive() && journal.live("web").is_empty());
    }
}

#[test]
fn showing_the_output_of_many_tasks_leaves_room_to_read_a_log() {
    let (ports, journal) = (Ports::claim(), Journal::default());
    let (port, job) = (ports.first().to_string(), journal.service("web", "echo out; echo err >&2; stay").count(33));
    let mut dev = drover().input(job).spawn(&["dev", "-", "--node-cpu=1000", "--node-memory=1000", "--port", &port]);
    dev.until_said("33 of 33 running");
    until("the output of 24 tasks", || dev.output().matches("] | ").count() >= 48);
    drover().ok(&["alloc", "logs", "-job", "web", &format!("-address=127.0.0.1:{port}")]);
}

#[test]
fn a_batch_job_ends_the_cluster_with_its_result() {
    let (ports, journal) = (Ports::claim(), Journal::default());
    let run = |job| drover().input(job).run(&["dev", "-", "--node-memory=100", "--port", &ports.first().to_string()]);
    // Only one fits at a time.
    let job = journal.batch("work", "printf 'no newline'; exit 5").count(2).memory(60);
    run(job).exited(5).said("main[0] | no newline\n").said("main[1] | no newline\n").said("failed: exit 5");
    let in_turn =
        journal.batch("turns", "sleep 1; echo done").count(2).in_group("constraint { distinct_hosts = true }");
    run(in_turn).exited(0).said("main[0] | done").said("main[1] | done");
    let huge = run(journal.batch("huge", "exit 0").memory(200)).exited(2);
    huge.said("the largest node has 100 MiB").said("no node of this cluster could take");
    assert!(ports.are_free());
}

#[test]
fn what_keeps_a_cluster_from_starting_is_one_line() {
    let (ports, scratch) = (Ports::claim(), tempfile::tempdir().unwrap());
    let data = scratch.path().join("data");

    dev(&ports, &data, &["--join-region=https://127.0.0.1:1"]).refused("both regions must have TLS, or neither");
    dev(&ports, &data, &["missing.hcl"]).refused("can't read missing.hcl");
    let file = scratch.path().join("bad.hcl");
    fs::write(&file, "job \"bad\" {\n  typ = \"batch\"\n}\n").unwrap();
    dev(&ports, &data, &[file.to_str().unwrap()]).exited(1).said("bad.hcl:2");
    fs::write(&file, Journal::default().batch("far", "exit 0").to_string().replacen('{', "{\nregion = \"eu\"", 1))
        .unwrap();
    dev(&ports, &data, &[file.to_str().unwrap()]).refused("add --region \"eu\"");
    assert!(!data.exists());

    // Permissions would not stop root.
    dev(&ports, &file.join("data"), &[]).refused("can't write to the data directory");

    dev(&ports, &data, &["--region=two words"]).refused("could not start: invalid value 'two words'");
    fs::write(data.join("state-1"), "in the way").unwrap();
    dev(&ports, &data, &[]).refused("state-1 could not start");
    assert!(ports.are_free());

    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, ports.first() + 1)).unwrap();
    dev(&ports, &data, &[]).refused(&format!("can't listen on {}", taken.local_addr().unwrap()));
}

#[test]
fn a_second_cluster_on_the_same_data_is_refused_and_harms_nothing() {
    let cluster = cluster().nodes(0).start();
    let before = cluster.processes();
    dev(cluster.ports(), cluster.data(), &[]).refused("is in use by another `drover dev`");
    assert_eq!(cluster.processes(), before);
    assert_eq!(cluster.cli().ok(&["node", "status"]), "No nodes\n");
}
