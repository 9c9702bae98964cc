//! Which jobs an operator should look at. `why` then tells the whole story of one.

use std::collections::HashMap;

use drover_model::{
    Allocation, CheckStatus, Deployment, DeploymentStatus, Incarnation, JobRecord, SlotState, Span, TaskEventKind,
    TaskPhase, TaskState, Timestamp, Trouble,
};

use crate::tables::Tables;

const SLOW_TO_START_AFTER: Span = Span::minutes(1);
/// A job that was rolled back runs well again, so that is news for only so long.
const ROLLBACK_SHOWN_FOR: Span = Span::hours(1);

/// The gravest of each job that has any.
pub(super) fn of_jobs(tables: &Tables, now: Timestamp) -> HashMap<Incarnation, Trouble> {
    let exhausted = tables.slots.values().filter(|slot| slot.state == SlotState::Exhausted);
    let rollouts = tables.deployments.values().filter(|it| it.status != DeploymentStatus::Successful);
    let all = (exhausted.map(|slot| (slot.key.job, Trouble::OutOfRetries)))
        .chain(tables.allocs.values().filter_map(|alloc| Some((alloc.slot.job, of_alloc(alloc, now)?))))
        .chain(rollouts.filter_map(|it| Some((it.job, of_deployment(it, tables.jobs.get(&it.job)?, now)?))))
        .chain(tables.jobs.values().filter_map(|job| Some((job.incarnation, of_record(job)?))));
    let mut gravest = HashMap::new();
    for (job, trouble) in all {
        gravest.entry(job).and_modify(|known| *known = trouble.min(*known)).or_insert(trouble);
    }
    gravest
}

fn of_record(job: &JobRecord) -> Option<Trouble> {
    job.evals.delayed.map(|_| Trouble::Rescheduling).or(job.evals.blocked.map(|_| Trouble::Unplaced))
}

pub(super) fn of_alloc(alloc: &Allocation, now: Timestamp) -> Option<Trouble> {
    let has_started = || alloc.tasks.iter().any(|task| task.restarts > 0) || alloc.running_since.is_some();
    if !alloc.is_wanted() {
        None
    } else if alloc.cut_off.is_some() {
        Some(Trouble::NodeSilent)
    } else if alloc.tasks.iter().any(|task| is_in_loop(task, now)) {
        Some(Trouble::RestartLoop)
    } else if alloc.instances().flat_map(|it| &it.checks).any(|check| check.status == CheckStatus::Critical) {
        Some(Trouble::FailingCheck)
    } else {
        (!has_started() && now.since(alloc.stamp.created_at) > SLOW_TO_START_AFTER).then_some(Trouble::SlowToStart)
    }
}

/// A restart that was asked for is no failure.
fn is_in_loop(task: &TaskState, now: Timestamp) -> bool {
    let is_unsettled = match task.phase {
        TaskPhase::Pending => true,
        TaskPhase::Running => task.started_at.is_some_and(|at| now.since(at) < TaskState::SETTLED_AFTER),
        TaskPhase::Dead => false,
    };
    let restart = || task.events.iter().rposition(|event| matches!(event.kind, TaskEventKind::Restarting { .. }));
    let was_asked = |at: usize| {
        let is_at_once = task.events[at].kind == TaskEventKind::Restarting { delay: Span::ZERO };
        is_at_once && matches!(&task.events[..at], [.., asked, _] if asked.kind == TaskEventKind::RestartSignaled)
    };
    is_unsettled && restart().is_some_and(|at| !was_asked(at))
}

fn of_deployment(deployment: &Deployment, job: &JobRecord, now: Timestamp) -> Option<Trouble> {
    let was_just_rolled_back = deployment.reverted_to.is_some()
        && deployment.version + 1 == job.version.number
        && now.since(deployment.stamp.modified_at) < ROLLBACK_SHOWN_FOR;
    match deployment.status {
        _ if job.version.deployment != Some(deployment.id) && !was_just_rolled_back => None,
        DeploymentStatus::Failed => Some(Trouble::DeploymentFailed),
        DeploymentStatus::Paused => Some(Trouble::DeploymentPaused),
        DeploymentStatus::Running => deployment.awaits_promotion().then_some(Trouble::AwaitsPromotion),
        DeploymentStatus::Successful | DeploymentStatus::Cancelled => None,
    }
}
