use std::collections::BTreeMap;

use drover_model::{ChildrenSummary, GroupSummary, Index, JobStatus, Timestamp, Version};
use serde::Serialize;
use serde_json::Value;

use super::Pairs;
use crate::ops::scaling::Policy;
use crate::view::{AllocView, JobView};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Stub<'a, Summary> {
    #[serde(rename = "ID")]
    id: &'a str,
    #[serde(rename = "ParentID")]
    parent_id: &'a str,
    name: &'a str,
    namespace: &'a str,
    datacenters: &'a [String],
    node_pool: &'a str,
    r#type: &'static str,
    priority: u8,
    periodic: bool,
    parameterized_job: bool,
    stop: bool,
    status: &'static str,
    status_description: &'static str,
    job_summary: Summary,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    meta: BTreeMap<&'a str, &'a str>,
    create_index: Index,
    modify_index: Index,
    job_modify_index: Index,
    submit_time: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Summary<'a, Groups> {
    #[serde(rename = "JobID")]
    job_id: &'a str,
    namespace: &'a str,
    summary: Groups,
    children: Children,
    create_index: Index,
    modify_index: Index,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    queued: u64,
    starting: u64,
    running: u64,
    unknown: u64,
    complete: u64,
    failed: u64,
    lost: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Children {
    pending: u64,
    running: u64,
    dead: u64,
}

pub fn job_stub(job: JobView<'_>, with_meta: bool) -> impl Serialize {
    let JobView { record, spec, .. } = job;
    Stub {
        id: &record.key.id,
        parent_id: job.parent_id(),
        name: job.name(),
        namespace: &record.key.namespace,
        datacenters: &spec.datacenters,
        node_pool: spec.pool(),
        r#type: spec.kind.name(),
        priority: spec.priority,
        periodic: job.is_periodic(),
        parameterized_job: job.is_parameterized(),
        stop: record.is_stopped(),
        status: status(record.status),
        status_description: "",
        job_summary: summary(job),
        meta: if with_meta { job.meta() } else { BTreeMap::new() },
        create_index: record.stamp.created,
        modify_index: record.stamp.modified,
        job_modify_index: record.version.index,
        submit_time: record.version.submitted_at,
    }
}

pub fn summary(job: JobView<'_>) -> impl Serialize {
    let group = |&GroupSummary { queued, starting, running, unknown, complete, failed, lost, .. }| Group {
        queued,
        starting,
        running,
        unknown,
        complete,
        failed,
        lost,
    };
    let ChildrenSummary { pending, running, dead } = job.summary().children;
    Summary {
        job_id: &job.record.key.id,
        namespace: &job.record.key.namespace,
        summary: Pairs(job.summary().groups.iter().map(move |(name, counts)| (name, group(counts)))),
        children: Children { pending, running, dead },
        create_index: job.record.stamp.created,
        modify_index: job.excerpt.index,
    }
}

/// The whole job, at the version whose specification `job` has.
pub fn job(job: JobView, version: &Version) -> Value {
    let mut whole = job.definition();
    let always_there = [
        ("ParentID", "".into()),
        ("ConsulNamespace", "".into()),
        ("VaultNamespace", "".into()),
        ("NomadTokenID", "".into()),
        ("Dispatched", false.into()),
        ("Payload", Value::Null),
        ("DispatchIdempotencyToken", "".into()),
    ];
    for (field, unset) in always_there {
        if whole[field].is_null() {
            whole[field] = unset;
        }
    }
    for policy in Policy::of(job) {
        let mut groups = whole["TaskGroups"].as_array_mut().into_iter().flatten();
        if let Some(group) = groups.find(|group| group["Name"] == policy.group.as_str()) {
            group["Scaling"] = super::policy(policy);
        }
    }
    whole["Version"] = version.number.into();
    whole["Stop"] = version.stopped.into();
    whole["Stable"] = version.stable.into();
    whole["Status"] = status(job.record.status).into();
    whole["StatusDescription"] = "".into();
    whole["SubmitTime"] = version.submitted_at.0.into();
    whole["CreateIndex"] = job.record.stamp.created.0.into();
    whole["ModifyIndex"] = job.record.stamp.modified.0.into();
    whole["JobModifyIndex"] = version.index.0.into();
    whole
}

/// The job as an allocation runs it.
pub fn job_of(AllocView { alloc, job: view, .. }: AllocView) -> Value {
    let kept = view.record.versions().find(|version| version.number == alloc.version);
    let forgotten = Version { number: alloc.version, stopped: false, stable: false, ..view.record.version };
    job(view, kept.unwrap_or(&forgotten))
}

fn status(status: JobStatus) -> &'static str {
    match status {
        JobStatus::Held | JobStatus::Pending => "pending",
        JobStatus::Running => "running",
        JobStatus::Dead => "dead",
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::job::{Parameterized, Periodic};
    use drover_model::{Child, DispatchInput, Excerpt, Job, Origin};
    use serde_json::json;

    use super::*;
    use crate::sample;

    fn child(parent: Job, origin: Origin) -> Excerpt {
        let mut excerpt = sample::job_excerpt(parent, GroupSummary::default());
        let record = Arc::make_mut(&mut excerpt.jobs[0]);
        record.key.id = "web/child".into();
        record.status = JobStatus::Held;
        record.child = Some(Arc::new(Child { parent: "web".into(), origin }));
        excerpt
    }

    fn shapes(excerpt: &Excerpt) -> (Value, Value) {
        let view = JobView::all(excerpt).next().unwrap();
        (job(view, &view.record.version), serde_json::to_value(job_stub(view, false)).unwrap())
    }

    #[test]
    fn a_dispatched_child_is_its_parent_with_its_own_id_meta_and_payload() {
        let meta = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let parameterized = Some(Parameterized::default());
        let parent = Job { parameterized, meta: meta(&[("a", "parent"), ("b", "parent")]), ..sample::job(1) };
        let input = DispatchInput { meta: meta(&[("b", "child")]), payload: "hi".into(), idempotency_token: None };
        let (whole, stub) = shapes(&child(parent, Origin::Dispatch(input)));
        assert_eq!([&whole["ID"], &whole["ParentID"], &whole["Payload"]], ["web/child", "web", "aGk="]);
        assert_eq!(whole["Meta"], json!({ "a": "parent", "b": "child" }));
        assert_eq!([&whole["Status"], &stub["Status"]], ["pending"; 2]);
        assert_eq!([&whole["Dispatched"], &stub["ParameterizedJob"]], [true, false]);
    }

    #[test]
    fn a_periodic_child_is_not_periodic() {
        let periodic = Some(Periodic { crons: vec!["@daily".into()], ..Periodic::default() });
        let (whole, stub) = shapes(&child(Job { periodic, ..sample::job(1) }, Origin::Periodic));
        assert_eq!([&whole["Periodic"], &stub["Periodic"]], [&Value::Null, &json!(false)]);
    }
}
