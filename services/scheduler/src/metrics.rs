//! What a scheduler shows Prometheus.

use drover_model::PlanResult;
use drover_serve::{LATENCY_BUCKETS, register};
use prometheus::{Histogram, HistogramOpts, IntCounterVec, Opts, Registry};

pub struct Metrics {
    plans: IntCounterVec,
    pub planning: Histogram,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let plans = Opts::new("drover_scheduler_plans_total", "Plans proposed, by what the ledger made of them");
        let planning = HistogramOpts::new("drover_scheduler_round_seconds", "Time taken to make one batch of plans");
        Self {
            plans: register(registry, IntCounterVec::new(plans, &["result"])),
            planning: register(registry, Histogram::with_opts(planning.buckets(LATENCY_BUCKETS.into()))),
        }
    }

    pub fn count(&self, result: PlanResult) {
        let label = match result {
            PlanResult::Settled => "settled",
            PlanResult::Unfinished => "unfinished",
            PlanResult::Partial { .. } => "partial",
            PlanResult::Stale => "stale",
        };
        self.plans.with_label_values(&[label]).inc();
    }
}
