//! What the broker shows Prometheus.

use drover_serve::{LATENCY_BUCKETS, register};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge, IntGaugeVec, Opts, Registry};

use crate::core::Census;

#[derive(Clone)]
pub struct Metrics {
    ready: IntGauge,
    delayed: IntGauge,
    blocked: IntGauge,
    pub schedulers: IntGauge,
    pub leases: IntCounter,
    pub placement_seconds: Histogram,
    pub feeding: IntGauge,
    pub queue_up: IntGauge,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let jobs = Opts::new("drover_broker_jobs", "Jobs with an open evaluation, by what it waits for");
        let jobs = register(registry, IntGaugeVec::new(jobs, &["state"]));
        let placement = HistogramOpts::new("drover_broker_placement_seconds", "Time until a change has been planned");
        Self {
            placement_seconds: register(registry, Histogram::with_opts(placement.buckets(LATENCY_BUCKETS.into()))),
            ready: jobs.with_label_values(&["ready"]),
            delayed: jobs.with_label_values(&["delayed"]),
            blocked: jobs.with_label_values(&["blocked"]),
            schedulers: register(registry, IntGauge::new("drover_broker_schedulers", "Schedulers that are connected")),
            feeding: register(registry, IntGauge::new("drover_broker_feeding", "1 if this broker feeds the queue")),
            queue_up: register(registry, IntGauge::new("drover_broker_queue_up", "0 while Redis can't be reached")),
            leases: register(registry, IntCounter::new("drover_broker_leases_total", "Leases given to schedulers")),
        }
    }

    pub fn count(&self, Census { ready, delayed, blocked }: Census) {
        self.ready.set(ready as i64);
        self.delayed.set(delayed as i64);
        self.blocked.set(blocked as i64);
    }
}
