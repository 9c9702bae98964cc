use drover_model::{
    AllocId, AllocStatus, DeploymentId, EvalId, Index, NodeId, Outcome, Retry, Span, StopReason, Timestamp,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::resources::{self, Flat};
use super::task::task_states;
use super::{Items, OrEmpty, Text};
use crate::view::AllocView;

#[derive(Clone, Copy)]
pub struct StubParts {
    pub resources: bool,
    pub task_states: bool,
    /// The fields of task events that are empty. They would be half of a listing.
    pub blanks: bool,
}

impl StubParts {
    pub const USUAL: Self = Self { resources: false, task_states: true, blanks: false };
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Stub<'a, Allocated, Tasks> {
    #[serde(rename = "ID")]
    id: AllocId,
    #[serde(rename = "EvalID")]
    eval_id: EvalId,
    name: String,
    namespace: &'a str,
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    node_name: &'a str,
    #[serde(rename = "JobID")]
    job_id: &'a str,
    job_type: &'static str,
    job_version: u64,
    task_group: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated_resources: Option<Allocated>,
    desired_status: &'static str,
    desired_description: OrEmpty<Text<StopReason>>,
    desired_transition: Transition,
    client_status: Text<AllocStatus>,
    client_description: OrEmpty<Text<Outcome>>,
    task_states: Option<Tasks>,
    #[serde(rename = "DeploymentID")]
    deployment_id: OrEmpty<DeploymentId>,
    deployment_status: Option<Value>,
    #[serde(rename = "FollowupEvalID")]
    followup_eval_id: OrEmpty<EvalId>,
    previous_allocation: OrEmpty<AllocId>,
    next_allocation: OrEmpty<AllocId>,
    preempted_by_allocation: OrEmpty<AllocId>,
    preempted_allocations: Option<&'a [AllocId]>,
    reschedule_tracker: Option<Tracker>,
    create_index: Index,
    modify_index: Index,
    create_time: Timestamp,
    modify_time: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Whole<'a, Stub, ByTask> {
    #[serde(flatten)]
    stub: Stub,
    job: Value,
    resources: Flat<'a>,
    task_resources: ByTask,
    /// The scores of a placement are not kept. With no node counted, Nomad's CLI would say that none was eligible.
    metrics: Value,
    alloc_modify_index: Index,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Transition {
    migrate: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Tracker {
    events: Vec<Reschedule>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Reschedule {
    reschedule_time: Timestamp,
    #[serde(rename = "PrevAllocID")]
    prev_alloc_id: AllocId,
    #[serde(rename = "PrevNodeID")]
    prev_node_id: NodeId,
    delay: Span,
}

pub fn alloc_stubs<'a>(views: &'a [AllocView], parts: StubParts) -> impl Serialize + 'a {
    Items(views.iter().map(move |&view| stub(view, parts)))
}

/// `job` is what [`job_of`](super::job_of) gives.
pub fn allocation(view: AllocView<'_>, job: Value) -> impl Serialize {
    Whole {
        stub: stub(view, StubParts { resources: true, task_states: true, blanks: true }),
        job,
        resources: resources::flat_total(view),
        task_resources: resources::flat_by_task(view),
        metrics: json!({ "NodesEvaluated": 1 }),
        alloc_modify_index: view.alloc.stamp.modified,
    }
}

pub(super) fn stub(view: AllocView<'_>, parts: StubParts) -> impl Serialize {
    let AllocView { alloc, job, node } = view;
    let reschedule = |&Retry { at, failed, node, delay }| Reschedule {
        reschedule_time: at,
        prev_alloc_id: failed,
        prev_node_id: node,
        delay,
    };
    let retries = super::unless_empty(&alloc.retries);
    let replaced = !alloc.is_live() && alloc.next.is_some();
    let awaits_retry = job.excerpt.referenced.followups.contains(&(alloc.slot.job, alloc.id));
    Stub {
        id: alloc.id,
        eval_id: alloc.eval,
        name: alloc.name(&job.record.key.id),
        namespace: &job.record.key.namespace,
        node_id: alloc.node,
        node_name: node.map_or("", |node| &node.name),
        job_id: &job.record.key.id,
        job_type: job.spec.kind.name(),
        job_version: alloc.version,
        task_group: &alloc.slot.group,
        allocated_resources: parts.resources.then(|| resources::allocated(view)),
        desired_status: match alloc.stop {
            Some(StopReason::Preempted) => "evict",
            None if !replaced => "run",
            _ => "stop",
        },
        desired_description: OrEmpty(alloc.stop.map(Text)),
        desired_transition: Transition { migrate: (alloc.stop == Some(StopReason::Drained)).then_some(true) },
        client_status: Text(view.status()),
        client_description: OrEmpty(alloc.outcome.map(Text)),
        task_states: task_states(if parts.task_states { &alloc.tasks } else { &[] }, parts.blanks),
        deployment_id: OrEmpty(alloc.trial.as_ref().map(|trial| trial.deployment)),
        deployment_status: super::deployment::deployment_status(alloc),
        followup_eval_id: OrEmpty(job.record.evals.delayed.filter(|_| awaits_retry)),
        previous_allocation: OrEmpty(alloc.previous),
        next_allocation: OrEmpty(alloc.next),
        preempted_by_allocation: OrEmpty(alloc.preempted_by()),
        preempted_allocations: Some(alloc.evicted()).filter(|evicted| !evicted.is_empty()),
        reschedule_tracker: retries.map(|retries| Tracker { events: retries.iter().map(reschedule).collect() }),
        create_index: alloc.stamp.created,
        modify_index: alloc.stamp.modified,
        create_time: alloc.stamp.created_at,
        modify_time: alloc.stamp.modified_at,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::job::{Network, Port};
    use drover_model::{Excerpt, GroupSummary, TaskEvent, TaskEventKind, TaskPhase, TaskState};
    use serde_json::json;

    use super::*;
    use crate::sample;

    fn whole(excerpt: &Excerpt) -> Value {
        serde_json::to_value(allocation(AllocView::all(excerpt).next().unwrap(), Value::Null)).unwrap()
    }

    #[test]
    fn ports_appear_under_whoever_asked_for_them() {
        let port = |label: &str, fixed| Port { label: label.into(), fixed, ..Port::default() };
        let network = |ports| vec![Network { ports, ..Network::default() }];
        let mut job = sample::job(1);
        job.groups[0].networks = network(vec![port("http", None), port("stats", Some(8125))]);
        job.groups[0].tasks[0].resources.networks = network(vec![port("old", None)]);
        let mut excerpt = sample::job_excerpt(job, GroupSummary::default());
        sample::add_alloc(&mut excerpt, 0, None);
        Arc::make_mut(&mut excerpt.allocs[0]).ports = vec![20_001, 8125, 20_002];

        let given = &whole(&excerpt)["AllocatedResources"];
        let only = |label, value| json!([{ "Label": label, "Value": value, "To": 0, "HostIP": "10.0.0.1", "HostNetwork": "default" }]);
        assert_eq!(given["Shared"]["Networks"][0]["DynamicPorts"], only("http", 20_001));
        assert_eq!(given["Shared"]["Networks"][0]["ReservedPorts"], only("stats", 8125));
        assert_eq!(given["Tasks"]["t"]["Networks"][0]["DynamicPorts"], only("old", 20_002));
        assert_eq!(given["Shared"]["Ports"].as_array().unwrap().len(), 3);
    }

    #[test]
    fn drained_batch_work_is_lost_even_if_it_exited_zero() {
        let mut excerpt = sample::job_excerpt(sample::job(1), GroupSummary::default());
        sample::add_alloc(&mut excerpt, 0, Some(Outcome::Interrupted));
        let alloc = Arc::make_mut(&mut excerpt.allocs[0]);
        let kind = TaskEventKind::Terminated { exit_code: 0, signal: None, out_of_memory: false };
        alloc.stop = Some(StopReason::Drained);
        alloc.tasks = vec![TaskState {
            name: "t".into(),
            phase: TaskPhase::Dead,
            failed: false,
            restarts: 0,
            last_restart: None,
            started_at: None,
            finished_at: Some(Timestamp::from_unix_seconds(60)),
            events: vec![TaskEvent { time: Timestamp(7), kind, message: "exited".into() }],
        }];

        let alloc = whole(&excerpt);
        assert_eq!([&alloc["Name"], &alloc["ClientStatus"], &alloc["DesiredStatus"]], ["web.g[0]", "lost", "stop"]);
        assert_eq!(alloc["DesiredTransition"]["Migrate"], true);
        let task = &alloc["TaskStates"]["t"];
        assert_eq!((&task["StartedAt"], &task["FinishedAt"]), (&Value::Null, &json!("1970-01-01T00:01:00Z")));
        assert_eq!(task["Events"][0]["Details"], json!({ "exit_code": "0", "signal": "0", "oom_killed": "false" }));
    }
}
