//! One subscription to the leader, for all of a gateway's event streams.
//!
//! It never waits for a caller. A stream holds only its place, and if the shelf has nothing from there, that part is
//! fetched again. So neither memory nor the leader's work grows with the number of streams.

use std::sync::Arc;
use std::time::Instant;

use drover_link::{Backoff, FeedItem, StateLink};
use drover_model::{Change, Commit, Cursor, Feed, Index};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use super::directory::{Directory, Source};
use super::stretch::{Shelf, Stretch, weigh};

/// How much is fetched at once for a stream that is behind: 4 MiB, encoded.
const CATCH_UP_WEIGHT: usize = (4 << 20) / Change::USUAL_BYTES;

/// It follows the leader until it is dropped.
pub struct Tail {
    store: Arc<Store>,
    /// How far it has followed.
    tip: watch::Receiver<Option<Cursor>>,
    catching_up: Semaphore,
    _follower: AbortOnDropHandle<Option<()>>,
}

struct Store {
    link: StateLink,
    directory: Directory,
    shelf: Mutex<Shelf>,
}

impl Tail {
    pub fn start(link: StateLink) -> Self {
        let store = Arc::new(Store { directory: Directory::new(link.clone()), link, shelf: Mutex::default() });
        let (followed, tip) = watch::channel(None);
        let _follower = AbortOnDropHandle::new(tokio::spawn(store.clone().follow(followed)));
        Self { store, tip, catching_up: Semaphore::new(1), _follower }
    }

    pub fn directory(&self) -> &Directory {
        &self.store.directory
    }

    /// The earliest and the latest cursor from which a stream can go on. It waits for as long as there is no leader.
    pub async fn reach(&self) -> [Cursor; 2] {
        Backoff::until_done(|| self.store.link.reach()).await
    }

    /// Waits for commits after `seen`, which the leader must have reached. If it no longer has them all, the stretch
    /// starts later. `None` if the epoch is over.
    pub async fn after(&self, seen: Cursor) -> Option<Arc<Stretch>> {
        let mut tips = self.tip.clone();
        loop {
            let tip = *tips.borrow_and_update();
            if let Some(stretch) = self.store.find(seen) {
                return Some(stretch);
            }
            match tip {
                // It may also be the tail that has yet to hear of a restore.
                Some(tip) if tip.epoch != seen.epoch && self.reach().await[1].epoch != seen.epoch => return None,
                Some(tip) if tip.epoch == seen.epoch && tip.index > seen.index => {
                    return self.catch_up(seen, tip.index).await;
                }
                _ => tips.changed().await.ok()?,
            }
        }
    }

    async fn catch_up(&self, seen: Cursor, goal: Index) -> Option<Arc<Stretch>> {
        let _turn = self.catching_up.acquire().await;
        if let Some(stretch) = self.store.find(seen) {
            return Some(stretch);
        }
        let mut source = self.store.link.follow(Feed::Recent, Some(seen));
        let (mut gathered, mut start, mut reached, mut weight) = (Vec::new(), seen, seen, 0);
        while reached.index < goal && weight < CATCH_UP_WEIGHT && (weight == 0 || self.store.find(reached).is_none()) {
            match source.next().await? {
                FeedItem::Commits { commits, through } => {
                    (reached.index, weight) = (through, weight + weigh(&commits).max(1));
                    gathered.extend(commits);
                }
                FeedItem::Restored(_) if weight > 0 => break,
                FeedItem::Restored(nearest) if nearest.epoch == seen.epoch && nearest.index > seen.index => {
                    (start, reached) = (nearest, nearest);
                }
                _ => return None,
            }
        }
        drop(source);
        Some(self.store.shelve(start, reached.index, gathered, Source::Earlier).await)
    }
}

impl Store {
    fn find(&self, seen: Cursor) -> Option<Arc<Stretch>> {
        self.shelf.lock().find(seen, Instant::now())
    }

    async fn shelve(&self, after: Cursor, through: Index, commits: Vec<Commit>, source: Source) -> Arc<Stretch> {
        let changes = Vec::from_iter(commits.iter().flat_map(|commit| &commit.changes));
        let known = self.directory.explain(after.epoch, &changes, source).await;
        let stretch = Arc::new(Stretch::new(after, through, commits, known));
        if through > after.index {
            self.shelf.lock().add(stretch.clone(), Instant::now());
        }
        stretch
    }

    async fn follow(self: Arc<Self>, tip: watch::Sender<Option<Cursor>>) -> Option<()> {
        let (mut source, mut reached) = (self.link.follow(Feed::Recent, None), Cursor::default());
        loop {
            match source.next().await? {
                FeedItem::Commits { commits, through } => {
                    reached.index = self.shelve(reached, through, commits, Source::Latest).await.through;
                }
                FeedItem::Restored(start) => {
                    *self.shelf.lock() = Shelf::default();
                    reached = start;
                }
                // This feed has none.
                FeedItem::Reset(_) | FeedItem::Records(_) => continue,
            }
            tip.send_replace(Some(reached));
        }
    }
}
