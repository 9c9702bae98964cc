//! What is taken on one node, and whether more fits.

use std::collections::BTreeSet;

use drover_model::job::Group;
use drover_model::{NodeInfo, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub resources: Resources,
    pub ports: BTreeSet<u16>,
}

impl Usage {
    pub fn add(&mut self, resources: Resources, ports: &[u16]) {
        self.resources = self.resources + resources;
        self.ports.extend(ports);
    }

    pub fn subtract(&mut self, resources: Resources, ports: &[u16]) {
        self.resources = self.resources - resources;
        for port in ports {
            self.ports.remove(port);
        }
    }

    pub fn free(&self, node: &NodeInfo) -> Resources {
        node.capacity() - self.resources
    }

    pub fn is_port_free(&self, node: &NodeInfo, port: u16) -> bool {
        !self.ports.contains(&port) && !node.reserved_ports.contains(&port)
    }

    /// Whether one more allocation of `group` fits with these port numbers, and they are the ones it asks for.
    pub(crate) fn admits(&self, node: &NodeInfo, group: &Group, ports: &[u16]) -> bool {
        let suits = |fixed: Option<u16>, port: u16| fixed.map_or(node.dynamic_ports.contains(&port), |n| n == port);
        self.free(node).covers(group.resources())
            && group.ports().count() == ports.len()
            && group.ports().zip(ports).all(|(ask, &port)| suits(ask.port.fixed, port) && self.is_port_free(node, port))
            && ports.iter().collect::<BTreeSet<_>>().len() == ports.len()
    }
}
