//! A copy of the ledger, fed by the change stream.

use drover_ledger::Ledger;
use drover_link::{FeedItem, StateLink};
use drover_model::{Change, Commit, Feed, Index, Record};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, Fuse};

pub struct Cache {
    feed: Fuse<BoxStream<'static, FeedItem>>,
    ledger: Ledger,
    is_whole: bool,
    placings: usize,
}

impl Cache {
    pub fn new(link: &StateLink) -> Self {
        Self { feed: link.follow(Feed::Planning, None).fuse(), ledger: Ledger::default(), is_whole: false, placings: 0 }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// How many plans it has seen place anything since it was last asked.
    pub fn take_placings(&mut self) -> usize {
        std::mem::take(&mut self.placings)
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
                self.placings += commits.iter().filter(|commit| places_work(commit)).count();
                self.ledger.advance(through);
            }
        }
    }
}

fn places_work(Commit { index, changes }: &Commit) -> bool {
    changes.iter().any(|change| matches!(change, Change::Put(Record::Alloc(alloc)) if alloc.stamp.created == *index))
}
