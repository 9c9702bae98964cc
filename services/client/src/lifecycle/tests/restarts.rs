use std::collections::BTreeSet;

use drover_model::TaskEventKind;

use super::*;

/// The whole seconds at which a task that exits at once is started.
fn starts_of_a_crasher(restart: RestartPolicy, until: Timestamp) -> (Vec<u64>, Bench) {
    let mut bench = Bench::running(JobKind::Service, group(1, restart));
    let mut starts = Vec::new();
    while bench.now < until {
        starts.push(bench.now.unix_seconds());
        bench.exit(0, 1);
        let Some(wake) = bench.node.next_wake() else { break };
        bench.wait_until(wake);
    }
    (starts, bench)
}

#[test]
fn delay_mode_starts_three_times_an_interval_for_ever() {
    let (starts, bench) = starts_of_a_crasher(policy(2, RestartMode::Delay), at(600));
    assert_eq!(starts.len(), 30);
    for (burst, next) in starts.chunks(3).zip(starts.chunks(3).skip(1)) {
        assert!((8..=10).contains(&(burst[2] - burst[0])) && (60..=61).contains(&(next[0] - burst[0])), "{starts:?}");
    }
    assert_eq!(bench.progress(), Progress::Starting);
}

#[test]
fn fail_mode_gives_up_after_its_attempts() {
    let (starts, bench) = starts_of_a_crasher(policy(2, RestartMode::Fail), at(600));
    let task = &bench.ledger[&id(1)].tasks[0];
    assert_eq!((starts.len(), task.restarts, task.failed), (3, 2, true));
    assert_eq!(bench.progress(), Progress::Failed(Failure::Exit(1)));
    assert!(bench.events(0).ends_with(&["Restarting", "Started", "Terminated", "Not Restarting"]));
}

#[test]
fn rare_failures_never_spend_the_attempts() {
    let mut bench = Bench::running(JobKind::Service, group(1, policy(1, RestartMode::Fail)));
    for minute in 1..20 {
        bench.wait_until(at(minute * 60));
        bench.exit(0, 1);
    }
    assert_eq!(bench.progress(), Progress::Starting);
}

#[test]
fn a_pause_is_never_shorter_than_the_delay() {
    let mut bench = Bench::running(JobKind::Service, group(1, policy(0, RestartMode::Delay)));
    bench.wait_until(at(59));
    bench.exit(0, 1);
    assert!(bench.node.next_wake() >= Some(at(63)));
}

#[test]
fn tasks_that_fail_together_restart_apart_and_say_when() {
    let mut bench = Bench::running(JobKind::Service, group(20, policy(1, RestartMode::Fail)));
    (0..20).for_each(|task| bench.exit(task, 1));
    let announced = bench.ledger[&id(1)].tasks.iter().map(|task| match task.events.last().unwrap().kind {
        TaskEventKind::Restarting { delay } => at(0) + delay,
        other => panic!("{other:?}"),
    });
    let announced: BTreeSet<_> = announced.collect();
    bench.wait_until(at(5));
    assert_eq!(announced, bench.runs.values().map(|&(_, time)| time).collect());
    assert!(announced.len() == 20 && announced.first() >= Some(&at(4)));
}

#[test]
fn exit_zero_is_success_only_for_batch_work_that_did_not_run_out_of_memory() {
    for (kind, out_of_memory, expected) in [
        (JobKind::Batch, false, Progress::Succeeded),
        (JobKind::Batch, true, Progress::Failed(Failure::OutOfMemory)),
        (JobKind::Service, false, Progress::Failed(Failure::Exit(0))),
    ] {
        let mut bench = Bench::running(kind, group(1, policy(0, RestartMode::Fail)));
        bench.end(0, Exit { out_of_memory, ..exit(at(0), at(0), 0) });
        assert_eq!(bench.progress(), expected);
    }
}

#[test]
fn a_start_error_is_retried_unless_it_is_permanent() {
    let mut bench = Bench::new();
    bench.assign(1, &spec(1, JobKind::Service, group(1, policy(5, RestartMode::Delay))), None);
    bench.observe(0, Observation::Ended(End::NotStarted(StartError::passing("text file busy"))));
    bench.wait_until(at(5));
    assert_eq!(bench.orders(), ["run 1.0.1", "run 1.0.2"]);
    bench.observe(0, Observation::Ended(End::NotStarted(StartError::permanent("é".repeat(10_000)))));
    assert_eq!(bench.progress(), Progress::Failed(Failure::StartError));
}

#[test]
fn a_crash_neither_resets_the_count_nor_shortens_the_delay() {
    let mut bench = Bench::running(JobKind::Service, group(1, policy(1, RestartMode::Fail)));
    bench.exit(0, 1);
    bench.crash(at(3), false);
    assert_eq!(bench.orders(), NOTHING);
    bench.wait_until(at(5));
    bench.crash(at(6), false);
    assert_eq!(bench.orders(), ["run 1.0.2", "run 1.0.2"]);
    bench.exit(0, 1);
    assert_eq!(bench.progress(), Progress::Failed(Failure::Exit(1)));
}

#[test]
fn after_a_reboot_no_launch_is_repeated_and_restarts_wait_for_the_cluster() {
    let (mut bench, spec) = (Bench::new(), spec(1, JobKind::Service, group(1, policy(1, RestartMode::Fail))));
    bench.assign(1, &spec, None);
    bench.crash(at(1), true);
    bench.crash(at(2), false);
    bench.observe(0, Observation::Ended(End::Vanished(Loss::Reboot)));
    bench.wait_until(at(100));
    assert_eq!(bench.orders(), ["run 1.0.1", "adopt 1.0.1", "adopt 1.0.1"]);
    bench.assign(1, &spec, None);
    assert_eq!(bench.orders(), ["run 1.0.2"]);
}

#[test]
fn an_update_in_place_changes_the_policy_under_a_running_task() {
    let mut bench = Bench::running(JobKind::Service, group(1, policy(0, RestartMode::Fail)));
    bench.assign(1, &spec(2, JobKind::Service, group(1, policy(1, RestartMode::Fail))), None);
    bench.crash(at(1), false);
    bench.exit(0, 1);
    bench.wait_until(at(10));
    assert_eq!(bench.orders(), ["adopt 1.0.1", "run 1.0.2"]);
}
