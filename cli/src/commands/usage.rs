//! What tasks and machines really use, as part of their status.

use std::time::Duration;

use anyhow::{Context, Result};
use drover_proto::v1::{
    DiskUsage, GetAllocationUsageRequest, GetAllocationUsageResponse, GetNodeUsageRequest, GetNodeUsageResponse,
    TaskUsage,
};
use tokio::time::timeout;

use crate::output::{Page, words};
use crate::session::{Session, Usage};

/// A status is most needed when a node is in trouble, so it does not wait long for one.
const PATIENCE: Duration = Duration::from_secs(3);

pub async fn of_alloc(session: &Session, id: &str) -> Result<GetAllocationUsageResponse> {
    let request = GetAllocationUsageRequest { allocation_id: id.to_owned(), task: String::new() };
    in_time(session.call_once(Usage::get_allocation_usage, request)).await
}

pub async fn of_node(session: &Session, id: &str) -> Result<GetNodeUsageResponse> {
    in_time(session.call_once(Usage::get_node_usage, GetNodeUsageRequest { node: id.to_owned() })).await
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, call).await.ok().with_context(|| format!("the node did not answer in {PATIENCE:?}"))?
}

pub fn task_fields(usage: &TaskUsage) -> [(&'static str, String); 4] {
    let given = usage.given.unwrap_or_default();
    let more = [("cache", usage.cache_bytes), ("swap", usage.swap_bytes), ("peak", usage.peak_bytes)];
    let more = more.into_iter().filter_map(|(name, bytes)| Some(format!("{name} {}", words::bytes(bytes?))));
    let throttled = usage.throttled.filter(|time| *time != Default::default());
    [
        ("CPU", format!("{:.0}/{} MHz ({:.1}% of a core)", usage.cpu_mhz, given.cpu_mhz, usage.cpu_percent)),
        ("Throttled", throttled.map(|time| time.to_string()).unwrap_or_default()),
        ("Memory", format!("{}/{} MiB", words::bytes(usage.memory_bytes), given.memory_mb)),
        ("Other Memory", words::listed(more)),
    ]
}

/// With `each`, also every core and disk.
pub fn describe_machine(page: &mut Page, usage: &GetNodeUsageResponse, each: bool) {
    let share = |used, all| format!("{}/{}", words::bytes(used), words::bytes(all));
    let space = |disk: &DiskUsage| {
        format!("{}, {} free", share(disk.used_bytes, disk.size_bytes), words::bytes(disk.available_bytes))
    };
    let memory = usage.memory.unwrap_or_default();
    let busy = usage.cores.iter().map(|core| 100.0 - core.idle_percent).sum::<f64>() / usage.cores.len().max(1) as f64;
    let uptime = usage.uptime.and_then(|uptime| uptime.try_into().ok());
    page.heading("The Whole Machine").fields([
        ("CPU", format!("{:.0} MHz ({busy:.0}% of {})", usage.cpu_mhz, words::counted(usage.cores.len(), "core"))),
        ("Memory", share(memory.total_bytes.saturating_sub(memory.available_bytes), memory.total_bytes)),
        ("Disk", usage.allocation_disk.as_ref().map(space).unwrap_or_default()),
        ("Uptime", uptime.map(words::roughly).unwrap_or_default()),
    ]);
    if each {
        let percent = |share: f64| format!("{share:.0}%");
        let cores = usage.cores.iter().map(|core| {
            [core.name.clone(), percent(core.user_percent), percent(core.system_percent), percent(core.idle_percent)]
        });
        page.section("Cores", ["Name", "User", "System", "Idle"], cores);
        let disks = usage.disks.iter().map(|disk| {
            [disk.device.clone(), disk.mount_point.clone(), space(disk), percent(disk.inodes_used_percent)]
        });
        page.section("Disks", ["Device", "Mounted On", "Space", "Inodes"], disks);
    }
}
