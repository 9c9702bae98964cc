//! The change stream from a recent index on, with the whole of what its records point at.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use drover_link::FeedItem;
use drover_model::access::Capability::{Read, ReadJob};
use drover_model::access::{Need, Subject};
use drover_model::{
    Change, Commit, Cursor, Feed, Index, JobKey, JobParts, Listing, Name, Query, Record, Referenced, SpecId,
};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use uuid::Uuid;

use super::{Gateway, at_once, events};
use crate::access::Caller;
use crate::error::{Kind, Result};

/// Past these, a stream forgets them all and asks again as it needs to.
const MAX_RECORDS_REMEMBERED: usize = 16_384;
const MAX_SPECS_REMEMBERED: usize = 1024;
const READS_AT_ONCE: usize = 16;

pub struct RecentFeed {
    /// The changes after this are told.
    pub start: Index,
    /// It covers the latest commits, as far as the ledger still knows what they point at.
    pub known: Referenced,
    gateway: Arc<Gateway>,
    caller: Option<Arc<Caller>>,
    items: BoxStream<'static, FeedItem>,
}

impl Gateway {
    /// From `first`, or as near to it as the leader remembers. With none, from the latest few commits.
    pub async fn recent(self: Arc<Self>, first: Option<Index>) -> Result<RecentFeed> {
        self.require(&events::need_to_follow())?;
        // The stream itself would wait for one for ever.
        self.await_leader().await?;
        let after = first.map(|first| Cursor { index: Index(first.0.saturating_sub(1)), ..Cursor::default() });
        let (caller, items) = (self.caller()?, self.clone().follow(Feed::Recent, after)?);
        let mut feed = RecentFeed { start: Index(0), known: Referenced::default(), caller, items, gateway: self };
        match feed.item().await? {
            FeedItem::Restored(start) => Ok(RecentFeed { start: start.index, ..feed }),
            _ => Err(Kind::Internal.because("the change stream did not say where it starts")),
        }
    }

    /// Every instance in the catalogue that the caller may see.
    pub async fn catalogue(&self, namespace: Option<Name>) -> Result<Vec<Listing>> {
        let services = self.read(Query::Services { namespace: namespace.clone() }, at_once(false)).await?.services;
        let names = BTreeSet::from_iter(services.into_iter().map(|service| service.name.to_ascii_lowercase()));
        let queries = names.into_iter().map(|name| Query::Service { namespace: namespace.clone(), name: name.into() });
        let reads = Vec::from_iter(queries.map(|query| self.read(query, at_once(false))));
        stream::iter(reads).buffered(READS_AT_ONCE).map_ok(|excerpt| excerpt.instances).try_concat().await
    }
}

impl RecentFeed {
    /// Each commit has a record once, as it left it, and only if the caller `wants` it and may see it.
    pub async fn next(&mut self, wants: impl Fn(&Record) -> bool + Send) -> Result<Vec<Commit>> {
        let FeedItem::Commits { mut commits, .. } = self.item().await? else {
            return Err(Kind::Unavailable.because("the stream fell behind, or the cluster was restored"));
        };
        if self.known.jobs.len() + self.known.nodes.len() > MAX_RECORDS_REMEMBERED {
            self.known = Referenced::default();
        } else if self.known.specs.len() > MAX_SPECS_REMEMBERED {
            self.known.specs.clear();
        }
        commits.iter().flat_map(|commit| &commit.changes).filter_map(record).for_each(|record| self.note(record));
        for commit in &mut commits {
            keep_last_of_each(&mut commit.changes);
            commit.changes.retain(|change| record(change).is_some_and(&wants));
            for change in &commit.changes {
                self.look_up(change).await?;
            }
            commit.changes.retain(|change| record(change).is_some_and(|record| self.may_see(record)));
        }
        Ok(commits)
    }

    async fn item(&mut self) -> Result<FeedItem> {
        let items = &mut self.items;
        let next = async { items.next().await.ok_or_else(|| Kind::Unavailable.because("the change stream ended")) };
        self.gateway.unless_shut_down(next).await
    }

    fn note(&mut self, record: &Record) {
        match record {
            Record::Job(job) => self.known.jobs.extend([(job.incarnation, job.clone())]),
            Record::Spec(spec) => self.known.specs.extend([(spec.id, spec.clone())]),
            Record::Node(node) => self.known.nodes.extend([(node.id(), node.label())]),
            _ => {}
        }
    }

    async fn look_up(&mut self, change: &Change) -> Result<()> {
        let known = &mut self.known;
        let lacks = |spec: SpecId| !known.specs.contains_key(&spec);
        let query = match change {
            Change::Put(Record::Job(job)) if lacks(job.version.spec) => {
                Query::Job { key: job.key.clone(), with: JobParts::default() }
            }
            Change::Put(Record::Alloc(alloc))
                if lacks(alloc.spec)
                    || !known.jobs.contains_key(&alloc.slot.job)
                    || !known.nodes.contains_key(&alloc.node) =>
            {
                Query::Alloc(alloc.id)
            }
            _ => return Ok(()),
        };
        let found = self.gateway.read_for_stream(query).await?;
        // An update in place may have moved it on from a specification that only its job's versions still name.
        if let Change::Put(Record::Alloc(alloc)) = change
            && !known.specs.contains_key(&alloc.spec)
        {
            let key = found.referenced.jobs.values().next().map(|job| job.key.clone());
            if let Some(key) = key.filter(|_| !found.referenced.specs.contains_key(&alloc.spec)) {
                let versions = Query::Job { key, with: JobParts::default() };
                known.specs.extend(self.gateway.read_for_stream(versions).await?.referenced.specs);
            }
        }
        known.jobs.extend(found.referenced.jobs);
        known.specs.extend(found.referenced.specs);
        known.nodes.extend(found.referenced.nodes);
        Ok(())
    }

    fn may_see(&self, record: &Record) -> bool {
        let allows = |need: Need| self.caller.as_ref().is_none_or(|caller| caller.permissions().allow(&need));
        match record {
            Record::Node(_) => allows(Need::of(Subject::Node, Read)),
            _ => owner(record, &self.known).is_some_and(|job| allows(Need::within(Some(&job.namespace), ReadJob))),
        }
    }
}

/// The job that a record belongs to.
pub fn owner<'a>(record: &'a Record, known: &'a Referenced) -> Option<&'a JobKey> {
    match record {
        Record::Job(job) => Some(&job.key),
        Record::Eval(eval) => Some(&eval.key),
        Record::Deployment(deployment) => Some(&deployment.key),
        Record::Alloc(alloc) => known.jobs.get(&alloc.slot.job).map(|job| &job.key),
        _ => None,
    }
}

fn record(change: &Change) -> Option<&Record> {
    let (Change::Put(record) | Change::Remove(record)) = change else { return None };
    Some(record)
}

/// One command may write a record several times, and only the last was ever true.
fn keep_last_of_each(changes: &mut Vec<Change>) {
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|change| match record(change) {
        Some(Record::Job(job)) => seen.insert(Uuid::from_u128(job.incarnation.0.into())),
        Some(Record::Eval(eval)) => seen.insert(eval.id.0),
        Some(Record::Deployment(deployment)) => seen.insert(deployment.id.0),
        Some(Record::Alloc(alloc)) => seen.insert(alloc.id.0),
        Some(Record::Node(node)) => seen.insert(node.id().0),
        _ => false,
    });
    changes.reverse();
}
