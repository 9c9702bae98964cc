//! What is wrong inside an allocation that is placed and wanted, from what its node last reported.

use drover_model::job::{Group, Hook, Lifecycle};
use drover_model::{Allocation, CheckStatus, Failure, Span, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp};

use super::{Cause, Finding};

pub(super) const SETTLED_AFTER: Span = TaskState::SETTLED_AFTER;

pub(super) fn of_alloc(alloc: &Allocation, group: &Group, now: Timestamp) -> Vec<Finding> {
    let of_state = |state: &TaskState| Some(Finding { task: state.name.clone(), ..of_task(alloc, group, state, now)? });
    alloc.tasks.iter().filter_map(of_state).chain(checks(alloc, group)).collect()
}

fn of_task(alloc: &Allocation, group: &Group, task: &TaskState, now: Timestamp) -> Option<Finding> {
    let (name, last) = (&task.name, task.events.last()?);
    let waits = |cause: Cause, what: &str| Finding {
        since: Some(last.time),
        ..cause.says(format!("task {name:?} is waiting for {what}"))
    };
    match task.phase {
        TaskPhase::Dead => {
            let finding = Cause::Stopping.says(format!("task {name:?} failed, and the others are being stopped"));
            task.failed.then(|| Finding { details: last_words(task), since: task.finished_at, ..finding })
        }
        TaskPhase::Running => {
            restarts(task).filter(|_| task.started_at.is_some_and(|at| now.since(at) < SETTLED_AFTER))
        }
        TaskPhase::Pending => {
            task.awaited().map(|what| waits(Cause::Dependency, what)).or_else(|| restarts(task)).or_else(|| match last
                .kind
            {
                TaskEventKind::DownloadingArtifacts => Some(waits(Cause::Artifact, "its artifacts to download")),
                TaskEventKind::Driver => Some(waits(Cause::Image, "its driver").detail(&last.message)),
                _ => Some(waits(
                    Cause::Prestart,
                    &format!("prestart task {:?}", unfinished_prestart(alloc, group, task)?),
                )),
            })
        }
    }
}

fn unfinished_prestart<'a>(alloc: &'a Allocation, group: &Group, waiter: &TaskState) -> Option<&'a str> {
    let is_unfinished = |state: &&TaskState| match group.task(&state.name).and_then(|task| task.lifecycle) {
        Some(Lifecycle { hook: Hook::Prestart, sidecar: true }) => state.phase == TaskPhase::Pending,
        Some(Lifecycle { hook: Hook::Prestart, sidecar: false }) => state.phase != TaskPhase::Dead,
        _ => false,
    };
    let is_main = group.task(&waiter.name)?.lifecycle.is_none();
    alloc.tasks.iter().find(is_unfinished).filter(|_| is_main).map(|state| state.name.as_str())
}

/// If its latest restart came of a failure.
fn restarts(task: &TaskState) -> Option<Finding> {
    let at = task.events.iter().rposition(|event| matches!(event.kind, TaskEventKind::Restarting { .. }))?;
    let (restart, name) = (&task.events[at], &task.name);
    let TaskEventKind::Restarting { delay } = restart.kind else { return None };
    let (failure, finding) = match &task.events[..at] {
        [.., asked, _] if asked.kind == TaskEventKind::RestartSignaled && delay == Span::ZERO => return None,
        [.., asked, _] if asked.kind == TaskEventKind::RestartSignaled => {
            let finding = Cause::RestartLoop.says(format!("task {name:?} is restarted for its failing checks"));
            (Failure::Unhealthy, finding.detail(&asked.message))
        }
        [.., error] if is_start_error(error) && task.phase == TaskPhase::Pending => {
            (Failure::StartError, Cause::StartError.says(format!("task {name:?} can't start: {}", error.message)))
        }
        [.., end] => {
            let failure = exit(end)?;
            let finding = Cause::RestartLoop.says(format!("task {name:?} ends ({failure}) and is restarted"));
            (failure, if failure == Failure::Exit(0) { finding.detail(MUST_NOT_EXIT) } else { finding })
        }
        [] => return None,
    };
    let next = (at + 1 == task.events.len()).then(|| restart.time + delay);
    let mut finding = finding.detail(&restart.message);
    finding.details.extend((task.restarts > 0).then(|| format!("Restarts so far: {}", task.restarts)));
    Some(Finding { failure: Some(failure), next, ..finding })
}

const MUST_NOT_EXIT: &str = "A service is restarted even after exit 0. Work that is meant to end has type = \"batch\".";

fn exit(event: &TaskEvent) -> Option<Failure> {
    match event.kind {
        TaskEventKind::Terminated { out_of_memory: true, .. } => Some(Failure::OutOfMemory),
        TaskEventKind::Terminated { signal: Some(signal), .. } => Some(Failure::Signal(signal)),
        TaskEventKind::Terminated { exit_code, .. } => Some(Failure::Exit(exit_code)),
        _ => None,
    }
}

fn is_start_error(event: &TaskEvent) -> bool {
    matches!(event.kind, TaskEventKind::DriverFailure | TaskEventKind::SetupFailure | TaskEventKind::ArtifactFailure)
}

/// What a failed task's last attempt adds to its failure: the error or the check, and why that was the last.
pub(super) fn last_words(task: &TaskState) -> Vec<String> {
    let restart = task.events.iter().rposition(|event| matches!(event.kind, TaskEventKind::Restarting { .. }));
    let tells = |event: &&TaskEvent| {
        use TaskEventKind::{Killing, NotRestarting, RestartSignaled, Template, TimedOut};
        is_start_error(event)
            || matches!(event.kind, RestartSignaled | NotRestarting | Template | TimedOut | Killing { .. })
    };
    task.events[restart.unwrap_or(0)..].iter().filter(tells).map(|event| event.message.clone()).collect()
}

fn checks(alloc: &Allocation, group: &Group) -> Vec<Finding> {
    let mut found = Vec::new();
    for service in alloc.instances() {
        for check in service.checks.iter().filter(|check| check.status != CheckStatus::Passing) {
            let subject = format!("check {:?} of service {:?}", check.name, service.name);
            let finding = match check.status {
                CheckStatus::Pending => Cause::Check.says(format!("{subject} has no result yet")),
                status => Cause::Check.says(format!("{subject} is {status}")).detail(&check.output),
            };
            // A group's service has no task, but with only one there is no doubt who answers.
            let only = group.tasks.first().filter(|_| group.tasks.len() == 1).map(|task| task.name.clone());
            let task = service.task.clone().or(only).unwrap_or_default();
            found.push(Finding { task, since: Some(check.since), ..finding });
        }
    }
    found
}
