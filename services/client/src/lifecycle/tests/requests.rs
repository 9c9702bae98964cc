use super::*;

fn restart(blame: Blame) -> Request {
    Request::Restart { tasks: Tasks::Named("t0".into()), blame, why: "asked".into() }
}

#[test]
fn a_restart_on_request_is_prompt_spends_nothing_and_leaves_the_others_alone() {
    let mut bench = Bench::running(JobKind::Batch, cast(&["main", "main"]));
    for number in 1..4 {
        bench.ask(restart(Blame::None));
        assert_eq!(bench.orders(), [format!("stop 1.0.{number}")]);
        bench.exit_signalled(0);
        assert_eq!(bench.orders(), [format!("run 1.0.{}", number + 1)]);
        bench.start(0);
    }
    let restarts: Vec<_> = bench.ledger[&id(1)].tasks.iter().map(|task| task.restarts).collect();
    assert_eq!((restarts, bench.progress()), (vec![3, 0], Progress::Running));
}

#[test]
fn a_restart_for_failing_checks_waits_out_the_delay_and_counts() {
    let mut bench = Bench::running(JobKind::Service, group(1, policy(1, RestartMode::Fail)));
    bench.ask(restart(Blame::Unhealthy));
    bench.crash(at(0), false);
    bench.exit_signalled(0);
    bench.ask(restart(Blame::Unhealthy));
    bench.wait_until(at(20));
    assert!((at(4)..=at(5)).contains(&bench.runs[&(id(1), 0)].1));
    bench.start(0);
    bench.ask(restart(Blame::Unhealthy));
    bench.exit_signalled(0);
    assert_eq!(bench.progress(), Progress::Failed(Failure::Unhealthy));
}

#[test]
fn a_stop_overrules_a_restart_that_is_under_way() {
    let mut bench = Bench::running(JobKind::Batch, cast(&["main"]));
    bench.ask(restart(Blame::Unhealthy));
    bench.drain();
    bench.ask(restart(Blame::None));
    bench.exit_signalled(0);
    assert_eq!((bench.orders(), bench.progress()), (vec!["stop 1.0.1".into()], Progress::Halted));
}

#[test]
fn starting_over_runs_the_prestart_task_again_once_the_rest_have_gone() {
    let mut bench = Bench::assigned(JobKind::Service, cast(&["prestart", "main", "poststop"]));
    bench.exit(0, 0);
    bench.start(1);
    bench.take();
    bench.ask(Request::StartOver { why: "asked".into() });
    assert_eq!(bench.orders(), ["stop 1.1.1"]);
    bench.exit_signalled(1);
    assert_eq!(bench.orders(), ["run 1.0.2"]);
    bench.exit(0, 0);
    assert_eq!(bench.orders(), ["run 1.1.2"]);
}

#[test]
fn an_aborted_task_fails_without_a_restart_whether_or_not_it_had_started() {
    for started in [true, false] {
        let mut bench = Bench::assigned(JobKind::Service, group(1, policy(5, RestartMode::Delay)));
        if started {
            bench.start(0);
        }
        bench.ask(Request::Abort { task: "t0".into(), why: "its template broke".into() });
        if started {
            bench.exit_signalled(0)
        } else {
            bench.observe(0, Observation::Ended(End::Cancelled))
        }
        assert_eq!(bench.progress(), Progress::Failed(Failure::Aborted));
    }
}

#[test]
fn a_signal_goes_only_to_tasks_that_run() {
    let mut bench = Bench::assigned(JobKind::Service, cast(&["main", "main"]));
    bench.start(1);
    bench.take();
    bench.ask(Request::Signal { tasks: Tasks::Running, signal: 1, why: "asked".into() });
    assert_eq!(bench.orders(), ["signal 1.1.1"]);
    assert_eq!(bench.events(1), ["Received", "Started", "Signaling"]);
}
