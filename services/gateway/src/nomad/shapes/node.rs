use std::collections::BTreeMap;
use std::net::IpAddr;

use drover_model::{DeviceGroup, Drain, DrainEnd, Index, Node, NodeId, NodeStatus, Resources, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::resources::{Cpu, Flat, Memory};
use super::{Text, unless_empty};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Stub<'a> {
    #[serde(rename = "ID")]
    id: NodeId,
    name: &'a str,
    address: IpAddr,
    datacenter: &'a str,
    node_class: &'a str,
    node_pool: &'a str,
    version: &'a str,
    status: &'static str,
    status_description: &'static str,
    scheduling_eligibility: &'static str,
    drain: bool,
    last_drain: Option<LastDrain<'a>>,
    drivers: BTreeMap<&'a str, Driver<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attributes: Option<BTreeMap<&'a str, &'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_resources: Option<ByKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reserved_resources: Option<ByKind>,
    create_index: Index,
    modify_index: Index,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Driver<'a> {
    detected: bool,
    healthy: bool,
    health_description: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct LastDrain<'a> {
    status: &'static str,
    started_at: Text<Timestamp>,
    updated_at: Text<Timestamp>,
    meta: Option<&'a BTreeMap<String, String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ByKind {
    cpu: Cpu,
    memory: Memory,
    disk: Disk,
}

#[derive(Serialize)]
struct Disk {
    #[serde(rename = "DiskMB")]
    megabytes: u64,
}

pub fn node_stub(node: &Node, resources: bool, os: bool) -> Stub<'_> {
    let info = &node.info;
    let attribute = |name| info.attributes.get(name).map_or("", String::as_str);
    let drivers = info.drivers.iter().map(|(name, driver)| {
        (name.as_str(), Driver { detected: true, healthy: driver.healthy, health_description: &driver.description })
    });
    Stub {
        id: info.id,
        name: &info.name,
        address: info.address,
        datacenter: &info.datacenter,
        node_class: &info.class,
        node_pool: &info.pool,
        version: attribute("drover.version"),
        status: match node.status {
            NodeStatus::Ready => "ready",
            NodeStatus::Disconnected => "disconnected",
            NodeStatus::Down => "down",
        },
        status_description: "",
        scheduling_eligibility: if node.eligible { "eligible" } else { "ineligible" },
        drain: node.is_draining(),
        last_drain: node.drain.as_ref().map(last_drain),
        drivers: drivers.collect(),
        attributes: os.then(|| [("os.name", attribute("os.name"))].into()),
        node_resources: resources.then(|| by_kind(info.total)),
        reserved_resources: resources.then(|| by_kind(info.reserved)),
        create_index: node.stamp.created,
        modify_index: node.stamp.modified,
    }
}

pub fn node(node: &Node) -> Value {
    let info = &node.info;
    let events = node
        .events
        .iter()
        .map(|e| json!({ "Message": e.message, "Subsystem": "Cluster", "Details": null, "Timestamp": Text(e.time) }));
    let volumes = info.host_volumes.iter().map(|(name, volume)| {
        (name.as_str(), json!({ "Name": name, "Path": volume.path, "ReadOnly": volume.read_only }))
    });
    let mut whole = json!(node_stub(node, true, false));
    // With no address of the node's own, Nomad's CLI asks the gateway for logs.
    whole["HTTPAddr"] = "".into();
    whole["TLSEnabled"] = false.into();
    whole["Links"] = Value::Null;
    whole["Attributes"] = json!(info.attributes);
    whole["Meta"] = json!(info.meta);
    whole["HostVolumes"] = if info.host_volumes.is_empty() { Value::Null } else { volumes.collect() };
    let host_networks = info.host_networks.iter().map(|(name, address)| {
        (
            name.clone(),
            json!({ "Name": name, "CIDR": format!("{address}/{}", if address.is_ipv4() { 32 } else { 128 }) }),
        )
    });
    whole["HostNetworks"] = Value::Object(host_networks.collect());
    let modes = info.network_modes.iter().filter(|(_, health)| health.healthy).map(|(mode, _)| json!({ "Mode": mode }));
    whole["NodeResources"]["Networks"] =
        [json!({ "Mode": "host", "IP": info.address })].into_iter().chain(modes).collect();
    whole["NodeResources"]["Cpu"]["ReservableCpuCores"] = json!(info.cores);
    whole["NodeResources"]["Cpu"]["TotalCpuCores"] = json!(info.total.cpu_mhz.checked_div(info.core_mhz).unwrap_or(0));
    whole["NodeResources"]["Devices"] = info.devices.iter().map(devices).collect();
    whole["Resources"] = json!(Flat::from(info.total));
    whole["Reserved"] = json!(Flat::from(info.reserved));
    whole["NodeResources"]["MinDynamicPort"] = json!(info.dynamic_ports.start());
    whole["NodeResources"]["MaxDynamicPort"] = json!(info.dynamic_ports.end());
    whole["DrainStrategy"] = node.active_drain().map(strategy).into();
    whole["StatusUpdatedAt"] = node.status_since.unix_seconds().into();
    whole["Events"] = events.collect();
    whole
}

fn devices(group: &DeviceGroup) -> Value {
    let [vendor, kind, model] = DeviceGroup::parts(&group.name);
    let instances = Value::from_iter(group.ids.iter().map(|id| json!({ "ID": id, "Healthy": true })));
    let attributes = group.attributes.iter().map(|(key, value)| (key.clone(), json!({ "String": value })));
    let attributes = Value::Object(attributes.collect());
    json!({ "Vendor": vendor, "Type": kind, "Name": model, "Instances": instances, "Attributes": attributes })
}

fn by_kind(Resources { cpu_mhz, memory_mb, disk_mb }: Resources) -> ByKind {
    ByKind {
        cpu: Cpu { cpu_shares: cpu_mhz },
        memory: Memory { megabytes: memory_mb },
        disk: Disk { megabytes: disk_mb },
    }
}

fn last_drain(drain: &Drain) -> LastDrain<'_> {
    let (status, updated_at) = match drain.end {
        None => ("draining", drain.started_at),
        Some(DrainEnd::Completed(at)) => ("complete", at),
        Some(DrainEnd::Canceled(at)) => ("canceled", at),
    };
    LastDrain {
        status,
        started_at: Text(drain.started_at),
        updated_at: Text(updated_at),
        meta: unless_empty(&drain.meta),
    }
}

fn strategy(drain: &Drain) -> Value {
    // Zero is no deadline, and a negative one is a forced drain.
    let deadline = match drain.deadline.map(|deadline| deadline.since(drain.started_at).0) {
        None => json!(0),
        Some(0) => json!(-1),
        Some(nanoseconds) => json!(nanoseconds),
    };
    json!({
        "Deadline": deadline,
        "ForceDeadline": drain.deadline.map(Text),
        "StartedAt": Text(drain.started_at),
        "IgnoreSystemJobs": drain.ignore_system,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample;

    #[test]
    fn a_drain_has_a_strategy_only_while_it_is_under_way() {
        let shape = |deadline, end| {
            let drain = Drain {
                started_at: Timestamp(10),
                deadline,
                meta: [].into(),
                expired: false,
                ignore_system: false,
                end,
            };
            node(&Node { drain: Some(drain), ..sample::node(1, "n") })
        };
        let deadlines = [None, Some(Timestamp(10)), Some(Timestamp(15))];
        assert_eq!(deadlines.map(|deadline| shape(deadline, None)["DrainStrategy"]["Deadline"].clone()), [0, -1, 5]);

        let done = shape(None, Some(DrainEnd::Completed(Timestamp(20))));
        assert_eq!([&done["DrainStrategy"], &done["Drain"]], [&Value::Null, &json!(false)]);
        assert_eq!(done["LastDrain"]["Status"], "complete");
    }
}
