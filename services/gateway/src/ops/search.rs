//! Finds records of any kind, by the start of an ID or by part of a name.

use std::collections::BTreeMap;

use drover_model::access::Need;
use drover_model::{Excerpt, Index, Name, NodeId, Query};

use super::scaling::Policy;
use super::{Gateway, at_once};
use crate::error::{Error, Kind, Result};
use crate::view::{AllocView, JobView};

const MAX_BY_PREFIX: usize = 20;
const MAX_BY_NAME: usize = 100;
const MIN_NAME_CHARS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Jobs,
    Allocs,
    Evals,
    Deployments,
    Nodes,
    NodePools,
    Namespaces,
    Variables,
    ScalingPolicies,
}

pub struct Search {
    pub text: String,
    /// Any part of a name, in either case, for what has one. Otherwise the start of an ID.
    pub fuzzy: bool,
    pub namespace: Option<Name>,
    pub stale: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// Where in the name the text is, then how long the name is.
    rank: (usize, usize),
    pub id: String,
    /// What it is inside of, outermost first, or the ID of what was found by name.
    pub scope: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Found {
    /// By what they are. A search of jobs also finds their parts, such as `tasks`.
    pub matches: BTreeMap<&'static str, Vec<Match>>,
    pub truncated: bool,
    pub index: Index,
}

impl Context {
    pub const ALL: &[Self] = &[
        Self::Jobs,
        Self::Allocs,
        Self::Evals,
        Self::Deployments,
        Self::Nodes,
        Self::NodePools,
        Self::Namespaces,
        Self::Variables,
        Self::ScalingPolicies,
    ];

    /// Nomad's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::Allocs => "allocs",
            Self::Evals => "evals",
            Self::Deployments => "deployment",
            Self::Nodes => "nodes",
            Self::NodePools => "node_pools",
            Self::Namespaces => "namespaces",
            Self::Variables => "vars",
            Self::ScalingPolicies => "scaling_policy",
        }
    }

    fn has_names(self) -> bool {
        !matches!(self, Self::Evals | Self::Deployments | Self::ScalingPolicies)
    }
}

impl Gateway {
    /// Of several contexts, those that the caller may not read are left out.
    pub async fn search(&self, search: &Search, contexts: &[Context]) -> Result<Vec<(Context, Found)>> {
        if search.fuzzy && search.text.chars().count() < MIN_NAME_CHARS {
            return Err(Error::invalid(format!("a fuzzy search needs at least {MIN_NAME_CHARS} characters")));
        }
        // A search that reads nothing shows nothing.
        self.require(&Need::Nothing)?;
        let mut results = Vec::new();
        for &context in contexts {
            let excerpt = match self.read(search.query(context), at_once(search.stale)).await {
                Err(error) if error.kind == Kind::Forbidden && contexts.len() > 1 => continue,
                excerpt => excerpt?,
            };
            let (text, by_name) = (search.text.clone(), search.is_by_name(context));
            let may_read_jobs_in = self.may_read_jobs_in()?;
            let found = super::translate(excerpt, move |excerpt| {
                Ok(if by_name {
                    by_names(context, excerpt, &text, &may_read_jobs_in)
                } else {
                    by_ids(context, excerpt, &text)
                })
            });
            results.push((context, found.await?));
        }
        Ok(results)
    }
}

impl Search {
    fn is_by_name(&self, context: Context) -> bool {
        self.fuzzy && context.has_names()
    }

    fn query(&self, context: Context) -> Query {
        let namespace = self.namespace.clone();
        let prefix = if self.is_by_name(context) { Name::default() } else { self.text.as_str().into() };
        match context {
            Context::Jobs => Query::Jobs { namespace, prefix },
            Context::Allocs => Query::Allocs { namespace, prefix },
            Context::Evals => Query::Evals { namespace, prefix, job: None, status: None },
            Context::Deployments => Query::Deployments { namespace, prefix },
            Context::Nodes => Query::Nodes { prefix },
            Context::NodePools => Query::NodePools { prefix },
            Context::Namespaces => Query::Namespaces { prefix },
            Context::Variables => Query::Variables { namespace, prefix, reader: None },
            Context::ScalingPolicies => Query::ScalableJobs { namespace },
        }
    }
}

fn by_ids(context: Context, excerpt: &Excerpt, prefix: &str) -> Found {
    // The ledger would also find a node by its name.
    let nodes = excerpt.nodes.iter().map(|node| node.id());
    let nodes = nodes.filter(|id| NodeId::with_prefix(prefix).is_some_and(|ids| ids.contains(id)));
    let of_jobs: Box<dyn Iterator<Item = String>> = match context {
        Context::ScalingPolicies => {
            Box::new(Policy::all(excerpt).map(|policy| policy.id.to_string()).filter(|id| id.starts_with(prefix)))
        }
        _ => Box::new(excerpt.jobs.iter().map(|job| job.key.id.to_string())),
    };
    // An excerpt has records of one kind only.
    let ids = of_jobs
        .chain(excerpt.allocs.iter().map(|alloc| alloc.id.to_string()))
        .chain(excerpt.evals.iter().map(|eval| eval.id.to_string()))
        .chain(excerpt.deployments.iter().map(|deployment| deployment.id.to_string()))
        .chain(nodes.map(|id| id.to_string()))
        .chain(excerpt.pools.iter().map(|pool| pool.name.to_string()))
        .chain(excerpt.namespaces.iter().map(|namespace| namespace.name.to_string()))
        .chain(excerpt.variables.iter().map(|variable| variable.key.path.to_string()));
    let matches = ids.take(MAX_BY_PREFIX + 1).map(|id| Match { rank: (0, 0), id, scope: Vec::new() });
    best([(context.name(), matches.collect())].into(), MAX_BY_PREFIX, excerpt)
}

fn by_names(context: Context, excerpt: &Excerpt, text: &str, may_read_jobs_in: &dyn Fn(&Name) -> bool) -> Found {
    let (text, mut matches) = (text.to_lowercase(), BTreeMap::<_, Vec<_>>::new());
    let mut offer = |what: &'static str, name: &str, scope: &[&str]| {
        if let Some(position) = name.to_lowercase().find(&text) {
            let scope = scope.iter().map(|&part| part.to_owned()).collect();
            matches.entry(what).or_default().push(Match { rank: (position, name.len()), id: name.to_owned(), scope });
        }
    };
    let own = context.name();
    for job in JobView::all(excerpt) {
        offer(own, job.name(), &[&job.record.key.namespace, &job.record.key.id]);
        // To list jobs is not to see inside them.
        if may_read_jobs_in(&job.record.key.namespace) {
            offer_parts(job, &mut offer);
        }
    }
    for AllocView { alloc, job, .. } in AllocView::all(excerpt) {
        offer(own, &alloc.name(&job.record.key.id), &[&job.record.key.namespace, &alloc.id.to_string()]);
    }
    excerpt.nodes.iter().for_each(|node| offer(own, &node.info.name, &[&node.id().to_string()]));
    excerpt.pools.iter().for_each(|pool| offer(own, &pool.name, &[&pool.name]));
    excerpt.namespaces.iter().for_each(|namespace| offer(own, &namespace.name, &[]));
    excerpt.variables.iter().for_each(|it| offer(own, &it.key.path, &[&it.key.namespace, &it.key.path]));
    best(matches, MAX_BY_NAME, excerpt)
}

fn offer_parts(job: JobView, offer: &mut dyn FnMut(&'static str, &str, &[&str])) {
    let (namespace, id) = (job.record.key.namespace.as_str(), job.record.key.id.as_str());
    for group in &job.spec.groups {
        offer("groups", &group.name, &[namespace, id]);
        group.services.iter().for_each(|service| offer("services", &service.name, &[namespace, id, &group.name]));
        for task in &group.tasks {
            offer("tasks", &task.name, &[namespace, id, &group.name]);
            let scope = [namespace, id, &group.name, &task.name];
            task.services.iter().for_each(|service| offer("services", &service.name, &scope));
            let (what, option) = if task.driver == "docker" { ("images", "image") } else { ("commands", "command") };
            if let Some(name) = task.config.get(option).and_then(|value| value.as_str()) {
                offer(what, name, &scope);
            }
        }
    }
}

fn best(mut matches: BTreeMap<&'static str, Vec<Match>>, limit: usize, excerpt: &Excerpt) -> Found {
    let truncated = matches.values().any(|matches| matches.len() > limit);
    for matches in matches.values_mut() {
        matches.sort_unstable();
        matches.truncate(limit);
    }
    Found { matches, truncated, index: excerpt.index }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::GroupSummary;

    use super::*;
    use crate::sample;

    fn nodes(names: &[&str]) -> Excerpt {
        let nodes = names.iter().zip(1..).map(|(name, id)| Arc::new(sample::node(id, name)));
        Excerpt { nodes: nodes.collect(), ..Excerpt::default() }
    }

    #[test]
    fn the_earliest_and_then_the_shortest_match_comes_first() {
        let found = by_names(Context::Nodes, &nodes(&["old-db", "DB-east", "web", "db1"]), "dB", &|_| true);
        assert_eq!(Vec::from_iter(found.matches["nodes"].iter().map(|it| &it.id)), ["db1", "DB-east", "old-db"]);
    }

    #[test]
    fn a_search_by_prefix_says_when_it_is_cut_and_never_goes_by_name() {
        let found = |count, prefix| {
            let found = by_ids(Context::Nodes, &nodes(&vec!["web"; count]), prefix);
            (found.matches["nodes"].len(), found.truncated)
        };
        assert_eq!([found(20, "000"), found(21, "000"), found(1, "web")], [(20, false), (20, true), (0, false)]);
    }

    #[test]
    fn a_jobs_parts_are_found_only_by_those_who_may_read_it() {
        let mut job = sample::job(1);
        job.groups[0].tasks[0].config.insert("command".into(), "/bin/webd".into());
        let excerpt = sample::job_excerpt(job, GroupSummary::default());
        let found = |may_read| by_names(Context::Jobs, &excerpt, "web", &|_| may_read).matches;
        assert_eq!(found(true)["commands"][0].scope, ["default", "web", "g", "t"]);
        assert_eq!(Vec::from_iter(found(false).into_keys()), ["jobs"]);
    }
}
