//! Where work goes. The simulator tests what the work is.

mod preemption;
mod preferences;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_ledger::{Ledger, Order};
use drover_model::job::{Constraint, Group, JobKind, Operator, Task};
use drover_model::{
    AllocReport, Command, DriverHealth, Effect, Epoch, Incarnation, Index, Job, LeaderCommand, NodeCommand, NodeId,
    NodeInfo, OperatorCommand, Plan, PlanResult, Progress, Refusal, RequestId, Resources, Timestamp,
};
use uuid::Uuid;

use crate::Planner;

const NOW: Timestamp = Timestamp(0);

fn send(ledger: &mut Ledger, command: impl Into<Command>) -> Effect {
    let (request, command) = (RequestId(Uuid::from_u128(ledger.index().0.into())), command.into());
    let findings = ledger.vet(&command, NOW).unwrap();
    ledger.apply(Order { request, digest: 0, command, findings }, NOW).reply.result.unwrap()
}

fn add_node(ledger: &mut Ledger, edit: impl FnOnce(&mut NodeInfo)) {
    let mut info = NodeInfo {
        drivers: [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into(),
        total: Resources { cpu_mhz: 1000, memory_mb: 1000, disk_mb: 1000 },
        ..NodeInfo::bare(NodeId(Uuid::from_u128(ledger.index().0.into())), "node".into())
    };
    edit(&mut info);
    send(ledger, NodeCommand::Register { info: Arc::new(info), reports: Vec::new(), after: Index(0) });
}

fn cluster(nodes: usize) -> Ledger {
    let mut ledger = Ledger::default();
    send(&mut ledger, LeaderCommand::Bootstrap(Epoch::MAX));
    (0..nodes).for_each(|_| add_node(&mut ledger, |_| {}));
    ledger
}

/// Each allocation takes `size` of every resource.
fn add_job(ledger: &mut Ledger, count: u32, size: u64, edit: impl FnOnce(&mut Job)) -> Incarnation {
    let mut task = Task { name: "main".into(), driver: "raw_exec".into(), ..Task::default() };
    (task.resources.cpu_mhz, task.resources.memory_mb) = (size, size);
    let mut group = Group { name: "a".into(), count, tasks: vec![task], ..Group::default() };
    group.ephemeral_disk.size_mb = size;
    let mut job = Job { id: ledger.index().to_string().into(), groups: vec![group], ..Job::default() };
    edit(&mut job);
    send(ledger, OperatorCommand::RegisterJob { job: Arc::new(job), expect: None, terms: Default::default() });
    Incarnation(ledger.index().0)
}

fn plan(ledger: &Ledger, jobs: &[Incarnation], seed: u64) -> Vec<Plan> {
    let mut planner = Planner::default();
    let mut round = planner.round(ledger, NOW, seed);
    jobs.iter().map(|&job| round.plan(job).unwrap()).collect()
}

/// Reports the end of each of the job's allocations that is asked to stop.
fn halt_unwanted(ledger: &mut Ledger, job: Incarnation) {
    let stopping = ledger.unreleased(job).filter(|alloc| alloc.is_live() && !alloc.is_wanted());
    for (id, node) in stopping.map(|alloc| (alloc.id, alloc.node)).collect::<Vec<_>>() {
        let report = AllocReport { id, sequence: 1, progress: Progress::Halted, tasks: Vec::new(), services: None };
        send(ledger, NodeCommand::Report { node, reports: vec![report] });
    }
}

/// Plans until nothing is pending. The ledger must take every step.
fn settle(ledger: &mut Ledger, job: Incarnation) {
    while ledger.job(job).unwrap().evals.pending.is_some() {
        let result = send(ledger, Command::Plan(plan(ledger, &[job], 1).remove(0)));
        assert!(matches!(result, Effect::Plan(PlanResult::Settled | PlanResult::Unfinished)), "{result:?}");
        halt_unwanted(ledger, job);
    }
}

/// How many allocations each node that gets any gets, most first.
fn spread(plans: &[Plan]) -> Vec<u32> {
    let mut counts = BTreeMap::<NodeId, u32>::new();
    plans.iter().flat_map(|plan| &plan.groups[0].place).for_each(|step| *counts.entry(step.node).or_default() += 1);
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_by(|a, b| b.cmp(a));
    counts
}

#[test]
fn a_round_packs_as_tightly_as_one_round_for_each_job() {
    for seed in 0..50 {
        let fullness = |jobs_in_a_round: usize| {
            let (mut ledger, mut rng) = (cluster(6), fastrand::Rng::with_seed(seed));
            let mut add = |_| add_job(&mut ledger, 1, [90, 90, 90, 340][rng.usize(..4)], |_| {});
            for jobs in Vec::from_iter((0..24).map(&mut add)).chunks(jobs_in_a_round) {
                plan(&ledger, jobs, seed).into_iter().for_each(|plan| _ = send(&mut ledger, Command::Plan(plan)));
            }
            let mut used = Vec::from_iter(ledger.nodes().map(|node| ledger.usage(node.id()).resources.cpu_mhz));
            used.sort();
            used
        };
        assert_eq!(fullness(24), fullness(1), "seed {seed}");
    }
}

#[test]
fn schedulers_that_know_of_each_other_seldom_collide_and_still_fill_their_nodes() {
    let contend = |are_wary: bool| {
        let (mut ledger, mut planners, mut refused) = (cluster(200), <[Planner; 4]>::default(), 0);
        for turn in 0..50 {
            let jobs = [(); 4].map(|()| add_job(&mut ledger, 1, 100, |_| {}));
            let plans = planners.iter_mut().zip(jobs).map(|(planner, job)| {
                if are_wary {
                    planner.note_rival(NOW);
                }
                planner.round(&ledger, NOW, job.0 + turn).plan(job).unwrap()
            });
            for plan in Vec::from_iter(plans) {
                refused += usize::from(send(&mut ledger, Command::Plan(plan)) != Effect::Plan(PlanResult::Settled));
            }
        }
        (refused, ledger.nodes().filter(|node| ledger.usage(node.id()).resources.cpu_mhz > 0).count())
    };
    let ((heedless, _), (wary, nodes)) = (contend(false), contend(true));
    assert!(heedless > 20 && wary < 10, "of 200 plans, {heedless} were refused, and {wary} with care");
    assert!(nodes <= 24, "{nodes} nodes hold what 20 could");
}

#[test]
fn rivals_that_begin_the_same_nodes_leave_room_for_each_other() {
    for seed in 0..10 {
        // By then the nodes are no longer ones that somebody has just changed.
        let (mut ledger, later) = (cluster(2), NOW + drover_model::Span::seconds(10));
        let batches = [(); 2].map(|()| [(); 10].map(|()| add_job(&mut ledger, 1, 100, |_| {})));
        let plans = batches.map(|jobs| {
            let mut planner = Planner::default();
            planner.note_rival(later);
            let mut round = planner.round(&ledger, later, seed + jobs[0].0);
            jobs.map(|job| round.plan(job).unwrap())
        });
        for plan in plans.into_iter().flatten() {
            assert_eq!(send(&mut ledger, Command::Plan(plan)), Effect::Plan(PlanResult::Settled), "seed {seed}");
        }
    }
}

#[test]
fn work_goes_to_the_nodes_that_are_shaped_like_it_so_that_all_of_it_fits() {
    let shapes = [(2000, 500), (500, 2000)];
    for seed in 0..10 {
        let mut ledger = cluster(0);
        for (cpu, memory) in shapes.repeat(2) {
            add_node(&mut ledger, |node| (node.total.cpu_mhz, node.total.memory_mb) = (cpu, memory));
        }
        let mut add = |(cpu, memory): (u64, u64)| {
            add_job(&mut ledger, 1, 10, |job| {
                let asked = &mut job.groups[0].tasks[0].resources;
                (asked.cpu_mhz, asked.memory_mb) = (cpu / 10, memory / 10);
            })
        };
        let jobs = Vec::from_iter(shapes.repeat(20).into_iter().map(&mut add));
        assert_eq!(spread(&plan(&ledger, &jobs, seed)), [10; 4], "seed {seed}");
    }
}

#[test]
fn the_jobs_of_a_round_fill_one_node_before_the_next_and_all_fit() {
    let mut ledger = cluster(10);
    let jobs: Vec<_> = (0..10).map(|_| add_job(&mut ledger, 1, 250, |_| {})).collect();
    let plans = plan(&ledger, &jobs, 1);
    assert_eq!(spread(&plans), [4, 4, 2]);
    for plan in plans {
        assert_eq!(send(&mut ledger, Command::Plan(plan)), Effect::Plan(PlanResult::Settled));
    }
}

#[test]
fn a_small_group_spreads_out_and_a_large_one_packs() {
    let mut ledger = cluster(100);
    let (small, large) = (add_job(&mut ledger, 3, 100, |_| {}), add_job(&mut ledger, 50, 100, |_| {}));
    assert_eq!(spread(&plan(&ledger, &[small], 1)), [1, 1, 1]);
    assert_eq!(spread(&plan(&ledger, &[large], 1)), [10; 5]);
}

#[test]
fn a_migrating_disk_draws_replacements_to_its_node_and_only_theirs_may_fetch_it() {
    let mut ledger = cluster(20);
    let job = add_job(&mut ledger, 1, 100, |job| job.groups[0].ephemeral_disk.migrate = true);
    let place = |ledger: &mut Ledger, seed| {
        send(ledger, Command::Plan(plan(ledger, &[job], seed).remove(0)));
        ledger.unreleased(job).map(|alloc| (alloc.id, alloc.node)).next().unwrap()
    };
    let stop = |ledger: &mut Ledger, (id, node)| {
        send(ledger, OperatorCommand::StopAlloc { alloc: id, no_shutdown_delay: true });
        assert!(ledger.assignments(node).allocs[0].no_shutdown_delay);
        let report = AllocReport { id, sequence: 1, progress: Progress::Halted, tasks: Vec::new(), services: None };
        send(ledger, NodeCommand::Report { node, reports: vec![report] });
    };
    let first = place(&mut ledger, 1);
    stop(&mut ledger, first);
    let second = place(&mut ledger, 2);
    assert_eq!(second.1, first.1);

    send(&mut ledger, OperatorCommand::SetEligible { node: first.1, eligible: false });
    stop(&mut ledger, second);
    let (heir, node) = place(&mut ledger, 3);
    assert_ne!(node, first.1);
    // The second never started a task, so the disk may still be the first's.
    assert_eq!(ledger.assignments(node).allocs[0].predecessors, [second.0, first.0]);
    assert_eq!(ledger.disk_source(node, heir, first.0).unwrap().id(), first.1);
    for (asker, heir, wanted) in [(first.1, heir, second.0), (node, heir, heir), (first.1, second.0, first.0)] {
        assert!(matches!(ledger.disk_source(asker, heir, wanted), Err(Refusal::Forbidden(_))));
    }
}

#[test]
fn a_seed_decides_among_equal_nodes() {
    let mut ledger = cluster(100);
    let job = add_job(&mut ledger, 1, 100, |_| {});
    let firsts: BTreeSet<_> = (0..20).map(|seed| plan(&ledger, &[job], seed)[0].groups[0].place[0].node).collect();
    assert!(firsts.len() > 10, "schedulers would collide on {firsts:?}");
    assert_eq!(plan(&ledger, &[job], 3), plan(&ledger, &[job], 3));
}

#[test]
fn every_node_that_will_not_do_is_accounted_for() {
    let mut ledger = cluster(0);
    add_node(&mut ledger, |node| node.datacenter = "elsewhere".into());
    add_node(&mut ledger, |node| node.drivers.clear());
    add_node(&mut ledger, |node| node.class = "spot".into());
    add_node(&mut ledger, |node| node.reserved.cpu_mhz = 600);
    add_node(&mut ledger, |node| node.total.memory_mb = 400);
    add_node(&mut ledger, |node| node.total.disk_mb = 400);
    add_node(&mut ledger, |_| {});
    let job = add_job(&mut ledger, 4, 600, |job| {
        let rule = Constraint { attribute: "${node.class}".into(), operator: Operator::NotEqual, value: "spot".into() };
        (job.datacenters, job.constraints) = (vec!["dc*".into()], vec![rule]);
    });
    let unplaced = plan(&ledger, &[job], 1).remove(0).groups.remove(0).unplaced.unwrap();
    assert_eq!((unplaced.count, &unplaced.filtered_by_class), (3, &[("spot".into(), 1)].into()));
    let expected = [
        "${node.class} != spot rules out 1 of 6 nodes",
        "missing driver raw_exec rules out 1 of 6 nodes",
        "needs 600 MHz of cpu, which 2 of 6 nodes lack; the most free on one is 1000 MHz",
        "needs 600 MiB of memory, which 1 of 6 nodes lack; the most free on one is 1000 MiB",
        "needs 600 MiB of disk, which 1 of 6 nodes lack; the most free on one is 1000 MiB",
    ];
    assert_eq!(unplaced.reasons(), expected);
}

#[test]
fn what_no_node_could_give_is_the_first_reason() {
    let mut ledger = cluster(0);
    add_node(&mut ledger, |node| (node.reserved.cpu_mhz, node.total.memory_mb) = (600, 400));
    add_node(&mut ledger, |node| node.total.memory_mb = 400);
    let job = add_job(&mut ledger, 1, 600, |_| {});
    let unplaced = plan(&ledger, &[job], 1).remove(0).groups.remove(0).unplaced.unwrap();
    let expected = [
        "needs 600 MiB of memory; the largest node has 400 MiB",
        "needs 600 MHz of cpu, which 1 of 2 nodes lack; the most free on one is 1000 MHz",
    ];
    assert_eq!(unplaced.reasons(), expected);
}

#[test]
fn a_job_too_large_for_one_plan_takes_several() {
    let mut ledger = cluster(11);
    let job = add_job(&mut ledger, Plan::MAX_STEPS as u32 + 1500, 1, |_| {});
    for (placed, result) in [(Plan::MAX_STEPS, PlanResult::Unfinished), (1000, PlanResult::Settled)] {
        let plan = plan(&ledger, &[job], 1).remove(0);
        assert_eq!((plan.steps(), send(&mut ledger, Command::Plan(plan))), (placed, Effect::Plan(result)));
    }
    let blocked = ledger.job(job).unwrap().evals.blocked.unwrap();
    assert_eq!(ledger.eval(blocked).unwrap().unplaced[0].count, 500);
}

#[test]
fn a_system_job_is_asked_only_about_the_nodes_that_have_changed() {
    let in_rack = |info: &mut NodeInfo| info.meta.extend([("rack".into(), "r1".into())]);
    let mut ledger = cluster(50);
    (0..50).for_each(|_| add_node(&mut ledger, in_rack));
    let job = add_job(&mut ledger, 1, 100, |job| {
        job.kind = JobKind::System;
        job.constraints =
            vec![Constraint { attribute: "${meta.rack}".into(), operator: Operator::IsSet, value: "".into() }];
    });
    let settle = |ledger: &mut Ledger| {
        let (asked, subject) = (Cell::new(0), ledger.subject(ledger.job(job).unwrap()).unwrap());
        ledger.reconcile(subject, NOW, &|_, _| asked.replace(asked.get() + 1) > 0);
        let plan = plan(ledger, &[job], 1).remove(0);
        let placed = plan.steps();
        assert_eq!(send(ledger, Command::Plan(plan)), Effect::Plan(PlanResult::Settled));
        assert_eq!(ledger.job(job).unwrap().evals.blocked, None);
        (asked.get(), placed)
    };
    assert_eq!(settle(&mut ledger), (100, 50));
    add_node(&mut ledger, in_rack);
    add_node(&mut ledger, |_| {});
    assert_eq!(settle(&mut ledger), (2, 1));

    let register_again = |ledger: &mut Ledger| {
        let mut info = NodeInfo::clone(&ledger.nodes().next().unwrap().info);
        in_rack(&mut info);
        let after = ledger.index();
        send(ledger, NodeCommand::Register { info: Arc::new(info), reports: Vec::new(), after });
    };
    register_again(&mut ledger);
    assert_eq!(settle(&mut ledger), (1, 1));
    register_again(&mut ledger);
    assert_eq!(ledger.job(job).unwrap().evals.pending, None);
}
