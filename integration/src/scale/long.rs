//! A stream of children that run, end and move to history.

use std::iter::repeat_n;
use std::time::Instant;

use drover_proto::v1::history_service_client::HistoryServiceClient;
use drover_proto::v1::{GetHistoryTotalsRequest, HistoryFilter, OutcomeTotals};

use super::jobs::{self, Room};
use super::rig::{REPLICAS, Rig, wait};
use super::{Figures, Size};
use crate::harness::{Drover, Shape};

const NODES: u64 = 100;
const PER_NODE: u64 = 64;
const CALLERS: usize = 128;
/// Children are dispatched this many at a time, once fewer than this many have yet to end.
const WAVE: u64 = 2000;
const PARTS: u64 = 4;

pub fn run(drover: &Drover, size: Size) -> Figures {
    let (mut rig, mut figures) = (Rig::start(Shape::new(drover.clone())), Figures::default());
    let (per_part, parent) = (size.of(1_000_000 / PARTS), "long");
    rig.add_nodes(NODES, Room::TASK.times(PER_NODE), &["--finish-after=0s"]);
    rig.api().put("/v1/jobs", &jobs::parent(parent));
    let unfinished = || rig.children(parent, "Pending") + rig.children(parent, "Running");
    figures.add("Children", (per_part * PARTS) as f64);

    let start = Instant::now();
    for part in 1..=PARTS {
        // The log grows until each snapshot, so a single look could find it anywhere in that swing.
        let (mut memory, mut disk) = (0.0, 0.0);
        for first in (0..per_part).step_by(WAVE as usize) {
            let bodies = repeat_n("{}".to_owned(), WAVE.min(per_part - first) as usize);
            rig.api().flood("/v1/job/long/dispatch", CALLERS, bodies);
            wait("children to end", || unfinished() < WAVE);
            memory = rig.replica_memory("VmRSS").max(memory);
            disk = REPLICAS.map(|name| rig.disk(name)).into_iter().fold(disk, f64::max);
        }
        figures.add(format!("Most memory of a replica in quarter {part}, MiB"), memory);
        figures.add(format!("Most disk of a replica in quarter {part}, MiB"), disk);
    }
    wait("the last children to end", || unfinished() == 0);
    let leader = rig.cluster.leader();
    wait("history to catch up", || rig.metric(&leader, "drover_ledger_outbox_bytes") == Some(0.0));
    figures.add("Dispatched, run and stored, s", start.elapsed().as_secs_f64());
    for (kind, seconds) in rig.cpu() {
        figures.add(format!("CPU of {kind}, s"), seconds);
    }
    figures.add("History's database, MiB", rig.disk("history-1"));

    let filter = HistoryFilter { job_id: parent.to_owned(), ..HistoryFilter::default() };
    let mut history = HistoryServiceClient::new(rig.api().channel());
    let totals = rig.api().block_on(history.get_history_totals(GetHistoryTotalsRequest { filter: Some(filter) }));
    let totals = totals.unwrap().into_inner();
    let all_succeeded = Some(OutcomeTotals { succeeded: per_part * PARTS, ..OutcomeTotals::default() });
    assert_eq!([totals.jobs, totals.allocations], [all_succeeded; 2], "{:?}", totals.coverage);
    rig.check_no_election();
    figures
}
