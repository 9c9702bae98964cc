use drover_model::{
    Allocation, Failure, Grant, Job, JobKey, Name, NodeLabel, Outcome, Retry, StopReason, TaskEvent, TaskEventKind,
    TaskPhase, TaskState, Tenancy,
};
use drover_proto::v1::{self, AllocationState, FailureCause};

use super::{duration, or_empty, resources, stamp, time};
use crate::view::{self, AllocView};

pub fn allocation(view: AllocView) -> v1::Allocation {
    allocation_from(view.alloc, Some(&view.job.record.key), Some(view.job.spec), view.node)
}

/// For when some of what it points at may be gone.
pub fn allocation_from(
    alloc: &Allocation,
    key: Option<&JobKey>,
    spec: Option<&Job>,
    node: Option<&NodeLabel>,
) -> v1::Allocation {
    let (state, reason) = state(alloc);
    let ports = view::ports(alloc, spec.and_then(|spec| spec.group(&alloc.slot.group))).map(|(ask, number)| v1::Port {
        label: ask.port.label.to_string(),
        host: or_empty(node.map(|node| node.address_of(ask.port))),
        number: number.into(),
        to: ask.port.to.unwrap_or(0).into(),
        task: or_empty(ask.task.map(|task| &task.name)),
    });
    v1::Allocation {
        id: alloc.id.to_string(),
        namespace: or_empty(key.map(|key| &key.namespace)),
        job_id: or_empty(key.map(|key| &key.id)),
        job_version: alloc.version,
        group: alloc.slot.group.to_string(),
        index: alloc.slot.shown_index(),
        node_id: alloc.node.to_string(),
        node_name: or_empty(node.map(|node| &node.name)),
        evaluation_id: alloc.eval.to_string(),
        state: state.into(),
        reason,
        failure: if let Some(Outcome::Failed(how)) = alloc.outcome { Some(failure(how)) } else { None },
        stop_reason: alloc.stop.map_or(v1::StopReason::Unspecified, stop_reason).into(),
        stop_description: or_empty(alloc.stop),
        holds_resources: alloc.tenancy != Tenancy::Released,
        resources: resources(alloc.resources),
        ports: ports.collect(),
        grants: alloc.hardware.iter().flat_map(|hardware| &hardware.0).map(grant).collect(),
        tasks: alloc.tasks.iter().map(task).collect(),
        services: alloc.instances().map(super::catalogue::instance).collect(),
        deployment_id: or_empty(alloc.trial.as_ref().map(|trial| trial.deployment)),
        canary: alloc.is_canary(),
        healthy: alloc.trial.as_ref().and_then(|trial| trial.is_healthy()),
        previous_allocation_id: or_empty(alloc.previous),
        next_allocation_id: or_empty(alloc.next),
        preempted_by_allocation_id: or_empty(alloc.preempted_by()),
        preempted_allocation_ids: alloc.evicted().iter().map(ToString::to_string).collect(),
        retries: alloc.retries.iter().map(retry).collect(),
        stamp: stamp(alloc.stamp),
    }
}

fn grant((task, grant): (&Name, &Grant)) -> v1::Grant {
    let devices = grant.devices.iter().map(|given| v1::DeviceGrant {
        name: given.group.to_string(),
        ids: given.ids.iter().map(Name::to_string).collect(),
    });
    let cores = grant.cores.iter().map(|&core| core.into());
    v1::Grant { task: task.to_string(), cores: cores.collect(), devices: devices.collect() }
}

fn state(alloc: &Allocation) -> (AllocationState, String) {
    let Some(outcome) = alloc.outcome else {
        let (state, reason) = match alloc {
            Allocation { cut_off: Some(_), .. } => (AllocationState::Unknown, "unknown: its node is silent"),
            Allocation { running_since: Some(_), .. } => (AllocationState::Running, "running"),
            _ if alloc.is_held_back() => (AllocationState::Pending, "waiting for the work that it displaces to exit"),
            _ if alloc.tasks.iter().any(|task| task.restarts > 0) => (AllocationState::Pending, "waiting to restart"),
            _ => (AllocationState::Pending, "waiting to start"),
        };
        return (state, alloc.stop.map_or_else(|| reason.to_owned(), |why| format!("stopping: {why}")));
    };
    let state = match outcome {
        Outcome::Succeeded => AllocationState::Succeeded,
        Outcome::Failed(_) => AllocationState::Failed,
        Outcome::Interrupted => AllocationState::Interrupted,
        Outcome::Lost => AllocationState::Lost,
        Outcome::Stopped => AllocationState::Stopped,
    };
    match (outcome, alloc.stop) {
        (Outcome::Interrupted | Outcome::Stopped, Some(why)) => (state, format!("{outcome}: {why}")),
        _ => (state, outcome.to_string()),
    }
}

pub fn failure(failure: Failure) -> v1::Failure {
    let (cause, exit_code, signal) = match failure {
        Failure::Exit(code) => (FailureCause::Exit, code, 0),
        Failure::Signal(signal) => (FailureCause::Signal, 0, signal),
        Failure::OutOfMemory => (FailureCause::OutOfMemory, 0, 0),
        Failure::StartError => (FailureCause::StartError, 0, 0),
        Failure::Timeout => (FailureCause::Timeout, 0, 0),
        Failure::Unhealthy => (FailureCause::Unhealthy, 0, 0),
        Failure::Aborted => (FailureCause::Aborted, 0, 0),
    };
    v1::Failure { cause: cause.into(), exit_code, signal }
}

fn stop_reason(reason: StopReason) -> v1::StopReason {
    match reason {
        StopReason::JobStopped => v1::StopReason::JobStopped,
        StopReason::ScaledDown => v1::StopReason::ScaledDown,
        StopReason::Updated => v1::StopReason::Updated,
        StopReason::Drained => v1::StopReason::Drained,
        StopReason::Requested => v1::StopReason::Requested,
        StopReason::Withdrawn => v1::StopReason::Withdrawn,
        StopReason::Preempted => v1::StopReason::Preempted,
        StopReason::NodeLost => v1::StopReason::NodeLost,
        StopReason::Superseded => v1::StopReason::Superseded,
    }
}

fn retry(retry: &Retry) -> v1::Retry {
    v1::Retry {
        time: Some(time(retry.at)),
        allocation_id: retry.failed.to_string(),
        node_id: retry.node.to_string(),
        delay: Some(duration(retry.delay)),
    }
}

fn task(task: &TaskState) -> v1::Task {
    let state = match task.phase {
        TaskPhase::Pending => v1::TaskState::Pending,
        TaskPhase::Running => v1::TaskState::Running,
        TaskPhase::Dead => v1::TaskState::Dead,
    };
    v1::Task {
        name: task.name.to_string(),
        state: state.into(),
        failed: task.failed,
        restarts: task.restarts,
        last_restart_time: task.last_restart.map(time),
        start_time: task.started_at.map(time),
        finish_time: task.finished_at.map(time),
        events: task.events.iter().map(task_event).collect(),
    }
}

fn task_event(event: &TaskEvent) -> v1::TaskEvent {
    let mut told = v1::TaskEvent {
        time: Some(time(event.time)),
        r#type: event.kind.title().to_owned(),
        message: event.message.clone(),
        ..v1::TaskEvent::default()
    };
    match event.kind {
        TaskEventKind::Terminated { exit_code, signal, out_of_memory } => {
            told.exit = Some(v1::TaskExit { code: exit_code, signal: signal.unwrap_or(0), out_of_memory });
        }
        TaskEventKind::Restarting { delay } => told.restart_delay = Some(duration(delay)),
        _ => {}
    }
    told
}
