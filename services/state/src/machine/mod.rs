//! The ledger, and everyone who waits for news of it.

mod arrival;
mod attendants;
mod catalogue_answers;
mod changes;
mod fleet;
mod keeper;
mod relays;
mod waiters;

use std::io;
use std::sync::Arc;
use std::time::Instant;

use arrival::Arrival;
use catalogue_answers::CatalogueAnswers;
pub use catalogue_answers::SharedAnswer;
pub use changes::{ChangeLog, FellBehind};
use drover_ledger::{Frozen, Ledger, Order};
use drover_model::codec::{self, Wire};
use drover_model::{Change, Command, Commit, Epoch, Index, Query, RequestId, Timestamp};
use drover_proto::internal as proto;
pub use fleet::Fleet;
pub use keeper::Keeper;
use prost::Message;
use tokio::sync::{Notify, watch};
use uuid::Uuid;
use waiters::Waiters;
use xxhash_rust::xxh3::xxh3_64;

use crate::metrics::Metrics;
use crate::raft::{EncodedBatch, Replies, snapshots};

/// The newest `Batch` that this build can apply.
pub const BATCH_FORMAT: u32 = 1;

/// A Raft entry that holds commands.
pub struct Committed {
    pub term: u64,
    pub batch: EncodedBatch,
    /// Whether a caller waits for the replies.
    pub awaited: bool,
}

pub struct Machine {
    pub ledger: Ledger,
    /// Only while this replica leads.
    pub fleet: Option<Fleet>,
    pub changes: Arc<ChangeLog>,
    pub snapshot_wanted: Arc<Notify>,
    pub arrival: Arrival,
    pub catalogue_answers: CatalogueAnswers,
    waiters: Waiters,
    snapshot_after: u64,
    changes_since_snapshot: u64,
    metrics: Metrics,
}

impl Machine {
    pub fn new(ledger: Ledger, change_buffer: u64, snapshot_after: u64, metrics: Metrics) -> Self {
        let machine = Self {
            changes: Arc::new(ChangeLog::new(ledger.cursor(), change_buffer)),
            ledger,
            fleet: None,
            arrival: Arrival::default(),
            catalogue_answers: CatalogueAnswers::default(),
            snapshot_wanted: Arc::default(),
            waiters: Waiters::new(metrics.blocking_queries.clone()),
            snapshot_after,
            changes_since_snapshot: 0,
            metrics,
        };
        machine.measure();
        machine
    }

    /// An error means that this build can't follow the log, and the replica must halt rather than differ from the rest.
    pub fn apply(&mut self, entries: Vec<Committed>) -> io::Result<Vec<Replies>> {
        let _timer = self.metrics.apply_seconds.start_timer();
        let bytes: usize = entries.iter().map(|entry| entry.batch.0.len()).sum();
        let mut commits = Vec::new();
        let replies =
            entries.into_iter().map(|entry| self.apply_entry(entry, &mut commits)).collect::<Result<_, _>>()?;

        let changes: usize = commits.iter().map(|commit| commit.changes.len().max(1)).sum();
        self.changes.push(commits, self.ledger.cursor());
        self.waiters.note_change();
        // A large command takes long to replay, whatever it changes.
        self.changes_since_snapshot += (changes + bytes / Change::USUAL_BYTES) as u64;
        // Writing a snapshot costs in proportion to the ledger, so a large one is written less often.
        if self.changes_since_snapshot >= self.snapshot_after.max(self.measure()) {
            self.snapshot_wanted.notify_one();
        }
        Ok(replies)
    }

    fn apply_entry(&mut self, entry: Committed, commits: &mut Vec<Commit>) -> io::Result<Replies> {
        let batch = proto::Batch::decode(entry.batch.0)?;
        if batch.format > BATCH_FORMAT {
            return Err(crate::too_new("an entry of the log", batch.format, BATCH_FORMAT));
        }
        self.arrival.expire(Timestamp(batch.time));
        if let Some(restoration) = &batch.restoration {
            let follows = self.arrival.add(restoration, Timestamp(batch.time));
            // With no reply, its sender begins again.
            let Some(order) = batch.orders.first().filter(|_| follows) else { return Ok(Vec::new()) };
            let (file, request) = (self.arrival.take(), Uuid::from_slice(&order.request_id).map_err(io::Error::other)?);
            if !self.ledger.has_answered(RequestId(request)) {
                self.restore(&file, &restoration.epoch)?;
                commits.clear();
            }
        }
        let mut replies = Vec::new();
        for order in &batch.orders {
            let order = decode_order(order).map_err(|error| {
                io::Error::other(format!("a command in the log can't be read, and may be of a newer Drover: {error}"))
            })?;
            if matches!(order.command, Command::Leader(_)) && batch.term != entry.term {
                // Whoever decided on it stopped waiting when that term ended.
                continue;
            }
            let applied = self.ledger.apply(order, Timestamp(batch.time));
            if let Some(fleet) = &mut self.fleet {
                fleet.note(&applied);
            }
            replies.extend(entry.awaited.then(|| applied.reply.encode()));
            commits.push(applied.commit);
        }
        Ok(replies)
    }

    /// Subscribers and nodes are cut off. They come back, and find a new epoch.
    fn restore(&mut self, file: &[u8], epoch: &[u8]) -> io::Result<()> {
        let epoch = Epoch(Uuid::from_slice(epoch).map_err(io::Error::other)?);
        let ledger = snapshots::import(file, |header| header.succeeding(&self.ledger, epoch))?;
        tracing::warn!("the ledger is restored from a snapshot, and epoch {epoch} begins at index {}", ledger.index());
        let fleet = self.fleet.take();
        self.replace_ledger(ledger);
        self.fleet = fleet.map(|fleet| fleet.start_over(&self.ledger));
        // So that a restart need not do it again.
        self.snapshot_wanted.notify_one();
        Ok(())
    }

    pub fn freeze_for_snapshot(&mut self) -> Frozen {
        self.changes_since_snapshot = 0;
        self.ledger.freeze()
    }

    pub fn replace_ledger(&mut self, ledger: Ledger) {
        self.ledger = ledger;
        self.arrival = Arrival::default();
        self.fleet = None;
        self.changes.restart(self.ledger.cursor());
        self.waiters.note_change();
        self.changes_since_snapshot = 0;
        self.measure();
    }

    /// Follows the index since which the answer to `query` has not changed.
    pub fn watch(&mut self, query: Query) -> watch::Receiver<Index> {
        self.waiters.watch(query, &self.ledger)
    }

    /// Tells nodes and blocking reads what has changed. If some of it must wait, says until when.
    fn spread_news(&mut self) -> Option<Instant> {
        if let Some(fleet) = &mut self.fleet {
            fleet.spread_news(&self.ledger);
        }
        self.waiters.wake(&self.ledger)
    }

    /// Updates the gauges, and counts the records.
    fn measure(&self) -> u64 {
        self.metrics.ledger_index.set(self.ledger.index().0 as i64);
        self.metrics.outbox_bytes.set(self.ledger.outbox_weight() as i64);
        self.metrics.outbox_limit_bytes.set(self.ledger.outbox_capacity() as i64);
        let sizes = self.ledger.sizes();
        for (kind, count) in sizes {
            self.metrics.ledger_records.with_label_values(&[kind]).set(count as i64);
        }
        sizes.iter().map(|&(_, count)| count as u64).sum()
    }
}

fn decode_order(order: &proto::Order) -> anyhow::Result<Order> {
    Ok(Order {
        request: RequestId(Uuid::from_slice(&order.request_id)?),
        digest: xxh3_64(&order.command),
        command: Command::decode(&order.command)?,
        findings: codec::decode(&order.findings)?,
    })
}
