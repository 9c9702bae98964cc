use drover_model::job::Group;
use drover_model::{ChildrenSummary, Effect, GroupSummary, JobRecord, JobStatus, Restart, RestartStatus};
use drover_proto::v1::{self, JobRestartState, JobState};

use super::allocation::failure;
use super::evaluation::unplaced;
use super::{diff, job_type, or_empty, stamp, time};
use crate::ops::Stored;
use crate::view::{JobView, Progress, State, VersionView};

/// Without its definition.
pub fn job(view: JobView) -> v1::Job {
    let JobView { record, spec, .. } = view;
    let Progress { state, reason, failure: how } = view.progress();
    let ChildrenSummary { pending, running, dead } = view.summary().children;
    v1::Job {
        namespace: record.key.namespace.to_string(),
        id: record.key.id.to_string(),
        name: view.name().to_owned(),
        r#type: job_type(spec.kind).into(),
        priority: spec.priority.into(),
        datacenters: spec.datacenters.clone(),
        node_pool: spec.pool().to_owned(),
        version: record.version.number,
        version_index: record.version.index.0,
        submit_time: Some(time(record.version.submitted_at)),
        state: job_state(state).into(),
        reason,
        failure: how.map(failure),
        groups: spec.groups.iter().map(|spec| group(view, spec)).collect(),
        parent_id: view.parent_id().to_owned(),
        periodic: view.is_periodic(),
        parameterized: view.is_parameterized(),
        children: record.is_parent(spec).then_some(v1::Children { pending, running, ended: dead }),
        next_launch_time: record.next_tick.map(time),
        deployments: view.excerpt.deployments.iter().take(2).map(|it| super::deployment(it)).collect(),
        restart: record.restart.as_deref().map(restart),
        definition_json: String::new(),
        stamp: stamp(record.stamp),
    }
}

fn restart(restart: &Restart) -> v1::JobRestart {
    let state = match restart.status {
        RestartStatus::Running => JobRestartState::Running,
        RestartStatus::Successful => JobRestartState::Successful,
        RestartStatus::Failed => JobRestartState::Failed,
        RestartStatus::Cancelled => JobRestartState::Canceled,
    };
    v1::JobRestart {
        index: restart.began.0,
        start_time: Some(time(restart.began_at)),
        state: state.into(),
        description: restart.description(),
        total: restart.total,
        restarted: restart.restarted,
        failed: restart.failed,
        batch_allocation_ids: restart.batch.iter().map(|turn| turn.alloc.to_string()).collect(),
    }
}

pub fn job_state(state: State) -> JobState {
    match state {
        State::Waiting => JobState::Waiting,
        State::Running => JobState::Running,
        State::Succeeded => JobState::Succeeded,
        State::Failed => JobState::Failed,
        State::Stopping => JobState::Stopping,
        State::Stopped => JobState::Stopped,
        State::Idle => JobState::Idle,
    }
}

fn group(job: JobView, group: &Group) -> v1::Group {
    let GroupSummary { queued, delayed, done, exhausted, starting, running, unknown, complete, failed, lost } =
        job.group_summary(&group.name);
    let summary =
        v1::GroupSummary { queued, delayed, done, exhausted, starting, running, unknown, complete, failed, lost };
    v1::Group {
        name: group.name.to_string(),
        count: group.count,
        summary: Some(summary),
        index_gaps: job.index_gaps(group),
        unplaced: job.unplaced().iter().find(|unplaced| unplaced.group == group.name).map(unplaced),
    }
}

pub fn job_version(kept: VersionView) -> v1::JobVersion {
    v1::JobVersion {
        version: kept.version.number,
        version_index: kept.version.index.0,
        submit_time: Some(time(kept.version.submitted_at)),
        stopped: kept.version.stopped,
        stable: kept.version.stable,
        reverts_to_version: kept.version.reverts_to,
        definition_json: kept.job.definition().to_string(),
        diff: kept.diff().as_ref().map(diff),
        actor: String::new(),
        action: String::new(),
    }
}

pub fn job_notice(job: &JobRecord) -> v1::JobNotice {
    v1::JobNotice {
        namespace: job.key.namespace.to_string(),
        id: job.key.id.to_string(),
        parent_id: or_empty(job.child.as_ref().map(|child| &child.parent)),
        version: job.version.number,
        stopped: job.is_stopped(),
        ended: job.status == JobStatus::Dead,
        stamp: stamp(job.stamp),
    }
}

pub fn job_change(stored: Stored) -> Option<v1::JobChange> {
    let Effect::Job { key, version, version_index, eval } = stored.effect else { return None };
    Some(v1::JobChange {
        namespace: key.namespace.into(),
        job_id: key.id.into(),
        version,
        version_index: version_index.0,
        evaluation_id: or_empty(eval),
        index: stored.index.0,
    })
}
