//! Which allocations are evicted, and what the ledger makes of that.

use drover_model::job::{JobKind, Network, Port};
use drover_model::{AllocId, Outcome, Preemptors, SchedulerConfig, SlotState, StopReason};

use super::*;

fn allow_preemption(ledger: &mut Ledger, service: bool) {
    let preemption = Preemptors { service, ..SchedulerConfig::INITIAL.preemption };
    let config = SchedulerConfig { preemption, ..SchedulerConfig::INITIAL };
    send(ledger, OperatorCommand::ConfigureScheduler { config, expect: None });
}

fn preempting_cluster(nodes: usize) -> Ledger {
    let mut ledger = cluster(nodes);
    allow_preemption(&mut ledger, true);
    ledger
}

fn run(ledger: &mut Ledger, count: u32, size: u64, priority: u8) -> Incarnation {
    let job = add_job(ledger, count, size, |job| job.priority = priority);
    settle(ledger, job);
    job
}

/// How many allocations of each job have been evicted, and have not exited.
fn evicted(ledger: &Ledger, jobs: &[Incarnation]) -> Vec<usize> {
    let count = |&job| ledger.unreleased(job).filter(|alloc| alloc.stop == Some(StopReason::Preempted)).count();
    jobs.iter().map(count).collect()
}

fn only_alloc(ledger: &Ledger, job: Incarnation) -> AllocId {
    ledger.unreleased(job).next().unwrap().id
}

fn is_assigned(ledger: &Ledger, id: AllocId) -> bool {
    ledger.assignments(ledger.alloc(id).unwrap().node).allocs.iter().any(|assignment| assignment.id == id)
}

#[test]
fn the_victims_are_the_lowest_then_the_fewest_then_the_smallest() {
    // Each tenant is a size and a priority.
    for (tenants, size, expected) in [
        (&[(500, 40), (500, 41)][..], 500, &[1, 0][..]),
        (&[(500, 40), (500, 41)], 600, &[0, 0]),
        (&[(600, 30), (200, 20), (200, 20)], 400, &[0, 1, 1]),
        (&[(100, 20), (100, 20), (200, 20), (600, 20)], 200, &[0, 0, 1, 0]),
        (&[(100, 10), (400, 20), (500, 30)], 400, &[0, 1, 0]),
        (&[(100, 20), (100, 20), (100, 20), (350, 20), (350, 20)], 700, &[0, 0, 0, 1, 1]),
        (&[(100, 20), (500, 20)], 500, &[1, 0]),
    ] {
        let mut ledger = preempting_cluster(1);
        let jobs: Vec<_> = tenants.iter().map(|&(size, priority)| run(&mut ledger, 1, size, priority)).collect();
        run(&mut ledger, 1, size, 50);
        assert_eq!(evicted(&ledger, &jobs), expected, "{size} among {tenants:?}");
    }
}

#[test]
fn free_room_goes_first_and_then_the_node_where_it_does_least_harm() {
    let mut ledger = preempting_cluster(4);
    let jobs = [30, 10, 20].map(|priority| run(&mut ledger, 1, 1000, priority));
    run(&mut ledger, 3, 1000, 90);
    assert_eq!(evicted(&ledger, &jobs), [0, 1, 1]);
}

#[test]
fn evictions_keep_to_max_parallel_where_they_can() {
    let mut ledger = preempting_cluster(6);
    let jobs = [1, 2].map(|max_parallel| {
        let job = add_job(&mut ledger, 3, 1000, |job| {
            (job.priority, job.groups[0].migrate.max_parallel) = (20, max_parallel);
        });
        settle(&mut ledger, job);
        job
    });
    run(&mut ledger, 2, 1000, 50);
    run(&mut ledger, 1, 1000, 50);
    assert_eq!(evicted(&ledger, &jobs), [1, 2]);
    run(&mut ledger, 3, 1000, 50);
    assert_eq!(evicted(&ledger, &jobs), [3, 3]);
}

#[test]
fn one_large_victim_makes_room_for_several_in_one_plan_or_more() {
    let mut ledger = preempting_cluster(2);
    let low = run(&mut ledger, 2, 1000, 20);
    run(&mut ledger, 3, 250, 50);
    run(&mut ledger, 1, 250, 50);
    assert_eq!(evicted(&ledger, &[low]), [1]);
}

#[test]
fn a_port_stays_taken_from_the_eviction_until_the_preemptor_has_it() {
    let mut ledger = preempting_cluster(1);
    let with_port = |ledger: &mut Ledger, size, priority| {
        let ports = vec![Port { label: "web".into(), fixed: Some(80), ..Port::default() }];
        let networks = vec![Network { ports, ..Network::default() }];
        let job = add_job(ledger, 1, size, |job| (job.priority, job.groups[0].networks) = (priority, networks));
        settle(ledger, job);
        job
    };
    let (holder, bulk) = (with_port(&mut ledger, 10, 30), run(&mut ledger, 1, 900, 20));
    let high = with_port(&mut ledger, 500, 50);
    let (preemptor, victim) = (only_alloc(&ledger, high), only_alloc(&ledger, holder));
    assert_eq!(evicted(&ledger, &[holder, bulk]), [1, 1]);
    assert_eq!(ledger.alloc(victim).unwrap().preempted_by(), Some(preemptor));

    halt_unwanted(&mut ledger, holder);
    assert_eq!(ledger.alloc(victim).unwrap().outcome, Some(Outcome::Interrupted));
    assert_eq!(ledger.slots(holder).next().unwrap().state, SlotState::Vacant);
    settle(&mut ledger, holder);
    assert!(ledger.unreleased(holder).next().is_none() && !is_assigned(&ledger, preemptor));

    halt_unwanted(&mut ledger, bulk);
    assert!(is_assigned(&ledger, preemptor));
}

#[test]
fn the_ledger_refuses_an_eviction_that_is_not_allowed_and_drops_one_that_is_not_needed() {
    let refused = Effect::Plan(PlanResult::Partial { refused: 1 });
    let mut ledger = preempting_cluster(1);
    let jobs = [(250, 20), (250, 30), (500, 45)].map(|(size, priority)| run(&mut ledger, 1, size, priority));
    let allocs = jobs.map(|job| only_alloc(&ledger, job));
    let high = add_job(&mut ledger, 1, 250, |_| {});
    let displacing = |ledger: &Ledger, allocs: &[AllocId]| {
        let mut plan = plan(ledger, &[high], 1).remove(0);
        plan.groups[0].place[0].displaces = allocs.to_vec();
        Command::Plan(plan)
    };
    let too_high = displacing(&ledger, &allocs[2..]);
    assert_eq!(send(&mut ledger, too_high), refused);

    let too_late = displacing(&ledger, &allocs[..1]);
    allow_preemption(&mut ledger, false);
    assert_eq!(send(&mut ledger, too_late), refused);

    allow_preemption(&mut ledger, true);
    let too_many = displacing(&ledger, &allocs[..2]);
    assert_eq!(send(&mut ledger, too_many), Effect::Plan(PlanResult::Settled));
    assert_eq!(evicted(&ledger, &jobs), [1, 0, 0]);
}

#[test]
fn a_preview_names_the_victims_of_a_type_of_job_that_may_preempt() {
    let mut ledger = preempting_cluster(1);
    let low = run(&mut ledger, 1, 1000, 20);
    let mut spec = Job::clone(ledger.spec(ledger.job(low).unwrap().version.spec).unwrap());
    (spec.id, spec.priority) = ("high".into(), 50);
    let victims =
        |spec: &Job| Vec::from_iter(crate::preview(&ledger, spec, NOW).groups[0].victims.iter().map(|it| it.alloc));
    assert_eq!(victims(&spec), [only_alloc(&ledger, low)]);
    assert_eq!(victims(&Job { kind: JobKind::Batch, ..spec }), []);
}
