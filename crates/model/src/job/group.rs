//! Tasks that are placed together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Affinity, Constraint, Consul, Disconnect, Migrate, Network, Port, ReschedulePolicy, RestartPolicy, Service, Spread,
    Task, Update, Volume, is_unset,
};
use crate::{Name, Resources, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: Name,
    pub count: u32,
    /// Keep the indexes at `0..count`, even where that stops an allocation that could have stayed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dense_indexes: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub constraints: Vec<Constraint>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub meta: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub networks: Vec<Network>,
    pub ephemeral_disk: EphemeralDisk,
    pub reschedule: ReschedulePolicy,
    pub migrate: Migrate,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disconnect: Disconnect,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_run_duration: Option<Span>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tasks: Vec<Task>,
    /// Already laid under each task's own, which is the one that counts.
    pub restart: RestartPolicy,
    /// The job's settings, with the group's over them. `None` if neither has an `update` block.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub update: Option<Update>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scaling: Option<Scaling>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub affinities: Vec<Affinity>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub spreads: Vec<Spread>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub services: Vec<Service>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub volumes: Vec<Volume>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub consul: Option<Consul>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub shutdown_delay: Span,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            name: Name::default(),
            count: 1,
            dense_indexes: false,
            constraints: Vec::new(),
            meta: BTreeMap::new(),
            networks: Vec::new(),
            ephemeral_disk: EphemeralDisk::default(),
            reschedule: ReschedulePolicy::default(),
            migrate: Migrate::default(),
            disconnect: Disconnect::default(),
            max_run_duration: None,
            tasks: Vec::new(),
            restart: RestartPolicy::default(),
            update: None,
            scaling: None,
            affinities: Vec::new(),
            spreads: Vec::new(),
            services: Vec::new(),
            volumes: Vec::new(),
            consul: None,
            shutdown_delay: Span::ZERO,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EphemeralDisk {
    pub size_mb: u64,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub sticky: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub migrate: bool,
}

impl EphemeralDisk {
    /// Whether a replacement takes it over. `migrate` implies `sticky`.
    pub fn is_handed_on(&self) -> bool {
        self.sticky || self.migrate
    }
}

impl Default for EphemeralDisk {
    fn default() -> Self {
        Self { size_mb: 300, sticky: false, migrate: false }
    }
}

/// The counts that a group may be scaled to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scaling {
    pub min: u32,
    pub max: u32,
    /// Whether an autoscaler should act on `policy`. The limits hold either way.
    pub enabled: bool,
    /// Read only by an autoscaler.
    pub policy: BTreeMap<String, serde_json::Value>,
}

impl Default for Scaling {
    fn default() -> Self {
        Self { min: 0, max: 0, enabled: true, policy: BTreeMap::new() }
    }
}

/// A port, and the task that asks for it in the old style, if it is not the group that does.
#[derive(Clone, Copy, Debug)]
pub struct PortAsk<'a> {
    pub task: Option<&'a Task>,
    pub port: &'a Port,
}

impl Group {
    pub const MAX_COUNT: u32 = 100_000;

    /// Its own, and its tasks'.
    pub fn all_services(&self) -> impl Iterator<Item = &Service> {
        self.services.iter().chain(self.tasks.iter().flat_map(|task| &task.services))
    }

    /// How many checks it has once it is up: those of the group, its main tasks and its sidecars.
    pub fn lasting_checks(&self) -> usize {
        let lasting = self.tasks.iter().filter(|task| task.lifecycle.is_none_or(|lifecycle| lifecycle.sidecar));
        self.services.iter().chain(lasting.flat_map(|task| &task.services)).map(|service| service.checks.len()).sum()
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// What one allocation holds on its node, apart from the CPU of any cores that it reserves.
    pub fn resources(&self) -> Resources {
        let disk = Resources { disk_mb: self.ephemeral_disk.size_mb, ..Resources::default() };
        let tasks = self.tasks.iter().map(|task| &task.resources);
        tasks.map(|task| Resources { cpu_mhz: task.cpu_mhz, memory_mb: task.memory_mb, disk_mb: 0 }).sum::<Resources>()
            + disk
    }

    /// The block that asks for more than ports on the host's network, if one does.
    pub fn own_network(&self) -> Option<&Network> {
        self.networks.iter().find(|network| network.mode.is_some() || network.dns.is_some())
    }

    /// Every port that one allocation needs. Allocations store their numbers in this order.
    pub fn ports(&self) -> impl Iterator<Item = PortAsk<'_>> {
        fn asks<'a>(task: Option<&'a Task>, networks: &'a [Network]) -> impl Iterator<Item = PortAsk<'a>> {
            networks.iter().flat_map(|network| &network.ports).map(move |port| PortAsk { task, port })
        }
        asks(None, &self.networks).chain(self.tasks.iter().flat_map(|task| asks(Some(task), &task.resources.networks)))
    }
}
