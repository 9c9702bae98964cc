use std::sync::Arc;

use drover_model::job::{Constraint, Device};
use drover_model::{Backlog, DeviceGroup, Job, Resources, Spec, SpecId, Unplaced, WaitingLine};

use super::*;
use crate::sample;

/// Of `count` allocations that need `memory_mb` each.
fn work(count: u32, memory_mb: u64, edit: impl FnOnce(&mut Job)) -> Job {
    let mut job = sample::job(count);
    let group = &mut job.groups[0];
    (group.ephemeral_disk.size_mb, group.tasks[0].resources.cpu_mhz) = (0, 0);
    group.tasks[0].resources.memory_mb = memory_mb;
    edit(&mut job);
    job
}

fn only_where(attribute: &str, value: &str) -> impl FnOnce(&mut Job) {
    let rule = Constraint { attribute: attribute.into(), value: value.into(), ..Constraint::default() };
    move |job| job.constraints.push(rule)
}

fn with_gpus(count: u32) -> impl FnOnce(&mut Job) {
    move |job| job.groups[0].tasks[0].resources.devices.push(Device { name: "gpu".into(), count, ..Device::default() })
}

/// On a node of class `small` with 1000 MiB, and one of class `big` with 8000 MiB, four cores and two GPUs.
fn demand<const N: usize>(jobs: [Job; N]) -> Demand {
    let (mut excerpt, mut backlog) = (Excerpt::default(), Backlog::default());
    let gpus = DeviceGroup { name: "acme/gpu/one".into(), ids: vec!["a".into(), "b".into()], ..DeviceGroup::default() };
    for (class, memory_mb, cores, devices) in
        [("small", 1000, vec![], vec![]), ("big", 8000, vec![0, 1, 2, 3], vec![gpus])]
    {
        let (mut node, total) =
            (sample::node(memory_mb as u32, class), Resources { memory_mb, ..Resources::default() });
        node.info = Arc::new(NodeInfo { class: class.into(), total, cores, devices, ..NodeInfo::clone(&node.info) });
        excerpt.nodes.push(Arc::new(node));
    }
    for (job, spec) in jobs.into_iter().zip((0..).map(SpecId)) {
        let group = &job.groups[0];
        let unplaced = Unplaced { group: group.name.clone(), need: group.resources(), ..Unplaced::default() };
        backlog.lines.push(WaitingLine { allocations: group.count.into(), jobs: 1, job: job.key(), spec, unplaced });
        excerpt.referenced.specs.insert(spec, Arc::new(Spec { id: spec, job: Arc::new(job) }));
    }
    Demand::of(&Excerpt { backlog: Some(Box::new(backlog)), ..excerpt })
}

#[test]
fn work_counts_for_each_class_that_could_take_it() {
    let demand = demand([work(10, 600, |_| ()), work(3, 5000, |_| ())]);
    let largest = |it: &ClassDemand| it.asks.largest.resources.memory_mb;
    let figures = |it: &ClassDemand| (it.asks.allocations, it.exclusive, largest(it), it.min_new_nodes);
    assert_eq!(Vec::from_iter(demand.classes.iter().map(figures)), [(13, 3, 5000, 3), (10, 0, 600, 10)]);
    assert_eq!((demand.all.allocations, demand.all.total.resources.memory_mb), (13, 21_000));
    assert!(demand.classes[0].kind.class == "big" && demand.unserved.is_empty());
}

#[test]
fn cores_and_devices_are_counted_and_decide_the_class() {
    let three_cores = work(2, 10, |job| job.groups[0].tasks[0].resources.cores = Some(3));
    let [big] = demand([work(7, 10, with_gpus(1)), three_cores]).classes.try_into().unwrap();
    assert_eq!((big.asks.total.devices["gpu"], big.asks.total.cores, big.asks.largest.cores), (7, 6, 3));
    assert_eq!((big.exclusive, big.min_new_nodes), (9, 4));
}

#[test]
fn work_that_more_of_the_same_would_not_help_is_set_apart() {
    let demand = demand([
        work(1, 9000, |_| ()),
        work(1, 10, only_where("${node.unique.name}", "big")),
        work(1, 10, only_where("${node.class}", "huge")),
        work(1, 10, |job| job.node_pool = Some("spot".into())),
        work(1, 10, with_gpus(3)),
    ]);
    assert_eq!(
        Vec::from_iter(demand.unserved.iter().map(|it| (&*it.reason, &*it.class))),
        [
            ("needs 9000 MiB of memory; the largest node has 8000 MiB", ""),
            ("${node.unique.name} = big ties it to one node", ""),
            ("every node is ruled out by ${node.class} = huge", "huge"),
            ("every node is ruled out by node_pool \"spot\"", ""),
            ("needs 3 of device \"gpu\", and no node has as many", ""),
        ]
    );
    assert!(demand.classes.is_empty());
}
