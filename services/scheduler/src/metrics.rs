//! What a scheduler shows Prometheus.

use drover_model::PlanResult;
use drover_serve::{LATENCY_BUCKETS, register};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry};

pub struct Metrics {
    plans: IntCounterVec,
    refused_steps: IntCounter,
    pub planning: Histogram,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let plans = Opts::new("drover_scheduler_plans_total", "Plans proposed, by what the ledger made of them");
        let planning = HistogramOpts::new("drover_scheduler_round_seconds", "Time taken to make one batch of plans");
        let refused = IntCounter::new("drover_scheduler_refused_steps_total", "Steps of plans that the ledger refused");
        let plans = register(registry, IntCounterVec::new(plans, &["result"]));
        // A series that begins at one hides its first increase.
        for result in ["settled", "unfinished", "partial", "stale"] {
            plans.with_label_values(&[result]);
        }
        Self {
            plans,
            refused_steps: register(registry, refused),
            planning: register(registry, Histogram::with_opts(planning.buckets(LATENCY_BUCKETS.into()))),
        }
    }

    pub fn count(&self, result: PlanResult) {
        let label = match result {
            PlanResult::Settled => "settled",
            PlanResult::Unfinished => "unfinished",
            PlanResult::Partial { refused } => {
                self.refused_steps.inc_by(u64::from(refused));
                "partial"
            }
            PlanResult::Stale => "stale",
        };
        self.plans.with_label_values(&[label]).inc();
    }
}
