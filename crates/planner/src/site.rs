//! One node as a round sees it: with what the ledger holds there, and what the round has planned so far.

use std::borrow::Cow;

use drover_ledger::Usage;
use drover_model::job::{Group, Port};
use drover_model::{Allocation, Lack, NodeInfo, Resources};
use fastrand::Rng;

/// What one allocation of a group needs.
pub(crate) struct Ask<'a> {
    pub resources: Resources,
    pub ports: Vec<&'a Port>,
}

impl<'a> Ask<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self { resources: group.resources(), ports: group.ports().map(|ask| ask.port).collect() }
    }

    fn fixes(&self, number: u16) -> bool {
        self.ports.iter().any(|port| port.fixed == Some(number))
    }
}

/// The figures that every scan of the fleet reads are kept here, side by side, and not behind pointers.
#[derive(Clone)]
pub(crate) struct Site<'a> {
    pub capacity: Resources,
    pub used: Resources,
    /// Only its ports are kept up to date.
    usage: Cow<'a, Usage>,
}

impl<'a> Site<'a> {
    pub fn new(node: &NodeInfo, usage: &'a Usage) -> Self {
        Self { capacity: node.capacity(), used: usage.resources, usage: Cow::Borrowed(usage) }
    }

    pub fn free(&self) -> Resources {
        self.capacity - self.used
    }

    /// The first thing that `ask` needs and can't have here.
    pub fn lack(&self, node: &NodeInfo, ask: &Ask) -> Option<Lack> {
        if let Some(dimension) = self.free().short_of(ask.resources) {
            return Some(Lack::Resource(dimension));
        }
        let mut dynamic = 0;
        for port in &ask.ports {
            match port.fixed {
                None => dynamic += 1,
                Some(number) if self.usage.is_port_free(node, number) => {}
                Some(number) => return Some(Lack::StaticPort { label: port.label.clone(), port: number }),
            }
        }
        (dynamic > 0 && self.spare_ports(node, ask, 0).take(dynamic).count() < dynamic).then_some(Lack::DynamicPorts)
    }

    /// Takes room for `ask`, which must lack nothing, and returns its port numbers.
    pub fn take(&mut self, node: &NodeInfo, ask: &Ask, rng: &mut Rng) -> Vec<u16> {
        // Starting anywhere keeps schedulers from picking the same ports, and a port from being reused at once.
        let mut spare = self.spare_ports(node, ask, rng.u16(..));
        let ports: Vec<_> = ask.ports.iter().filter_map(|port| port.fixed.or_else(|| spare.next())).collect();
        drop(spare);
        self.add(ask.resources, &ports);
        ports
    }

    pub fn release(&mut self, alloc: &Allocation) {
        self.used = self.used - alloc.resources;
        if !alloc.ports.is_empty() {
            self.usage.to_mut().subtract(Resources::default(), &alloc.ports);
        }
    }

    pub fn add(&mut self, resources: Resources, ports: &[u16]) {
        self.used = self.used + resources;
        if !ports.is_empty() {
            self.usage.to_mut().add(Resources::default(), ports);
        }
    }

    /// Each free port of the dynamic range once, starting `skip` in.
    fn spare_ports(&self, node: &NodeInfo, ask: &Ask, skip: u16) -> impl Iterator<Item = u16> {
        let range = node.dynamic_ports.clone();
        let skip = usize::from(skip).checked_rem(range.len()).unwrap_or(0);
        let rotated = range.clone().skip(skip).chain(range.take(skip));
        rotated.filter(move |&number| self.usage.is_port_free(node, number) && !ask.fixes(number))
    }
}
