//! Schedulers that compete for the same nodes.

use super::figures::timed;
use super::jobs::{self, Room};
use super::rig::{Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Redis, Shape};

/// Jobs take these in turn.
const COUNTS: [u64; 5] = [1, 1, 1, 2, 20];
/// The fleet ends up about four fifths full.
const PER_NODE: u64 = 64;
const CALLERS: usize = 64;

pub fn run(drover: &Drover, size: Size) -> Figures {
    let mut figures = Figures::default();
    for schedulers in [1, 2, 4, 8] {
        let shape = || Shape::new(drover.clone()).schedulers(schedulers);
        measure(&format!("{schedulers} on the memory broker"), shape(), size, &mut figures);
        if let Some(redis) = Redis::new() {
            let shape = shape().flag("brokers", 2).flag("redis", redis.url());
            measure(&format!("{schedulers} on two Redis brokers"), shape, size, &mut figures);
        }
    }
    figures
}

fn measure(title: &str, shape: Shape, size: Size, figures: &mut Figures) {
    let mut rig = Rig::start(shape);
    rig.add_nodes(size.of(1000), Room::TASK.times(PER_NODE), &["--idle"]);
    let counts = COUNTS.into_iter().cycle().take(size.of(10_000) as usize);
    let (allocations, leader) = (counts.clone().sum::<u64>() as f64, rig.cluster.leader());
    let job = |(number, count)| jobs::batch(&format!("job-{number}"), count, Room::TASK).to_string();
    let took = timed(|| {
        rig.api().flood("/v1/jobs", CALLERS, counts.enumerate().map(job));
        let placed = || rig.metric(&leader, r#"drover_ledger_records{kind="allocations"}"#);
        wait("every job to be placed", || placed() == Some(allocations));
    });
    let refused = rig.plans(&["partial", "stale"]);
    figures.add(format!("{title}: placements/s"), allocations / took.as_secs_f64());
    figures
        .add(format!("{title}: plans refused, %"), 100.0 * refused / (refused + rig.plans(&["settled", "unfinished"])));
    rig.check_no_election();
}
