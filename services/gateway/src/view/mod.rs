//! Records of an excerpt, joined with what they point at.

mod demand;
mod progress;
mod why;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_jobspec::Diff;
use drover_model::job::{Group, PortAsk};
use drover_model::{
    AllocId, AllocStatus, Allocation, Archived, Deployment, DeploymentId, EvalId, Evaluation, Excerpt, Fate,
    FinishedJob, GroupPreview, GroupSummary, Job, JobKey, JobRecord, JobSummary, Namespace, Node, NodeId, NodeLabel,
    Spec, SpecId, Unplaced, Version,
};
use serde_json::Value;

pub use self::demand::{Amount, Asks, Demand};
pub use self::progress::{Progress, State};
pub use self::why::{Cause, Diagnosis, Example, Finding};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct JobView<'a> {
    pub record: &'a JobRecord,
    /// For a child, its parent's.
    pub spec: &'a Job,
    pub excerpt: &'a Excerpt,
}

impl<'a> JobView<'a> {
    pub fn all(excerpt: &'a Excerpt) -> impl Iterator<Item = Self> {
        excerpt.jobs.iter().filter_map(|record| Self::at(excerpt, record, record.version.spec))
    }

    /// The job that a query for `key` found.
    pub fn only(excerpt: &'a Excerpt, key: &JobKey) -> Result<Self> {
        Self::all(excerpt).next().ok_or_else(|| Error::not_found(key))
    }

    /// The job as one of its specifications has it.
    fn at(excerpt: &'a Excerpt, record: &'a JobRecord, spec: SpecId) -> Option<Self> {
        Some(Self { record, spec: &excerpt.referenced.specs.get(&spec)?.job, excerpt })
    }

    /// Newest first. The query must have asked for them.
    pub fn versions(self) -> impl Iterator<Item = VersionView<'a>> {
        let at = move |version: &Version| Self::at(self.excerpt, self.record, version.spec);
        let before = self.record.versions().skip(1).map(at).chain([None]);
        let versions = self.record.versions().zip(before);
        versions.filter_map(move |(version, before)| Some(VersionView { version, job: at(version)?, before }))
    }

    pub fn name(&self) -> &'a str {
        if self.record.child.is_some() { &self.record.key.id } else { &self.spec.name }
    }

    /// Empty unless it is a child.
    pub fn parent_id(&self) -> &'a str {
        self.record.child.as_ref().map_or("", |child| &child.parent)
    }

    pub fn is_periodic(&self) -> bool {
        self.record.child.is_none() && self.spec.periodic.is_some()
    }

    pub fn is_parameterized(&self) -> bool {
        self.record.child.is_none() && self.spec.parameterized.is_some()
    }

    pub fn meta(&self) -> BTreeMap<&'a str, &'a str> {
        let dispatched = self.record.child.iter().filter_map(|child| child.input()).flat_map(|input| &input.meta);
        self.spec.meta.iter().chain(dispatched).map(|(key, value)| (key.as_str(), value.as_str())).collect()
    }

    /// Empty unless the query asked for it.
    pub fn summary(&self) -> &'a JobSummary {
        static EMPTY: LazyLock<JobSummary> = LazyLock::new(JobSummary::default);
        self.excerpt.summaries.get(&self.record.incarnation).unwrap_or(&EMPTY)
    }

    pub fn group_summary(&self, group: &str) -> GroupSummary {
        self.summary().groups.get(group).copied().unwrap_or_default()
    }

    /// Why work waits for a node, if the excerpt has the job's blocked evaluation.
    pub fn unplaced(&self) -> &'a [Unplaced] {
        let blocked = self.excerpt.evals.iter().find(|eval| Some(eval.id) == self.record.evals.blocked);
        blocked.map_or(&[], |eval| &eval.unplaced)
    }

    /// Its specification as Nomad's JSON.
    pub fn definition(&self) -> Value {
        let mut job = drover_jobspec::to_nomad_json(self.spec);
        let Some(child) = &self.record.child else { return job };
        job["ID"] = self.record.key.id.as_str().into();
        job["Name"] = self.name().into();
        job["ParentID"] = child.parent.as_str().into();
        job["Periodic"] = Value::Null;
        match child.input() {
            Some(input) => {
                let meta = self.meta();
                job["Meta"] = if meta.is_empty() { Value::Null } else { meta.into_iter().collect() };
                job["Dispatched"] = true.into();
                job["Payload"] = (!input.payload.is_empty()).then(|| BASE64_STANDARD.encode(&input.payload)).into();
                job["DispatchIdempotencyToken"] = input.idempotency_token.as_deref().unwrap_or_default().into();
            }
            None => job["ParameterizedJob"] = Value::Null,
        }
        job
    }
}

pub struct VersionView<'a> {
    pub version: &'a Version,
    pub job: JobView<'a>,
    before: Option<JobView<'a>>,
}

impl VersionView<'_> {
    /// From the version before, if that is kept.
    pub fn diff(&self) -> Option<Diff> {
        self.before.map(|before| drover_jobspec::diff(Some(before.spec), self.job.spec))
    }
}

#[derive(Clone, Copy)]
pub struct AllocView<'a> {
    pub alloc: &'a Allocation,
    /// With the specification that the allocation runs, which may not be the job's latest.
    pub job: JobView<'a>,
    pub node: Option<&'a NodeLabel>,
}

impl<'a> AllocView<'a> {
    pub fn all(excerpt: &'a Excerpt) -> impl Iterator<Item = Self> {
        let referenced = &excerpt.referenced;
        excerpt.allocs.iter().filter_map(move |alloc| {
            let job = JobView::at(excerpt, referenced.jobs.get(&alloc.slot.job)?, alloc.spec)?;
            Some(Self { alloc, job, node: referenced.nodes.get(&alloc.node) })
        })
    }

    /// The allocation that a query for `id` found.
    pub fn only(excerpt: &'a Excerpt, id: AllocId) -> Result<Self> {
        Self::all(excerpt).next().ok_or_else(|| Error::not_found(format_args!("allocation {id}")))
    }

    pub fn group(&self) -> Option<&'a Group> {
        self.job.spec.group(&self.alloc.slot.group)
    }

    pub fn status(&self) -> AllocStatus {
        self.alloc.status(self.job.spec.kind)
    }
}

/// Each port that an allocation asked for, with the number that it was given.
pub fn ports<'a>(alloc: &'a Allocation, group: Option<&'a Group>) -> impl Iterator<Item = (PortAsk<'a>, u16)> {
    group.into_iter().flat_map(Group::ports).zip(alloc.ports.iter().copied())
}

/// The evaluation that a query for `id` found.
pub fn only_eval(excerpt: &Excerpt, id: EvalId) -> Result<&Evaluation> {
    excerpt.evals.first().map(AsRef::as_ref).ok_or_else(|| Error::not_found(format_args!("evaluation {id}")))
}

/// The deployment that a query for `id` found.
pub fn only_deployment(excerpt: &Excerpt, id: DeploymentId) -> Result<&Deployment> {
    excerpt.deployments.first().map(AsRef::as_ref).ok_or_else(|| Error::not_found(format_args!("deployment {id}")))
}

/// The node that a query for `id` found.
pub fn only_node(excerpt: &Excerpt, id: NodeId) -> Result<&Node> {
    excerpt.nodes.first().map(AsRef::as_ref).ok_or_else(|| Error::not_found(format_args!("node {id}")))
}

pub fn only_pool<'a>(excerpt: &'a Excerpt, name: &str) -> Result<&'a drover_model::NodePool> {
    let found = excerpt.pools.iter().find(|pool| pool.name == name);
    found.map(|pool| &**pool).ok_or_else(|| Error::not_found(format_args!("node pool {name:?}")))
}

pub fn only_namespace<'a>(excerpt: &'a Excerpt, name: &str) -> Result<&'a Namespace> {
    let found = excerpt.namespaces.iter().find(|namespace| namespace.name == name);
    found.map(AsRef::as_ref).ok_or_else(|| Error::not_found(format_args!("namespace {name:?}")))
}

/// How many of a group's allocations a change would deal with in one way.
pub fn count(group: &GroupPreview, fate: Fate) -> u32 {
    group.allocs.iter().map(|alloc| u32::from(alloc.fate == fate)).sum()
}

/// A finished job as the ledger would have answered for it, so that it is shown as a live one is.
pub fn excerpt_of_finished(found: &Archived) -> Excerpt {
    let mut excerpt = Excerpt::default();
    if let (Some(FinishedJob { record, summary, .. }), Some(spec)) = (found.jobs.first(), &found.spec) {
        let id = record.version.spec;
        excerpt.referenced.specs.insert(id, Arc::new(Spec { id, job: spec.clone() }));
        excerpt.summaries.insert(record.incarnation, summary.clone());
        excerpt.jobs.push(record.clone());
        excerpt.allocs.extend(found.allocs.iter().map(|ended| ended.alloc.clone()));
        excerpt.referenced.nodes.extend(found.allocs.iter().filter_map(|it| Some((it.alloc.node, it.node.clone()?))));
    }
    excerpt
}
