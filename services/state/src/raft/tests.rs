use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_ledger::Ledger;
use drover_proto::internal::Batch;
use futures_util::{future, stream};
use openraft::storage::{IOFlushed, RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::TypeConfigExt;
use openraft::{EntryPayload, RaftLogReader, StorageError};
use prometheus::Registry;
use prost::Message;
use tempfile::TempDir;

use super::*;
use crate::machine::{BATCH_FORMAT, Keeper, Machine};
use crate::metrics::Metrics;

struct InTempDir;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for InTempDir {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let (directory, metrics) = (tempfile::tempdir().unwrap(), Metrics::new(&Registry::new()));
        let log = LogStore::open(directory.path(), metrics.fsync_seconds.clone()).unwrap();
        let keeper = Keeper::start(Machine::new(Ledger::default(), 100, 100, metrics.clone())).unwrap();
        let snapshots = Arc::new(Snapshots::open(directory.path()).unwrap().0);
        Ok((directory, log, StateMachine { keeper, snapshots, applied: SnapshotMeta::default(), metrics }))
    }
}

fn entry(term: u64, index: u64, batch: &Batch) -> Entry {
    let payload = EntryPayload::Normal(EncodedBatch(batch.encode_to_vec().into()));
    Entry { log_id: LogId::new(term.into(), index), payload }
}

fn plain(index: u64) -> Entry {
    entry(1, index, &Batch { format: BATCH_FORMAT, time: index, term: 1, ..Batch::default() })
}

/// Opens the log in a runtime of its own, whose end closes it.
fn with_log<T>(directory: &Path, work: impl AsyncFnOnce(LogStore) -> T) -> std::io::Result<T> {
    let seconds = Metrics::new(&Registry::new()).fsync_seconds;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    runtime.block_on(async { Ok(work(LogStore::open(directory, seconds)?).await) })
}

#[tokio::test]
async fn passes_the_storage_suite_of_openraft() {
    Suite::test_all(InTempDir).await.unwrap();
}

#[tokio::test]
async fn appends_that_wait_together_share_one_fsync() {
    let (_directory, mut log, state) = InTempDir.build().await.unwrap();
    let mut synced = Vec::new();
    for index in 0..20 {
        let (done, signal) = Types::oneshot();
        log.append([plain(index)], IOFlushed::signal(done)).await.unwrap();
        synced.push(signal);
    }
    assert!(future::join_all(synced).await.into_iter().all(|result| result.unwrap().is_ok()));
    assert_eq!(state.metrics.fsync_seconds.get_sample_count(), 1);
}

/// The one file of a log that holds a vote and two entries, and its mark as it was before the second, and after.
struct Written {
    name: PathBuf,
    bytes: Vec<u8>,
    last_starts: usize,
    marks: [Vec<u8>; 2],
}

impl Written {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let name = Path::new("log").join(raft_log::chunked_wal::Config::chunk_file_name(0.into()));
        let read = |name: &Path| fs::read(directory.path().join(name)).unwrap();
        let write = async |mut log: LogStore| {
            log.save_vote(&Vote::new_committed(1, 2)).await.unwrap();
            log.blocking_append([plain(0)]).await.unwrap();
            let (last_starts, before) = (read(&name).len(), read("log.synced".as_ref()));
            log.blocking_append([plain(1)]).await.unwrap();
            Self { bytes: read(&name), name: name.clone(), last_starts, marks: [before, read("log.synced".as_ref())] }
        };
        with_log(directory.path(), write).unwrap()
    }

    /// The entries of a log with these bytes. One that is refused must be named, and left as it is.
    fn open(&self, bytes: &[u8], mark: &[u8]) -> Option<Vec<Entry>> {
        let copy = tempfile::tempdir().unwrap();
        let file = copy.path().join(&self.name);
        fs::create_dir(copy.path().join("log")).and_then(|()| fs::write(&file, bytes)).unwrap();
        fs::write(copy.path().join("log.synced"), mark).unwrap();
        let read = async |mut log: LogStore| {
            assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(1, 2)));
            log.try_get_log_entries(..).await.unwrap()
        };
        let check_refusal = |error: &std::io::Error| {
            assert!(error.to_string().starts_with(&format!("{} is damaged", file.display())), "{error}");
            assert_eq!(fs::read(&file).unwrap(), bytes);
        };
        with_log(copy.path(), read).inspect_err(check_refusal).ok()
    }
}

#[test]
fn a_write_torn_at_any_byte_loses_only_itself() {
    let log = Written::new();
    for length in log.last_starts..log.bytes.len() {
        for zeros in [0, 1000] {
            let torn = [&log.bytes[..length], &vec![0; zeros]].concat();
            if !torn.starts_with(&log.bytes) {
                assert_eq!(log.open(&torn, &log.marks[0]), Some(vec![plain(0)]), "at {length}, with {zeros} zeros");
            }
        }
    }
}

#[test]
fn any_flipped_bit_or_missing_byte_of_what_was_synced_is_refused() {
    let log = Written::new();
    assert_eq!(log.open(&log.bytes, &log.marks[1]), Some(vec![plain(0), plain(1)]));
    for bit in 0..log.bytes.len() * 8 {
        let mut damaged = log.bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(log.open(&damaged, &log.marks[1]), None, "bit {bit}");
    }
    for length in 0..log.bytes.len() {
        assert_eq!(log.open(&log.bytes[..length], &log.marks[1]), None, "at {length}");
    }
}

fn blank(term: u64, index: u64) -> Entry {
    Entry { log_id: LogId::new(term.into(), index), payload: EntryPayload::Blank }
}

#[tokio::test]
async fn entries_that_replace_those_of_a_later_term_in_a_closed_file_stay_readable() {
    let (_directory, mut log, _) = InTempDir.build().await.unwrap();
    let file = log_files::FILE_RECORDS as u64;
    log.blocking_append((0..file).map(|index| blank(5, index))).await.unwrap();
    log.truncate_after(None).await.unwrap();
    let replacements = Vec::from_iter((0..file - 10).map(|index| blank(3, index)));
    log.blocking_append(replacements.clone()).await.unwrap();
    assert!(log.try_get_log_entries(..).await.unwrap() == replacements);
}

#[tokio::test]
async fn a_read_that_is_no_longer_polled_holds_up_nobody() {
    let (_directory, mut log, _) = InTempDir.build().await.unwrap();
    let (file, mut reader) = (log_files::FILE_RECORDS as u64, log.clone());
    log.append((0..file).map(plain), IOFlushed::noop()).await.unwrap();
    let mut parked = Box::pin(reader.try_get_log_entries(..1));
    let _ = futures_util::FutureExt::now_or_never(&mut parked);
    let appending = tokio::time::timeout(std::time::Duration::from_secs(60), log.blocking_append([plain(file)]));
    appending.await.unwrap().unwrap();
}

#[test]
fn a_snapshot_replaces_a_log_that_it_contradicts_whether_or_not_a_crash_comes_between() {
    let snapshot = blank(3, 5).log_id;
    // A shorter log of a later term, and a longer one of an earlier term.
    for (term, length, crashed) in [(4, 3, false), (4, 3, true), (2, 9, true)] {
        let directory = tempfile::tempdir().unwrap();
        let replace = async |mut log: LogStore| {
            log.blocking_append((0..length).map(|index| blank(term, index))).await.unwrap();
            if crashed {
                log.follow_on_from(Some(snapshot), "snapshot".as_ref()).await
            } else {
                log.purge(snapshot).await
            }
            .unwrap();
            log.blocking_append([blank(3, 6)]).await.unwrap();
        };
        with_log(directory.path(), replace).unwrap();
        let read = async |mut log: LogStore| log.try_get_log_entries(..).await.unwrap();
        assert_eq!(with_log(directory.path(), read).unwrap(), [blank(3, 6)]);
    }
}

#[tokio::test]
async fn an_entry_of_a_newer_format_stops_the_replica() {
    let (_directory, _, mut state) = InTempDir.build().await.unwrap();
    let newer = entry(1, 0, &Batch { format: BATCH_FORMAT + 1, ..Batch::default() });
    let error = state.apply(stream::iter([Ok((newer, None))])).await.unwrap_err().to_string();
    assert_eq!(error, "an entry of the log has format 2, and this Drover reads up to 1: upgrade this replica");
}

#[tokio::test]
async fn a_leader_command_counts_only_in_the_term_that_decided_it() {
    use drover_model::codec::{self, Wire};
    use drover_model::{Command, Epoch, Index, LeaderCommand};

    let (_directory, _, mut state) = InTempDir.build().await.unwrap();
    let order = drover_proto::internal::Order {
        request_id: vec![0; 16].into(),
        command: Command::from(LeaderCommand::Bootstrap(Epoch::MAX)).encode(),
        findings: codec::encode(&drover_ledger::Findings::default()),
    };
    for (index, decided_in, expected) in [(0, 1, (Epoch::MIN, Index(0))), (1, 2, (Epoch::MAX, Index(1)))] {
        let batch =
            Batch { format: BATCH_FORMAT, time: 1, term: decided_in, orders: vec![order.clone()], restoration: None };
        state.apply(stream::iter([Ok((entry(2, index, &batch), None))])).await.unwrap();
        let cursor = state.keeper.with(|machine| machine.ledger.cursor()).await;
        assert_eq!((cursor.epoch, cursor.index), expected);
    }
}
