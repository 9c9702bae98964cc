//! Runs that are made up from a seed: a busy operator and a storm of faults, and then a calm in which the cluster must
//! come to rest.

mod faults;
mod operator;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::panic;
use std::sync::{Arc, Once};

use anyhow::{Context, Result, ensure};
use drover_model::{Allocation, OperatorCommand, Retention, Span, Timestamp};

use crate::narrate::{Detail, Narrator};
use crate::world::{Temper, World};
use faults::Faults;
use operator::Operator;

const BEGINNING: Timestamp = Timestamp::from_unix_seconds(1_800_000_000);
const MAX_FAILURES: usize = 20;
const TURNS: u32 = 60;
/// Longer than any message is delayed, or any fault lasts.
const LAST_ECHO: Span = Span::seconds(45);
const TIME_TO_SETTLE: Span = Span::minutes(20);

/// What a batch must have exercised for its passing to mean something.
const KINDS: [&str; 25] = [
    "automatic revert",
    "block",
    "collection",
    "disconnection",
    "end of a rolling restart",
    "exhaustion",
    "failure",
    "held child",
    "interruption",
    "launch",
    "loss",
    "partly refused plan",
    "preemption",
    "promotion",
    "reconciliation",
    "refusal",
    "reschedule",
    "restart",
    "stale plan",
    "start on each node",
    "success",
    "successful deployment",
    "timeout",
    "unhealthy",
    "update in place",
];

/// How often each kind of thing happened in a batch of seeds.
pub struct Tally {
    seeds: Range<u64>,
    seen: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn of(seeds: Range<u64>) -> Result<Self> {
        let (mut seen, mut failures) = (BTreeMap::new(), Vec::new());
        for seed in seeds.clone() {
            let (narrator, result) = run(seed, Detail::Silent);
            narrator.seen.into_iter().for_each(|(kind, count)| *seen.entry(kind).or_default() += count);
            failures.extend(result.err().map(|error| format!("seed {seed}: {error:#}")));
            if failures.len() == MAX_FAILURES {
                break;
            }
        }
        ensure!(
            failures.is_empty(),
            "{}\nsee why with `cargo run -p drover-simulator -- replay SEED`",
            failures.join("\n")
        );
        Ok(Self { seeds, seen })
    }

    pub fn never_seen(&self) -> Vec<&'static str> {
        KINDS.into_iter().filter(|kind| !self.seen.contains_key(kind)).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.seen.iter().try_for_each(|(kind, count)| writeln!(f, "{count:>12}  {kind}"))?;
        self.never_seen().iter().try_for_each(|kind| writeln!(f, "{:>12}  {kind}", "never"))?;
        write!(f, "seeds {:?} kept every promise", self.seeds)
    }
}

/// The story of one seed, up to its end or its failure.
pub fn replay(seed: u64) -> (String, Result<()>) {
    let (mut narrator, result) = run(seed, Detail::Everything);
    (narrator.take_story(), result)
}

/// The commands of one seed, each with its time.
#[cfg(test)]
pub fn history(seed: u64) -> Vec<(drover_ledger::Order, Timestamp)> {
    let mut world = World::new(seed, BEGINNING, 1, Narrator::new(Detail::Silent, BEGINNING));
    // Whether it keeps the promises is for another test to say.
    let _ = play(&mut world);
    world.state.history
}

fn run(seed: u64, detail: Detail) -> (Narrator, Result<()>) {
    let mut world = World::new(seed, BEGINNING, 1 + (seed % 3) as usize, Narrator::new(detail, BEGINNING));
    name_seed_on_panic(seed);
    let result = play(&mut world);
    (world.narrator, result)
}

fn name_seed_on_panic(seed: u64) {
    thread_local!(static SEED: Cell<Option<u64>> = const { Cell::new(None) });
    static HOOK: Once = Once::new();
    SEED.set(Some(seed));
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            report(info);
            SEED.get().into_iter().for_each(|seed| eprintln!("the last seed to start was {seed}"));
        }));
    });
}

fn play(world: &mut World) -> Result<()> {
    if world.one_in(2) {
        world.state.retention = Retention { age: world.millis(1000..=30_000), count: world.rng.u64(5..50) };
    }
    let (mut operator, faults) = (Operator::new(world)?, Faults::choose(world));
    for _ in 0..TURNS {
        if world.one_in(4) {
            faults.deal(world);
        } else {
            operator.act(world)?;
        }
        // Often the next thing happens before the last has been dealt with.
        let pause = if world.one_in(3) { world.millis(0..=10) } else { world.millis(0..=5000) };
        faults.excuse(world, pause);
        world.run_for(pause)?;
    }
    faults.end(world);
    world.temper = Temper::Sound;
    world.run_for(LAST_ECHO)?;
    faults.end(world);
    operator.stop_periodic_jobs(world);
    settle(world)?;
    check_rest_is_stable(world)
}

fn settle(world: &mut World) -> Result<()> {
    let give_up = world.now + TIME_TO_SETTLE;
    loop {
        world.run_for(Span::seconds(10))?;
        match world.checker.settled() {
            Err(_) if world.now < give_up => {}
            verdict => return verdict.context("the cluster does not come to rest"),
        }
    }
}

/// Planning again on a cluster at rest disturbs nothing. A blocked update may still find room.
fn check_rest_is_stable(world: &mut World) -> Result<()> {
    let wanted = |world: &World| -> Vec<_> {
        let facts = world.checker.facts();
        let is_current = |alloc: &&Arc<Allocation>| alloc.version == facts.jobs[&alloc.slot.job].version.number;
        facts.allocs.values().filter(|alloc| alloc.is_wanted()).filter(is_current).map(|alloc| alloc.id).collect()
    };
    let before = wanted(world);
    let jobs: Vec<_> = world.checker.facts().jobs.values().map(|job| job.key.clone()).collect();
    jobs.into_iter().for_each(|job| world.operate(OperatorCommand::EvaluateJob { job, force_reschedule: false }));
    world.run_for(Span::seconds(1))?;
    ensure!(wanted(world) == before, "planning again changed a cluster at rest");
    Ok(())
}
