use std::path::Path;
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
        let log = LogStore::open(&directory.path().join("log"), metrics.fsync_seconds.clone()).unwrap();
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

#[test]
fn a_write_torn_at_any_byte_loses_only_itself() {
    let directory = tempfile::tempdir().unwrap();
    let file = || {
        let mut paths = directory.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.find(|path| path.extension().is_some_and(|extension| extension == "wal")).unwrap()
    };
    let write = async |mut log: LogStore| {
        log.save_vote(&Vote::new_committed(1, 2)).await.unwrap();
        log.blocking_append([plain(0)]).await.unwrap();
        let before = file().metadata().unwrap().len() as usize;
        log.blocking_append([plain(1)]).await.unwrap();
        before
    };
    let before = with_log(directory.path(), write).unwrap();
    let whole = std::fs::read(file()).unwrap();
    for length in before..=whole.len() {
        let copy = tempfile::tempdir().unwrap();
        std::fs::write(copy.path().join(file().file_name().unwrap()), &whole[..length]).unwrap();
        let read =
            async |mut log: LogStore| (log.read_vote().await.unwrap(), log.try_get_log_entries(..).await.unwrap());
        let kept = if length == whole.len() { vec![plain(0), plain(1)] } else { vec![plain(0)] };
        assert_eq!(with_log(copy.path(), read).unwrap(), (Some(Vote::new_committed(1, 2)), kept), "at {length}");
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
