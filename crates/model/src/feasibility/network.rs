//! What a group's networks ask of a node.

use crate::NodeInfo;
use crate::job::Group;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NetworkNeed<'a> {
    Mode(&'a str),
    HostNetwork(&'a str),
}

pub fn network_needs(group: &Group) -> impl Iterator<Item = NetworkNeed<'_>> {
    let modes = group.networks.iter().filter_map(|network| network.mode.as_deref()).map(NetworkNeed::Mode);
    modes.chain(group.ports().filter_map(|ask| ask.port.host_network.as_deref()).map(NetworkNeed::HostNetwork))
}

/// Names the first of those needs that `node` can't meet, with the node's own reason if it gives one.
pub fn missing_network(group: &Group, node: &NodeInfo) -> Option<String> {
    network_needs(group).find_map(|need| match need {
        NetworkNeed::Mode(mode) => match node.network_modes.get(mode) {
            Some(health) if health.healthy => None,
            Some(health) => Some(format!("missing network {mode} ({})", health.description)),
            None => Some(format!("missing network {mode}")),
        },
        NetworkNeed::HostNetwork(name) => {
            (!node.host_networks.contains_key(name)).then(|| format!("missing host network {name:?}"))
        }
    })
}
