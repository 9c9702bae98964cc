//! Cores and devices: what a node hands out whole and by ID, so that no two allocations share one.

mod quantity;
#[cfg(test)]
mod tests;
mod wants;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use quantity::in_one_unit;
pub use wants::{Pick, Wants};

use crate::job::{Device, Group, Task};
use crate::{Allocation, Assignment, Name, NodeInfo, Resources};

/// Devices of one model, as a node's operator declares them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceGroup {
    /// `vendor/type/model`.
    pub name: Name,
    pub ids: Vec<Name>,
    pub attributes: BTreeMap<String, String>,
    /// A further variable in which a task is told its IDs.
    pub variable: Option<String>,
    /// Files of the host that come with an instance. `{id}` stands for its ID.
    pub paths: Vec<String>,
}

impl DeviceGroup {
    /// On one node, in all its groups.
    pub const MAX_INSTANCES: usize = 1024;

    /// The vendor, type and model in a group's name.
    pub fn parts(name: &str) -> [&str; 3] {
        let mut parts = name.splitn(3, '/');
        [(); 3].map(|()| parts.next().unwrap_or_default())
    }

    /// Whether a job means it by `type`, `vendor/type` or `vendor/type/model`.
    pub fn is_called(&self, asked: &str) -> bool {
        let [vendor, kind, _] = Self::parts(&self.name);
        asked == kind || asked.split_once('/') == Some((vendor, kind)) || asked == self.name
    }
}

/// What one allocation is given, by task. Tasks that ask for nothing are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware(pub BTreeMap<Name, Grant>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub cores: Vec<u16>,
    /// What those cores are charged as.
    pub cpu_mhz: u64,
    /// One for each of the task's `device` blocks, in that order.
    pub devices: Vec<DeviceGrant>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceGrant {
    pub group: Name,
    pub ids: Vec<Name>,
}

/// One core, or one device, of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Core(u16),
    Device { group: Name, id: Name },
}

/// How large an allocation is, whatever node it goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Without the CPU of its cores.
    pub resources: Resources,
    pub cores: u64,
    pub devices: u64,
}

impl Size {
    pub fn covers(self, other: Self) -> bool {
        self.resources.covers(other.resources) && self.cores >= other.cores && self.devices >= other.devices
    }

    /// With its cores charged as this node's.
    pub fn on(self, node: &NodeInfo) -> Resources {
        // Most work has no cores, and a scan of the fleet need not read the node for it.
        let cpu_mhz = if self.cores == 0 { 0 } else { node.cpu_of_cores(self.cores) };
        self.resources + Resources { cpu_mhz, ..Resources::default() }
    }
}

impl Hardware {
    pub fn units(&self) -> impl Iterator<Item = Unit> {
        self.0.values().flat_map(|grant| {
            let devices = grant.devices.iter().flat_map(|DeviceGrant { group, ids }| {
                ids.iter().map(|id| Unit::Device { group: group.clone(), id: id.clone() })
            });
            grant.cores.iter().map(|&core| Unit::Core(core)).chain(devices)
        })
    }

    /// Whether it is just what `group` asks for, out of what `node` has. Devices' constraints are left to [`Wants`].
    pub fn answers(given: Option<&Self>, group: &Group, node: &NodeInfo) -> bool {
        let mut asking = group.tasks.iter().filter(|task| task.whole_units() > 0);
        asking.clone().count() == given.map_or(0, |given| given.0.len())
            && asking.all(|task| Grant::of(given, &task.name).is_some_and(|grant| grant.answers(task, node)))
    }
}

impl Grant {
    pub fn of<'a>(hardware: Option<&'a Hardware>, task: &str) -> Option<&'a Self> {
        hardware?.0.get(task)
    }

    /// The CPU that a task is charged, be it asked for in MHz or in cores.
    pub fn cpu_of(hardware: Option<&Hardware>, task: &Task) -> u64 {
        task.resources.cpu_mhz.saturating_add(Self::of(hardware, &task.name).map_or(0, |grant| grant.cpu_mhz))
    }

    /// As the kernel takes a list of cores.
    pub fn core_list(&self) -> Option<String> {
        (!self.cores.is_empty()).then(|| Vec::from_iter(self.cores.iter().map(u16::to_string)).join(","))
    }

    fn answers(&self, task: &Task, node: &NodeInfo) -> bool {
        let cores = task.resources.cores.unwrap_or(0);
        let is_offered = |(given, asked): (&DeviceGrant, &Device)| {
            let group = node.device_group(&given.group).filter(|group| group.is_called(&asked.name));
            given.ids.len() == asked.count as usize
                && group.is_some_and(|group| given.ids.iter().all(|id| group.ids.contains(id)))
        };
        (self.cores.len(), self.cpu_mhz) == (cores as usize, node.cpu_of_cores(cores.into()))
            && self.cores.iter().all(|core| node.cores.contains(core))
            && self.devices.len() == task.resources.devices.len()
            && self.devices.iter().zip(&task.resources.devices).all(is_offered)
    }
}

impl NodeInfo {
    pub fn device_group(&self, name: &str) -> Option<&DeviceGroup> {
        self.devices.iter().find(|group| group.name == name)
    }

    pub fn cpu_of_cores(&self, count: u64) -> u64 {
        self.core_mhz.saturating_mul(count)
    }
}

impl Task {
    /// How many cores and devices it asks for.
    pub fn whole_units(&self) -> u64 {
        self.resources.devices.iter().map(|device| device.count).chain(self.resources.cores).map(u64::from).sum()
    }
}

impl Group {
    pub fn asks_for_hardware(&self) -> bool {
        self.tasks.iter().any(|task| task.whole_units() > 0)
    }

    pub fn cores(&self) -> u64 {
        self.tasks.iter().filter_map(|task| task.resources.cores).map(u64::from).sum()
    }

    pub fn size(&self) -> Size {
        let cores = self.cores();
        Size {
            resources: self.resources(),
            cores,
            devices: self.tasks.iter().map(Task::whole_units).sum::<u64>() - cores,
        }
    }

    pub fn resources_on(&self, node: &NodeInfo) -> Resources {
        self.size().on(node)
    }
}

impl Allocation {
    pub fn units(&self) -> impl Iterator<Item = Unit> {
        self.hardware.iter().flat_map(|hardware| hardware.units())
    }
}

impl Assignment {
    pub fn grant(&self, task: &str) -> Option<&Grant> {
        Grant::of(self.hardware.as_deref(), task)
    }

    pub fn cpu_mhz(&self, task: &Task) -> u64 {
        Grant::cpu_of(self.hardware.as_deref(), task)
    }
}
