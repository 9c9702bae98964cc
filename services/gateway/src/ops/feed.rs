//! A change stream for one caller, who may read it slowly or not at all.
//!
//! The streams share a connection to the leader, and what one has been sent and has not read is taken from that
//! connection's window. So a stream whose caller lags lets go of the leader, and goes on from its cursor later.

use std::sync::Arc;
use std::time::Duration;

use drover_link::FeedItem;
use drover_model::{Cursor, Excerpt, Feed, Query};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use super::{Gateway, at_once};
use crate::error::{Error, Kind, Result};

const MAX_STREAMS: usize = 4096;
const MAX_LAG: Duration = Duration::from_secs(1);
/// Longer, since a reset can only be begun again.
const MAX_LAG_IN_RESET: Duration = Duration::from_secs(10);
/// Each can hold a stream's window for that long, and together they must leave the connection's room for the others.
const MAX_RESETS: usize = 16;
/// Streams that are handed an item before other requests have had the runtime again.
const MAX_SERVED_AT_ONCE: usize = 8;

pub struct Feeds {
    places: Arc<Semaphore>,
    resets: Semaphore,
    serving: Semaphore,
}

impl Feeds {
    pub fn new(max_requests: usize) -> Self {
        let places = Arc::new(Semaphore::new(MAX_STREAMS.min(max_requests.div_ceil(4))));
        Self { places, resets: Semaphore::new(MAX_RESETS), serving: Semaphore::new(MAX_SERVED_AT_ONCE) }
    }
}

impl Gateway {
    pub(super) fn follow(self: Arc<Self>, feed: Feed, after: Option<Cursor>) -> Result<BoxStream<'static, FeedItem>> {
        let place = self.feeds.places.clone().try_acquire_owned();
        let place = place.map_err(|_| Kind::Busy.because("too many event streams are open; try again later"))?;
        let (items, mut received) = mpsc::channel(1);
        tokio::spawn(async move {
            tokio::select! {
                () = items.closed() => {}
                _ = self.pump(feed, after, &items, place) => {}
            }
        });
        Ok(stream::poll_fn(move |context| received.poll_recv(context)).boxed())
    }

    /// As [`Gateway::read_unchecked`]. A stream that is not read would never give back a turn, nor take its answer off
    /// the connection. So this takes no turn, and is finished by a task of its own.
    pub(super) async fn read_for_stream(&self, query: Query) -> Result<Excerpt> {
        let link = self.link.clone();
        let read = tokio::spawn(async move { link.read(query, at_once(false)).await });
        self.unless_shut_down(async { Ok(read.await.map_err(Error::internal)??) }).await
    }

    async fn pump(
        &self,
        feed: Feed,
        mut after: Option<Cursor>,
        items: &mpsc::Sender<FeedItem>,
        _place: OwnedSemaphorePermit,
    ) -> Option<()> {
        let (mut source, mut resetting) = (self.stream_link.follow(feed, after), None);
        loop {
            let room = match timeout(if after.is_some() { MAX_LAG } else { MAX_LAG_IN_RESET }, items.reserve()).await {
                Ok(room) => room.ok()?,
                Err(_) => {
                    // This one does not call the leader until it is read.
                    (source, resetting) = (self.stream_link.follow(feed, after), None);
                    items.reserve().await.ok()?
                }
            };
            if after.is_some() || feed != Feed::Events {
                resetting = None;
            } else if resetting.is_none() {
                if self.feeds.resets.available_permits() == 0 {
                    source = self.stream_link.follow(feed, after);
                }
                resetting = self.feeds.resets.acquire().await.ok();
            }
            let item = source.next().await?;
            after = match item {
                FeedItem::Reset(_) | FeedItem::Records(_) => None,
                FeedItem::Restored(cursor) => Some(cursor),
                FeedItem::Commits { through, .. } => after.map(|cursor| Cursor { index: through, ..cursor }),
            };
            let _turn = self.feeds.serving.acquire().await;
            room.send(item);
            tokio::task::yield_now().await;
        }
    }
}
