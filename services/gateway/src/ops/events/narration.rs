//! One event stream: a task that makes the next piece when its caller asks for it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_link::FeedItem;
use drover_model::access::Capability::{Read, ReadJob};
use drover_model::access::{Need, Permissions, Subject};
use drover_model::{Change, Cursor, Feed, Index, Record, Referenced};
use futures_util::StreamExt;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::directory::Source;
use super::outlet::Outlet;
use super::stretch::Stretch;
use super::tail::Tail;
use super::{Start, Teller, owner};
use crate::access::Caller;
use crate::error::Result;
use crate::ops::{Allowance, Gateway};

/// A piece ends once it is this long, or this many changes have been looked at for it.
const PIECE_BYTES: usize = 16 << 10;
const PIECE_CHANGES: usize = 4096;
/// A reset holds an old copy of the ledger on the leader. One that goes unread for this long is begun again.
const MAX_STALL_IN_RESET: Duration = Duration::from_secs(10);

pub struct Narration<T: Teller> {
    pub gateway: Arc<Gateway>,
    pub tail: Arc<Tail>,
    pub caller: Option<Arc<Caller>>,
    pub teller: T,
    /// For what the teller keeps.
    pub allowance: Allowance,
    pub outlet: Outlet<Result<T::Piece>>,
}

/// All that a stream holds of the change stream.
struct Place {
    seen: Cursor,
    /// How many changes of the next commit have been told.
    told: usize,
}

impl<T: Teller> Narration<T> {
    /// Lets go of all the rest.
    pub fn into_outlet(self) -> Outlet<Result<T::Piece>> {
        self.outlet
    }

    pub async fn run(&mut self, mut start: Start) -> Result<Infallible> {
        loop {
            match start {
                Start::After(seen) => {
                    let [_, latest] = self.tail.reach().await;
                    if seen.epoch == latest.epoch && seen.index <= latest.index {
                        self.follow(seen, false).await?;
                    }
                }
                Start::Near(seen) => self.follow(seen, true).await?,
                Start::Over => {}
            }
            start = self.reset().await?.map_or(Start::Over, Start::After);
        }
    }

    /// Returns once what comes next can't be told.
    async fn follow(&mut self, seen: Cursor, mut may_skip: bool) -> Result<()> {
        let (gateway, mut place) = (self.gateway.clone(), Place { seen, told: 0 });
        loop {
            self.outlet.asked().await;
            let follows = |stretch: &Arc<Stretch>| may_skip || stretch.after.index <= place.seen.index;
            let Some(stretch) = self.tail.after(place.seen).await.filter(follows) else { return Ok(()) };
            may_skip = false;
            place.seen.index = place.seen.index.max(stretch.after.index);
            let _turn = gateway.streams.serving.acquire().await;
            let reached = self.tell_some(&stretch, &mut place);
            if let Some(piece) = self.teller.take_piece(reached) {
                self.outlet.send(Ok(piece)).await;
            }
            self.allowance.resize(self.teller.bytes_kept())?;
            yield_now().await;
        }
    }

    /// Returns how far it came, unless that is inside a commit.
    fn tell_some(&mut self, stretch: &Stretch, place: &mut Place) -> Option<Cursor> {
        let (mut bytes, mut changes) = (0, 0);
        for commit in stretch.commits_after(place.seen.index) {
            for change in commit.changes.iter().skip(place.told) {
                if bytes >= PIECE_BYTES || changes == PIECE_CHANGES {
                    return (place.told == 0).then_some(place.seen);
                }
                bytes = self.tell(commit.index, change, &stretch.known).unwrap_or(bytes);
                (changes, place.told) = (changes + 1, place.told + 1);
            }
            (place.seen.index, place.told) = (commit.index, 0);
        }
        place.seen.index = stretch.through;
        Some(place.seen)
    }

    /// `None` if the caller may not see it.
    fn tell(&mut self, index: Index, change: &Change, known: &Referenced) -> Option<usize> {
        let record = change.record()?;
        let may_see = self.caller.as_ref().map(|caller| caller.permissions()).is_none_or(|may| match record {
            _ if *may == Permissions::Everything => true,
            Record::Node(_) => may.allow(&Need::of(Subject::Node, Read)),
            _ => owner(record, known).is_some_and(|job| may.allow(&Need::within(Some(&job.namespace), ReadJob))),
        });
        may_see.then(|| self.teller.tell(index, change, known))
    }

    /// Returns the cursor that it has brought the caller to, or `None` if it must be begun again.
    async fn reset(&mut self) -> Result<Option<Cursor>> {
        let notice = self.teller.start_over()?;
        self.outlet.asked().await;
        let reached = if self.teller.wants_records() {
            self.send_records(notice).await
        } else {
            // Before the notice, on which the caller may list what exists.
            let [_, latest] = self.tail.reach().await;
            self.offer(Some(notice)).await.map(|()| latest)
        };
        if let Some(last) = reached.and_then(|reached| self.teller.take_piece(Some(reached))) {
            self.outlet.send(Ok(last)).await;
        }
        Ok(reached)
    }

    async fn send_records(&mut self, notice: T::Piece) -> Option<Cursor> {
        let gateway = self.gateway.clone();
        let _turn = gateway.streams.resets.acquire().await;
        let mut source = gateway.stream_link.follow(Feed::Events, None);
        let FeedItem::Reset(start) = source.next().await? else { return None };
        self.offer(Some(notice)).await?;
        loop {
            let records = match source.next().await? {
                FeedItem::Records(records) => records,
                FeedItem::Restored(reached) => return Some(reached),
                FeedItem::Reset(_) | FeedItem::Commits { .. } => return None,
            };
            let known = self.tail.directory().explain(start.epoch, &Vec::from_iter(&records), Source::Reset).await;
            records.iter().for_each(|record| _ = self.tell(start.index, record, &known));
            let piece = self.teller.take_piece(None);
            self.offer(piece).await?;
            yield_now().await;
        }
    }

    /// `None` if the caller does not take it in time.
    async fn offer(&mut self, piece: Option<T::Piece>) -> Option<()> {
        let Some(piece) = piece else { return Some(()) };
        timeout(MAX_STALL_IN_RESET, self.outlet.send(Ok(piece))).await.ok()
    }
}
