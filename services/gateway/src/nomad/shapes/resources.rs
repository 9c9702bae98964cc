//! Nomad gives resources twice: by kind, and in the flat shape of its early versions, which its CLI still reads.

use std::net::IpAddr;

use drover_model::Resources;
use drover_model::job::{PortAsk, Task};
use serde::Serialize;

use super::{OrEmpty, Pairs};
use crate::view::{self, AllocView};

#[derive(Serialize)]
pub struct Flat<'a> {
    #[serde(rename = "CPU")]
    cpu: u64,
    #[serde(rename = "MemoryMB")]
    memory_mb: u64,
    #[serde(rename = "DiskMB")]
    disk_mb: u64,
    #[serde(rename = "Networks")]
    networks: Option<[Network<'a>; 1]>,
}

impl From<Resources> for Flat<'_> {
    fn from(Resources { cpu_mhz, memory_mb, disk_mb }: Resources) -> Self {
        Self { cpu: cpu_mhz, memory_mb, disk_mb, networks: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Cpu {
    pub cpu_shares: u64,
}

#[derive(Serialize)]
pub struct Memory {
    #[serde(rename = "MemoryMB")]
    pub megabytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Allocated<'a, Tasks> {
    tasks: Tasks,
    shared: Shared<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct OfTask<'a> {
    cpu: Cpu,
    memory: Memory,
    networks: Option<[Network<'a>; 1]>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shared<'a> {
    #[serde(rename = "DiskMB")]
    disk_mb: u64,
    networks: Option<[Network<'a>; 1]>,
    ports: Option<Vec<Port<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Network<'a> {
    mode: &'a str,
    #[serde(rename = "IP")]
    ip: OrEmpty<IpAddr>,
    reserved_ports: Option<Vec<Port<'a>>>,
    dynamic_ports: Option<Vec<Port<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Port<'a> {
    label: &'a str,
    value: u16,
    to: u16,
    #[serde(rename = "HostIP")]
    host_ip: OrEmpty<IpAddr>,
}

pub fn allocated(view: AllocView<'_>) -> impl Serialize {
    let of_task = move |task: &Task| OfTask {
        cpu: Cpu { cpu_shares: task.resources.cpu_mhz },
        memory: Memory { megabytes: task.resources.memory_mb },
        networks: networks(view, &|ask| is_for(ask, task)),
    };
    let shared = Shared {
        disk_mb: view.alloc.resources.disk_mb,
        networks: networks(view, &|ask| ask.task.is_none()),
        ports: ports(view, &|_| true),
    };
    Allocated { tasks: Pairs(tasks(view).map(move |task| (&task.name, of_task(task)))), shared }
}

pub fn flat_total(view: AllocView<'_>) -> Flat<'_> {
    Flat { networks: networks(view, &|_| true), ..view.alloc.resources.into() }
}

pub fn flat_by_task(view: AllocView<'_>) -> impl Serialize {
    Pairs(tasks(view).map(move |task| {
        let (cpu, memory_mb) = (task.resources.cpu_mhz, task.resources.memory_mb);
        (&task.name, Flat { cpu, memory_mb, disk_mb: 0, networks: networks(view, &|ask| is_for(ask, task)) })
    }))
}

fn tasks(view: AllocView<'_>) -> std::slice::Iter<'_, Task> {
    view.group().map(|group| group.tasks.iter()).unwrap_or_default()
}

fn is_for(ask: &PortAsk, task: &Task) -> bool {
    ask.task.is_some_and(|asker| asker.name == task.name)
}

fn networks<'a>(view: AllocView<'a>, keep: &dyn Fn(&PortAsk) -> bool) -> Option<[Network<'a>; 1]> {
    let reserved_ports = ports(view, &|ask| keep(ask) && ask.port.fixed.is_some());
    let dynamic_ports = ports(view, &|ask| keep(ask) && ask.port.fixed.is_none());
    let ip = OrEmpty(view.node.map(|node| node.address));
    let mode = view.group().and_then(|group| group.own_network()?.mode.as_deref()).unwrap_or("host");
    (reserved_ports.is_some() || dynamic_ports.is_some()).then_some([Network {
        mode,
        ip,
        reserved_ports,
        dynamic_ports,
    }])
}

fn ports<'a>(view: AllocView<'a>, keep: &dyn Fn(&PortAsk) -> bool) -> Option<Vec<Port<'a>>> {
    if view.alloc.ports.is_empty() {
        return None;
    }
    let kept = view::ports(view.alloc, view.group()).filter(|(ask, _)| keep(ask)).map(|(ask, value)| Port {
        label: &ask.port.label,
        value,
        to: ask.port.to.unwrap_or(0),
        host_ip: OrEmpty(view.node.map(|node| node.address_of(ask.port))),
    });
    Some(kept.collect()).filter(|ports: &Vec<_>| !ports.is_empty())
}
