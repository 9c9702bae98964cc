//! A copy of the ledger, fed by the change stream.

use std::collections::BTreeMap;

use drover_ledger::Ledger;
use drover_link::{FeedItem, StateLink};
use drover_model::{Change, Commit, Feed, Index, NodeId, Record};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, Fuse};

pub struct Cache {
    feed: Fuse<BoxStream<'static, FeedItem>>,
    ledger: Ledger,
    is_whole: bool,
    placements: BTreeMap<NodeId, usize>,
}

impl Cache {
    pub fn new(link: &StateLink) -> Self {
        Self {
            feed: link.follow(Feed::Planning, None).fuse(),
            ledger: Ledger::default(),
            is_whole: false,
            placements: BTreeMap::new(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// How many allocations it has seen placed on each node since it was last asked.
    pub fn take_placements(&mut self) -> BTreeMap<NodeId, usize> {
        std::mem::take(&mut self.placements)
    }

    pub async fn reach(&mut self, index: Index) {
        while !self.is_whole || self.ledger.index() < index {
            self.step().await;
        }
    }

    /// Keeps up with the ledger while waiting for something else.
    pub async fn follow_during<T>(&mut self, other: impl Future<Output = T>) -> T {
        let mut other = std::pin::pin!(other);
        loop {
            tokio::select! {
                output = &mut other => return output,
                () = self.step() => {}
            }
        }
    }

    async fn step(&mut self) {
        match self.feed.select_next_some().await {
            FeedItem::Reset(cursor) => (self.ledger, self.is_whole) = (Ledger::mirroring(cursor), false),
            FeedItem::Records(records) => records.iter().for_each(|record| self.ledger.restore(record)),
            FeedItem::Restored(cursor) => {
                tracing::info!("loaded the ledger at index {}", cursor.index);
                self.is_whole = true;
            }
            FeedItem::Commits { commits, through } => {
                commits.iter().for_each(|commit| self.ledger.replay(commit));
                commits.iter().flat_map(placed_on).for_each(|node| *self.placements.entry(node).or_default() += 1);
                self.ledger.advance(through);
            }
        }
    }
}

fn placed_on(Commit { index, changes }: &Commit) -> impl Iterator<Item = NodeId> {
    changes.iter().filter_map(|change| match change {
        Change::Put(Record::Alloc(alloc)) if alloc.stamp.created == *index => Some(alloc.node),
        _ => None,
    })
}
