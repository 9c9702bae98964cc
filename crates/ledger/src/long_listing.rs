//! Listings that are too long to make while writes wait. They are made on another thread, from the frozen tables.

use std::collections::{BTreeMap, HashSet};

use drover_model::{ChildrenSummary, EvalId, Excerpt, Index, JobKey, Name, Query};

use crate::Ledger;
use crate::indexes::{Indexes, Standing};
use crate::lookup::ALL;
use crate::read::names_open;

/// Looking at this many records takes about a millisecond.
const LONG: usize = 2048;

/// A query, and all that it takes to answer it as of one moment.
pub struct LongListing {
    query: Query,
    /// Indexes can't be frozen, so it has none until [`LongListing::finish`] makes those that the query reads.
    view: Ledger,
    changed_at: Index,
    children: BTreeMap<JobKey, ChildrenSummary>,
}

impl Ledger {
    /// Whether `query` had better be a [`LongListing`].
    pub fn is_long(&self, query: &Query) -> bool {
        // IDs are spread evenly, so each digit leaves a sixteenth.
        let among = |count: usize, prefix: &Name| {
            EvalId::with_prefix(prefix).is_some() && count.checked_shr(4 * prefix.len() as u32) > Some(LONG)
        };
        match query {
            Query::Allocs { prefix, .. } => among(self.tables.allocs.len(), prefix),
            Query::Deployments { prefix, .. } => among(self.tables.deployments.len(), prefix),
            Query::Evals { prefix, status: Some(status), .. } if names_open(status) => {
                among(self.indexes.open_evals.len(), prefix)
            }
            Query::Evals { prefix, .. } => among(self.tables.evals.len(), prefix),
            Query::ScalableJobs { namespace } => self.jobs_in(namespace.as_ref(), "").nth(LONG).is_some(),
            Query::Jobs { namespace, prefix } => {
                let with_allocs = |job| std::iter::once(()).chain(self.job_allocs(job, ALL).map(drop));
                self.jobs_in(namespace.as_ref(), prefix)
                    .flat_map(|job| with_allocs(job.incarnation))
                    .nth(LONG)
                    .is_some()
            }
            _ => false,
        }
    }

    /// `None` for a query that is never long.
    pub fn long_listing(&self, query: &Query) -> Option<LongListing> {
        let parents = match query {
            Query::Jobs { .. } => Some(self.indexes.children.keys()),
            Query::Allocs { .. } | Query::Deployments { .. } | Query::Evals { .. } | Query::ScalableJobs { .. } => None,
            _ => return None,
        };
        Some(LongListing {
            query: query.clone(),
            view: Self { header: self.header, tables: self.tables.clone(), indexes: Indexes::default() },
            changed_at: self.changed_at(query),
            children: parents.into_iter().flatten().map(|key| (key.clone(), self.children_summary(key))).collect(),
        })
    }
}

impl LongListing {
    /// What [`Ledger::read`] would have answered.
    pub fn finish(mut self) -> Excerpt {
        let Ledger { tables, indexes, .. } = &mut self.view;
        let seen = tables.jobs.values().filter(|job| !job.purged);
        match &self.query {
            Query::Evals { status: Some(_), .. } => {
                indexes.open_evals = tables.evals.values().filter(|it| it.status.is_open()).map(|it| it.id).collect();
            }
            Query::ScalableJobs { .. } => {
                let parents = seen.filter(|job| job.child.is_none());
                indexes.jobs_by_key = parents.map(|job| (job.key.clone(), job.incarnation)).collect();
            }
            Query::Jobs { namespace, prefix } => {
                let is_listed = |key: &JobKey| {
                    namespace.as_ref().is_none_or(|only| *only == key.namespace) && key.id.starts_with(&**prefix)
                };
                indexes.jobs_by_key =
                    seen.filter(|job| is_listed(&job.key)).map(|job| (job.key.clone(), job.incarnation)).collect();
                let listed: HashSet<_> = indexes.jobs_by_key.values().collect();
                // A summary counts allocations of every standing alike.
                let allocs = tables.allocs.values().filter(|alloc| listed.contains(&alloc.slot.job));
                indexes.job_allocs = allocs.map(|alloc| (alloc.slot.job, Standing::Live, alloc.id)).collect();
            }
            _ => {}
        }
        let mut excerpt = Excerpt { index: self.changed_at, ..self.view.read(&self.query) };
        for (key, children) in self.children {
            if let Some(summary) = self.view.job_named(&key).and_then(|it| excerpt.summaries.get_mut(&it.incarnation)) {
                summary.children = children;
            }
        }
        excerpt
    }
}
