//! What Drover can't honour of artifacts and networks, where that turns on a value and not on a field alone.

use std::collections::BTreeMap;

use drover_model::job::{ArtifactProtocol, Group, Task};

use crate::place::Place;
use crate::problem::Problem;

pub(crate) fn artifacts(task: &Task, place: &Place) {
    for (artifact, place) in task.artifacts.iter().zip(place.each("artifact")) {
        let start = artifact.source.split(['/', ':']).next().unwrap_or_default();
        // Only the node can tell what a reference stands for, and validation has said if there is no source.
        if start.contains("${") || artifact.source.is_empty() {
            continue;
        }
        match ArtifactProtocol::of(&artifact.source) {
            Err(why) => place.error("source", why),
            Ok((protocol, _)) => {
                for option in artifact.options.keys() {
                    if let Err(why) = protocol.allow(option) {
                        place.report(Problem::error(place.key_at("options", option), why));
                    }
                }
            }
        }
    }
}

pub(crate) fn networks(group: &Group, place: &Place) {
    let is_own = |network| group.own_network().is_some_and(|own| std::ptr::eq(own, network));
    for (network, place) in group.networks.iter().zip(place.each("network")) {
        let is_named_in_vain = network.hostname.is_some() && network.mode.is_none();
        place.require(
            !is_named_in_vain,
            "hostname",
            "hostname needs a network of the group's own, such as mode = \"bridge\"",
        );
        if (network.mode.is_some() || network.dns.is_some()) && !is_own(network) {
            place.reject("only one of a group's network blocks can have a mode or dns");
        }
    }
    for (task, place) in group.tasks.iter().zip(place.each("task")) {
        let resources = place.one("resources");
        for (network, place) in task.resources.networks.iter().zip(resources.each("network")) {
            let asked = [
                ("mode", network.mode.is_some()),
                ("hostname", network.hostname.is_some()),
                ("dns", network.dns.is_some()),
            ];
            for (word, is_asked) in asked {
                place.require(!is_asked, word, &format!("{word} belongs in the group's network block"));
            }
        }
    }
    // A node's port numbers are handed out once, for all of its addresses together.
    let mut numbers = BTreeMap::new();
    for (port, number) in group.ports().filter_map(|ask| Some((ask.port, ask.port.fixed?))) {
        if numbers.insert(number, &port.host_network).is_some_and(|other| *other != port.host_network) {
            place.error("network", format!("port {number} on two host networks is not supported yet"));
        }
    }
}
