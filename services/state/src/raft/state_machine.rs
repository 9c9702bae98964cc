//! Hands committed entries and snapshots to the keeper.

use std::fs::File;
use std::io;
use std::sync::Arc;

use drover_ledger::Frozen;
use futures_util::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use prometheus::Histogram;

use super::{LogId, Snapshot, SnapshotMeta, Snapshots, Types};
use crate::machine::{Committed, Keeper};
use crate::metrics::Metrics;
use crate::{blocking, in_background};

/// Reads get a turn with the keeper after this many.
const MAX_ENTRIES_AT_ONCE: usize = 32;

pub struct StateMachine {
    pub keeper: Keeper,
    pub snapshots: Arc<Snapshots>,
    /// Where in the log the keeper's ledger stands.
    pub applied: SnapshotMeta,
    pub metrics: Metrics,
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = File;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, alias::StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut runs = entries.ready_chunks(MAX_ENTRIES_AT_ONCE);
        while let Some(run) = runs.next().await {
            let (mut batches, mut responders) = (Vec::new(), Vec::new());
            for item in run {
                let (entry, responder) = item?;
                self.applied.last_log_id = Some(entry.log_id);
                if let EntryPayload::Membership(membership) = &entry.payload {
                    self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership.clone());
                }
                if let EntryPayload::Normal(batch) = entry.payload {
                    batches.push(Committed { term: entry.log_id.leader_id.term, batch, awaited: responder.is_some() });
                    responders.push(responder);
                } else if let Some(responder) = responder {
                    responder.send(Vec::new());
                }
            }
            let replies = self.keeper.with(move |machine| machine.apply(batches)).await?;
            for (responder, replies) in responders.into_iter().zip(replies) {
                if let Some(responder) = responder {
                    responder.send(replies);
                }
            }
        }
        Ok(())
    }

    /// Raft insists only as it starts, when nothing has been applied.
    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<SnapshotBuilder> {
        if !force && self.keeper.with(|machine| machine.arrival.is_under_way()).await {
            return None;
        }
        Some(self.get_snapshot_builder().await)
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder {
            snapshots: self.snapshots.clone(),
            meta: self.applied.clone(),
            ledger: Arc::new(self.keeper.with(|machine| machine.freeze_for_snapshot()).await),
            seconds: self.metrics.snapshot_seconds.clone(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, file: File) -> io::Result<()> {
        let snapshots = self.snapshots.clone();
        let ledger = blocking(move || snapshots.install(&file)).await?;
        tracing::info!("caught up by snapshot to index {}", ledger.index());
        self.keeper.with(|machine| machine.replace_ledger(ledger)).await;
        self.applied = meta.clone();
        self.metrics.snapshots_installed.inc();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshots = self.snapshots.clone();
        blocking(move || snapshots.current()).await
    }
}

pub struct SnapshotBuilder {
    snapshots: Arc<Snapshots>,
    meta: SnapshotMeta,
    ledger: Arc<Frozen>,
    seconds: Histogram,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = File;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let _timer = self.seconds.start_timer();
        let (snapshots, meta, ledger) = (self.snapshots.clone(), self.meta.clone(), self.ledger.clone());
        in_background(move || snapshots.build(meta, &ledger)).await
    }
}
