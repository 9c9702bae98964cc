//! One subscriber's change stream: the whole ledger if it needs that, then the tail.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_model::codec::Wire;
use drover_model::{Cursor, Feed, Index};
use drover_proto::internal::subscribe_response::Item;
use drover_proto::internal::{Commits, SubscribeResponse};
use drover_serve::wire::cursor_to_proto;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::chunks::chunks;
use crate::machine::FellBehind;
use crate::replica::Replica;

const MAX_SUBSCRIBERS: usize = 4096;
/// A subscriber that reads nothing for this long is dropped, since during a reset it holds an old copy of the ledger.
const MAX_STALL: Duration = Duration::from_secs(60);
/// How long to wait for this replica to reach a cursor that came from one further on.
const MAX_CATCH_UP: Duration = Duration::from_secs(2);

/// Subscribers that share their limits.
pub struct Audience {
    places: Arc<Semaphore>,
    /// Held for each part of a reset, so that other calls wait for one part, and not for one of every subscriber.
    encoding: Semaphore,
}

impl Default for Audience {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(MAX_SUBSCRIBERS)), encoding: Semaphore::new(1) }
    }
}

struct Subscriber {
    replica: Arc<Replica>,
    audience: Arc<Audience>,
    feed: Feed,
    items: mpsc::Sender<Item>,
}

pub fn subscribe(
    replica: Arc<Replica>,
    audience: Arc<Audience>,
    feed: Feed,
    after: Option<Cursor>,
) -> Result<impl Stream<Item = Result<SubscribeResponse, Status>>, Status> {
    let place = audience.places.clone().try_acquire_owned();
    let place = place.map_err(|_| Status::resource_exhausted(format!("{MAX_SUBSCRIBERS} streams are open")))?;
    let (items, received) = mpsc::channel(1);
    tokio::spawn(async move {
        let (_place, subscriber) = (place, Subscriber { replica, audience, feed, items });
        let metrics = &subscriber.replica.metrics;
        metrics.subscribers.inc();
        let epoch = || subscriber.replica.changes.tip().borrow().epoch;
        let first_epoch = epoch();
        tokio::select! {
            biased;
            () = subscriber.items.closed() => {}
            Err(FellBehind) = subscriber.serve(after) => if epoch() == first_epoch {
                tracing::warn!("dropped a subscriber to the {feed:?} feed, which fell too far behind");
                metrics.subscribers_dropped.inc();
            }
        }
        metrics.subscribers.dec();
    });
    let items = ReceiverStream::new(received).map(|item| Ok(SubscribeResponse { item: Some(item) }));
    Ok(items.chain(stream::iter([Err(Status::resource_exhausted("the subscriber fell too far behind"))])))
}

impl Subscriber {
    async fn serve(&self, after: Option<Cursor>) -> Result<Infallible, FellBehind> {
        let changes = &self.replica.changes;
        if let Some(after) = after {
            let mut tip = changes.tip();
            let _ =
                timeout(MAX_CATCH_UP, tip.wait_for(|tip| tip.epoch != after.epoch || tip.index >= after.index)).await;
        }
        let mut seen = match after.filter(|&after| changes.covers(after)) {
            Some(after) => after.index,
            None if self.feed == Feed::Recent => self.start_near(after).await?,
            None => self.reset().await?,
        };
        let reader = changes.reader(self.feed);
        loop {
            let (commits, through) = changes.next(&reader, seen).await?;
            self.send(Item::Commits(Commits { commits, through: through.0 })).await?;
            seen = through;
        }
    }

    async fn start_near(&self, after: Option<Cursor>) -> Result<Index, FellBehind> {
        let start = self.replica.changes.nearest(after.map_or(Index(u64::MAX), |after| after.index));
        self.send(Item::Restored(cursor_to_proto(start))).await?;
        Ok(start.index)
    }

    /// Sends the ledger as of one index, and returns that.
    async fn reset(&self) -> Result<Index, FellBehind> {
        let feed = self.feed;
        let frozen = self.replica.keeper.with(move |machine| {
            (machine.ledger.freeze(), if feed == Feed::Queue { machine.ledger.rooms() } else { Vec::new() })
        });
        let (ledger, rooms) = frozen.await;
        let cursor = ledger.header().cursor;
        self.replica.metrics.resets.inc();
        self.send(Item::Reset(cursor_to_proto(cursor))).await?;
        for records in chunks(ledger.records().chain(rooms)) {
            let turn = self.audience.encoding.acquire().await;
            let records = Vec::from_iter(records.iter().filter_map(|record| feed.share_of(record)));
            let encoded = (!records.is_empty()).then(|| records.encode());
            tokio::task::yield_now().await;
            drop(turn);
            if let Some(encoded) = encoded {
                self.send(Item::Records(encoded)).await?;
            }
        }
        self.send(Item::Restored(cursor_to_proto(cursor))).await?;
        Ok(cursor.index)
    }

    async fn send(&self, item: Item) -> Result<(), FellBehind> {
        self.items.send_timeout(item, MAX_STALL).await.map_err(|_| FellBehind)
    }
}
