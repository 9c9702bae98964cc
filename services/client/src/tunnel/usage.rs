//! Measures tasks and the machine, only when somebody asks.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use drover_model::TaskPhase;
use drover_proto::v1::{
    GetAllocationUsageRequest, GetAllocationUsageResponse, GetNodeUsageResponse, Resources, TaskUsage,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use super::Usher;
use crate::driver::Usage;
use crate::lifecycle::{AttemptId, TaskView, View};
use crate::machine::{self, Core};
use crate::resident::Resident;
use crate::threads::blocking;

/// A rate of CPU is taken over at least the first of these, and at most the second.
const SHORTEST_SPAN: Duration = Duration::from_millis(100);
const LONGEST_SPAN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Meters {
    tasks: Meter<AttemptId, Usage>,
    cores: Meter<(), Vec<Core>>,
}

/// The latest readings, so that whoever asks regularly need not wait for two.
struct Meter<K, V>(Mutex<BTreeMap<K, (Instant, V)>>);

impl<K, V> Default for Meter<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Meter<K, V> {
    /// An earlier reading, a new one, and the time between them.
    async fn span<F: Future<Output = Result<V>>>(&self, key: K, read: impl Fn() -> F) -> Result<(V, V, Duration)> {
        self.0.lock().retain(|_, (at, _)| at.elapsed() < LONGEST_SPAN);
        let known = self.0.lock().get(&key).cloned();
        let (then, before) = match known {
            Some(known) => known,
            None => read().await.map(|reading| (Instant::now(), reading))?,
        };
        sleep_until(then + SHORTEST_SPAN).await;
        let (after, now) = (read().await?, Instant::now());
        self.0.lock().insert(key, (now, after.clone()));
        Ok((before, after, now - then))
    }
}

impl Usher {
    pub(super) async fn alloc_usage(
        &self,
        request: GetAllocationUsageRequest,
    ) -> Result<GetAllocationUsageResponse, Status> {
        let resident = self.resident(&request.allocation_id)?;
        let view = resident.now();
        let wanted = view.tasks.iter().filter(|task| request.task.is_empty() || task.name == request.task);
        let running = Vec::from_iter(wanted.filter(|task| task.phase == TaskPhase::Running));
        let readings =
            join_all(Vec::from_iter(running.iter().map(|task| self.task_usage(&resident, &view, task)))).await;
        let mut tasks = Vec::new();
        for (task, reading) in running.into_iter().zip(readings) {
            match reading {
                Ok(usage) => tasks.push(usage),
                // It has ended meanwhile.
                Err(_) if !resident.now().tasks.contains(task) => {}
                Err(error) => {
                    return Err(Status::unavailable(format!("can't measure task {:?}: {error:#}", task.name)));
                }
            }
        }
        Ok(GetAllocationUsageResponse { time: Some(SystemTime::now().into()), tasks })
    }

    async fn task_usage(&self, resident: &Resident, view: &View, task: &TaskView) -> Result<TaskUsage> {
        let (before, after, span) = self.meters.tasks.span(task.attempt, || resident.usage(&task.name)).await?;
        let spent = (after.user_cpu + after.system_cpu).saturating_sub(before.user_cpu + before.system_cpu);
        let (cores, node) = (spent.div_duration_f64(span), resident.host.facts.now());
        let all_cores = node.attributes.get("cpu.numcores").and_then(|count| count.parse().ok()).unwrap_or(1.0);
        let given = view.group().task(&task.name).map(|task| Resources {
            cpu_mhz: view.assignment.cpu_mhz(task),
            memory_mb: task.resources.memory_mb,
            disk_mb: 0,
        });
        Ok(TaskUsage {
            task: task.name.to_string(),
            cpu_percent: 100.0 * cores,
            cpu_mhz: cores / all_cores * node.total.cpu_mhz as f64,
            memory_bytes: after.resident_bytes,
            given,
            cache_bytes: after.cache_bytes,
            swap_bytes: after.swap_bytes,
            peak_bytes: after.peak_bytes,
            throttled: after.throttled.and_then(|time| time.try_into().ok()),
        })
    }

    pub(super) async fn node_usage(&self) -> Result<GetNodeUsageResponse, Status> {
        let host = self.residents.host.clone();
        let measuring = async {
            let (before, after, _) =
                self.meters.cores.span((), || async { Ok(blocking(machine::cores).await?) }).await?;
            let cores = machine::between(&before, &after);
            let cpu_mhz = machine::busy_share(&cores) * host.facts.now().total.cpu_mhz as f64;
            anyhow::Ok(GetNodeUsageResponse {
                cpu_mhz,
                cores,
                ..blocking(move || machine::stores(&host.allocs)).await?
            })
        };
        measuring.await.map_err(|error| Status::internal(format!("can't measure the machine: {error:#}")))
    }
}
