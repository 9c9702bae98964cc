//! Nomad gives resources twice: by kind, and in the flat shape of its early versions, which its CLI still reads.

use std::net::IpAddr;

use drover_model::job::{PortAsk, Task};
use drover_model::{DeviceGroup, Grant, Name, Resources};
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
    cpu: TaskCpu<'a>,
    memory: TaskMemory,
    networks: Option<[Network<'a>; 1]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    devices: Vec<Devices<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TaskCpu<'a> {
    cpu_shares: u64,
    #[serde(skip_serializing_if = "<[u16]>::is_empty")]
    reserved_cores: &'a [u16],
}

#[derive(Serialize)]
struct TaskMemory {
    #[serde(rename = "MemoryMB")]
    megabytes: u64,
    #[serde(rename = "MemoryMaxMB", skip_serializing_if = "Option::is_none")]
    most: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Devices<'a> {
    vendor: &'a str,
    r#type: &'a str,
    name: &'a str,
    #[serde(rename = "DeviceIDs")]
    ids: &'a [Name],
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
    host_network: &'a str,
}

pub fn allocated(view: AllocView<'_>) -> impl Serialize {
    let of_task = move |task: &Task| {
        let hardware = view.alloc.hardware.as_deref();
        let grant = Grant::of(hardware, &task.name);
        let devices = grant.into_iter().flat_map(|grant| &grant.devices).map(|given| {
            let [vendor, r#type, name] = DeviceGroup::parts(&given.group);
            Devices { vendor, r#type, name, ids: &given.ids }
        });
        let reserved_cores = grant.map(|grant| grant.cores.as_slice()).unwrap_or_default();
        OfTask {
            cpu: TaskCpu { cpu_shares: Grant::cpu_of(hardware, task), reserved_cores },
            memory: TaskMemory { megabytes: task.resources.memory_mb, most: task.resources.memory_max_mb },
            networks: networks(view, &|ask| is_for(ask, task)),
            devices: devices.collect(),
        }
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
        let (cpu, memory_mb) = (Grant::cpu_of(view.alloc.hardware.as_deref(), task), task.resources.memory_mb);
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
        host_network: ask.port.host_network.as_deref().unwrap_or("default"),
    });
    Some(kept.collect()).filter(|ports: &Vec<_>| !ports.is_empty())
}
