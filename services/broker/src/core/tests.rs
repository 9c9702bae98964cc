use std::sync::Arc;

use drover_model::job::JobKind;
use drover_model::{
    Change, EvalId, EvalStatus, Evaluation, Growth, Incarnation, Index, JobKey, Lack, NodeId, Record, RequestId,
    Resources, Room, Span, Stamp, Timestamp, Trigger, Unplaced,
};

use super::*;

const NONE: [u64; 0] = [];

/// A tracker and its queue, given changes one index apart.
struct Broker {
    tracker: Tracker,
    queue: LeaseQueue,
    index: Index,
    now: Timestamp,
    leases: Vec<Lease>,
}

fn cpu(cpu_mhz: u64) -> Resources {
    Resources { cpu_mhz, ..Resources::default() }
}

impl Broker {
    fn new() -> Self {
        let (tracker, queue) = (Tracker::default(), LeaseQueue::new(Span::seconds(10)));
        Self { tracker, queue, index: Index(0), now: Timestamp(0), leases: Vec::new() }
    }

    fn observe(&mut self, change: &Change) {
        self.index = self.index.next();
        self.tracker.observe(self.index, change);
    }

    /// A job's evaluation is as old as its number.
    fn eval(&mut self, job: u64, status: EvalStatus, edit: impl FnOnce(&mut Evaluation)) {
        let mut eval = Evaluation {
            id: EvalId::MIN,
            request: RequestId::MIN,
            job: Incarnation(job),
            key: JobKey::new("default", "job"),
            kind: JobKind::Batch,
            priority: 50,
            trigger: Trigger::JobRegistered,
            status,
            deployment: None,
            previous: None,
            blocked: None,
            unplaced: Arc::default(),
            planned: self.index,
            stamp: Stamp { created: Index(job), modified: self.index.next(), ..Stamp::default() },
        };
        edit(&mut eval);
        self.observe(&Change::Put(Record::Eval(Arc::new(eval))));
    }

    fn set(&mut self, job: u64, status: EvalStatus) {
        self.eval(job, status, |_| {});
    }

    fn block(&mut self, job: u64, shape: u64, need: u64) {
        let unplaced = Unplaced { count: 1, need: cpu(need), wakes_on: cpu(need), shape, ..Unplaced::default() };
        self.eval(job, EvalStatus::Blocked, |eval| eval.unplaced = [unplaced].into());
    }

    fn room(&mut self, free: u64, growth: Growth) {
        self.observe(&Change::Room(Room { node: NodeId::MIN, free: Some(cpu(free)), growth }));
    }

    fn lease(&mut self) -> Vec<u64> {
        self.tracker.edits(self.now).into_iter().for_each(|edit| self.queue.edit(edit));
        let leases = self.queue.lease(usize::MAX, self.now);
        self.leases.extend(&leases);
        leases.iter().map(|lease| lease.job.0).collect()
    }

    fn release_all(&mut self, planned: Option<Index>) {
        self.leases.drain(..).for_each(|lease| self.queue.release(lease.release(planned), self.now));
    }

    fn wait(&mut self, span: Span) -> Vec<u64> {
        self.now = self.now + span;
        self.lease()
    }
}

#[test]
fn work_goes_by_priority_then_namespace_in_turn_then_age() {
    let mut broker = Broker::new();
    for (job, namespace, priority) in
        [(2, "a", 50), (1, "a", 50), (3, "a", 50), (4, "b", 50), (5, "b", 90), (6, "a", 1)]
    {
        broker
            .eval(job, EvalStatus::Pending, |eval| (eval.key.namespace, eval.priority) = (namespace.into(), priority));
    }
    assert_eq!(broker.lease(), [5, 1, 4, 2, 3, 6]);
}

#[test]
fn a_job_has_one_lease_even_if_its_work_ends_and_comes_back() {
    let mut broker = Broker::new();
    broker.set(1, EvalStatus::Pending);
    assert_eq!(broker.lease(), [1]);
    let planned = broker.index;
    broker.set(1, EvalStatus::Complete);
    assert_eq!(broker.lease(), NONE);
    broker.set(1, EvalStatus::Pending);
    assert_eq!(broker.lease(), NONE);
    broker.release_all(Some(planned));
    assert_eq!(broker.lease(), [1], "the new work is later than the plan, so it does not rest");
}

#[test]
fn a_lease_that_runs_out_passes_on_and_its_late_release_is_ignored() {
    let mut broker = Broker::new();
    broker.set(1, EvalStatus::Pending);
    assert_eq!(broker.lease(), [1]);
    let late = broker.leases[0];
    assert_eq!(broker.wait(Span::seconds(9)), NONE);
    assert_eq!(broker.wait(Span::seconds(1)), [1]);
    broker.queue.release(late.release(None), broker.now);
    assert_eq!(broker.lease(), NONE);
    broker.release_all(None);
    assert_eq!(broker.lease(), [1], "a scheduler that goes away hands its work on at once");
}

#[test]
fn work_that_a_plan_did_not_end_comes_back_ever_more_slowly() {
    let mut broker = Broker::new();
    broker.set(1, EvalStatus::Pending);
    assert_eq!(broker.lease(), [1]);
    for rest in [100, 200, 400] {
        broker.release_all(Some(broker.index));
        assert_eq!(broker.wait(Span::millis(rest - 1)), NONE);
        assert_eq!(broker.wait(Span::millis(1)), [1]);
    }
}

#[test]
fn a_delayed_evaluation_waits_for_its_time() {
    let mut broker = Broker::new();
    broker.set(1, EvalStatus::Delayed(Timestamp::from_unix_seconds(5)));
    assert_eq!(broker.wait(Span::seconds(4)), NONE);
    assert_eq!(broker.tracker.next_due(), Timestamp::from_unix_seconds(5));
    assert_eq!(broker.wait(Span::seconds(1)), [1]);
}

#[test]
fn freed_room_wakes_only_as_many_as_could_use_it() {
    let mut broker = Broker::new();
    (1..=1000).for_each(|job| broker.block(job, 7, 100));
    broker.room(99, Growth::Freed);
    assert_eq!(broker.lease(), NONE);
    broker.room(250, Growth::Freed);
    assert_eq!(broker.lease(), [1, 2]);
    broker.room(50, Growth::None);
    (1..=2).for_each(|job| broker.set(job, EvalStatus::Complete));
    assert_eq!(broker.lease(), NONE);
}

#[test]
fn room_that_one_shape_cannot_use_passes_to_the_next_shape_and_not_down_the_line() {
    let mut broker = Broker::new();
    (1..=3).for_each(|job| broker.block(job, 7, 100));
    broker.block(4, 8, 100);
    broker.room(100, Growth::Freed);
    assert_eq!(broker.lease(), [1]);
    broker.block(1, 7, 100);
    assert_eq!(broker.lease(), [4]);
}

#[test]
fn work_that_was_planned_before_the_room_appeared_is_woken_at_once() {
    let mut broker = Broker::new();
    broker.room(100, Growth::Freed);
    assert_eq!(broker.lease(), NONE);
    let unplaced = Unplaced { count: 1, wakes_on: cpu(100), ..Unplaced::default() };
    broker.eval(1, EvalStatus::Blocked, |eval| (eval.unplaced, eval.planned) = ([unplaced].into(), Index(0)));
    assert_eq!(broker.lease(), [1]);
}

#[test]
fn work_that_a_scheduler_wrongly_called_blocked_is_tried_again() {
    let mut broker = Broker::new();
    broker.room(100, Growth::Freed);
    broker.block(1, 7, 100);
    assert_eq!(broker.wait(Span::seconds(59)), NONE);
    assert_eq!(broker.wait(Span::seconds(1)), [1]);
}

#[test]
fn room_on_a_node_that_its_constraints_rule_out_wakes_nothing_unless_the_node_changed() {
    let mut broker = Broker::new();
    let unplaced = Unplaced { count: 1, only_on: Some(vec![NodeId::MAX]), ..Unplaced::default() };
    broker.eval(1, EvalStatus::Blocked, |eval| eval.unplaced = [unplaced].into());
    broker.room(100, Growth::Freed);
    assert_eq!(broker.lease(), NONE);
    broker.room(100, Growth::Opened);
    assert_eq!(broker.lease(), [1]);
}

#[test]
fn a_large_job_is_asked_to_claim_before_small_ones_get_the_room_and_not_again_if_it_cannot() {
    let mut broker = Broker::new();
    let large = Unplaced { count: 1, need: cpu(900), wakes_on: cpu(900), largest: cpu(1000), ..Unplaced::default() };
    broker.eval(1, EvalStatus::Blocked, |eval| eval.unplaced = [large.clone()].into());
    (2..=3).for_each(|job| broker.block(job, 7, 100));
    broker.room(100, Growth::Freed);
    assert_eq!(broker.lease(), [1]);
    broker.eval(1, EvalStatus::Blocked, |eval| eval.unplaced = [large.clone()].into());
    broker.release_all(None);
    assert_eq!(broker.lease(), [2]);
    broker.room(0, Growth::None);
    broker.set(2, EvalStatus::Complete);
    broker.room(100, Growth::Freed);
    assert_eq!(broker.lease(), [3]);
}

#[test]
fn a_job_that_gave_way_to_a_claim_answers_only_for_those_behind_it() {
    let mut broker = Broker::new();
    let yielded = Unplaced {
        count: 1,
        wakes_on: cpu(100),
        shape: 7,
        exhausted: [(Lack::Claimed, 1)].into(),
        ..Unplaced::default()
    };
    (1..=1000).for_each(|job| broker.block(job, 7, 100));
    broker.room(100, Growth::Freed);
    broker.eval(1001, EvalStatus::Blocked, |eval| eval.unplaced = [yielded.clone()].into());
    assert_eq!(broker.lease(), [1]);
    broker.eval(1, EvalStatus::Blocked, |eval| eval.unplaced = [yielded.clone()].into());
    assert_eq!(broker.lease(), NONE);
}

#[test]
fn jobs_that_wait_for_a_device_are_tried_one_after_another() {
    let mut broker = Broker::new();
    let exhausted = [(Lack::Device { name: "gpu".into(), count: 1 }, 1)].into();
    let unplaced = Unplaced { count: 1, wakes_on: cpu(1), exhausted, ..Unplaced::default() };
    (1..=100).for_each(|job| broker.eval(job, EvalStatus::Blocked, |eval| eval.unplaced = [unplaced.clone()].into()));
    broker.room(1000, Growth::Freed);
    assert_eq!(broker.lease(), [1]);
    broker.set(1, EvalStatus::Complete);
    assert_eq!(broker.lease(), [2]);
    broker.eval(2, EvalStatus::Blocked, |eval| eval.unplaced = [unplaced.clone()].into());
    assert_eq!(broker.lease(), NONE);
}
