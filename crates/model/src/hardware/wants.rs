//! Choosing a node's cores and devices for one allocation.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{DeviceGrant, DeviceGroup, Grant, Hardware, Unit};
use crate::job::{Constraint, Device, Group, Task};
use crate::{Check, Lack, Name, NodeInfo};

/// What a group asks for, compiled. As with [`Rules`](crate::Rules), the ledger never uses it as it applies a command.
#[derive(Debug)]
pub struct Wants<'a> {
    group: &'a Group,
    devices: Vec<DeviceWant<'a>>,
}

pub struct Pick {
    pub hardware: Hardware,
    /// From -1 to 1: how well the devices meet their affinities.
    pub affinity: f32,
}

/// One `device` block. A rule that does not compile holds for nothing, and validation keeps such jobs out.
#[derive(Debug)]
struct DeviceWant<'a> {
    task: &'a Task,
    /// Among the task's blocks.
    position: usize,
    block: &'a Device,
    constraints: Vec<Option<Check>>,
    affinities: Vec<(Option<Check>, f32)>,
}

impl<'a> Wants<'a> {
    /// `None` for a group that asks for no core and no device.
    pub fn of(group: &'a Group) -> Option<Self> {
        let blocks = |task: &'a Task| (0..task.resources.devices.len()).map(move |at| DeviceWant::new(task, at));
        group.asks_for_hardware().then(|| Self { group, devices: group.tasks.iter().flat_map(blocks).collect() })
    }

    /// The first block for which `node` has no device that would do, free or not.
    pub fn missing_device(&self, node: &NodeInfo) -> Option<&'a Device> {
        self.devices.iter().find(|want| want.suitable(node) == 0).map(|want| want.block)
    }

    /// Whether each device in `hardware` meets the constraints of its block.
    pub fn are_met_by(&self, hardware: &Hardware, node: &NodeInfo) -> bool {
        self.devices.iter().all(|want| {
            let given = hardware.0.get(&want.task.name).and_then(|grant| grant.devices.get(want.position));
            let given = given.and_then(|given| Some((node.device_group(&given.group)?, &given.ids)));
            given.is_some_and(|(group, ids)| ids.iter().all(|id| want.allows(group, id)))
        })
    }

    pub fn pick(&self, node: &NodeInfo, is_taken: &dyn Fn(&Unit) -> bool) -> Result<Pick, Lack> {
        let mut hardware = Hardware::default();
        let mut spare = node.cores.iter().copied().filter(|&core| !is_taken(&Unit::Core(core)));
        for task in self.group.tasks.iter().filter(|task| task.whole_units() > 0) {
            let count = task.resources.cores.unwrap_or(0);
            let cores: Vec<_> = spare.by_ref().take(count as usize).collect();
            if cores.len() < count as usize {
                return Err(Lack::Cores { count: self.group.cores() });
            }
            let devices = vec![DeviceGrant::default(); task.resources.devices.len()];
            hardware.0.insert(task.name.clone(), Grant { cores, cpu_mhz: node.cpu_of_cores(count.into()), devices });
        }

        // The block with the least choice goes first, so that one that would take any does not take its only one.
        let mut wants: Vec<_> = self.devices.iter().collect();
        wants.sort_by_cached_key(|want| want.suitable(node));
        let (mut chosen, mut affinity) = (BTreeSet::new(), 0.0);
        for want in wants {
            let lack = || Lack::Device { name: want.block.name.as_str().into(), count: want.block.count };
            let is_free = |unit: &Unit| !is_taken(unit) && !chosen.contains(unit);
            let (given, score) = want.best(node, &is_free).ok_or_else(lack)?;
            chosen.extend(given.ids.iter().map(|id| Unit::Device { group: given.group.clone(), id: id.clone() }));
            affinity += score / self.devices.len() as f32;
            if let Some(place) = hardware.0.get_mut(&want.task.name).and_then(|it| it.devices.get_mut(want.position)) {
                *place = given;
            }
        }
        Ok(Pick { hardware, affinity })
    }
}

impl<'a> DeviceWant<'a> {
    fn new(task: &'a Task, position: usize) -> Self {
        let block = &task.resources.devices[position];
        let compile = |rule: &Constraint| Check::compile_for_devices(rule).ok();
        let total: f32 = block.affinities.iter().map(|affinity| f32::from(affinity.weight).abs()).sum();
        let affinities = block.affinities.iter().map(|it| (compile(&it.rule), f32::from(it.weight) / total.max(1.0)));
        let constraints = block.constraints.iter().map(compile).collect();
        Self { task, position, block, constraints, affinities: affinities.collect() }
    }

    fn allows(&self, group: &DeviceGroup, id: &str) -> bool {
        group.is_called(&self.block.name) && self.constraints.iter().all(|check| holds(check.as_ref(), group, id))
    }

    /// How many of the node's devices would do.
    fn suitable(&self, node: &NodeInfo) -> usize {
        node.devices.iter().map(|group| group.ids.iter().filter(|id| self.allows(group, id)).count()).sum()
    }

    /// As many as it asks for, all of one model, and their mean affinity.
    fn best(&self, node: &NodeInfo, is_free: &dyn Fn(&Unit) -> bool) -> Option<(DeviceGrant, f32)> {
        let count = self.block.count as usize;
        let from = |group: &DeviceGroup| {
            let is_open = |id: &&Name| {
                is_free(&Unit::Device { group: group.name.clone(), id: Name::clone(id) }) && self.allows(group, id)
            };
            let mut open: Vec<_> = group.ids.iter().filter(is_open).map(|id| (id, self.affinity(group, id))).collect();
            open.sort_by(|a, b| b.1.total_cmp(&a.1));
            let best = open.get(..count)?;
            let given = DeviceGrant { group: group.name.clone(), ids: best.iter().map(|it| it.0.clone()).collect() };
            Some((given, best.iter().map(|it| it.1).sum::<f32>() / count.max(1) as f32))
        };
        node.devices.iter().filter_map(from).min_by(|a, b| b.1.total_cmp(&a.1))
    }

    fn affinity(&self, group: &DeviceGroup, id: &str) -> f32 {
        let met = self.affinities.iter().filter(|(check, _)| holds(check.as_ref(), group, id));
        met.fold(0.0, |sum, (_, share)| sum + share)
    }
}

fn holds(check: Option<&Check>, group: &DeviceGroup, id: &str) -> bool {
    let [vendor, kind, model] = DeviceGroup::parts(&group.name);
    let lookup = |reference: &str| {
        Some(Cow::Borrowed(match reference.strip_prefix("device.")? {
            "vendor" => vendor,
            "type" => kind,
            "model" => model,
            "ids" => id,
            other => group.attributes.get(other.strip_prefix("attr.")?)?.as_str(),
        }))
    };
    check.is_some_and(|check| check.holds_with_units(lookup))
}
