//! Whatever ends is told to history by the same command, and what that points at stays.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use drover_model::{Fact, Index, JobStatus};

use super::Step;

pub(super) fn check(step: &Step, index: Index) -> Result<()> {
    let chronicle = step.after.outbox.get(&index);
    let (mut allocs, mut jobs) = (BTreeSet::new(), BTreeSet::new());
    for fact in chronicle.iter().flat_map(|chronicle| &chronicle.facts) {
        match fact {
            Fact::Alloc(ended) => ensure!(allocs.insert(ended.alloc.id), "{:?} is told of twice", ended.alloc.id),
            Fact::Job(job) => _ = jobs.insert(job.record.incarnation),
            _ => {}
        }
    }
    for alloc in step.ended() {
        ensure!(allocs.contains(&alloc.id), "history is not told that {:?} ended", alloc.id);
    }
    for job in step.jobs.iter().filter(|job| job.status == JobStatus::Dead) {
        let was_dead = step.before.jobs.get(&job.incarnation).is_some_and(|old| old.status == JobStatus::Dead);
        ensure!(was_dead || jobs.contains(&job.incarnation), "history is not told that {} ended", job.key);
    }
    for spec in chronicle.iter().flat_map(|chronicle| chronicle.specs()) {
        ensure!(step.after.specs.contains_key(&spec), "specification {spec} went before history had it");
    }
    Ok(())
}
