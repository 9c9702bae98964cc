//! What the client shows at `/metrics`.

use drover_serve::{LATENCY_BUCKETS, register};
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry};

use crate::lifecycle::{End, Exit, Status};

pub struct Metrics {
    pub allocations: IntGauge,
    pub tasks: IntGauge,
    pub journal_seconds: Histogram,
    pub start_seconds: Histogram,
    ends: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let gauge = |name, help| register(registry, IntGauge::new(name, help));
        let latency = |name: &str, help: &str| {
            register(registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(LATENCY_BUCKETS.into())))
        };
        let ends = Opts::new("drover_client_task_ends_total", "Attempts at tasks that have ended, by how");
        let ends = register(registry, IntCounterVec::new(ends, &["how"]));
        // A series that begins at one hides its first increase.
        for how in ["stopped", "exited_zero", "failed", "not_started", "vanished"] {
            ends.with_label_values(&[how]);
        }
        Self {
            allocations: gauge("drover_client_allocations", "Allocations on this node that have not ended"),
            tasks: gauge("drover_client_tasks", "Tasks that are starting, running or stopping"),
            journal_seconds: latency("drover_client_journal_seconds", "Time to store one batch of decisions durably"),
            start_seconds: latency("drover_client_task_start_seconds", "Time from launching a task until it runs"),
            ends,
        }
    }

    pub fn count_end(&self, end: &End) {
        let how = match end {
            End::Exited(Exit { signalled_at: Some(_), .. }) | End::Cancelled => "stopped",
            End::Exited(Exit { status: Status::Code(0), out_of_memory: false, .. }) => "exited_zero",
            End::Exited(_) => "failed",
            End::NotStarted(_) => "not_started",
            End::Vanished(_) => "vanished",
        };
        self.ends.with_label_values(&[how]).inc();
    }
}
