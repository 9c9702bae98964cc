//! A rolling restart takes a batch only when the last is healthy again, and stops at a failure.

use anyhow::{Result, ensure};
use drover_model::{AllocId, Name, SlotState, Turn};

use super::{Facts, Step};

pub(super) fn check(step: &Step) -> Result<()> {
    for job in step.jobs.iter().filter(|job| step.after.jobs.contains_key(&job.incarnation)) {
        let Some(restart) = job.restart.as_deref() else { continue };
        let (key, earlier) = (&job.key, step.before.jobs.get(&job.incarnation).and_then(|it| it.restart.as_deref()));
        ensure!(restart.batch.len() as u32 <= restart.terms.batch_size.of(restart.total), "{key} restarts too many");
        let may_go_on = restart.failed == 0 || restart.terms.continues_on_error;
        ensure!(!restart.is_running() || (may_go_on && job.version.index < restart.began), "{key} restarts on");
        let Some(earlier) = earlier.filter(|earlier| earlier.began == restart.began) else { continue };
        ensure!(earlier.is_running() || earlier == restart, "the restart of {key} ended twice");

        let passed = earlier.batch.iter().filter(|turn| restart.batch.iter().all(|it| it.alloc != turn.alloc));
        let recovered = passed.clone().filter(|turn| has_recovered(step, turn)).count() as u32;
        ensure!(restart.restarted - earlier.restarted <= recovered, "{key} counts as restarted what is not healthy");
        let counted = (restart.restarted + restart.failed) - (earlier.restarted + earlier.failed);
        ensure!(!restart.is_running() || counted as usize == passed.count(), "{key} moved on from an unfinished batch");
    }
    Ok(())
}

fn has_recovered(step: &Step, turn: &Turn) -> bool {
    let facts = step.after;
    let slot = facts.slots.get(&turn.slot).filter(|it| !matches!(it.state, SlotState::Retiring | SlotState::Done));
    slot.is_none_or(|slot| {
        facts.allocs.get(&slot.current).is_some_and(|alloc| {
            let is_batch = facts.jobs[&alloc.slot.job].kind.runs_to_completion();
            let least = facts.group(alloc).update.filter(|_| !is_batch).map(|it| it.min_healthy_time);
            let is_anew = |(name, before): &(Name, u64)| {
                let task = alloc.tasks.iter().find(|task| task.name == *name);
                task.is_some_and(|task| task.restarts > *before || task.finished_at.is_some())
            };
            alloc.running_since.is_some_and(|since| since + least.unwrap_or_default() <= step.now)
                && (alloc.id != turn.alloc || turn.tasks.iter().all(is_anew))
        })
    })
}

/// Whether a rolling restart has the allocation in its batch.
pub(super) fn has_turn(facts: &Facts, id: AllocId) -> bool {
    let restart = facts.allocs.get(&id).and_then(|alloc| facts.jobs[&alloc.slot.job].restart.as_deref());
    restart.is_some_and(|restart| restart.batch.iter().any(|turn| turn.alloc == id))
}
