//! The latest commits, which subscribers read at their own pace. Writing never waits for them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use drover_model::codec::Wire;
use drover_model::{Change, Commit, Cursor, Feed, Index};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::blocking;

/// Subscribers that keep up read the same few runs, and share their encodings. Older ones are not worth the memory.
const RUNS_THAT_KEEP_ENCODINGS: usize = 64;
/// Anything heavier is encoded off the runtime's threads.
const MAX_INLINE_WEIGHT: u64 = 2048;

pub struct ChangeLog {
    ring: Mutex<Ring>,
    capacity: u64,
    tip: watch::Sender<Cursor>,
    audiences: Mutex<HashMap<Feed, Arc<()>>>,
}

/// One subscriber to a feed.
pub struct Reader {
    feed: Feed,
    /// Shared with the log and the feed's other readers, to count them.
    audience: Arc<()>,
}

#[derive(Default)]
struct Ring {
    /// Everything after this is here.
    start: Index,
    runs: VecDeque<Arc<Run>>,
    weight: u64,
}

/// Commits that were applied together. Replicas cut the same commits into different runs.
struct Run {
    after: Index,
    through: Index,
    commits: Vec<Commit>,
    weight: u64,
    /// Filled when the first of several subscribers asks. `None` once the run is old.
    encodings: Mutex<Option<Vec<(Feed, Bytes)>>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct FellBehind;

impl ChangeLog {
    pub fn new(tip: Cursor, capacity: u64) -> Self {
        let ring = Mutex::new(Ring { start: tip.index, ..Ring::default() });
        Self { ring, capacity, tip: watch::Sender::new(tip), audiences: Mutex::default() }
    }

    pub fn reader(&self, feed: Feed) -> Reader {
        Reader { feed, audience: self.audiences.lock().entry(feed).or_default().clone() }
    }

    pub fn readers(&self, feed: Feed) -> u32 {
        self.audiences.lock().get(&feed).map_or(0, |audience| Arc::strong_count(audience) as u32 - 1)
    }

    /// The newest run always stays, however heavy it is.
    pub fn push(&self, mut commits: Vec<Commit>, tip: Cursor) {
        if commits.is_empty() {
            return;
        }
        commits.iter_mut().for_each(|commit| commit.changes.retain(Feed::any_carries));
        let weigh = |commit: &Commit| commit.changes.iter().map(Change::weight).sum::<usize>().max(1) as u64;
        let weight = commits.iter().map(weigh).sum();
        let after = self.tip.borrow().index;
        let run = Run { after, through: tip.index, commits, weight, encodings: Mutex::new(Some(Vec::new())) };
        let mut expired = Vec::new();
        let mut ring = self.ring.lock();
        while ring.weight + weight > self.capacity
            && let Some(oldest) = ring.runs.pop_front()
        {
            (ring.start, ring.weight) = (oldest.through, ring.weight - oldest.weight);
            expired.push(oldest);
        }
        if let Some(aged) = ring.runs.iter().nth_back(RUNS_THAT_KEEP_ENCODINGS) {
            *aged.encodings.lock() = None;
        }
        ring.weight += weight;
        ring.runs.push_back(Arc::new(run));
        // Freeing what has expired can take a while, and nobody need wait for it.
        drop(ring);
        self.tip.send_replace(tip);
    }

    /// The ledger has jumped to `tip`, by a snapshot.
    pub fn restart(&self, tip: Cursor) {
        let _expired = std::mem::replace(&mut *self.ring.lock(), Ring { start: tip.index, ..Ring::default() });
        self.tip.send_replace(tip);
    }

    pub fn tip(&self) -> watch::Receiver<Cursor> {
        self.tip.subscribe()
    }

    /// Whether a subscriber that has seen everything up to `cursor` can go on from there.
    pub fn covers(&self, cursor: Cursor) -> bool {
        let tip = *self.tip.borrow();
        cursor.epoch == tip.epoch && (self.ring.lock().start..=tip.index).contains(&cursor.index)
    }

    /// The covered cursor that is closest to `index`.
    pub fn nearest(&self, index: Index) -> Cursor {
        let tip = *self.tip.borrow();
        Cursor { index: index.max(self.ring.lock().start).min(tip.index), ..tip }
    }

    /// Waits for commits after `seen`. Returns what they have for the reader, encoded, and the index that they reach.
    pub async fn next(&self, reader: &Reader, seen: Index) -> Result<(Bytes, Index), FellBehind> {
        let _ = self.tip().wait_for(|tip| tip.index > seen).await;
        let run = {
            let ring = self.ring.lock();
            let run = ring.runs.get(ring.runs.partition_point(|run| run.through <= seen));
            run.filter(|run| run.after <= seen).ok_or(FellBehind)?.clone()
        };
        let (feed, through) = (reader.feed, run.through);
        let is_shared = seen == run.after && Arc::strong_count(&reader.audience) > 2;
        let is_light = run.weight <= MAX_INLINE_WEIGHT;
        let encode = move || if is_shared { run.encoded(feed) } else { run.encode(feed, seen) };
        let encoded = if is_light { encode() } else { blocking(encode).await };
        Ok((encoded, through))
    }
}

impl Run {
    fn encoded(&self, feed: Feed) -> Bytes {
        if let Some((_, encoded)) = self.encodings.lock().iter().flatten().find(|(known, _)| *known == feed) {
            return encoded.clone();
        }
        let encoded = self.encode(feed, self.after);
        if let Some(encodings) = &mut *self.encodings.lock() {
            encodings.push((feed, encoded.clone()));
        }
        encoded
    }

    fn encode(&self, feed: Feed, seen: Index) -> Bytes {
        let carried = |commit: &Commit| Commit {
            index: commit.index,
            changes: commit.changes.iter().filter_map(|change| feed.share_of(change)).collect(),
        };
        let unseen = self.commits.iter().filter(|commit| commit.index > seen);
        unseen.map(carried).filter(|commit| !commit.changes.is_empty()).collect::<Vec<_>>().encode()
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Growth, Job, NodeId, Record, Room, Spec, SpecId};

    use super::*;

    fn at(index: u64) -> Cursor {
        Cursor { index: Index(index), ..Cursor::default() }
    }

    /// Runs of three commits, of which the log has room for two.
    fn log_through(last: u64) -> ChangeLog {
        let log = ChangeLog::new(at(0), 6);
        let room = Change::Room(Room { node: NodeId::MIN, free: None, growth: Growth::None });
        for through in (3..=last).step_by(3) {
            let commit = |index| Commit { index: Index(index), changes: vec![room.clone()] };
            log.push((through - 2..=through).map(commit).collect(), at(through));
        }
        log
    }

    async fn next(log: &ChangeLog, feed: Feed, seen: u64) -> Result<(Vec<u64>, u64), FellBehind> {
        let (encoded, through) = log.next(&log.reader(feed), Index(seen)).await?;
        Ok((Vec::<Commit>::decode(&encoded).unwrap().iter().map(|commit| commit.index.0).collect(), through.0))
    }

    #[tokio::test]
    async fn a_cursor_from_another_replica_may_fall_inside_a_run() {
        let log = log_through(6);
        assert_eq!(next(&log, Feed::Queue, 3).await, Ok((vec![4, 5, 6], 6)));
        assert_eq!(next(&log, Feed::Queue, 4).await, Ok((vec![5, 6], 6)));
    }

    #[tokio::test]
    async fn a_feed_that_has_nothing_still_advances() {
        assert_eq!(next(&log_through(3), Feed::Planning, 0).await, Ok((vec![], 3)));
    }

    #[tokio::test]
    async fn an_encoding_is_kept_only_for_subscribers_to_share() {
        let log = log_through(3);
        let first = log.reader(Feed::Queue);
        let alone = log.next(&first, Index(0)).await.unwrap().0;
        let second = log.reader(Feed::Queue);
        let shared = log.next(&first, Index(0)).await.unwrap().0;
        assert_ne!(alone.as_ptr(), shared.as_ptr());
        assert_eq!(log.next(&second, Index(0)).await.unwrap().0.as_ptr(), shared.as_ptr());
    }

    #[test]
    fn a_large_record_takes_the_room_of_many() {
        let log = log_through(6);
        let job = Arc::new(Job { meta: [("a".into(), "b".repeat(6 * Change::USUAL_BYTES))].into(), ..Job::default() });
        let changes = vec![Change::Put(Record::Spec(Arc::new(Spec { id: SpecId(7), job })))];
        log.push(vec![Commit { index: Index(7), changes }], at(7));
        assert_eq!(log.nearest(Index(0)), at(6));
    }

    #[tokio::test]
    async fn what_is_pushed_out_or_skipped_by_a_snapshot_is_not_covered() {
        let log = log_through(9);
        assert_eq!([2, 3, 9, 10].map(|index| log.covers(at(index))), [false, true, true, false]);
        assert_eq!([2, 5, 10].map(|index| log.nearest(Index(index))), [3, 5, 9].map(at));
        assert_eq!(next(&log, Feed::Queue, 2).await, Err(FellBehind));
        log.restart(at(20));
        assert_eq!(next(&log, Feed::Queue, 9).await, Err(FellBehind));
    }
}
