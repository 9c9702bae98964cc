//! The Raft log and the vote, on disk.

use std::fmt::Debug;
use std::fs::DirBuilder;
use std::io::{self, Read, Write};
use std::ops::{Bound, RangeBounds};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use prometheus::Histogram;
use prost::Message;
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::codeq::{Decode, Encode};
use raft_log::{RaftLog, chunked_wal};
use tokio::sync::{mpsc, oneshot};

use super::convert::Convert;
use super::{Entry, LogId, Types, Vote};

/// Space is freed a file at a time, and the open file's entries all stay in memory.
const FILE_BYTES: usize = 16 << 20;
const FILE_RECORDS: usize = 32_768;
const CACHE_BYTES: usize = 16 << 20;
const CACHE_ENTRIES: usize = 8192;
const READ_BUFFER_BYTES: usize = 256 << 10;
/// One message to a follower takes no further entry once it holds this much.
const MAX_APPEND_BYTES: u64 = 1 << 20;
const MAX_WAITING_FOR_SYNC: usize = 4096;

#[derive(Clone)]
pub struct LogStore {
    log: Arc<Mutex<RaftLog<Records>>>,
    to_sync: mpsc::Sender<IOFlushed<Types>>,
}

impl LogStore {
    pub fn open(directory: &Path, sync_seconds: Histogram) -> io::Result<Self> {
        // Jobs hold secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let wal = chunked_wal::Config {
            dir: directory.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?.to_owned(),
            read_buffer_size: Some(READ_BUFFER_BYTES),
            chunk_max_records: Some(FILE_RECORDS),
            chunk_max_size: Some(FILE_BYTES),
            truncate_incomplete_record: Some(true),
            flush_batch_wait: Some(Duration::ZERO),
            ..Default::default()
        };
        let config =
            raft_log::Config { wal, log_cache_max_items: Some(CACHE_ENTRIES), log_cache_capacity: Some(CACHE_BYTES) };
        let log = Arc::new(Mutex::new(RaftLog::open(Arc::new(config))?));
        let (to_sync, waiting) = mpsc::channel(MAX_WAITING_FOR_SYNC);
        tokio::spawn(share_syncs(log.clone(), waiting, sync_seconds));
        Ok(Self { log, to_sync })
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

    /// Has `callback` told once all that was written so far is durable.
    async fn after_sync(&self, callback: IOFlushed<Types>) -> io::Result<()> {
        self.to_sync.send(callback).await.map_err(|_| closed())
    }

    fn read(&self, start: u64, end: u64, max_bytes: u64) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for record in self.log.lock().read(start, end.max(start)) {
            let (_, Stored(entry)) = record?;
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
    log: Arc<Mutex<RaftLog<Records>>>,
    mut waiting: mpsc::Receiver<IOFlushed<Types>>,
    seconds: Histogram,
) {
    let mut callbacks = Vec::new();
    while waiting.recv_many(&mut callbacks, MAX_WAITING_FOR_SYNC).await > 0 {
        let timer = seconds.start_timer();
        let (done, synced) = oneshot::channel();
        let started = log.lock().flush(true, Some(Synced(done)));
        let result = match started {
            Ok(()) => synced.await.unwrap_or_else(|_| Err(closed())),
            Err(error) => Err(error),
        };
        timer.observe_duration();
        for callback in callbacks.drain(..) {
            callback.io_completed(result.as_ref().copied().map_err(|error| io::Error::other(error.to_string())));
        }
    }
}

fn closed() -> io::Error {
    io::Error::other("the log is closed")
}

fn size(entry: &Entry) -> u64 {
    match &entry.payload {
        EntryPayload::Normal(batch) => batch.0.len() as u64,
        EntryPayload::Blank | EntryPayload::Membership(_) => 0,
    }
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
        self.log.lock().save_vote(Stored(*vote))?;
        let (done, synced) = <Types as openraft::type_config::TypeConfigExt>::oneshot();
        self.after_sync(IOFlushed::signal(done)).await?;
        synced.await.map_err(|_| closed())?
    }

    /// It rides on the next fsync. Losing it only leaves more for the leader to tell after a restart.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let mut log = self.log.lock();
        // While a snapshot is being installed, the commit runs ahead of the log.
        if let Some(id) = committed.map(Stored).filter(|id| Some(id) <= log.log_state().last()) {
            log.commit(id)?;
        }
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.lock().log_state().committed().map(|id| id.0))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.log.lock().append(entries.into_iter().map(|entry| (Stored(entry.log_id), Stored(entry))))?;
        self.after_sync(callback).await
    }

    /// It becomes durable with the entries that replace these, which follow it in the same file.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let mut log = self.log.lock();
        if last.next_index() < log.log_state().last().map(|id| id.0).next_index() {
            log.truncate(last.next_index())?;
        }
        Ok(())
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.log.lock().purge(Stored(through))?;
        // Files are deleted only after an fsync.
        self.after_sync(IOFlushed::noop()).await
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Records;

impl raft_log::Types for Records {
    type LogId = Stored<LogId>;
    type LogPayload = Stored<Entry>;
    type Vote = Stored<Vote>;
    type Callback = Synced;
    type UserData = String;

    fn log_index(id: &Stored<LogId>) -> u64 {
        id.0.index
    }

    fn payload_size(entry: &Stored<Entry>) -> u64 {
        size(&entry.0)
    }
}

struct Synced(oneshot::Sender<io::Result<()>>);

impl raft_log::Callback for Synced {
    fn send(self, result: io::Result<()>) {
        // Nobody listens once the replica is shutting down.
        let _ = self.0.send(result);
    }
}

/// A value as the log's files hold it: a four-byte length, then its message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Stored<T>(T);

impl<T: Convert + Clone> Encode for Stored<T> {
    fn encode<W: Write>(&self, mut writer: W) -> io::Result<usize> {
        write_frame(&mut writer, &self.0.clone().into_proto().encode_to_vec())
    }
}

impl<T: Convert> Decode for Stored<T> {
    fn decode<R: Read>(mut reader: R) -> io::Result<Self> {
        T::from_proto(T::Proto::decode(read_frame(&mut reader)?)?).map(Self)
    }
}

pub(super) fn write_frame(writer: &mut impl Write, frame: &[u8]) -> io::Result<usize> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?.to_be_bytes();
    writer.write_all(&length)?;
    writer.write_all(frame)?;
    Ok(length.len() + frame.len())
}

pub(super) fn read_frame(reader: &mut impl Read) -> io::Result<Bytes> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    // The length may be damaged, so memory is taken only for what is really there.
    let mut frame = Vec::with_capacity((length as usize).min(READ_BUFFER_BYTES));
    if reader.take(length.into()).read_to_end(&mut frame)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(frame.into())
}
