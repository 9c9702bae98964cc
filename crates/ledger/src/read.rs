//! Answers to queries.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, DeploymentId, EvalId, EvalStatus, Evaluation, Excerpt, Incarnation, Job, JobKey, JobParts,
    JobRecord, Loads, Name, Node, NodeId, Outcome, Query, Referenced, SlotState, Spec, SpecId,
};
use imbl::OrdMap;

use crate::Ledger;
use crate::lookup::ALL;

impl Ledger {
    pub fn read(&self, query: &Query) -> Excerpt {
        let mut out = Excerpt { epoch: self.cursor().epoch, index: self.changed_at(query), ..Excerpt::default() };
        let within = |namespace: &Option<Name>, key: &JobKey| namespace.as_ref().is_none_or(|n| *n == key.namespace);
        match query {
            Query::Namespaces { prefix } => {
                out.namespaces
                    .extend(self.tables.namespaces.values().filter(|n| n.name.starts_with(&**prefix)).cloned());
            }
            Query::Regions => out.regions.extend(self.tables.regions.values().cloned()),
            Query::SchedulerConfig => out.scheduler_config = Some(*self.scheduler_config()),
            Query::Access(query) => self.read_access(query, &mut out),
            Query::Variable { key, reader } => out.variables.extend(self.read_variable(key, reader.as_ref())),
            Query::Variables { namespace, prefix, reader } => {
                out.variables = self.list_variables(namespace.as_ref(), prefix, reader.as_ref());
            }
            Query::Jobs { namespace, prefix } => {
                out.jobs.extend(self.jobs_in(namespace.as_ref(), prefix).cloned());
                out.summaries.extend(out.jobs.iter().map(|job| (job.incarnation, self.summary(job))));
            }
            Query::JobsAmong(ids) => {
                out.jobs.extend(ids.iter().filter_map(|&id| self.job(id)).filter(|job| !job.purged).cloned());
                out.summaries.extend(out.jobs.iter().map(|job| (job.incarnation, self.summary(job))));
                out.evals.extend(out.jobs.iter().filter_map(|job| self.eval(job.evals.blocked?)).cloned());
            }
            Query::Scan(scan) => return self.freeze().scan(scan, &Loads::new()),
            Query::Referents(wanted) => {
                let (jobs, nodes) = (wanted.jobs.iter().copied(), wanted.nodes.iter().copied());
                return Excerpt { referenced: self.referents(jobs, wanted.specs.iter().copied(), nodes), ..out };
            }
            Query::ScalableJobs { namespace } => {
                let has_policy = |spec: &Arc<Job>| spec.groups.iter().any(|group| group.scaling.is_some());
                let jobs = self.jobs_in(namespace.as_ref(), "").filter(|job| job.child.is_none() && !job.is_stopped());
                out.jobs.extend(jobs.filter(|job| self.spec(job.version.spec).is_some_and(has_policy)).cloned());
            }
            Query::Job { key, with } => {
                self.job_named(key).into_iter().for_each(|job| self.read_job(job, *with, &mut out))
            }
            Query::Why(key) => {
                if let Some(job) = self.job_named(key) {
                    self.read_job(job, JobParts::PROGRESS, &mut out);
                    out.circumstances = Some(Box::new(self.circumstances(job)));
                }
            }
            Query::Backlog { namespace } => {
                let backlog = out.backlog.insert(Box::new(self.backlog(namespace.as_ref())));
                if !backlog.lines.is_empty() {
                    out.nodes.extend(self.nodes().cloned());
                }
            }
            Query::Allocs { namespace, prefix } => {
                let listed =
                    |alloc: &&Arc<Allocation>| self.job(alloc.slot.job).is_some_and(|j| within(namespace, &j.key));
                out.allocs.extend(among(&self.tables.allocs, AllocId::with_prefix(prefix)).filter(listed).cloned());
            }
            Query::Alloc(id) => out.allocs.extend(self.alloc(*id).cloned()),
            Query::Services { namespace } => out.services = self.service_summaries(namespace.as_ref()),
            Query::Service { namespace, name } => out.instances = self.listings(namespace.as_ref(), name),
            Query::Outbox { weight } => out.chronicles.extend(self.oldest_chronicles(*weight).cloned()),
            Query::Evals { namespace, prefix, job, status } => {
                let listed = |eval: &&Arc<Evaluation>| {
                    within(namespace, &eval.key)
                        && job.as_ref().is_none_or(|job| *job == eval.key.id)
                        && status.as_ref().is_none_or(|status| status == eval.status.name())
                };
                out.evals.extend(self.evals_among(prefix, status.as_deref()).filter(listed).cloned());
            }
            Query::Eval { id, with_allocs } => {
                out.evals.extend(self.eval(*id).cloned());
                let allocs =
                    self.eval(*id).filter(|_| *with_allocs).into_iter().flat_map(|e| self.job_allocs(e.job, ALL));
                out.allocs.extend(allocs.filter(|alloc| alloc.eval == *id).cloned());
            }
            Query::Deployments { namespace, prefix } => {
                let all = among(&self.tables.deployments, DeploymentId::with_prefix(prefix));
                let is_seen = |job| self.job(job).is_some_and(|job| !job.purged);
                out.deployments.extend(all.filter(|it| within(namespace, &it.key) && is_seen(it.job)).cloned());
            }
            Query::Deployment { id, with_allocs } => {
                out.deployments.extend(self.deployment(*id).cloned());
                let of_job = self.deployment(*id).filter(|_| *with_allocs).map(|it| self.job_allocs(it.job, ALL));
                let is_own = |alloc: &&Arc<Allocation>| alloc.trial.as_ref().is_some_and(|it| it.deployment == *id);
                out.allocs.extend(of_job.into_iter().flatten().filter(is_own).cloned());
            }
            Query::NodePools { prefix } => out.pools = self.pools_starting(prefix),
            Query::Nodes { prefix } => out.nodes = self.nodes_called(prefix),
            Query::Node { id, with_allocs } => {
                out.nodes.extend(self.node(*id).cloned());
                out.allocs.extend(with_allocs.then(|| self.node_allocs(*id, ALL)).into_iter().flatten().cloned());
            }
        }
        out.usage.extend(out.nodes.iter().map(|node| (node.id(), self.usage(node.id()).resources)));
        out.referenced = self.referenced_by(&out, matches!(query, Query::Job { with, .. } if with.versions));
        out
    }

    /// By namespace, then ID.
    pub(crate) fn jobs_in(&self, namespace: Option<&Name>, prefix: &str) -> impl Iterator<Item = &Arc<JobRecord>> {
        let namespaces = self.tables.namespaces.keys().filter(move |name| namespace.is_none_or(|only| only == *name));
        namespaces.flat_map(move |namespace| {
            let from = self.indexes.jobs_by_key.range(JobKey::new(namespace.clone(), prefix)..);
            let matching = from.take_while(move |(key, _)| key.namespace == *namespace && key.id.starts_with(prefix));
            matching.filter_map(|(_, &id)| self.job(id))
        })
    }

    fn read_job(&self, job: &Arc<JobRecord>, with: JobParts, out: &mut Excerpt) {
        let id = job.incarnation;
        out.jobs.push(job.clone());
        out.summaries.extend(with.summary.then(|| (id, self.summary(job))));
        out.deployments.extend(job.versions().filter_map(|version| self.deployment(version.deployment?)).cloned());
        if with.slots {
            out.slots.extend(self.slots(id).cloned());
        }
        if with.allocs {
            out.allocs.extend(self.job_allocs(id, ALL).cloned());
        }
        if with.evals {
            out.evals.extend(self.job_evals(id).cloned());
        } else {
            out.evals.extend(job.evals.iter().filter_map(|eval| self.eval(eval)).cloned());
        }
    }

    /// Open evaluations are few among many, and have an index of their own.
    fn evals_among(&self, prefix: &str, status: Option<&str>) -> Box<dyn Iterator<Item = &Arc<Evaluation>> + '_> {
        let range = EvalId::with_prefix(prefix);
        if status.is_some_and(names_open) {
            let open = range.into_iter().flat_map(|range| self.indexes.open_evals.range(range));
            Box::new(open.filter_map(|&id| self.eval(id)))
        } else {
            Box::new(among(&self.tables.evals, range))
        }
    }

    fn nodes_called(&self, prefix: &str) -> Vec<Arc<Node>> {
        let by_id: Vec<_> = among(&self.tables.nodes, NodeId::with_prefix(prefix)).cloned().collect();
        if by_id.is_empty() { self.nodes().filter(|node| node.info.name == prefix).cloned().collect() } else { by_id }
    }

    fn referenced_by(&self, excerpt: &Excerpt, all_versions: bool) -> Referenced {
        let allocs = || excerpt.allocs.iter();
        let versions =
            excerpt.jobs.iter().flat_map(|job| job.versions().take(if all_versions { usize::MAX } else { 1 }));
        let specs = versions.map(|version| version.spec).chain(allocs().map(|alloc| alloc.spec));
        let specs = specs.chain(excerpt.backlog.iter().flat_map(|backlog| &backlog.lines).map(|line| line.spec));
        let specs = specs.chain(excerpt.chronicles.iter().flat_map(|chronicle| chronicle.specs()));
        Referenced {
            followups: allocs().filter(|it| self.awaits_retry(it)).map(|it| (it.slot.job, it.id)).collect(),
            ..self.referents(allocs().map(|alloc| alloc.slot.job), specs, allocs().map(|alloc| alloc.node))
        }
    }

    fn referents(
        &self,
        jobs: impl Iterator<Item = Incarnation>,
        specs: impl Iterator<Item = SpecId>,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Referenced {
        Referenced {
            jobs: jobs.filter_map(|id| Some((id, self.job(id)?.clone()))).collect(),
            specs: self.specs_named(specs),
            nodes: nodes.filter_map(|id| Some((id, self.node(id)?.label()))).collect(),
            ..Referenced::default()
        }
    }

    fn awaits_retry(&self, alloc: &Allocation) -> bool {
        let slot = alloc.outcome.filter(|it| matches!(it, Outcome::Failed(_))).and_then(|_| self.slot(&alloc.slot));
        slot.is_some_and(|slot| slot.current == alloc.id && matches!(slot.state, SlotState::Retrying { .. }))
    }

    pub(crate) fn specs_named(&self, ids: impl Iterator<Item = SpecId>) -> BTreeMap<SpecId, Arc<Spec>> {
        ids.filter_map(|id| Some((id, self.tables.specs.get(&id)?.clone()))).collect()
    }
}

/// Whether evaluations with a status of this name are in the index of open ones.
pub(crate) fn names_open(status: &str) -> bool {
    [EvalStatus::Pending, EvalStatus::Blocked].iter().any(|open| open.name() == status)
}

fn among<K: Ord + Clone, V>(table: &OrdMap<K, V>, keys: Option<RangeInclusive<K>>) -> impl Iterator<Item = &V> {
    keys.into_iter().flat_map(|keys| table.range(keys)).map(|(_, value)| value)
}
