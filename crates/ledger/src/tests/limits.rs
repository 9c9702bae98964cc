//! Limits that only a long time or a large cluster would reach.

use drover_model::access::{AccessCommand, Digest, TokenKind};
use drover_model::job::{JobKind, Network, Parameterized, Periodic, Port, ReschedulePolicy};
use drover_model::{AllocId, DispatchInput, Failure, Incarnation, Lack, Query};

use super::waiting::edited;
use super::*;

#[test]
fn a_node_that_is_down_is_purged_after_a_day() {
    let mut bench = Bench::new(0);
    bench.send(LeaderCommand::MarkSilent(vec![NODE])).unwrap();
    let is_known = [Span::minutes(24 * 60 - 1), Span::minutes(2)].map(|wait| {
        bench.now = bench.now + wait;
        bench.sweep_until_done(Retention::default());
        bench.ledger.node(NODE).is_some()
    });
    assert_eq!(is_known, [true, false]);
}

#[test]
fn a_change_that_is_not_measured_weighs_what_it_would_if_it_were() {
    use drover_model::{Allocation, Change, Record, Slot, SlotKey, codec};
    let mut bench = Bench::new(1);
    bench.submit(bench.plan(&[0]));
    let placed = Allocation::clone(bench.ledger.tables.allocs.values().next().unwrap());
    let slot = SlotKey { group: "g".repeat(128).into(), ..placed.slot.clone() };
    let allocs = (0..1000).map(|ports| Allocation {
        slot: slot.clone(),
        ports: vec![u16::MAX; ports],
        previous: Some(placed.id),
        ..placed.clone()
    });
    let records = allocs.map(|alloc| Record::Alloc(alloc.into()));
    for change in records.chain([Record::Slot(Slot::filled(slot.clone(), placed.id).into())]).map(Change::Put) {
        assert_eq!(change.weight(), (codec::size(&change) / Change::USUAL_BYTES).max(1));
    }
}

#[test]
fn an_expired_token_is_forgotten_after_an_hour_when_another_is_made() {
    let mut bench = Bench::new(0);
    let mut make_after = |number: u8, wait: Span| {
        bench.now = bench.now + wait;
        let (digest, kind, lifetime) = (Digest([number; 32]), TokenKind::Management, Some(Span::minutes(1)));
        let create = AccessCommand::CreateToken { digest, name: String::new(), kind, lifetime };
        bench.send(OperatorCommand::Access(create)).unwrap();
        bench.ledger.token_with(&Digest([0; 32])).is_some()
    };
    let has_first = [make_after(0, Span(0)), make_after(1, Span::minutes(60)), make_after(2, Span::minutes(2))];
    assert_eq!(has_first, [true, true, false]);
}

#[test]
fn a_blocked_job_is_told_of_five_holders_of_its_port() {
    let mut bench = Bench::new(0);
    let port = Port { label: "http".into(), fixed: Some(80), ..Port::default() };
    let network = Network { ports: vec![port], ..Network::default() };
    let with_port = |id: &str| edited(id, |job| job.groups[0].networks = vec![network.clone()]);
    for number in 1..=6 {
        let (node, id) = (NodeId(Uuid::from_u128(number)), format!("holder-{number}"));
        bench.send(registration(node, Index(0))).unwrap();
        bench.send(with_port(&id)).unwrap();
        let place = vec![Placement { index: 0, node, ports: vec![80], hardware: None, displaces: Vec::new() }];
        bench.plan_for(&id, GroupPlan { place, ..GroupPlan::default() });
    }
    bench.send(with_port("late")).unwrap();
    let exhausted = [(Lack::StaticPort { label: "http".into(), port: 80 }, 6)].into();
    bench.block("late", Unplaced { exhausted, ..Unplaced::default() });
    let found = bench.ledger.read(&Query::Why(JobKey::new("default", "late"))).circumstances.unwrap();
    assert_eq!(found.taken_ports.len(), 5);
}

#[test]
fn a_page_of_a_scan_has_at_most_a_hundred() {
    let mut bench = Bench::new(0);
    (1..=101).for_each(|number| _ = bench.send(registration(NodeId(Uuid::from_u128(number)), Index(0))).unwrap());
    assert_eq!(bench.scan(drover_model::Sought::Nodes(None), "", 0, 1000).nodes.len(), 100);
}

#[test]
fn two_million_children_may_wait_their_turn() {
    let mut bench = Bench::new(0);
    let one_at_a_time = Parameterized { max_concurrent: Some(1), ..Parameterized::default() };
    bench.send(edited("parent", |job| (job.kind, job.parameterized) = (JobKind::Batch, Some(one_at_a_time)))).unwrap();
    let job = JobKey::new("default", "parent");
    let dispatch = OperatorCommand::Dispatch { job: job.clone(), input: DispatchInput::default() };
    bench.send(dispatch.clone()).unwrap();
    // Only their number is looked at, and real ones would take minutes to make.
    bench.ledger.indexes.children.get_mut(&job).unwrap().held = (1..2_000_000).map(|n| Incarnation(n << 32)).collect();
    bench.send(dispatch.clone()).unwrap();
    assert!(matches!(bench.send(dispatch), Err(Refusal::Conflict(why)) if why.contains("2000000 children waiting")));
}

impl Bench {
    /// Fills the one slot of `web`, and has the allocation fail before it starts a task.
    fn fail_once(&mut self) -> AllocId {
        self.submit(self.plan(&[0]));
        let (id, progress) = (self.ledger.assignments(NODE).allocs[0].id, Progress::Failed(Failure::StartError));
        let reports = vec![AllocReport { id, sequence: 1, progress, tasks: Vec::new(), services: None }];
        self.send(NodeCommand::Report { node: NODE, reports }).unwrap();
        self.now = self.now + Span::minutes(1);
        self.sweep_until_done(Retention::default());
        id
    }

    fn with_retries(attempts: u32) -> Self {
        let mut bench = Self::new(0);
        let (delay, interval, unlimited) = (Span::seconds(5), Span::hours(1), attempts == 0);
        let policy = ReschedulePolicy { attempts, interval, delay, max_delay: delay, unlimited, ..Default::default() };
        let edit = |job: &mut Job| (job.groups[0].reschedule, job.groups[0].ephemeral_disk.sticky) = (policy, true);
        bench.send(edited("web", edit)).unwrap();
        bench
    }
}

#[test]
fn a_slot_keeps_the_retries_that_count_and_at_least_the_last_five() {
    for (attempts, kept) in [(0, 5), (8, 8)] {
        let mut bench = Bench::with_retries(attempts);
        let failed = Vec::from_iter((0..9).map(|_| bench.fail_once()));
        let slot = bench.ledger.slots(bench.ledger.job_named(&key()).unwrap().incarnation).next().unwrap();
        assert_eq!(Vec::from_iter(slot.retries.iter().map(|retry| retry.failed)), failed[8 - kept..8]);
    }
}

#[test]
fn a_disk_is_looked_for_through_four_predecessors_that_never_ran() {
    let mut bench = Bench::with_retries(0);
    let failed = Vec::from_iter((0..6).map(|_| bench.fail_once()));
    bench.submit(bench.plan(&[0]));
    assert_eq!(bench.ledger.assignments(NODE).allocs[0].predecessors, [5, 4, 3, 2].map(|n| failed[n]));
}

#[test]
fn a_periodic_job_launches_nothing_while_ten_thousand_children_are_pending() {
    let mut bench = Bench::new(0);
    let periodic = Periodic { crons: vec!["@daily".into()], time_zone: "UTC".into(), ..Periodic::default() };
    bench.send(edited("cron", |job| (job.kind, job.periodic) = (JobKind::Batch, Some(periodic.clone())))).unwrap();
    let launch = |_| {
        bench.now = bench.now + Span::seconds(1);
        bench.send(OperatorCommand::ForceLaunch { job: JobKey::new("default", "cron") })
    };
    assert_eq!((0..10_001).map(launch).filter(Result::is_ok).count(), 10_000);
}
