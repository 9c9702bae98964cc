//! The jobs that match a scan, those in trouble first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use drover_model::{
    Condition, EvalStatus, JobFound, JobRecord, JobStatus, JobsFound, JobsSought, Kin, Name, QueueDepth, Scan,
    Timestamp, Trouble,
};

use super::{page_of, trouble};
use crate::tables::Tables;

/// The children of one name.
#[derive(Default)]
struct Brood {
    has_parent: bool,
    troubled: u64,
    gravest: Option<Trouble>,
}

pub(super) fn find(tables: &Tables, scan: &Scan, sought: &JobsSought) -> JobsFound {
    let namespaces = sought.namespaces.as_ref().map(HashSet::<&Name>::from_iter);
    let is_seen =
        |job: &&JobRecord| !job.purged && namespaces.as_ref().is_none_or(|it| it.contains(&job.key.namespace));
    let jobs = Vec::from_iter(tables.jobs.values().map(|job| &**job).filter(is_seen));
    let troubles = trouble::of_jobs(tables, scan.now);
    let own_trouble = |job: &JobRecord| troubles.get(&job.incarnation).copied().filter(|_| !job.is_stopped());
    let broods = broods(&jobs, own_trouble);

    let mut found = JobsFound { queue: queue(tables, &jobs, scan.now), ..JobsFound::default() };
    let mut matching = Vec::new();
    for job in jobs {
        let brood = broods.get(&family(job));
        let is_kin = match (&sought.kin, &job.child) {
            (Kin::All, _) | (Kin::Elders, None) => true,
            (Kin::Elders, Some(_)) => brood.is_some_and(|brood| !brood.has_parent),
            (Kin::ChildrenOf(parent), child) => child.as_ref().is_some_and(|child| child.parent == *parent),
        };
        let has_text = || scan.text.is_empty() || job.key.id.to_lowercase().contains(&scan.text);
        if !(is_kin && sought.kind.is_none_or(|kind| kind == job.kind) && has_text()) {
            continue;
        }
        let children = brood.filter(|_| job.child.is_none());
        let trouble = own_trouble(job).or(children.and_then(|brood| brood.gravest));
        let condition = condition(job, trouble);
        *found.conditions.entry(condition).or_default() += 1;
        if sought.condition.is_none_or(|only| only == condition) {
            let troubled_children = children.map_or(0, |brood| brood.troubled);
            matching.push((job, condition, JobFound { job: job.incarnation, trouble, troubled_children }));
        }
    }
    let page = match sought.kin {
        Kin::ChildrenOf(_) => page_of(matching, scan, |&(job, ..)| Reverse(job.incarnation)),
        Kin::Elders | Kin::All => page_of(matching, scan, |&(job, condition, it)| (condition, it.trouble, &job.key)),
    };
    JobsFound { page: page.into_iter().map(|(.., it)| it).collect(), ..found }
}

/// What a parent and its children have in common.
fn family(job: &JobRecord) -> (&Name, &Name) {
    (&job.key.namespace, job.child.as_ref().map_or(&job.key.id, |child| &child.parent))
}

fn broods<'a>(
    jobs: &[&'a JobRecord],
    trouble_of: impl Fn(&JobRecord) -> Option<Trouble>,
) -> HashMap<(&'a Name, &'a Name), Brood> {
    let mut broods = HashMap::<_, Brood>::new();
    for &child in jobs.iter().filter(|job| job.child.is_some()) {
        let (brood, trouble) = (broods.entry(family(child)).or_default(), trouble_of(child));
        brood.troubled += u64::from(trouble.is_some());
        brood.gravest = brood.gravest.into_iter().chain(trouble).min();
    }
    for &parent in jobs.iter().filter(|job| job.child.is_none()) {
        broods.entry(family(parent)).and_modify(|brood| brood.has_parent = true);
    }
    broods
}

fn condition(job: &JobRecord, trouble: Option<Trouble>) -> Condition {
    match job.status {
        _ if trouble.is_some() => Condition::Troubled,
        JobStatus::Dead if job.is_stopped() || job.kind.runs_to_completion() => Condition::Ended,
        _ => Condition::Active,
    }
}

fn queue(tables: &Tables, jobs: &[&JobRecord], now: Timestamp) -> QueueDepth {
    let mut queue = QueueDepth::default();
    for job in jobs {
        queue.held += u64::from(job.status == JobStatus::Held);
        queue.blocked += u64::from(job.evals.blocked.is_some());
        for eval in [job.evals.pending, job.evals.delayed].iter().flatten().filter_map(|id| tables.evals.get(id)) {
            let since = if let EvalStatus::Delayed(due) = eval.status { due } else { eval.stamp.created_at.min(now) };
            if since > now {
                queue.delayed += 1;
            } else {
                queue.ready += 1;
                queue.ready_since = Some(queue.ready_since.map_or(since, |oldest| oldest.min(since)));
            }
        }
    }
    queue
}
