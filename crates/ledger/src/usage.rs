//! What is taken on one node, and whether more fits.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::job::Group;
use drover_model::{Allocation, Hardware, NodeInfo, Placement, Resources, Unit};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub resources: Resources,
    pub ports: Taken<u16>,
    pub units: Taken<Unit>,
}

/// Things that are held whole. One stays taken until each of its holders has let go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taken<T>(BTreeMap<T, u32>);

impl<T> Default for Taken<T> {
    fn default() -> Self {
        Self::NONE
    }
}

impl<T> Taken<T> {
    pub const NONE: Self = Self(BTreeMap::new());
}

impl<T: Ord> Taken<T> {
    pub fn contains(&self, item: &T) -> bool {
        self.0.contains_key(item)
    }

    fn take(&mut self, items: impl IntoIterator<Item = T>) {
        items.into_iter().for_each(|item| *self.0.entry(item).or_default() += 1);
    }

    fn give_back(&mut self, items: impl IntoIterator<Item = T>) {
        for item in items {
            if let Some(holders @ 2..) = self.0.remove(&item) {
                self.0.insert(item, holders - 1);
            }
        }
    }
}

impl Usage {
    pub fn hold(&mut self, alloc: &Allocation) {
        self.resources = self.resources + alloc.resources;
        self.ports.take(alloc.ports.iter().copied());
        self.units.take(alloc.units());
    }

    /// As [`Usage::hold`], for an allocation that is only planned.
    pub fn take(&mut self, resources: Resources, Placement { ports, hardware, .. }: &Placement) {
        self.resources = self.resources + resources;
        self.ports.take(ports.iter().copied());
        self.units.take(hardware.iter().flat_map(|hardware| hardware.units()));
    }

    pub fn release(&mut self, alloc: &Allocation) {
        self.resources = self.resources - alloc.resources;
        self.ports.give_back(alloc.ports.iter().copied());
        self.units.give_back(alloc.units());
    }

    pub fn free(&self, node: &NodeInfo) -> Resources {
        node.capacity() - self.resources
    }

    pub fn is_port_free(&self, node: &NodeInfo, port: u16) -> bool {
        !self.ports.contains(&port) && !node.reserved_ports.contains(&port)
    }

    /// Whether one more allocation of `group` fits with these ports, cores and devices, and they are what it asks for.
    pub(crate) fn admits(&self, node: &NodeInfo, group: &Group, Placement { ports, hardware, .. }: &Placement) -> bool {
        let suits = |fixed: Option<u16>, port: u16| fixed.map_or(node.dynamic_ports.contains(&port), |n| n == port);
        let (mut units, mut seen) = (hardware.iter().flat_map(|hardware| hardware.units()), BTreeSet::new());
        self.free(node).covers(group.resources_on(node))
            && group.ports().count() == ports.len()
            && group.ports().zip(ports).all(|(ask, &port)| suits(ask.port.fixed, port) && self.is_port_free(node, port))
            && ports.iter().collect::<BTreeSet<_>>().len() == ports.len()
            && Hardware::answers(hardware.as_deref(), group, node)
            && units.all(|unit| !self.units.contains(&unit) && seen.insert(unit))
    }
}
