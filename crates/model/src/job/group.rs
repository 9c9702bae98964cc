//! Tasks that are placed together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Constraint, Disconnect, Migrate, Network, Port, ReschedulePolicy, Task};
use crate::{Name, Resources, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: Name,
    pub count: u32,
    /// Keep the indexes at `0..count`, even where that stops an allocation that could have stayed.
    pub dense_indexes: bool,
    pub constraints: Vec<Constraint>,
    pub meta: BTreeMap<String, String>,
    pub networks: Vec<Network>,
    pub ephemeral_disk: EphemeralDisk,
    pub reschedule: ReschedulePolicy,
    pub migrate: Migrate,
    pub disconnect: Disconnect,
    pub max_run_duration: Option<Span>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EphemeralDisk {
    pub size_mb: u64,
}

/// A port, and the task that asks for it in the old style, if it is not the group that does.
#[derive(Clone, Copy, Debug)]
pub struct PortAsk<'a> {
    pub task: Option<&'a Task>,
    pub port: &'a Port,
}

impl Group {
    pub const MAX_COUNT: u32 = 100_000;

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// What one allocation holds on its node.
    pub fn resources(&self) -> Resources {
        let disk = Resources { disk_mb: self.ephemeral_disk.size_mb, ..Resources::default() };
        let tasks = self.tasks.iter().map(|task| &task.resources);
        tasks.map(|task| Resources { cpu_mhz: task.cpu_mhz, memory_mb: task.memory_mb, disk_mb: 0 }).sum::<Resources>()
            + disk
    }

    /// Every port that one allocation needs. Allocations store their numbers in this order.
    pub fn ports(&self) -> impl Iterator<Item = PortAsk<'_>> {
        fn asks<'a>(task: Option<&'a Task>, networks: &'a [Network]) -> impl Iterator<Item = PortAsk<'a>> {
            networks.iter().flat_map(|network| &network.ports).map(move |port| PortAsk { task, port })
        }
        asks(None, &self.networks).chain(self.tasks.iter().flat_map(|task| asks(Some(task), &task.resources.networks)))
    }
}
