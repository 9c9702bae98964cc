//! The change stream, with the names that its allocations leave out.

use std::collections::HashMap;
use std::sync::Arc;

use drover_link::FeedItem;
use drover_model::access::Capability::{Read, ReadJob};
use drover_model::access::{Need, Permissions, Subject};
use drover_model::{
    Allocation, Change, Cursor, Feed, Incarnation, Job, JobKey, NodeId, NodeLabel, Query, Record, Referenced, SpecId,
};
use futures_util::stream::{BoxStream, StreamExt};

use super::Gateway;
use crate::access::Caller;
use crate::error::{Kind, Result};

/// Past either, a stream forgets them all and asks again as it needs to.
const MAX_NAMES_REMEMBERED: usize = 100_000;
const MAX_SPECS_REMEMBERED: usize = 1024;

/// What one stream has learnt of the things that allocations point at.
#[derive(Default)]
pub struct Directory {
    pub jobs: HashMap<Incarnation, JobKey>,
    pub nodes: HashMap<NodeId, NodeLabel>,
    /// Only for the labels of ports.
    pub specs: HashMap<SpecId, Arc<Job>>,
}

impl Directory {
    fn note(&mut self, change: &Change) {
        let (Change::Put(record) | Change::Remove(record)) = change else { return };
        if let Record::Job(job) = record {
            self.jobs.insert(job.incarnation, job.key.clone());
        } else if let Record::Node(node) = record {
            self.nodes.insert(node.id(), node.label());
        }
    }

    fn add(&mut self, referenced: Referenced) {
        self.jobs.extend(referenced.jobs.into_iter().map(|(incarnation, job)| (incarnation, job.key.clone())));
        self.nodes.extend(referenced.nodes);
        self.specs.extend(referenced.specs.into_iter().map(|(id, spec)| (id, spec.job.clone())));
    }

    fn explains(&self, alloc: &Allocation) -> bool {
        self.jobs.contains_key(&alloc.slot.job)
            && self.nodes.contains_key(&alloc.node)
            && (alloc.ports.is_empty() || self.specs.contains_key(&alloc.spec))
    }

    /// What it takes to be told of a change. With `None`, only a management token is.
    fn need_of(&self, change: &Change) -> Option<Need> {
        let (Change::Put(record) | Change::Remove(record)) = change else { return None };
        let job = match record {
            Record::Node(_) => return Some(Need::of(Subject::Node, Read)),
            Record::Job(job) => &job.key,
            Record::Eval(eval) => &eval.key,
            Record::Deployment(deployment) => &deployment.key,
            Record::Alloc(alloc) => self.jobs.get(&alloc.slot.job)?,
            _ => return None,
        };
        Some(Need::within(Some(&job.namespace), ReadJob))
    }

    fn trim(&mut self) {
        if self.jobs.len() + self.nodes.len() > MAX_NAMES_REMEMBERED {
            *self = Self::default();
        } else if self.specs.len() > MAX_SPECS_REMEMBERED {
            self.specs.clear();
        }
    }
}

pub struct EventFeed {
    /// It covers the allocations of the latest item, as far as the ledger still knows them.
    pub directory: Directory,
    gateway: Arc<Gateway>,
    caller: Option<Arc<Caller>>,
    items: BoxStream<'static, FeedItem>,
}

/// What it takes to open a stream at all.
pub fn need_to_follow() -> Need {
    Need::Any(vec![Need::within(None, ReadJob), Need::of(Subject::Node, Read)])
}

impl Gateway {
    /// The changes that the caller may see.
    pub fn events(self: Arc<Self>, after: Option<Cursor>) -> Result<EventFeed> {
        self.require(&need_to_follow())?;
        let (caller, items) = (self.caller()?, self.clone().follow(Feed::Events, after)?);
        Ok(EventFeed { directory: Directory::default(), caller, items, gateway: self })
    }
}

impl EventFeed {
    pub async fn next(&mut self) -> Result<FeedItem> {
        let items = &mut self.items;
        let next = async { items.next().await.ok_or_else(|| Kind::Unavailable.because("the change stream ended")) };
        let mut item = self.gateway.unless_shut_down(next).await?;
        if matches!(item, FeedItem::Reset(_)) {
            // Another epoch gives the same numbers to other things.
            self.directory = Directory::default();
        }
        self.directory.trim();
        for change in changes(&item) {
            self.directory.note(change);
        }
        if let Some(caller) = self.caller.clone().filter(|caller| *caller.permissions() != Permissions::Everything) {
            // An allocation does not say which namespace it is in.
            self.look_up_unless(&item, |known, alloc| known.jobs.contains_key(&alloc.slot.job)).await?;
            let is_shown =
                |change: &Change| self.directory.need_of(change).is_some_and(|it| caller.permissions().allow(&it));
            match &mut item {
                FeedItem::Reset(_) | FeedItem::Restored(_) => {}
                FeedItem::Records(changes) => changes.retain(is_shown),
                FeedItem::Commits { commits, .. } => commits.iter_mut().for_each(|it| it.changes.retain(is_shown)),
            }
        }
        Ok(item)
    }

    /// Asks the ledger about each allocation of `item` that the stream itself has not explained.
    pub async fn look_up(&mut self, item: &FeedItem) -> Result<()> {
        self.look_up_unless(item, Directory::explains).await
    }

    async fn look_up_unless(&mut self, item: &FeedItem, is_known: fn(&Directory, &Allocation) -> bool) -> Result<()> {
        for change in changes(item) {
            if let Change::Put(Record::Alloc(alloc)) = change
                && !is_known(&self.directory, alloc)
            {
                let found = self.gateway.read_for_stream(Query::Alloc(alloc.id)).await?;
                // An update in place may have moved it to a later specification, which has the same ports.
                let spec = found.allocs.first().and_then(|now| found.referenced.specs.get(&now.spec));
                self.directory.specs.extend(spec.map(|spec| (alloc.spec, spec.job.clone())));
                self.directory.add(found.referenced);
            }
        }
        Ok(())
    }
}

fn changes(item: &FeedItem) -> Vec<&Change> {
    match item {
        FeedItem::Reset(_) | FeedItem::Restored(_) => Vec::new(),
        FeedItem::Records(changes) => changes.iter().collect(),
        FeedItem::Commits { commits, .. } => commits.iter().flat_map(|commit| &commit.changes).collect(),
    }
}
