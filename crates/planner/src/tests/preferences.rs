//! Affinities, spreads, `distinct_property`, the algorithm and `all_at_once`.

use drover_model::job::{Affinity, Spread, SpreadTarget};
use drover_model::{Algorithm, SchedulerConfig};

use super::*;

const RACK: &str = "${meta.rack}";
const DATACENTER: &str = "${node.datacenter}";

/// Nodes take turns in racks `r0`, `r1`, ... and, apart from that, in two datacenters.
fn racked(nodes: usize, racks: usize) -> Ledger {
    let mut ledger = cluster(0);
    for n in 0..nodes {
        add_node(&mut ledger, |node| {
            node.meta.insert("rack".into(), format!("r{}", n % racks));
            node.datacenter = format!("dc{}", 1 + n / racks % 2).into();
        });
    }
    ledger
}

fn over(attribute: &str, weight: u8, targets: &[(&str, u8)]) -> Spread {
    let targets = targets.iter().map(|&(value, percent)| SpreadTarget { value: value.into(), percent }).collect();
    Spread { attribute: attribute.into(), weight, targets }
}

fn rule(attribute: &str, operator: Operator, value: &str) -> Constraint {
    Constraint { attribute: attribute.into(), operator, value: value.into() }
}

fn liking(rack: &str, weight: i8) -> Affinity {
    Affinity { rule: rule(RACK, Operator::Equal, rack), weight }
}

fn revise(ledger: &mut Ledger, job: Incarnation, edit: impl FnOnce(&mut Job)) {
    let mut spec = Job::clone(ledger.spec(ledger.job(job).unwrap().version.spec).unwrap());
    // No deployment sets the pace.
    spec.groups.iter_mut().for_each(|group| group.update.get_or_insert_default().max_parallel = 0);
    edit(&mut spec);
    send(ledger, OperatorCommand::RegisterJob { job: Arc::new(spec), expect: None, terms: Default::default() });
}

/// How many of the job's allocations have each value of `attribute`, in the order of the values.
fn tally(ledger: &Ledger, job: Incarnation, attribute: &str) -> Vec<u32> {
    let value = |node: &NodeInfo| node.property(attribute).map(String::from);
    let mut counts: BTreeMap<_, _> = ledger.nodes().map(|node| (value(&node.info), 0)).collect();
    ledger.unreleased(job).for_each(|it| *counts.get_mut(&value(&ledger.node(it.node).unwrap().info)).unwrap() += 1);
    counts.into_values().collect()
}

fn run(ledger: &mut Ledger, count: u32, size: u64, edit: impl FnOnce(&mut Job)) -> Incarnation {
    let job = add_job(ledger, count, size, edit);
    settle(ledger, job);
    job
}

#[test]
fn affinities_of_the_job_the_group_and_a_task_add_up() {
    let mut ledger = racked(4, 4);
    let job = add_job(&mut ledger, 4, 1000, |job| {
        job.affinities = vec![liking("r2", 30), liking("r0", -10)];
        job.groups[0].affinities = vec![liking("r1", 50)];
        job.groups[0].tasks[0].affinities = vec![liking("r2", 30)];
    });
    let steps = plan(&ledger, &[job], 1).remove(0).groups.remove(0).place;
    let racks: Vec<_> = steps.iter().map(|step| &ledger.node(step.node).unwrap().info.meta["rack"]).collect();
    assert_eq!(racks, ["r2", "r1", "r3", "r0"]);
}

#[test]
fn targets_are_met_exactly() {
    for (count, targets, expected) in [
        (10, &[("r0", 70), ("r1", 30)][..], [7, 3, 0]),
        (1000, &[("r0", 1), ("r1", 98), ("r2", 1)], [10, 980, 10]),
        (3, &[("r0", 70), ("r1", 30)], [2, 1, 0]),
        (10, &[("r0", 0), ("r1", 20)], [0, 2, 8]),
        (10, &[("r0", 10), ("r1", 10), ("*", 30)], [2, 2, 6]),
    ] {
        let mut ledger = racked(9, 3);
        let job = run(&mut ledger, count, 1, |job| job.spreads = vec![over(RACK, 50, targets)]);
        assert_eq!(tally(&ledger, job, RACK), expected, "{targets:?}");
    }
}

#[test]
fn the_values_without_a_target_share_what_is_left() {
    let mut ledger = racked(12, 4);
    let job = run(&mut ledger, 10, 400, |job| job.groups[0].spreads = vec![over(RACK, 50, &[("r0", 40)])]);
    assert_eq!(tally(&ledger, job, RACK)[0], 4);
}

#[test]
fn a_spread_is_no_constraint() {
    let mut ledger = racked(3, 3);
    add_node(&mut ledger, |_| {});
    let job = run(&mut ledger, 4, 500, |job| job.spreads = vec![over(RACK, 50, &[("r0", 90), ("r1", 10)])]);
    assert_eq!(tally(&ledger, job, RACK), [0, 2, 2, 0]);
    revise(&mut ledger, job, |job| job.groups[0].count = 8);
    settle(&mut ledger, job);
    assert_eq!(tally(&ledger, job, RACK), [2; 4]);
}

#[test]
fn even_spreads_stay_even_as_a_group_grows_and_shrinks() {
    let attributes = [RACK, DATACENTER, "${node.unique.id}"];
    for spreads in [&attributes[..1], &attributes[..2], &attributes[2..]] {
        let mut ledger = racked(40, 5);
        let job = run(&mut ledger, 1, 10, |job| {
            job.spreads = spreads.iter().map(|attribute| over(attribute, 50, &[])).collect();
            job.affinities = vec![liking("r3", 100)];
        });
        assert_eq!(tally(&ledger, job, RACK), [0, 0, 0, 1, 0]);
        for count in [7, 8, 53, 120, 31] {
            revise(&mut ledger, job, |job| job.groups[0].count = count);
            settle(&mut ledger, job);
            for counts in spreads.iter().map(|attribute| tally(&ledger, job, attribute)) {
                let range = counts.iter().max().unwrap() - counts.iter().min().unwrap();
                assert!(range <= 1 && counts.iter().sum::<u32>() == count, "{spreads:?}: {counts:?}");
            }
        }
    }
}

#[test]
fn the_heavier_of_two_spreads_that_disagree_has_more_say() {
    let in_first_rack = |weights: [u8; 2]| {
        let mut ledger = racked(2, 2);
        let job = run(&mut ledger, 100, 1, |job| {
            job.spreads = vec![over(RACK, weights[0], &[("r0", 80), ("r1", 20)])];
            job.groups[0].spreads = vec![over(RACK, weights[1], &[])];
        });
        tally(&ledger, job, RACK)[0]
    };
    assert_eq!([[100, 1], [1, 100]].map(in_first_rack), [80, 50]);
}

#[test]
fn an_update_that_replaces_allocations_spreads_them_afresh() {
    let mut ledger = racked(12, 3);
    let job = run(&mut ledger, 9, 100, |job| job.affinities = vec![liking("r0", 100)]);
    revise(&mut ledger, job, |job| job.spreads = vec![over(RACK, 50, &[])]);
    settle(&mut ledger, job);
    assert_eq!(tally(&ledger, job, RACK), [9, 0, 0]);
    revise(&mut ledger, job, |job| job.meta = [("release".into(), "2".into())].into());
    settle(&mut ledger, job);
    assert_eq!(tally(&ledger, job, RACK), [3, 3, 3]);
}

#[test]
fn distinct_property_counts_a_group_or_the_whole_job() {
    for (of_job, expected) in [(false, [4, 4]), (true, [2, 2])] {
        let mut ledger = racked(6, 2);
        add_node(&mut ledger, |_| {});
        let job = run(&mut ledger, 5, 10, |job| {
            let rules = if of_job { &mut job.constraints } else { &mut job.groups[0].constraints };
            rules.push(rule(RACK, Operator::DistinctProperty, "2"));
            job.groups.push(Group { name: "b".into(), ..job.groups[0].clone() });
        });
        assert_eq!(tally(&ledger, job, RACK)[1..], expected);
        let blocked = ledger.eval(ledger.job(job).unwrap().evals.blocked.unwrap()).unwrap();
        assert_eq!(blocked.unplaced[0].reasons(), ["${meta.rack} distinct_property 2 rules out 7 of 7 nodes"]);
    }
}

#[test]
fn the_ledger_holds_a_plan_to_distinct_property() {
    let mut ledger = racked(4, 2);
    let job = add_job(&mut ledger, 2, 10, |job| job.constraints = vec![rule(RACK, Operator::DistinctProperty, "")]);
    let mut plan = plan(&ledger, &[job], 1).remove(0);
    plan.groups[0].place[1].node = plan.groups[0].place[0].node;
    assert_eq!(send(&mut ledger, Command::Plan(plan)), Effect::Plan(PlanResult::Partial { refused: 1 }));
}

#[test]
fn a_new_distinct_property_moves_or_retires_only_those_past_it() {
    for (count, expected) in [(4, [2, 2]), (3, [2, 1])] {
        let mut ledger = racked(4, 2);
        let job = run(&mut ledger, 4, 10, |job| job.spreads = vec![over(RACK, 50, &[("r0", 75), ("r1", 25)])]);
        let before: Vec<_> = ledger.unreleased(job).map(|alloc| alloc.id).collect();
        revise(&mut ledger, job, |job| {
            (job.constraints, job.groups[0].count) = (vec![rule(RACK, Operator::DistinctProperty, "2")], count);
        });
        settle(&mut ledger, job);
        assert_eq!(tally(&ledger, job, RACK), expected);
        assert_eq!(ledger.unreleased(job).filter(|alloc| before.contains(&alloc.id)).count(), 3);
    }
}

#[test]
fn the_spread_algorithm_takes_the_emptiest_node() {
    let mut ledger = cluster(5);
    let config = SchedulerConfig { algorithm: Algorithm::Spread, ..SchedulerConfig::INITIAL };
    send(&mut ledger, OperatorCommand::ConfigureScheduler { config, expect: Some(config.modified) });
    let jobs: Vec<_> = (0..10).map(|_| add_job(&mut ledger, 1, 250, |_| {})).collect();
    assert_eq!(spread(&plan(&ledger, &jobs, 1)), [2; 5]);
}

#[test]
fn a_plan_that_has_lost_some_of_its_room_applies_in_part_unless_it_is_all_at_once() {
    for (all_at_once, placed) in [(false, 3), (true, 0)] {
        let mut ledger = cluster(2);
        let job = add_job(&mut ledger, 4, 500, |job| job.all_at_once = all_at_once);
        let late = plan(&ledger, &[job], 1).remove(0);
        run(&mut ledger, 1, 500, |_| {});
        assert_eq!(send(&mut ledger, Command::Plan(late)), Effect::Plan(PlanResult::Partial { refused: 4 - placed }));
        assert_eq!(ledger.unreleased(job).count() as u32, placed);
        settle(&mut ledger, job);
        assert_eq!(ledger.unreleased(job).count(), 3);
    }
}
