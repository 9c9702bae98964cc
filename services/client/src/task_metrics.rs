//! What each running task uses, measured when the client is scraped and at no other time.
//!
//! Scrapes need no token, so a task is known by its allocation's ID and its place in the group, and never by a name.

use std::sync::Arc;

use drover_model::TaskPhase;
use drover_serve::register;
use futures_util::{StreamExt, stream};
use prometheus::{CounterVec, GaugeVec, Opts, Registry};

use crate::resident::{Resident, Residents};

/// Tasks that are measured at once.
const CONCURRENCY: usize = 8;
const LABELS: &[&str] = &["allocation", "task"];
const MIB: f64 = 1024.0 * 1024.0;

struct Series {
    cpu: CounterVec,
    throttled: CounterVec,
    memory: GaugeVec,
    cpu_asked: GaugeVec,
    memory_asked: GaugeVec,
}

pub async fn show(residents: Residents, registry: Registry) {
    let series = Series::new(&registry);
    let mut readings = Vec::new();
    for resident in residents.all() {
        for position in 0..resident.now().group().tasks.len() {
            readings.push(series.measure(resident.clone(), position));
        }
    }
    let mut readings = stream::iter(readings).buffer_unordered(CONCURRENCY);
    while readings.next().await.is_some() {}
}

impl Series {
    fn new(registry: &Registry) -> Self {
        let counter = |name: &str, help: &str| register(registry, CounterVec::new(Opts::new(name, help), LABELS));
        let gauge = |name: &str, help: &str| register(registry, GaugeVec::new(Opts::new(name, help), LABELS));
        Self {
            cpu: counter("drover_task_cpu_seconds_total", "CPU time that the task has used since it started"),
            throttled: counter("drover_task_cpu_throttled_seconds_total", "Time that its CPU limit has held it back"),
            memory: gauge("drover_task_memory_bytes", "Its resident memory"),
            cpu_asked: gauge("drover_task_cpu_asked_mhz", "The CPU that its job asks for"),
            memory_asked: gauge("drover_task_memory_asked_bytes", "The memory that its job asks for"),
        }
    }

    async fn measure(&self, resident: Arc<Resident>, position: usize) {
        let view = resident.now();
        let Some(task) = view.group().tasks.get(position) else { return };
        if !view.task(&task.name).is_some_and(|(state, _)| state.phase == TaskPhase::Running) {
            return;
        }
        let usage = match resident.usage(&task.name).await {
            Ok(usage) => usage,
            Err(error) => {
                tracing::debug!("can't measure a task of allocation {}: {error:#}", resident.id);
                return;
            }
        };
        let labels = [resident.id.to_string(), position.to_string()];
        self.cpu.with_label_values(&labels).inc_by((usage.user_cpu + usage.system_cpu).as_secs_f64());
        if let Some(throttled) = usage.throttled {
            self.throttled.with_label_values(&labels).inc_by(throttled.as_secs_f64());
        }
        self.memory.with_label_values(&labels).set(usage.resident_bytes as f64);
        self.cpu_asked.with_label_values(&labels).set(view.assignment.cpu_mhz(task) as f64);
        self.memory_asked.with_label_values(&labels).set(task.resources.memory_mb as f64 * MIB);
    }
}
