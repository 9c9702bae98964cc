//! One pass through each promise, to show that its parts are wired together. The simulator tries their corners.

use std::time::Duration;

use drover_integration::harness::{Shape, text, until};

use crate::cluster;

#[test]
fn a_task_is_restarted_in_place_as_often_as_its_policy_says() {
    let cluster = cluster().start();
    let policy = ["attempts = 2", "interval = \"10m\"", "delay = \"300ms\"", "mode = \"fail\""];
    let job = cluster.journal.batch("flaky", "echo out of luck >&2; exit 3").restart(&policy);
    cluster.cli().input(job).run(&["job", "run", "-wait", "-"]).exited(3).said("failed: exit 3");

    let runs = cluster.journal.runs("flaky");
    assert_eq!(runs.len(), 3);
    for pair in runs.windows(2) {
        assert_eq!(pair[0].alloc, pair[1].alloc);
        assert!(pair[1].started - pair[0].started >= Duration::from_millis(300), "{pair:?}");
    }
    cluster.cli().run(&["alloc", "status", &runs[0].alloc]).exited(0).said("Not Restarting");
    assert_eq!(cluster.cli().ok(&["alloc", "logs", "-stderr", &runs[0].alloc[..8]]), "out of luck\n".repeat(3));
}

#[test]
fn a_failed_allocation_is_replaced_elsewhere_until_its_attempts_are_spent() {
    let cluster = cluster().nodes(2).start();
    let policy = ["attempts = 1", "interval = \"1h\"", "delay = \"5s\"", "delay_function = \"constant\""];
    let job = cluster.journal.batch("doomed", "exit 4").reschedule(&policy);
    cluster.cli().input(job).run(&["job", "run", "-wait", "-"]).exited(4);

    let [first, second] = &cluster.journal.runs("doomed")[..] else { panic!("{:?}", cluster.journal.all()) };
    assert!(second.started - first.started >= Duration::from_secs(5));
    assert_ne!(cluster.node_of(first), cluster.node_of(second));
    assert_eq!(cluster.alloc(second)["PreviousAllocation"], first.alloc);

    cluster.cli().run(&["job", "eval", "doomed"]).exited(1);
    assert_eq!(cluster.allocs("doomed").len(), 2);
    cluster.cli().ok(&["job", "eval", "-force-reschedule", "-detach", "doomed"]);
    cluster.until_statuses("doomed", &["failed"; 3]);
}

#[test]
fn scaling_down_stops_what_was_named_and_growth_fills_the_gap() {
    let cluster = cluster().nodes(3).start();
    let job = cluster.journal.service("web", "stay").count(3).in_job("constraint { distinct_hosts = true }");
    cluster.run(&job).exited(0);
    let [zero, one, two] = cluster.journal.until_live("web");

    cluster.cli().run(&["job", "scale", "web", "2", "--remove", &one.alloc[..8]]).exited(0).said("gap at index 1");
    assert_eq!(cluster.journal.live("web"), [zero.clone(), two.clone()]);
    cluster.cli().ok(&["job", "scale", "web", "work", "1", "--remove", &cluster.node_of(&zero)]);
    assert_eq!(cluster.journal.live("web"), std::slice::from_ref(&two));

    cluster.cli().run(&["job", "scale", "web", "2"]).exited(0).said("gap at index 1");
    let [new, kept] = cluster.journal.until_live("web");
    assert_eq!((new.index, kept), (0, two));
}

#[test]
fn a_drain_moves_one_nodes_work_and_interrupted_batch_work_runs_again() {
    let cluster = cluster().nodes(2).start();
    let cli = cluster.cli();
    let quick = "migrate {\n min_healthy_time = \"100ms\"\n health_check = \"task_states\"\n}";
    cli.ok(&["node", "eligibility", "-disable", "node-1"]);
    cluster.run(&cluster.journal.service("bystander", "stay")).exited(0);
    cli.ok(&["node", "eligibility", "-enable", "node-1"]);
    cli.ok(&["node", "eligibility", "-disable", "node-2"]);
    cluster.run(&cluster.journal.service("web", "stay").in_group(quick)).exited(0);
    cluster.run(&cluster.journal.batch("work", "trap 'exit 0' TERM INT; stay")).exited(0);
    cli.ok(&["node", "eligibility", "-enable", "node-2"]);
    let [bystander, web, work] =
        ["bystander", "web", "work"].map(|job| cluster.journal.until_live::<1>(job)[0].clone());

    let mut drain = cli.spawn(&["node", "drain", "-enable", "-no-deadline", "node-1"]);
    drain.until_said("waiting for work.work[0]");
    cluster.until_statuses("web", &["complete", "running"]);
    assert!(work.is_alive() && !web.is_alive());
    cli.ok(&["node", "drain", "-enable", "-force", "node-1"]);
    drain.finish().exited(0).said("Node \"node-1\" is drained, and is ineligible");

    cluster.until_statuses("work", &["lost", "running"]);
    let [_, again] = cluster.journal.until_started("work");
    assert_eq!(cluster.node_of(&again), "node-2");
    assert_eq!(cluster.journal.live("bystander"), [bystander]);
    cli.run(&["node", "drain", "-disable", "node-1"]).exited(0).said("is eligible");
}

#[test]
fn a_periodic_job_launches_no_child_beside_a_live_one() {
    let cluster = cluster().start();
    let every_second =
        |overlap: bool| format!("periodic {{\n cron = \"* * * * * * *\"\n prohibit_overlap = {}\n}}", !overlap);
    cluster.run(&cluster.journal.batch("alone", "stay").in_job(&every_second(false))).exited(0).said("launches next");
    let [first] = cluster.journal.until_started("alone");

    // The children of another job show that ticks go by.
    cluster.submit(&cluster.journal.batch("clock", "exit 0").in_job(&every_second(true)));
    cluster.journal.until_started::<3>("clock");
    cluster.cli().run(&["job", "periodic", "force", "alone"]).refused("prohibit_overlap");
    assert_eq!(cluster.api.list("/v1/jobs?prefix=alone/").len(), 1);

    first.exit(0);
    let [_, second] = cluster.journal.until_started("alone");
    assert!(second.job > first.job, "{first:?} {second:?}");
}

#[test]
fn dispatch_waits_for_its_childs_turn_and_exits_with_its_result() {
    let cluster = cluster().start();
    let job =
        cluster.journal.batch("sum", r#"[ "$NOMAD_META_wait" = yes ] && stay; exit "$(cat "$NOMAD_TASK_DIR/code")""#);
    let job =
        job.in_job("parameterized {\n payload = \"required\"\n meta_optional = [\"wait\"]\n max_concurrent = 1\n}");
    cluster.run(&job.in_task("dispatch_payload { file = \"code\" }")).exited(0);
    let with_payload = |payload| cluster.cli().input(payload);
    with_payload("").run(&["job", "dispatch", "sum"]).refused("payload");

    with_payload("0").ok(&["job", "dispatch", "-meta", "wait=yes", "sum", "-"]);
    let [first] = cluster.journal.until_live("sum");
    with_payload("0").run(&["job", "dispatch", "sum", "-"]).exited(0).said("waits its turn");
    let once = ["job", "dispatch", "--wait", "-idempotency-token=once", "sum", "-"];
    let mut third = with_payload("7").spawn(&once);
    third.until_said("Dispatched");
    cluster.cli().run(&["job", "status", "sum"]).said("2 pending, 1 running, 0 ended");

    first.exit(0);
    third.finish().exited(7).said("failed: exit 7");
    with_payload("7").run(&once).exited(7);
    with_payload("0").run(&["job", "dispatch", "--wait", "sum", "-"]).exited(0).said("succeeded");
    assert_eq!(cluster.journal.runs("sum").len(), 4);

    cluster.cli().ok(&["system", "gc"]);
    assert_eq!(Vec::from_iter(cluster.api.list("/v1/jobs").iter().map(|job| text(&job["ID"]))), ["sum"]);
    cluster.cli().run(&["job", "status", "sum"]).said("0 pending, 0 running, 0 ended");
}

#[test]
fn jobs_of_one_id_in_two_namespaces_are_strangers() {
    let cluster = cluster().start();
    let (cli, job) = (cluster.cli(), cluster.journal.service("web", "stay").memory(Shape::NODE_MEMORY / 4));
    let team = cli.clone().env("NOMAD_NAMESPACE", "team").input(&job);
    team.run(&["job", "run", "-"]).refused("namespace \"team\"");

    cli.ok(&["namespace", "apply", "-description", "Ours", "team"]);
    cli.run(&["namespace", "list"]).exited(0).said("Ours");
    team.ok(&["job", "run", "-"]);
    cluster.run(&job).exited(0);
    let [theirs, ours] = cluster.journal.until_started("web");
    assert_eq!([&theirs.namespace, &ours.namespace], ["team", "default"]);
    assert_eq!(cli.ok(&["job", "status", "-namespace", "*"]).matches("web").count(), 2);
    cli.run(&["namespace", "delete", "team"]).refused("team");

    team.ok(&["job", "stop", "-purge", "web"]);
    theirs.until_gone();
    until("the namespace to be free", || cli.run(&["namespace", "delete", "team"]).code == Some(0));
    assert_eq!(cluster.journal.live("web"), [ours]);
}
