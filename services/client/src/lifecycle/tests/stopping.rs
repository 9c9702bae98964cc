use super::*;

fn once(tasks: usize) -> Group {
    group(tasks, policy(0, RestartMode::Fail))
}

fn drain(bench: &mut Bench) {
    bench.assign(1, &spec(1, JobKind::Batch, once(1)), Some(StopReason::Drained));
}

fn limited(group: Group, seconds: u64) -> Group {
    Group { max_run_duration: Some(Span::seconds(seconds)), ..group }
}

#[test]
fn a_signalled_task_is_halted_even_if_it_exits_zero() {
    let mut bench = Bench::running(JobKind::Batch, once(1));
    drain(&mut bench);
    assert_eq!((bench.orders(), bench.progress()), (vec!["stop 1.0.1".into()], Progress::Running));
    bench.exit_signalled(0);
    assert_eq!(bench.progress(), Progress::Halted);
    assert_eq!(bench.events(0), ["Received", "Started", "Killing", "Terminated", "Killed"]);
}

#[test]
fn a_task_that_had_already_exited_keeps_its_own_result() {
    for (attempts, code, expected) in
        [(0, 0, Progress::Succeeded), (0, 7, Progress::Failed(Failure::Exit(7))), (1, 7, Progress::Halted)]
    {
        let mut bench = Bench::running(JobKind::Batch, group(1, policy(attempts, RestartMode::Fail)));
        drain(&mut bench);
        bench.exit(0, code);
        assert_eq!(bench.progress(), expected);
    }
}

#[test]
fn a_stop_outlasts_a_crash_and_an_unbegun_attempt_is_cancelled() {
    let mut bench = Bench::new();
    bench.assign(1, &spec(1, JobKind::Batch, once(1)), None);
    drain(&mut bench);
    bench.crash(at(1), false);
    bench.observe(0, Observation::Ended(End::Cancelled));
    assert_eq!(bench.orders(), ["run 1.0.1", "stop 1.0.1", "stop 1.0.1"]);
    assert_eq!(bench.progress(), Progress::Halted);
}

#[test]
fn a_stop_uses_the_latest_kill_settings() {
    let (mut bench, mut updated) = (Bench::running(JobKind::Service, once(1)), once(1));
    (updated.tasks[0].kill_signal, updated.tasks[0].kill_timeout) = (Some("SIGHUP".into()), Span::seconds(9));
    bench.assign(1, &spec(2, JobKind::Service, updated), Some(StopReason::JobStopped));
    let kill = Kill { signal: Some("SIGHUP".into()), timeout: Span::seconds(9) };
    assert_eq!(bench.take()[0], Effect::Stop(bench.attempt(0), kill));
}

#[test]
fn a_task_that_fails_for_good_stops_its_siblings_and_one_that_succeeds_does_not() {
    let mut bench = Bench::running(JobKind::Batch, once(3));
    bench.exit(0, 0);
    assert_eq!(bench.orders(), NOTHING);
    bench.exit(1, 3);
    assert_eq!((bench.orders(), bench.progress()), (vec!["stop 1.2.1".into()], Progress::Running));
    bench.exit_signalled(2);
    assert_eq!(bench.progress(), Progress::Failed(Failure::Exit(3)));
    assert!(bench.events(2).contains(&"Sibling Task Failed"));
}

#[test]
fn tasks_halted_while_the_client_was_down_are_not_restarted() {
    let mut bench = Bench::running(JobKind::Service, group(2, policy(9, RestartMode::Delay)));
    bench.exit(1, 1);
    bench.crash(at(1), false);
    bench.exit_signalled(0);
    assert_eq!(bench.progress(), Progress::Halted);
}

#[test]
fn max_run_duration_counts_across_restarts() {
    let mut bench = Bench::running(JobKind::Batch, limited(group(1, policy(9, RestartMode::Fail)), 20));
    bench.wait_until(at(10));
    bench.exit(0, 1);
    bench.wait_until(at(19));
    assert_eq!(bench.orders(), ["run 1.0.2"]);
    bench.wait_until(at(20));
    assert_eq!(bench.orders(), ["stop 1.0.2"]);
    bench.exit_signalled(0);
    assert_eq!(bench.progress(), Progress::Failed(Failure::Timeout));
}

#[test]
fn max_run_duration_ends_a_task_that_waits_to_restart() {
    let mut bench = Bench::running(JobKind::Batch, limited(group(1, policy(0, RestartMode::Delay)), 20));
    bench.exit(0, 1);
    bench.wait_until(at(20));
    assert_eq!(bench.progress(), Progress::Failed(Failure::Timeout));
}

#[test]
fn max_run_duration_goes_by_the_recorded_times_when_the_client_was_down() {
    for (signalled_at, exited_at, expected) in [
        (None, 19, Progress::Succeeded),
        (None, 21, Progress::Failed(Failure::Timeout)),
        (Some(19), 21, Progress::Halted),
    ] {
        let mut bench = Bench::running(JobKind::Batch, limited(once(1), 20));
        bench.crash(at(100), false);
        bench.end(0, Exit { signalled_at: signalled_at.map(at), ..exit(at(0), at(exited_at), 0) });
        assert_eq!(bench.progress(), expected);
    }
}

#[test]
fn max_run_duration_can_be_changed_in_place() {
    let mut bench = Bench::running(JobKind::Batch, limited(once(1), 20));
    bench.assign(1, &spec(2, JobKind::Batch, limited(once(1), 40)), None);
    bench.wait_until(at(30));
    assert_eq!(bench.orders(), NOTHING);
    bench.assign(1, &spec(3, JobKind::Batch, limited(once(1), 25)), None);
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
}

#[test]
fn stop_on_client_after_counts_from_the_missed_heartbeat_even_across_a_crash() {
    let mut impatient = once(1);
    impatient.disconnect.stop_on_client_after = Some(Span::seconds(3));
    let mut bench = Bench::running(JobKind::Service, impatient);
    for second in (0..=50).step_by(5) {
        bench.wait_until(at(second));
        bench.handle(Event::Heartbeat { register: false, interval: Span::seconds(5) });
    }
    bench.connected = false;
    bench.crash(at(58), false);
    assert_eq!(bench.orders(), ["adopt 1.0.1"]);
    bench.wait_until(at(59));
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
}

#[test]
fn a_node_that_was_given_up_is_in_touch_again_only_once_it_has_registered() {
    for (registers, stops_at) in [(false, 59), (true, 64)] {
        let mut impatient = once(1);
        impatient.disconnect.stop_on_client_after = Some(Span::seconds(3));
        let mut bench = Bench::running(JobKind::Service, impatient);
        for second in (0..=55).step_by(5) {
            bench.wait_until(at(second));
            bench.connected = second < 55 || registers;
            bench.handle(Event::Heartbeat { register: second == 55, interval: Span::seconds(5) });
        }
        bench.connected = false;
        bench.wait_until(at(stops_at - 1));
        assert_eq!(bench.orders(), [""; 0]);
        bench.wait_until(at(stops_at));
        assert_eq!(bench.orders(), ["stop 1.0.1"]);
    }
}

#[test]
fn a_sticky_disk_outlasts_the_count_of_finished_allocations_for_an_hour() {
    let mut sticky = group(1, policy(0, RestartMode::Fail));
    sticky.ephemeral_disk.sticky = true;
    let (mut bench, spec) = (Bench::new(), spec(1, JobKind::Service, sticky));
    let discarded = |bench: &mut Bench, alloc| bench.take().contains(&Effect::Discard(id(alloc)));
    bench.assign(1, &spec, Some(StopReason::Drained));
    (2..=6).for_each(|alloc| bench.assign(alloc, &spec, Some(StopReason::JobStopped)));
    assert!(bench.effects.contains(&Effect::Discard(id(2))) && !discarded(&mut bench, 1));
    bench.handle(Event::Collect(Collect::Spare(1)));
    bench.assign(7, &spec, Some(StopReason::JobStopped));
    assert!(!discarded(&mut bench, 1));
    bench.now = at(3600);
    bench.step();
    assert!(discarded(&mut bench, 1));
}
