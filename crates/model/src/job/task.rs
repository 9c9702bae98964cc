//! One process, and what it needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Constraint, Network, RestartPolicy};
use crate::{Name, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: Name,
    pub driver: String,
    /// The driver's options, before run-time interpolation.
    pub config: BTreeMap<String, serde_json::Value>,
    pub user: Option<String>,
    pub env: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub constraints: Vec<Constraint>,
    pub resources: TaskResources,
    /// The group's policy, with the task's own settings over it.
    pub restart: RestartPolicy,
    pub logs: Logs,
    /// A name such as `SIGTERM`. Without one, the driver's default.
    pub kill_signal: Option<String>,
    pub kill_timeout: Span,
    /// Where a dispatch's payload is written, below the task's `local` directory.
    pub dispatch_payload_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskResources {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub networks: Vec<Network>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logs {
    pub max_files: u32,
    pub max_file_size_mb: u32,
    pub disabled: bool,
}
