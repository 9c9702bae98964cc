//! One process, and what it needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Action, Affinity, Artifact, Constraint, Consul, Identity, Network, Opaque, RestartPolicy, Service, Template, Vault,
    VolumeMount, is_unset,
};
use crate::{Name, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: Name,
    pub driver: String,
    /// The driver's options, before run-time interpolation.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub config: BTreeMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub meta: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub constraints: Vec<Constraint>,
    pub resources: TaskResources,
    /// The group's policy, with the task's own settings over it.
    pub restart: RestartPolicy,
    pub logs: Logs,
    /// A name such as `SIGTERM`. Without one, the driver's default.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kill_signal: Option<String>,
    pub kill_timeout: Span,
    /// Where a dispatch's payload is written, below the task's `local` directory.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dispatch_payload_file: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub lifecycle: Option<Lifecycle>,
    /// When this task ends, the others of its group are stopped.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub leader: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub shutdown_delay: Span,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub affinities: Vec<Affinity>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub services: Vec<Service>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub templates: Vec<Template>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub volume_mounts: Vec<VolumeMount>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub vault: Option<Box<Vault>>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub consul: Option<Consul>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub identities: Vec<Identity>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub actions: Vec<Action>,
    /// The task's part in Consul Connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub csi_plugin: Option<Opaque>,
    /// Policies for an autoscaler that sizes the task's CPU and memory.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scaling: Vec<Opaque>,
}

impl Default for Task {
    fn default() -> Self {
        Self {
            name: Name::default(),
            driver: String::new(),
            config: BTreeMap::new(),
            user: None,
            env: BTreeMap::new(),
            meta: BTreeMap::new(),
            constraints: Vec::new(),
            resources: TaskResources::default(),
            restart: RestartPolicy::default(),
            logs: Logs::default(),
            kill_signal: None,
            kill_timeout: Span::seconds(5),
            dispatch_payload_file: None,
            lifecycle: None,
            leader: false,
            shutdown_delay: Span::ZERO,
            affinities: Vec::new(),
            services: Vec::new(),
            templates: Vec::new(),
            artifacts: Vec::new(),
            volume_mounts: Vec::new(),
            vault: None,
            consul: None,
            identities: Vec::new(),
            actions: Vec::new(),
            kind: None,
            csi_plugin: None,
            scaling: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskResources {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub networks: Vec<Network>,
    /// Whole cores, in place of `cpu_mhz`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cores: Option<u32>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub memory_max_mb: Option<u64>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub devices: Vec<Device>,
}

impl Default for TaskResources {
    fn default() -> Self {
        Self {
            cpu_mhz: 100,
            memory_mb: 300,
            networks: Vec::new(),
            cores: None,
            memory_max_mb: None,
            devices: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// `type`, `vendor/type` or `vendor/type/model`.
    pub name: String,
    pub count: u32,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
}

impl Default for Device {
    fn default() -> Self {
        Self { name: String::new(), count: 1, constraints: Vec::new(), affinities: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logs {
    pub max_files: u32,
    pub max_file_size_mb: u32,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disabled: bool,
}

impl Default for Logs {
    fn default() -> Self {
        Self { max_files: 10, max_file_size_mb: 10, disabled: false }
    }
}

/// When a task runs, relative to the main tasks of its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub hook: Hook,
    pub sidecar: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    #[default]
    Prestart,
    Poststart,
    Poststop,
}
