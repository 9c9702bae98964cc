//! The Raft log and the vote, on disk.

use std::fmt::Debug;
use std::fs::DirBuilder;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use prometheus::Histogram;
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::codeq::Span;
use raft_log::{RaftLog, chunked_wal};
use tokio::sync::{mpsc, oneshot};

use super::log_records::{READ_BUFFER_BYTES, Records, Stored, Synced, size};
use super::log_recovery::{self, SyncMark};
use super::trouble::{damaged, unreadable, unwritable};
use super::{Entry, LogId, Types, Vote};

/// Space is freed a file at a time. The cache is as large as a file, since raft-log can't read the open one, and yet
/// evicts its entries if they have replaced others of a later term.
const FILE_BYTES: usize = 16 << 20;
pub(super) const FILE_RECORDS: usize = 16_384;
/// One message to a follower takes no further entry once it holds this much.
const MAX_APPEND_BYTES: u64 = 1 << 20;
const MAX_WAITING_FOR_SYNC: usize = 4096;

#[derive(Clone)]
pub struct LogStore {
    directory: Arc<Path>,
    log: Arc<Mutex<RaftLog<Records>>>,
    to_sync: mpsc::Sender<IOFlushed<Types>>,
}

impl LogStore {
    pub fn open(data_dir: &Path, sync_seconds: Histogram) -> io::Result<Self> {
        let directory: Arc<Path> = data_dir.join("log").into();
        let unwritable = |error| unwritable(&directory, error);
        // Jobs hold secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(unwritable)?;
        let (mark, synced) = SyncMark::open(data_dir)?;
        log_recovery::cut_torn_tail(&directory, synced)?;
        let wal = chunked_wal::Config {
            dir: directory.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?.to_owned(),
            read_buffer_size: Some(READ_BUFFER_BYTES),
            chunk_max_records: Some(FILE_RECORDS),
            chunk_max_size: Some(FILE_BYTES),
            truncate_incomplete_record: Some(false),
            flush_batch_wait: Some(Duration::ZERO),
            ..Default::default()
        };
        let config =
            raft_log::Config { wal, log_cache_max_items: Some(FILE_RECORDS), log_cache_capacity: Some(FILE_BYTES) };
        let opened = RaftLog::open(Arc::new(config));
        let mut log =
            opened.map_err(|error| log_recovery::find_damage(&directory).unwrap_or_else(|| unwritable(error)))?;
        // Raft takes what it finds for durable, and acknowledges it. A process that was killed may not have synced it.
        log.flush(true, None).and_then(|()| log.wait_worker_idle()).map_err(unwritable)?;
        [&directory, data_dir].into_iter().try_for_each(crate::sync_directory).map_err(unwritable)?;

        let (log, (to_sync, waiting)) = (Arc::new(Mutex::new(log)), mpsc::channel(MAX_WAITING_FOR_SYNC));
        tokio::spawn(share_syncs(directory.clone(), log.clone(), mark, waiting, sync_seconds));
        Ok(Self { directory, log, to_sync })
    }

    /// Makes sure that the log follows on from the snapshot in `file`, which ends at `last`.
    pub fn follow_on_from(&self, last: Option<LogId>, file: &Path) -> io::Result<()> {
        let purged = self.log.lock().log_state().purged().map(|id| id.0);
        if purged.index() > last.index() {
            // Raft would go on from an empty ledger.
            return Err(damaged(file, "it is missing, or older than the log"));
        }
        let id_from = |index| io::Result::Ok(self.read(index, u64::MAX, 0)?.pop().map(|entry| entry.log_id));
        if self.last_index() > purged.index() && id_from(0)?.index() != Some(purged.next_index()) {
            return Err(damaged(&self.directory, "its first file is missing"));
        }
        // A crash came between installing a leader's snapshot and dropping the entries that it replaces.
        if let Some(last) = last.filter(|_| last != purged)
            && id_from(last.index)? != Some(last)
        {
            self.write(|log| drop_uncommitted(log).and_then(|()| log.purge(Stored(last))))?;
        }
        Ok(())
    }

    /// The latest term in which this replica may have voted or accepted an entry.
    pub fn term(&self) -> u64 {
        self.log.lock().log_state().vote().map_or(0, |vote| vote.0.leader_id.term)
    }

    pub fn last_index(&self) -> Option<u64> {
        self.log.lock().log_state().last().map(|id| id.0.index)
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.log.lock().on_disk_size()
    }

    /// It only fills a buffer, unless that fills a file.
    fn write<T>(&self, change: impl FnOnce(&mut RaftLog<Records>) -> io::Result<T>) -> io::Result<()> {
        let result = change(&mut self.log.lock());
        result.map(drop).map_err(|error| failure(&self.directory, &self.log, error))
    }

    /// Has `callback` told once all that was written so far is durable.
    async fn after_sync(&self, callback: IOFlushed<Types>) -> io::Result<()> {
        self.to_sync.send(callback).await.map_err(|_| closed())
    }

    fn read(&self, start: u64, end: u64, max_bytes: u64) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for record in self.log.lock().read(start, end.max(start)) {
            let (_, Stored(entry)) = record.map_err(|error| unreadable(&self.directory, error))?;
            bytes += size(&entry);
            entries.push(entry);
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }
}

/// Runs one fsync at a time, for all that was written while the last one ran.
///
/// raft-log shares an fsync only among writes that arrive while it lingers, and lingering would delay a lone write.
async fn share_syncs(
    directory: Arc<Path>,
    log: Arc<Mutex<RaftLog<Records>>>,
    mark: SyncMark,
    mut waiting: mpsc::Receiver<IOFlushed<Types>>,
    seconds: Histogram,
) {
    let mut callbacks = Vec::new();
    while waiting.recv_many(&mut callbacks, MAX_WAITING_FOR_SYNC).await > 0 {
        let timer = seconds.start_timer();
        let (done, synced) = oneshot::channel();
        let started = start_sync(&mut log.lock(), Synced(done));
        let result = match started {
            Ok(end) => synced.await.unwrap_or_else(|_| Err(closed())).and_then(|()| mark.advance(end)),
            Err(error) => Err(error),
        };
        let result = result.map_err(|error| failure(&directory, &log, error));
        timer.observe_duration();
        for callback in callbacks.drain(..) {
            callback.io_completed(result.as_ref().copied().map_err(|error| io::Error::other(error.to_string())));
        }
    }
}

/// Gives the offset that it will reach.
fn start_sync(log: &mut RaftLog<Records>, synced: Synced) -> io::Result<u64> {
    let end = log.append([])?.end().0;
    log.flush(true, Some(synced)).map(|()| end)
}

/// Once raft-log's writer has failed, calls only say that it is gone. It keeps the reason.
fn failure(directory: &Path, log: &Mutex<RaftLog<Records>>, error: io::Error) -> io::Error {
    unwritable(directory, log.lock().wait_worker_idle().err().unwrap_or(error))
}

fn drop_uncommitted(log: &mut RaftLog<Records>) -> io::Result<()> {
    let state = log.log_state();
    let kept = state.committed().max(state.purged()).map(|id| id.0);
    log.truncate(kept.next_index()).map(drop)
}

fn closed() -> io::Error {
    io::Error::other("the log is closed")
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start, end, u64::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start, end, MAX_APPEND_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log.lock().log_state().vote().map(|vote| vote.0))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.log.lock();
        let (purged, last) = (log.log_state().purged(), log.log_state().last());
        Ok(LogState { last_purged_log_id: purged.map(|id| id.0), last_log_id: last.map(|id| id.0) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(|log| log.save_vote(Stored(*vote)))?;
        let (done, synced) = <Types as openraft::type_config::TypeConfigExt>::oneshot();
        self.after_sync(IOFlushed::signal(done)).await?;
        synced.await.map_err(|_| closed())?
    }

    /// It rides on the next fsync. Losing it only leaves more for the leader to tell after a restart.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        // While a snapshot is being installed, the commit runs ahead of the log.
        self.write(|log| {
            committed.map(Stored).filter(|id| Some(id) <= log.log_state().last()).map(|id| log.commit(id)).transpose()
        })
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.lock().log_state().committed().map(|id| id.0))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.write(|log| log.append(entries.into_iter().map(|entry| (Stored(entry.log_id), Stored(entry)))))?;
        self.after_sync(callback).await
    }

    /// It becomes durable with the entries that replace these. If a snapshot does, see [`Self::follow_on_from`].
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        if last.index() < self.last_index() { self.write(|log| log.truncate(last.next_index())) } else { Ok(()) }
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.write(|log| {
            // A leader's snapshot can replace a shorter log of a later term, whose end raft-log would keep as its own.
            if log.log_state().last().is_some_and(|last| last.0.index <= through.index && last.0 > through) {
                drop_uncommitted(log)?;
            }
            log.purge(Stored(through))
        })?;
        // Files are deleted only after an fsync.
        self.after_sync(IOFlushed::noop()).await
    }
}
