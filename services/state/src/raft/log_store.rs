//! The Raft log and the vote, on disk.

use std::fmt::Debug;
use std::fs::DirBuilder;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use prometheus::Histogram;
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::codeq::Span;
use tokio::sync::{mpsc, oneshot};

use super::log_files::{Log, LogFiles};
use super::log_records::{Stored, Synced, size};
use super::log_recovery::SyncMark;
use super::trouble::{damaged, unreadable, unwritable};
use super::{Entry, LogId, Types, Vote};

/// One message to a follower takes no further entry once it holds this much.
const MAX_APPEND_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct LogStore {
    files: Arc<LogFiles>,
    /// Raft must not wait for room here. Behind 64 MiB that are not synced, raft-log holds up reads, and so `apply`,
    /// and so the proposer.
    to_sync: mpsc::UnboundedSender<IOFlushed<Types>>,
}

impl LogStore {
    pub fn open(data_dir: &Path, sync_seconds: Histogram) -> io::Result<Self> {
        let directory: Arc<Path> = data_dir.join("log").into();
        let unwritable = |error| unwritable(&directory, error);
        // Jobs hold secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(unwritable)?;
        let (mark, synced) = SyncMark::open(data_dir)?;
        let files = Arc::new(LogFiles::open(directory.clone(), synced)?);
        [&directory, data_dir].into_iter().try_for_each(crate::sync_directory).map_err(unwritable)?;

        let (to_sync, waiting) = mpsc::unbounded_channel();
        tokio::spawn(share_syncs(files.clone(), mark, waiting, sync_seconds));
        Ok(Self { files, to_sync })
    }

    /// Makes sure that the log follows on from the snapshot in `file`, which ends at `last`.
    pub async fn follow_on_from(&self, last: Option<LogId>, file: &Path) -> io::Result<()> {
        let purged = self.files.with(|log| log.log_state().purged().map(|id| id.0)).await?;
        if purged.index() > last.index() {
            // Raft would go on from an empty ledger.
            return Err(damaged(file, "it is missing, or older than the log"));
        }
        let id_from = async |index| io::Result::Ok(self.read(index, u64::MAX, 0).await?.pop().map(|it| it.log_id));
        if self.last_index() > purged.index() && id_from(0).await?.index() != Some(purged.next_index()) {
            return Err(damaged(&self.files.directory, "its first file is missing"));
        }
        // A crash came between installing a leader's snapshot and dropping the entries that it replaces.
        if let Some(last) = last.filter(|_| last != purged)
            && id_from(last.index).await? != Some(last)
        {
            self.files.queue(2, 0, move |log| drop_uncommitted(log).and_then(|()| log.purge(Stored(last))).map(drop));
        }
        self.files.with(|_| ()).await
    }

    /// The latest term in which this replica may have voted or accepted an entry.
    pub fn term(&self) -> u64 {
        self.files.written().term
    }

    pub fn last_index(&self) -> Option<u64> {
        self.files.written().last_index
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.files.written().bytes
    }

    /// Has `callback` told once all that was queued so far is durable.
    fn after_sync(&self, callback: IOFlushed<Types>) -> io::Result<()> {
        self.to_sync.send(callback).map_err(|_| closed())
    }

    async fn read(&self, start: u64, end: u64, max_bytes: u64) -> io::Result<Vec<Entry>> {
        let entries = self.files.with(move |log| {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            for record in log.read(start, end.max(start)) {
                let (_, Stored(entry)) = record?;
                bytes += size(&entry);
                entries.push(entry);
                if bytes >= max_bytes {
                    break;
                }
            }
            Ok(entries)
        });
        entries.await?.map_err(|error| unreadable(&self.files.directory, error))
    }
}

/// Runs one fsync at a time, for all that was queued while the last one ran.
///
/// raft-log shares an fsync only among writes that arrive while it lingers, and lingering would delay a lone write.
async fn share_syncs(
    files: Arc<LogFiles>,
    mark: SyncMark,
    mut waiting: mpsc::UnboundedReceiver<IOFlushed<Types>>,
    seconds: Histogram,
) {
    let mut callbacks = Vec::new();
    while waiting.recv_many(&mut callbacks, usize::MAX).await > 0 {
        let timer = seconds.start_timer();
        let result = sync(&files, &mark).await;
        timer.observe_duration();
        for callback in callbacks.drain(..) {
            callback.io_completed(result.as_ref().copied().map_err(|error| io::Error::other(error.to_string())));
        }
    }
}

async fn sync(files: &Arc<LogFiles>, mark: &SyncMark) -> io::Result<()> {
    let (done, synced) = oneshot::channel();
    let started = files.with(|log| start_sync(log, Synced(done))).await?;
    let finished = async {
        let end = started?;
        synced.await.map_err(|_| closed())??;
        mark.advance(end)
    };
    match finished.await {
        Ok(()) => Ok(()),
        Err(error) => Err(files.failure(error).await),
    }
}

/// Gives the offset that it will reach.
fn start_sync(log: &mut Log, synced: Synced) -> io::Result<u64> {
    let end = log.append([])?.end().0;
    log.flush(true, Some(synced)).map(|()| end)
}

fn drop_uncommitted(log: &mut Log) -> io::Result<()> {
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
        self.read(start, end, u64::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start, end, MAX_APPEND_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        self.files.with(|log| log.log_state().vote().map(|vote| vote.0)).await
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.files.with(|log| log.log_state().clone()).await?;
        let (purged, last) = (state.purged(), state.last());
        Ok(LogState { last_purged_log_id: purged.map(|id| id.0), last_log_id: last.map(|id| id.0) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = Stored(*vote);
        self.files.queue(1, 0, |log| log.save_vote(vote).map(drop));
        let (done, synced) = <Types as openraft::type_config::TypeConfigExt>::oneshot();
        self.after_sync(IOFlushed::signal(done))?;
        synced.await.map_err(|_| closed())?
    }

    /// It rides on the next fsync. Losing it only leaves more for the leader to tell after a restart.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        // While a snapshot is being installed, the commit runs ahead of the log.
        self.files.queue(1, 0, move |log| {
            let logged = committed.map(Stored).filter(|id| Some(id) <= log.log_state().last());
            logged.map_or(Ok(()), |id| log.commit(id).map(drop))
        });
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        self.files.with(|log| log.log_state().committed().map(|id| id.0)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries = Vec::from_iter(entries);
        self.files.queue(entries.len(), entries.iter().map(size).sum::<u64>() as usize, |log| {
            log.append(entries.into_iter().map(|entry| (Stored(entry.log_id), Stored(entry)))).map(drop)
        });
        self.after_sync(callback)
    }

    /// It becomes durable with the entries that replace these. If a snapshot does, see [`Self::follow_on_from`].
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.files.queue(1, 0, move |log| {
            let goes_further = log.log_state().last().map(|id| id.0.index) > last.index();
            if goes_further { log.truncate(last.next_index()).map(drop) } else { Ok(()) }
        });
        Ok(())
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.files.queue(2, 0, move |log| {
            // A leader's snapshot can replace a shorter log of a later term, whose end raft-log would keep as its own.
            if log.log_state().last().is_some_and(|last| last.0.index <= through.index && last.0 > through) {
                drop_uncommitted(log)?;
            }
            log.purge(Stored(through)).map(drop)
        });
        // Files are deleted only after an fsync.
        self.after_sync(IOFlushed::noop())
    }
}
