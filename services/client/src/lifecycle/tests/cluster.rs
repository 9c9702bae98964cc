use super::super::node::MAX_REPORTS;
use super::super::session::RESEND_AFTER;
use super::*;

fn batch() -> Arc<Spec> {
    spec(1, JobKind::Batch, group(1, policy(0, RestartMode::Fail)))
}

fn running() -> Bench {
    Bench::running(JobKind::Batch, batch().job.groups[0].clone())
}

fn only_message(bench: &mut Bench) -> Message {
    let messages = bench.take().into_iter().filter_map(|effect| match effect {
        Effect::Register(message) | Effect::Report(message) => Some(message),
        _ => None,
    });
    let [message] = messages.collect::<Vec<_>>().try_into().unwrap();
    message
}

#[test]
fn only_a_complete_set_stops_what_it_omits() {
    let mut bench = running();
    for (complete, expected) in [(false, vec![]), (true, vec!["stop 1.0.1"])] {
        let set = bench.set(complete, Vec::new(), &batch());
        bench.handle(set);
        assert_eq!(bench.orders(), expected);
    }
}

#[test]
fn a_set_older_than_the_last_or_than_the_registration_is_ignored() {
    let mut bench = Bench::new();
    let empty = bench.set(true, Vec::new(), &batch());
    bench.assign(1, &batch(), None);
    bench.handle(empty);
    let late = bench.set(true, vec![assignment(2, &batch(), None)], &batch());
    bench.handle(Event::Heartbeat { register: true, interval: Span::seconds(5) });
    bench.handle(late);
    assert_eq!(bench.orders(), ["run 1.0.1"]);
}

#[test]
fn another_epoch_is_told_what_runs_and_stops_nothing_by_omission() {
    let mut bench = running();
    bench.cursor = Cursor { epoch: Epoch::MAX, index: Index(0) };
    let set = bench.set(true, Vec::new(), &batch());
    bench.handle(set);
    assert!(matches!(&bench.take()[..], [Effect::Register(message), Effect::Attend] if message.reports.len() == 1));
    let set = bench.set(true, Vec::new(), &batch());
    bench.handle(set);
    assert_eq!(bench.orders(), NOTHING);

    bench.assign(1, &batch(), None);
    let set = bench.set(true, Vec::new(), &batch());
    bench.handle(set);
    assert_eq!(bench.orders(), ["stop 1.0.1"]);
}

#[test]
fn a_restored_ledger_is_told_of_an_end_again() {
    let mut bench = running();
    bench.exit(0, 0);
    (bench.cursor.epoch, bench.ledger) = (Epoch::MAX, BTreeMap::new());
    bench.crash(at(1), false);
    bench.assign(1, &batch(), None);
    assert_eq!((bench.orders(), bench.progress()), (vec![], Progress::Succeeded));
}

#[test]
fn a_stop_of_an_allocation_never_seen_is_reported_as_halted() {
    for spec in [batch(), spec(1, JobKind::Batch, Group::default())] {
        let mut bench = Bench::new();
        bench.assign(1, &spec, Some(StopReason::ScaledDown));
        assert_eq!((bench.orders(), bench.progress()), (vec![], Progress::Halted));
    }
}

#[test]
fn a_set_from_before_an_end_brings_its_new_work_and_repeats_none() {
    let mut bench = Bench::new();
    let allocs = |numbers: std::ops::RangeInclusive<u128>| numbers.map(|n| assignment(n, &batch(), None)).collect();
    let (first, late) = (bench.set(false, allocs(1..=4), &batch()), bench.set(true, allocs(1..=5), &batch()));
    bench.handle(first);
    for (attempt, _) in bench.runs.clone().into_values() {
        bench.handle(Event::Observed(attempt, Observation::Ended(End::Exited(exit(at(0), at(0), 0)))));
    }
    bench.take();
    bench.handle(late);
    assert_eq!(bench.orders(), ["run 5.0.1"]);

    let fresh = bench.set(true, allocs(5..=5), &batch());
    bench.handle(fresh);
    assert_eq!(bench.take(), [Effect::Discard(id(1)), Effect::Discard(id(2))]);
}

#[test]
fn reports_wait_for_the_one_in_flight_and_are_resent_until_committed() {
    let mut bench = Bench::new();
    bench.connected = false;
    bench.assign(1, &batch(), None);
    bench.observe(0, Observation::Started(at(0)));
    let started = only_message(&mut bench);
    bench.exit(0, 0);
    assert_eq!(bench.take(), [Effect::Release(bench.attempt(0))]);

    bench.commit(started.clone());
    let ended = only_message(&mut bench);
    assert!(ended.reports[0].sequence > started.reports[0].sequence);
    bench.commit(started);
    bench.wait_until(at(0) + RESEND_AFTER);
    let again = only_message(&mut bench);
    assert_eq!(again.reports, ended.reports);
    bench.commit(again);
    assert_eq!(bench.node.next_wake(), None);
}

#[test]
fn a_registration_has_every_allocation_whose_end_is_not_committed() {
    let mut bench = running();
    bench.exit(0, 0);
    bench.connected = false;
    let count = MAX_REPORTS + 10;
    let stop = |n: usize| (n > 0).then_some(StopReason::JobStopped);
    let set = bench.set(false, (0..count).map(|n| assignment(n as u128 + 2, &batch(), stop(n))).collect(), &batch());
    bench.take();
    bench.handle(set);
    let report = only_message(&mut bench);
    assert_eq!(report.reports.len(), MAX_REPORTS);

    bench.handle(Event::Refused(report.id));
    let registration = only_message(&mut bench);
    assert_eq!(registration.reports.len(), count);
    bench.crash(at(1), false);
    assert_eq!(only_message(&mut bench).reports, registration.reports);
}

#[test]
fn an_overtaken_registration_is_drawn_up_afresh_at_once() {
    let mut bench = running();
    bench.connected = false;
    bench.crash(at(1), false);
    let first = only_message(&mut bench);
    bench.exit(0, 0);
    bench.handle(Event::Overtaken(first.id, Index(7)));
    let second = only_message(&mut bench);
    assert_eq!((second.after, second.reports[0].progress), (Index(7), Progress::Succeeded));
}
