//! Routes for signals, restarts and measurements.

use std::time::Duration;

use axum::response::Response;
use drover_proto::v1::{DiskUsage, GetAllocationUsageRequest, RestartTasksRequest, SignalTasksRequest, TaskUsage};
use prost_types::Timestamp;
use serde_json::{Map, Value, json};

use super::call::Call;
use crate::error::Result;

pub async fn signal(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("AllocID", &[&call.id])?;
    let (task, signal) = (fields.take_or_default("Task")?, fields.require("Signal")?);
    fields.finish()?;
    call.gateway.signal_tasks(SignalTasksRequest { allocation_id: call.id.clone(), task, signal }).await?;
    call.json(&json!({}))
}

pub async fn restart(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let (task, all_tasks) = (fields.take_or_default("TaskName")?, fields.take_or_default("AllTasks")?);
    fields.finish()?;
    call.gateway.restart_tasks(RestartTasksRequest { allocation_id: call.id.clone(), task, all_tasks }).await?;
    call.json(&json!({}))
}

pub async fn alloc_usage(call: Call) -> Result<Response> {
    let request = GetAllocationUsageRequest { allocation_id: call.id.clone(), task: call.params.text("task").into() };
    let usage = call.gateway.alloc_usage(request).await?;
    let time = nanoseconds(usage.time);
    let tasks = Map::from_iter(usage.tasks.iter().map(|task| {
        (
            task.task.clone(),
            json!({ "ResourceUsage": sum(std::slice::from_ref(task)), "Timestamp": time, "Pids": null }),
        )
    }));
    call.json(&json!({ "ResourceUsage": sum(&usage.tasks), "Tasks": tasks, "Timestamp": time }))
}

pub async fn node_usage(call: Call) -> Result<Response> {
    let usage = call.gateway.node_usage(call.params.text("node_id")).await?;
    let memory = usage.memory.unwrap_or_default();
    let cores = usage.cores.iter().map(|core| {
        let (user, system, idle) = (core.user_percent, core.system_percent, core.idle_percent);
        json!({ "CPU": core.name, "User": user, "System": system, "Idle": idle, "Total": 100.0 - idle, "TotalPercent": 100.0 - idle })
    });
    call.json(&json!({
        "Memory": {
            "Total": memory.total_bytes,
            "Available": memory.available_bytes,
            "Used": memory.total_bytes.saturating_sub(memory.available_bytes),
            "Free": memory.free_bytes,
        },
        "CPU": Vec::from_iter(cores),
        "CPUTicksConsumed": usage.cpu_mhz,
        "DiskStats": Vec::from_iter(usage.disks.iter().map(disk)),
        "AllocDirStats": usage.allocation_disk.as_ref().map(disk),
        "DeviceStats": [],
        "Uptime": usage.uptime.map_or(0, |uptime| uptime.seconds),
        "Timestamp": nanoseconds(usage.time),
    }))
}

fn sum(tasks: &[TaskUsage]) -> Value {
    let total = |of: fn(&TaskUsage) -> Option<u64>| tasks.iter().filter_map(of).reduce(u64::saturating_add);
    let rate = |of: fn(&TaskUsage) -> f64| tasks.iter().map(of).reduce(|sum, each| sum + each);
    let mut memory = measured([
        ("RSS", "RSS", json!(total(|task| Some(task.memory_bytes)))),
        ("Cache", "Cache", json!(total(|task| task.cache_bytes))),
        ("Swap", "Swap", json!(total(|task| task.swap_bytes))),
        ("MaxUsage", "Max Usage", json!(total(|task| task.peak_bytes))),
    ]);
    // Under cgroups v2 Nomad has only this, so autoscalers read it.
    memory["Usage"] = memory["RSS"].clone();
    let throttled = total(|task| Duration::try_from(task.throttled?).ok()?.as_nanos().try_into().ok());
    let mut cpu = measured([
        ("Percent", "Percent", json!(rate(|task| task.cpu_percent))),
        ("ThrottledTime", "Throttled Time", json!(throttled)),
    ]);
    cpu["TotalTicks"] = rate(|task| task.cpu_mhz).unwrap_or_default().into();
    json!({ "MemoryStats": memory, "CpuStats": cpu, "DeviceStats": [] })
}

/// Each figure has a field, and a title under which `Measured` lists it if it is known.
fn measured<const N: usize>(figures: [(&str, &str, Value); N]) -> Value {
    let known = figures.iter().filter(|(.., value)| !value.is_null()).map(|(_, title, _)| *title);
    let mut object = json!({ "Measured": Vec::from_iter(known) });
    for (field, _, value) in figures {
        object[field] = if value.is_null() { 0.into() } else { value };
    }
    object
}

fn disk(disk: &DiskUsage) -> Value {
    let usable = disk.used_bytes.saturating_add(disk.available_bytes).max(1);
    json!({
        "Device": disk.device,
        "Mountpoint": disk.mount_point,
        "Size": disk.size_bytes,
        "Used": disk.used_bytes,
        "Available": disk.available_bytes,
        "UsedPercent": 100.0 * disk.used_bytes as f64 / usable as f64,
        "InodesUsedPercent": disk.inodes_used_percent,
    })
}

fn nanoseconds(time: Option<Timestamp>) -> i64 {
    time.map_or(0, |time| time.seconds.saturating_mul(1_000_000_000).saturating_add(time.nanos.into()))
}
