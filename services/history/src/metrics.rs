//! What the history service shows Prometheus. docs/metrics.md describes each.

use drover_serve::{LATENCY_BUCKETS, register};
use prometheus::{Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry};

#[derive(Clone)]
pub struct Metrics {
    pub database_up: IntGauge,
    pub lag_seconds: Gauge,
    pub rows: IntCounterVec,
    pub write_seconds: Histogram,
    pub failures: IntCounter,
    pub pruned: IntCounter,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let counter = |name, help| register(registry, IntCounter::new(name, help));
        let up = IntGauge::new("drover_history_database_up", "1 if the last use of the database worked");
        let lag = Gauge::new("drover_history_lag_seconds", "The age of the oldest record that waits to be stored");
        let rows = Opts::new("drover_history_rows_total", "Rows written, by table");
        let write = HistogramOpts::new("drover_history_write_seconds", "Time to store one batch");
        let rows = register(registry, IntCounterVec::new(rows, &["table"]));
        // An alert must see the very first gap as an increase.
        rows.with_label_values(&["gaps"]);
        Self {
            database_up: register(registry, up),
            lag_seconds: register(registry, lag),
            rows,
            write_seconds: register(registry, Histogram::with_opts(write.buckets(LATENCY_BUCKETS.into()))),
            failures: counter("drover_history_write_failures_total", "Batches that the database did not take"),
            pruned: counter("drover_history_pruned_rows_total", "Rows removed for their age"),
        }
    }
}
