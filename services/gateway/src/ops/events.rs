//! The change stream, with the names that its allocations leave out.

use std::collections::HashMap;
use std::sync::Arc;

use drover_link::FeedItem;
use drover_model::{
    Allocation, Change, Cursor, Feed, Incarnation, Job, JobKey, NodeId, NodeLabel, Query, Record, Referenced, SpecId,
};
use futures_util::stream::{BoxStream, StreamExt};

use super::{Gateway, at_once};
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
    items: BoxStream<'static, FeedItem>,
}

impl Gateway {
    pub fn events(self: Arc<Self>, after: Option<Cursor>) -> EventFeed {
        EventFeed { directory: Directory::default(), items: self.link.follow(Feed::Events, after), gateway: self }
    }
}

impl EventFeed {
    pub async fn next(&mut self) -> Result<FeedItem> {
        let items = &mut self.items;
        let next = async { items.next().await.ok_or_else(|| Kind::Unavailable.because("the change stream ended")) };
        let item = self.gateway.unless_shut_down(next).await?;
        if matches!(item, FeedItem::Reset(_)) {
            // Another epoch gives the same numbers to other things.
            self.directory = Directory::default();
        }
        self.directory.trim();
        for change in changes(&item) {
            self.directory.note(change);
        }
        Ok(item)
    }

    /// Asks the ledger about each allocation of `item` that the stream itself has not explained.
    pub async fn look_up(&mut self, item: &FeedItem) -> Result<()> {
        for change in changes(item) {
            if let Change::Put(Record::Alloc(alloc)) = change
                && !self.directory.explains(alloc)
            {
                let found = self.gateway.read(Query::Alloc(alloc.id), at_once(false)).await?;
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
