use drover_model::{Drain, DrainEnd, Node, NodeStatus, Resources};
use drover_proto::v1::{self, DrainState, NodeState};

use super::{map, resources, stamp, time};

pub fn node(node: &Node, allocated: Option<&Resources>) -> v1::Node {
    let info = &node.info;
    let state = match node.status {
        NodeStatus::Ready => NodeState::Ready,
        NodeStatus::Disconnected => NodeState::Disconnected,
        NodeStatus::Down => NodeState::Down,
    };
    let drivers = info.drivers.iter().map(|(name, driver)| v1::Driver {
        name: name.clone(),
        healthy: driver.healthy,
        description: driver.description.clone(),
    });
    let volumes = info.host_volumes.iter().map(|(name, volume)| v1::HostVolume {
        name: name.clone(),
        path: volume.path.clone(),
        read_only: volume.read_only,
    });
    let devices = info.devices.iter().map(|group| v1::DeviceGroup {
        name: group.name.to_string(),
        ids: group.ids.iter().map(ToString::to_string).collect(),
        attributes: map(&group.attributes),
    });
    let events = node.events.iter().map(|e| v1::NodeEvent { time: Some(time(e.time)), message: e.message.clone() });
    v1::Node {
        id: info.id.to_string(),
        name: info.name.to_string(),
        datacenter: info.datacenter.to_string(),
        node_class: info.class.to_string(),
        node_pool: info.pool.to_string(),
        address: info.address.to_string(),
        host_networks: info.host_networks.iter().map(|(name, address)| (name.clone(), address.to_string())).collect(),
        network_modes: info.network_modes.iter().map(network_mode).collect(),
        state: state.into(),
        state_time: Some(time(node.status_since)),
        eligible: node.eligible,
        disk_nearly_full: info.disk_nearly_full,
        drain: node.drain.as_ref().map(drain),
        capacity: resources(info.capacity()),
        reserved: resources(info.reserved),
        allocated: allocated.copied().and_then(resources),
        attributes: map(&info.attributes),
        meta: map(&info.meta),
        drivers: drivers.collect(),
        host_volumes: volumes.collect(),
        reservable_cores: info.cores.iter().map(|&core| core.into()).collect(),
        core_mhz: info.core_mhz,
        devices: devices.collect(),
        events: events.collect(),
        stamp: stamp(node.stamp),
    }
}

fn network_mode((name, health): (&String, &drover_model::DriverHealth)) -> v1::NetworkMode {
    v1::NetworkMode { name: name.clone(), available: health.healthy, description: health.description.clone() }
}

fn drain(drain: &Drain) -> v1::Drain {
    let (state, ended) = match drain.end {
        None => (DrainState::Draining, None),
        Some(DrainEnd::Completed(at)) => (DrainState::Complete, Some(at)),
        Some(DrainEnd::Canceled(at)) => (DrainState::Canceled, Some(at)),
    };
    v1::Drain {
        state: state.into(),
        start_time: Some(time(drain.started_at)),
        deadline: drain.deadline.map(time),
        end_time: ended.map(time),
        meta: map(&drain.meta),
        ignore_system_jobs: drain.ignore_system,
    }
}
