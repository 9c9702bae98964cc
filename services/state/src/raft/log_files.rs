//! The log's files, behind a queue that Raft can add to without waiting.
//!
//! raft-log syncs its directory within whichever write fills a file. If Raft waited for that, a stalled disk would stop
//! a leader's heartbeats and cause an election. So writes are queued, and made by whoever next needs the log: on the
//! spot, or on another thread if they might fill the file.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::{RaftLog, chunked_wal};

use super::log_records::{READ_BUFFER_BYTES, Records};
use super::log_recovery;
use super::trouble::unwritable;

/// Space is freed a file at a time. The cache is as large as a file, since raft-log can't read the open one, and yet
/// evicts its entries if they have replaced others of a later term.
const FILE_BYTES: usize = 16 << 20;
pub const FILE_RECORDS: usize = 16_384;
/// More than any record takes beside its batch. A list of replicas takes the most.
const RECORD_BYTES: usize = 16 << 10;

pub type Log = RaftLog<Records>;
type Write = Box<dyn FnOnce(&mut Log) -> io::Result<()> + Send>;

pub struct LogFiles {
    pub directory: Arc<Path>,
    /// With the most that they can add to the open file.
    queued: Mutex<(Vec<Write>, Extent)>,
    open: Mutex<Open>,
    written: Mutex<Written>,
}

/// How the log stands without what is queued. Nothing is acknowledged before it shows here.
#[derive(Clone, Copy)]
pub struct Written {
    pub term: u64,
    pub last_index: Option<u64>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    records: usize,
    bytes: usize,
}

struct Open {
    log: Log,
    /// No less than its latest file holds.
    filled: Extent,
    /// Whoever made a write may not be who queued it, so everyone is told of its failure from then on.
    failure: Option<io::Error>,
}

impl LogFiles {
    /// `directory` must be durable up to the offset `synced`.
    pub fn open(directory: Arc<Path>, synced: u64) -> io::Result<Self> {
        let unwritable = |error| unwritable(&directory, error);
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
        let written = Mutex::new(Written::of(&log));
        let open = Open { filled: Extent::of_open_file(&log), log, failure: None };
        Ok(Self { directory, queued: Mutex::default(), open: Mutex::new(open), written })
    }

    pub fn written(&self) -> Written {
        *self.written.lock()
    }

    /// `write` adds at most this many records, whose batches come to `batch_bytes`.
    pub fn queue(
        &self,
        records: usize,
        batch_bytes: usize,
        write: impl FnOnce(&mut Log) -> io::Result<()> + Send + 'static,
    ) {
        let (writes, extent) = &mut *self.queued.lock();
        writes.push(Box::new(write));
        *extent = extent.plus(Extent { records, bytes: batch_bytes + records * RECORD_BYTES });
    }

    /// Gives `work` the log with all that has been queued, to read or to flush.
    ///
    /// No lock is held while this is pending: a stream to a follower that does not read may stop polling it.
    pub async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Log) -> T + Send + 'static,
    ) -> io::Result<T> {
        if let Some(mut open) = self.open.try_lock()
            && let Some(writes) = self.take_queued_if(|extent| open.has_room_for(extent))
        {
            return self.make(&mut open, writes).map(work);
        }
        let files = self.clone();
        crate::blocking(move || {
            let mut open = files.open.lock();
            let writes = files.take_queued_if(|_| true).unwrap_or_default();
            let done = files.make(&mut open, writes).map(work);
            open.filled = Extent::of_open_file(&open.log);
            done
        })
        .await
    }

    /// Words the error of a flush.
    pub async fn failure(self: &Arc<Self>, error: io::Error) -> io::Error {
        let cause = self.with(|log| root_cause(log, error)).await;
        cause.map_or_else(|worded| worded, |cause| unwritable(&self.directory, cause))
    }

    fn take_queued_if(&self, fits: impl FnOnce(Extent) -> bool) -> Option<Vec<Write>> {
        let mut queued = self.queued.lock();
        fits(queued.1).then(|| std::mem::take(&mut *queued).0)
    }

    fn make<'a>(&self, open: &'a mut Open, writes: Vec<Write>) -> io::Result<&'a mut Log> {
        if open.failure.is_none() && !writes.is_empty() {
            let made = writes.into_iter().try_for_each(|write| write(&mut open.log));
            open.failure = made.err().map(|error| root_cause(&open.log, error));
            *self.written.lock() = Written::of(&open.log);
        }
        match &open.failure {
            Some(error) => Err(unwritable(&self.directory, io::Error::new(error.kind(), error.to_string()))),
            None => Ok(&mut open.log),
        }
    }
}

impl Open {
    fn has_room_for(&mut self, more: Extent) -> bool {
        if !self.filled.plus(more).fits_a_file() {
            self.filled = Extent::of_open_file(&self.log);
        }
        self.filled = self.filled.plus(more);
        self.filled.fits_a_file()
    }
}

/// Once raft-log's writer has failed, calls only say that it is gone. It keeps the reason.
fn root_cause(log: &Log, error: io::Error) -> io::Error {
    log.wait_worker_idle().err().unwrap_or(error)
}

impl Written {
    fn of(log: &Log) -> Self {
        let state = log.log_state();
        let term = state.vote().map_or(0, |vote| vote.0.leader_id.term);
        Self { term, last_index: state.last().map(|id| id.0.index), bytes: log.on_disk_size() }
    }
}

impl Extent {
    fn of_open_file(log: &Log) -> Self {
        let file = log.stat().open_chunk;
        Self { records: file.records_count as usize, bytes: file.size as usize }
    }

    fn plus(self, more: Self) -> Self {
        Self { records: self.records + more.records, bytes: self.bytes + more.bytes }
    }

    fn fits_a_file(self) -> bool {
        self.records < FILE_RECORDS && self.bytes < FILE_BYTES
    }
}
