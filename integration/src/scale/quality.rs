//! How much of one workload fits onto one fleet. Jobs come one at a time, and ask for more than there is.

use fastrand::Rng;
use serde_json::Value;

use super::jobs::{self, Room};
use super::nomad::Nomad;
use super::rig::{Rig, evaluate};
use super::{Figures, Size};
use crate::harness::{Api, Drover, Shape};

/// General, compute and memory machines, in equal numbers.
const MACHINES: [Room; 3] =
    [Room { cpu: 16_000, memory: 32_768 }, Room { cpu: 32_000, memory: 32_768 }, Room { cpu: 16_000, memory: 65_536 }];
const OVERSUBSCRIPTION: f64 = 1.15;
const SEEDS: [u64; 3] = [1, 2, 3];

pub fn run(drover: &Drover, size: Size) -> Figures {
    let (mut figures, of_each) = (Figures::default(), size.of(10));
    let sum = |part: fn(&Room) -> u64| MACHINES.iter().map(part).sum::<u64>() * of_each;
    let fleet = Room { cpu: sum(|room| room.cpu), memory: sum(|room| room.memory) };
    for seed in SEEDS {
        let mut note = |system: &str, api: &Api| {
            let fitted = fit(api, &workload(seed, fleet));
            figures
                .add(format!("Workload {seed}, {system}: CPU used, %"), 100.0 * fitted.cpu as f64 / fleet.cpu as f64);
            let memory = 100.0 * fitted.memory as f64 / fleet.memory as f64;
            figures.add(format!("Workload {seed}, {system}: memory used, %"), memory);
        };
        let mut rig = Rig::start(Shape::new(drover.clone()));
        MACHINES.into_iter().for_each(|machine| rig.add_nodes(of_each, machine, &["--idle"]));
        note("Drover", rig.api());
        if let Some(nomad) = Nomad::start(&MACHINES.repeat(of_each as usize)) {
            note("Nomad", &nomad.api);
        }
    }
    figures
}

/// Half are services. Sizes go from a hundredth of a machine to half of one, and the large are the rarer.
fn workload(seed: u64, fleet: Room) -> Vec<(Value, Room)> {
    let (mut rng, mut asked, mut jobs) = (Rng::with_seed(seed), Room { cpu: 0, memory: 0 }, Vec::new());
    while (asked.cpu as f64 / fleet.cpu as f64).min(asked.memory as f64 / fleet.memory as f64) < OVERSUBSCRIPTION {
        let cpu = 250 << rng.u32(0..=5).min(rng.u32(0..=5));
        let (each, count) = (Room { cpu, memory: (cpu << rng.u32(0..=3)) / 2 }, rng.u64(1..=8).min(rng.u64(1..=8)));
        asked = Room { cpu: asked.cpu + each.cpu * count, memory: asked.memory + each.memory * count };
        let job = jobs::batch(&format!("job-{}", jobs.len()), count, each);
        jobs.push((jobs::with(job, "Type", if rng.bool() { "service" } else { "batch" }), each));
    }
    jobs
}

fn fit(api: &Api, workload: &[(Value, Room)]) -> Room {
    workload.iter().for_each(|(job, _)| _ = evaluate(api, job));
    let allocations = api.list("/v1/allocations");
    let mut fitted = Room { cpu: 0, memory: 0 };
    for (job, each) in workload {
        let is_its_own = |alloc: &&Value| alloc["JobID"] == job["Job"]["ID"] && alloc["DesiredStatus"] == "run";
        let taken = each.times(allocations.iter().filter(is_its_own).count() as u64);
        fitted = Room { cpu: fitted.cpu + taken.cpu, memory: fitted.memory + taken.memory };
    }
    fitted
}
