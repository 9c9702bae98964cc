//! When each part of the ledger last changed, for blocking queries. `apply` never reads this: after a restore it is only an
//! upper bound, and differs between replicas.

use std::collections::BTreeMap;

use drover_model::{Incarnation, Index, JobParts, NodeId, Query, Record};

use crate::Ledger;
use crate::indexes::Edit;

#[derive(Default)]
pub(crate) struct Changed {
    pub namespaces: Index,
    pub access: Index,
    pub regions: Index,
    pub variables: Index,
    pub pools: Index,
    pub nodes: Index,
    pub jobs: Index,
    pub allocs: Index,
    pub evals: Index,
    pub deployments: Index,
    /// Anything of the job: its record, slots, allocations or evaluations.
    pub job: BTreeMap<Incarnation, Index>,
    /// The node's record or its allocations.
    pub node: BTreeMap<NodeId, Index>,
}

impl Changed {
    pub fn starting_at(at: Index) -> Self {
        let changed = Self { namespaces: at, nodes: at, jobs: at, allocs: at, evals: at, ..Self::default() };
        Self { access: at, regions: at, pools: at, variables: at, deployments: at, ..changed }
    }

    pub fn note(&mut self, record: &Record, edit: Edit, at: Index) {
        match record {
            Record::Spec(_) | Record::Receipt(_) | Record::SchedulerConfig(_) => {}
            Record::Namespace(_) => self.namespaces = at,
            Record::Access(_) => self.access = at,
            Record::Region(_) => self.regions = at,
            Record::Variable(_) => self.variables = at,
            Record::NodePool(_) => self.pools = at,
            Record::Node(node) => {
                self.nodes = at;
                edit.map(&mut self.node, node.id(), at);
            }
            Record::Job(job) => {
                self.jobs = at;
                edit.map(&mut self.job, job.incarnation, at);
            }
            Record::Chronicle(_) => {}
            Record::Slot(slot) => self.note_within(slot.key.job, at),
            Record::Alloc(alloc) => {
                self.allocs = at;
                self.note_within(alloc.slot.job, at);
                self.node.entry(alloc.node).and_modify(|changed| *changed = at);
            }
            Record::Deployment(deployment) => {
                self.deployments = at;
                self.note_within(deployment.job, at);
            }
            Record::Eval(eval) => {
                self.evals = at;
                self.note_within(eval.job, at);
            }
        }
    }

    fn note_within(&mut self, job: Incarnation, at: Index) {
        self.job.entry(job).and_modify(|changed| *changed = at);
    }
}

impl Ledger {
    /// An index since which the answer to `query` has not changed, but for its `usage` and `circumstances`.
    pub fn changed_at(&self, query: &Query) -> Index {
        let changed = &self.indexes.changed;
        let of_job = |job: Incarnation| changed.job.get(&job).copied();
        let index = match query {
            Query::Namespaces { .. } => changed.namespaces,
            Query::Regions => changed.regions,
            Query::SchedulerConfig => self.scheduler_config().modified,
            Query::Access(_) => changed.access,
            Query::Variable { key, .. } => {
                self.tables.variables.get(key).map_or(changed.variables, |it| it.stamp.modified)
            }
            Query::Variables { .. } => changed.variables,
            Query::Jobs { .. } => changed.jobs.max(changed.allocs),
            Query::JobsAmong(_) | Query::Scan(_) | Query::Referents(_) => self.index(),
            Query::ScalableJobs { .. } => changed.jobs,
            Query::Job { key, with } => self.job_named(key).map_or(changed.jobs, |job| {
                // With no children left there is no record of when the last one went.
                let is_parent = self.spec(job.version.spec).is_some_and(|spec| job.is_parent(spec));
                let children = self.indexes.children.get(key).map_or(changed.jobs, |children| children.changed);
                of_job(job.incarnation).max((with.summary && is_parent).then_some(children)).unwrap_or_default()
            }),
            Query::Why(key) => self.changed_at(&Query::Job { key: key.clone(), with: JobParts::SUMMARY }),
            Query::Backlog { .. } => changed.evals.max(changed.nodes),
            Query::Allocs { .. } => changed.allocs,
            Query::Alloc(id) => self.alloc(*id).map_or(changed.allocs, |alloc| alloc.stamp.modified),
            Query::Services { .. } => self.indexes.catalogue.changed_at(None),
            Query::Service { name, .. } => self.indexes.catalogue.changed_at(Some(name)),
            Query::Outbox { .. } => self.tables.chronicles.get_max().map_or(Index(0), |&(index, _)| index),
            Query::Evals { .. } => changed.evals,
            Query::Eval { id, with_allocs } => match self.eval(*id) {
                Some(eval) if *with_allocs => of_job(eval.job).unwrap_or(changed.jobs).max(eval.stamp.modified),
                Some(eval) => eval.stamp.modified,
                None => changed.evals,
            },
            Query::Deployments { .. } => changed.deployments,
            Query::Deployment { id, with_allocs } => match self.deployment(*id) {
                Some(deployment) if *with_allocs => of_job(deployment.job).unwrap_or(changed.jobs),
                Some(deployment) => deployment.stamp.modified,
                None => changed.deployments,
            },
            Query::NodePools { .. } => changed.pools,
            Query::Nodes { .. } => changed.nodes,
            Query::Node { id, .. } => changed.node.get(id).copied().unwrap_or(changed.nodes),
        };
        // A restore may have changed any answer. The outbox's index only says whether it is empty.
        let restored = if matches!(query, Query::Outbox { .. }) { Index(0) } else { self.header.restored };
        // To a caller, index zero means "don't wait".
        index.max(restored).max(Index(1))
    }
}
