use super::*;

#[test]
fn tasks_start_in_the_order_of_their_hooks_and_sidecars_go_last() {
    let parts = ["poststop", "poststart", "main", "prestart", "prestart-sidecar"];
    let mut bench = Bench::assigned(JobKind::Batch, cast(&parts));
    assert_eq!(bench.orders(), ["run 1.3.1", "run 1.4.1"]);
    bench.start(3);
    bench.exit(3, 0);
    assert_eq!(bench.orders(), NOTHING, "the sidecar has not started");
    bench.start(4);
    assert_eq!(bench.orders(), ["run 1.2.1"]);
    bench.start(2);
    assert_eq!(bench.orders(), ["run 1.1.1"]);
    bench.exit(2, 0);
    assert_eq!(bench.orders(), NOTHING, "the poststart task has work left");
    bench.exit(1, 0);
    assert_eq!(bench.orders(), ["stop 1.4.1"]);
    bench.exit_signalled(4);
    assert_eq!((bench.orders(), bench.progress()), (vec!["run 1.0.1".into()], Progress::Running));
    bench.exit(0, 0);
    assert_eq!(bench.progress(), Progress::Succeeded);
    assert!(bench.events(4).contains(&"Main Tasks Dead"));
}

#[test]
fn exit_zero_ends_a_hook_of_a_service_and_restarts_a_sidecar_of_a_batch() {
    let mut bench = Bench::assigned(JobKind::Service, cast(&["main", "poststart"]));
    bench.start(0);
    bench.exit(1, 0);
    bench.wait_until(at(100));
    assert_eq!((bench.orders(), bench.progress()), (vec!["run 1.0.1".into(), "run 1.1.1".into()], Progress::Running));

    let mut group = cast(&["prestart-sidecar", "main"]);
    group.tasks[0].restart = policy(1, RestartMode::Fail);
    let mut bench = Bench::running(JobKind::Batch, group);
    bench.exit(0, 0);
    bench.wait_until(at(10));
    assert_eq!(bench.orders(), ["run 1.0.2"]);
}

#[test]
fn a_failed_prestart_task_keeps_the_main_one_from_starting_and_is_cleaned_up_after() {
    let mut bench = Bench::assigned(JobKind::Service, cast(&["prestart", "main", "poststop"]));
    bench.exit(0, 3);
    assert_eq!(bench.orders(), ["run 1.0.1", "run 1.2.1"]);
    bench.exit(2, 4);
    assert_eq!(bench.progress(), Progress::Failed(Failure::Exit(3)));
}

#[test]
fn the_end_of_the_leader_stops_the_rest_and_is_the_result() {
    let mut bench = Bench::running(JobKind::Batch, cast(&["main", "leader"]));
    bench.exit(1, 0);
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
    bench.exit_signalled(0);
    assert_eq!(bench.progress(), Progress::Succeeded);
    assert!(bench.events(0).contains(&"Leader Task Dead"));
}

#[test]
fn a_drain_stops_each_in_turn_and_no_poststop_task_makes_that_a_success_or_a_failure() {
    for code in [0, 1] {
        let mut bench = Bench::assigned(JobKind::Batch, cast(&["prestart-sidecar", "main", "leader", "poststop"]));
        (0..3).for_each(|task| bench.start(task));
        bench.take();
        bench.drain();
        for task in [2, 1, 0] {
            assert_eq!(bench.orders(), [format!("stop 1.{task}.1")]);
            bench.exit_signalled(task);
        }
        bench.exit(3, code);
        assert_eq!(bench.progress(), Progress::Halted);
    }
}

#[test]
fn a_poststop_task_is_skipped_if_nothing_ran_and_can_not_stay_for_ever() {
    let spec = spec(1, JobKind::Service, cast(&["main", "poststop"]));
    let mut bench = Bench::new();
    bench.assign(1, &spec, Some(StopReason::JobStopped));
    assert_eq!((bench.orders(), bench.progress()), (vec![], Progress::Halted));

    let mut bench = Bench::new();
    bench.assign(1, &spec, None);
    bench.drain();
    bench.exit_signalled(0);
    bench.take();
    bench.wait_until(at(3599));
    assert_eq!(bench.orders(), NOTHING);
    bench.wait_until(at(3600));
    assert_eq!(bench.orders(), ["stop 1.1.1"]);
}

fn lingering() -> Group {
    let mut group = Group { shutdown_delay: Span::seconds(10), ..cast(&["main"]) };
    group.tasks[0].shutdown_delay = Span::seconds(5);
    group
}

#[test]
fn services_are_withdrawn_and_then_both_delays_pass_whatever_becomes_of_the_client() {
    let mut bench = Bench::running(JobKind::Service, lingering());
    let serving = |bench: &Bench| bench.node.view(id(1)).map(|view| (view.serving, view.tasks[0].serving));
    assert_eq!(serving(&bench), Some((true, true)));
    bench.drain();
    assert_eq!(serving(&bench), Some((false, false)));
    bench.crash(at(3), false);
    bench.wait_until(at(14));
    assert_eq!(bench.orders(), ["adopt 1.0.1"]);
    bench.wait_until(at(15));
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
}

#[test]
fn an_operator_or_a_deadline_cuts_a_delay_short() {
    for hurried_at in [2, 12] {
        let mut bench = Bench::running(JobKind::Service, lingering());
        bench.drain();
        bench.wait_until(at(hurried_at));
        let View { assignment, spec, .. } = bench.node.view(id(1)).unwrap();
        let set = bench.set(false, vec![Assignment { no_shutdown_delay: true, ..assignment }], &spec);
        bench.handle(set);
        assert_eq!(bench.orders(), ["stop 1.0.1"]);
    }
    let mut bench = Bench::running(JobKind::Batch, Group { max_run_duration: Some(Span::seconds(4)), ..lingering() });
    bench.drain();
    bench.wait_until(at(4));
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
}

#[test]
fn an_end_is_not_reported_while_its_network_may_hold_ports() {
    let mut bench = Bench::running(JobKind::Batch, bridged(cast(&["main"])));
    bench.exit(0, 0);
    assert!(bench.take().contains(&Effect::Dismantle(id(1))));
    bench.crash(at(1), false);
    assert!(bench.take().contains(&Effect::Dismantle(id(1))));
    assert_eq!(bench.progress(), Progress::Running);
    bench.handle(Event::Dismantled(id(1)));
    assert_eq!(bench.progress(), Progress::Succeeded);
}
