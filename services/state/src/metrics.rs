//! What a replica shows at `/metrics`. docs/metrics.md describes each.

use drover_serve::{LATENCY_BUCKETS, register};
use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, RaftMetrics};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge, IntGaugeVec, Opts, PullingGauge, Registry};

use crate::raft::{LogStore, Raft, Types};

#[derive(Clone)]
pub struct Metrics {
    pub fsync_seconds: Histogram,
    pub commit_seconds: Histogram,
    pub apply_seconds: Histogram,
    pub snapshot_seconds: Histogram,
    pub entry_commands: Histogram,
    pub proposals_refused: IntCounter,
    pub snapshots_installed: IntCounter,
    pub subscribers: IntGauge,
    pub subscribers_dropped: IntCounter,
    pub resets: IntCounter,
    pub attending: IntGauge,
    pub blocking_queries: IntGauge,
    pub ledger_index: IntGauge,
    pub outbox_bytes: IntGauge,
    pub outbox_limit_bytes: IntGauge,
    pub ledger_records: IntGaugeVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let histogram = |name, help, buckets: &[f64]| {
            register(registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into())))
        };
        let seconds = |name, help| histogram(name, help, &LATENCY_BUCKETS);
        let counter = |name, help| register(registry, IntCounter::new(name, help));
        let gauge = |name, help| register(registry, IntGauge::new(name, help));
        let records = Opts::new("drover_ledger_records", "Records in the ledger");
        let sizes = [1.0, 4.0, 16.0, 64.0, 256.0, 1024.0];
        Self {
            fsync_seconds: seconds("drover_raft_fsync_seconds", "Time to write and sync the log"),
            commit_seconds: seconds("drover_raft_commit_seconds", "Time from proposing an entry until it is applied"),
            apply_seconds: seconds("drover_ledger_apply_seconds", "Time to apply a run of entries"),
            snapshot_seconds: seconds("drover_raft_snapshot_seconds", "Time to write a snapshot"),
            entry_commands: histogram("drover_raft_entry_commands", "Commands in each proposed entry", &sizes),
            proposals_refused: counter("drover_state_proposals_refused_total", "Calls that met a full queue"),
            snapshots_installed: counter("drover_raft_snapshots_installed_total", "Snapshots taken from the leader"),
            subscribers: gauge("drover_state_subscribers", "Open change streams"),
            subscribers_dropped: counter("drover_state_subscribers_dropped_total", "Subscribers that fell behind"),
            resets: counter("drover_state_resets_total", "Change streams that began with the whole ledger"),
            attending: gauge("drover_state_attending_nodes", "Nodes that wait for assignments"),
            blocking_queries: gauge("drover_state_blocking_queries", "Distinct queries that reads are waiting on"),
            ledger_index: gauge("drover_ledger_index", "The index of the last command applied"),
            outbox_bytes: gauge("drover_ledger_outbox_bytes", "Roughly the memory of what waits for history"),
            outbox_limit_bytes: gauge("drover_ledger_outbox_limit_bytes", "Past this, history gets a gap"),
            ledger_records: register(registry, IntGaugeVec::new(records, &["kind"])),
        }
    }
}

/// These are read when they are asked for, so they cost a commit nothing.
pub fn register_raft(registry: &Registry, raft: &Raft, log: LogStore) {
    let gauge = |name, help, read: fn(&RaftMetrics<Types>) -> u64| {
        let metrics = raft.metrics();
        register(registry, PullingGauge::new(name, help, Box::new(move || read(&metrics.borrow_watched()) as f64)));
    };
    gauge("drover_raft_term", "The current term", |raft| raft.current_term);
    gauge("drover_raft_is_leader", "1 if this replica leads", |raft| raft.state.is_leader().into());
    gauge("drover_raft_has_leader", "1 if it knows of a leader", |raft| raft.current_leader.is_some().into());
    gauge("drover_raft_last_entry", "The last entry in the log", |raft| raft.last_log_index.unwrap_or(0));
    gauge("drover_raft_applied_entry", "The last entry applied", |raft| raft.last_applied.index().unwrap_or(0));
    gauge("drover_raft_snapshot_entry", "The last entry in the snapshot", |raft| raft.snapshot.index().unwrap_or(0));
    gauge("drover_raft_purged_entry", "The last entry dropped from the log", |raft| raft.purged.index().unwrap_or(0));
    gauge("drover_raft_follower_lag_entries", "How far the slowest follower is behind this leader", |raft| {
        let slowest = raft.replication.iter().flatten().map(|(_, matched)| matched.index().unwrap_or(0)).min();
        slowest.map_or(0, |slowest| raft.last_log_index.unwrap_or(0).saturating_sub(slowest))
    });
    let log_bytes = Box::new(move || log.bytes_on_disk() as f64);
    register(registry, PullingGauge::new("drover_raft_log_bytes", "The size of the log on disk", log_bytes));
}
