//! One node as a round sees it: with what the ledger holds there, and what the round has planned so far.

use std::borrow::Cow;
use std::collections::BTreeSet;

use drover_ledger::Usage;
use drover_model::job::{Group, Port};
use drover_model::{Allocation, Claim, Dimension, Lack, NodeInfo, Pick, Placement, Resources, Size, Wants};
use fastrand::Rng;

use crate::turf::Hold;

/// What one allocation of a group needs.
pub(crate) struct Ask<'a> {
    /// Without the CPU of its cores, which differs from node to node.
    pub resources: Resources,
    pub ports: Vec<&'a Port>,
    pub fixed_ports: BTreeSet<u16>,
    pub hardware: Option<Wants<'a>>,
    pub size: Size,
    /// The claims of other work that it must give way to.
    pub yields_to: Vec<Claim>,
}

impl<'a> Ask<'a> {
    pub fn of(group: &'a Group) -> Self {
        let ports = Vec::from_iter(group.ports().map(|ask| ask.port));
        let (size, fixed_ports) = (group.size(), ports.iter().filter_map(|port| port.fixed).collect());
        Self { resources: size.resources, ports, fixed_ports, hardware: Wants::of(group), size, yields_to: Vec::new() }
    }

    pub fn resources_on(&self, node: &NodeInfo) -> Resources {
        self.size.on(node)
    }
}

/// The figures that every scan of the fleet reads are kept here, side by side, and not behind pointers.
#[derive(Clone)]
pub(crate) struct Site<'a> {
    pub capacity: Resources,
    pub used: Resources,
    pub hold: Hold,
    /// Only its ports, cores and devices are kept up to date.
    usage: Cow<'a, Usage>,
}

impl<'a> Site<'a> {
    pub fn new(node: &NodeInfo, usage: &'a Usage, hold: Hold) -> Self {
        Self { capacity: node.capacity(), used: usage.resources, hold, usage: Cow::Borrowed(usage) }
    }

    pub fn free(&self) -> Resources {
        self.capacity - self.used
    }

    /// The shares of the node's CPU and of its memory that `used` comes to.
    pub fn shares(&self, used: Resources) -> [f32; 2] {
        [Dimension::Cpu, Dimension::Memory].map(|d| used.get(d) as f32 / self.capacity.get(d).max(1) as f32)
    }

    /// The larger of those.
    pub fn percent(&self, used: Resources) -> u8 {
        let [cpu, memory] = self.shares(used);
        (100.0 * cpu.max(memory)) as u8
    }

    /// The first thing that `ask` needs and can't have here.
    pub fn lack(&self, node: &NodeInfo, ask: &Ask) -> Option<Lack> {
        let is_in_the_way = |&Claim { node: claimed, size }: &Claim| {
            let competes = (size.cores > 0 && ask.size.cores > 0) || (size.devices > 0 && ask.size.devices > 0);
            claimed == node.id && (competes || !(self.free() - size.on(node)).covers(ask.resources_on(node)))
        };
        self.lack_of_room(node, ask).or_else(|| ask.yields_to.iter().any(is_in_the_way).then_some(Lack::Claimed))
    }

    /// As [`Site::lack`], whatever claims there are.
    pub fn lack_of_room(&self, node: &NodeInfo, ask: &Ask) -> Option<Lack> {
        if let Some(dimension) = self.free().short_of(ask.resources) {
            return Some(Lack::Resource(dimension));
        }
        if let Some(wants) = &ask.hardware {
            if !self.free().covers(ask.resources_on(node)) {
                return Some(Lack::Cores { count: ask.size.cores });
            } else if let Err(lack) = self.pick(node, wants) {
                return Some(lack);
            }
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

    /// From -1 to 1: how well the devices that `ask` would get here meet its affinities.
    pub fn device_affinity(&self, node: &NodeInfo, ask: &Ask) -> f32 {
        ask.hardware.as_ref().and_then(|wants| self.pick(node, wants).ok()).map_or(0.0, |it| it.affinity)
    }

    /// Takes room for `ask`, which must lack nothing.
    pub fn take(&mut self, index: u32, node: &NodeInfo, ask: &Ask, rng: &mut Rng) -> Placement {
        // Starting anywhere keeps schedulers from picking the same ports, and a port from being reused at once.
        let mut spare = self.spare_ports(node, ask, rng.u16(..));
        let ports: Vec<_> = ask.ports.iter().filter_map(|port| port.fixed.or_else(|| spare.next())).collect();
        drop(spare);
        let pick = ask.hardware.as_ref().and_then(|wants| self.pick(node, wants).ok());
        let placement = Placement {
            index,
            node: node.id,
            ports,
            hardware: pick.map(|pick| Box::new(pick.hardware)),
            displaces: Vec::new(),
        };
        self.hold = self.hold.begun(self.percent(self.used));
        self.used = self.used + ask.resources_on(node);
        if !placement.ports.is_empty() || placement.hardware.is_some() {
            self.usage.to_mut().take(Resources::default(), &placement);
        }
        placement
    }

    pub fn release(&mut self, alloc: &Allocation) {
        self.used = self.used - alloc.resources;
        if !alloc.ports.is_empty() || alloc.hardware.is_some() {
            self.usage.to_mut().release(alloc);
        }
    }

    /// Undoes [`Site::release`].
    pub fn restore(&mut self, alloc: &Allocation) {
        self.used = self.used + alloc.resources;
        if !alloc.ports.is_empty() || alloc.hardware.is_some() {
            self.usage.to_mut().hold(alloc);
        }
    }

    fn pick(&self, node: &NodeInfo, wants: &Wants) -> Result<Pick, Lack> {
        wants.pick(node, &|unit| self.usage.units.contains(unit))
    }

    /// Each free port of the dynamic range once, starting `skip` in.
    fn spare_ports(&self, node: &NodeInfo, ask: &Ask, skip: u16) -> impl Iterator<Item = u16> {
        let range = node.dynamic_ports.clone();
        let skip = usize::from(skip).checked_rem(range.len()).unwrap_or(0);
        let rotated = range.clone().skip(skip).chain(range.take(skip));
        rotated.filter(move |&number| self.usage.is_port_free(node, number) && !ask.fixed_ports.contains(&number))
    }
}
