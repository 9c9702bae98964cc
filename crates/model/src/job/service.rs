//! What work announces to others, and how its health is probed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Identity, Opaque};
use crate::Span;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub provider: Provider,
    /// A port's label, or a number.
    pub port: Option<String>,
    pub address: Option<String>,
    pub address_mode: AddressMode,
    pub task: Option<String>,
    pub tags: Vec<String>,
    pub canary_tags: Vec<String>,
    pub enable_tag_override: bool,
    pub meta: BTreeMap<String, String>,
    pub canary_meta: BTreeMap<String, String>,
    pub tagged_addresses: BTreeMap<String, String>,
    pub on_update: OnUpdate,
    pub checks: Vec<ServiceCheck>,
    /// For the checks that have none of their own.
    pub check_restart: Option<CheckRestart>,
    pub identity: Option<Identity>,
    pub connect: Option<Opaque>,
}

impl Service {
    pub const NAME_RULE: &str = "fit for DNS: at most 63 letters, digits and inner dashes";

    pub fn is_fit_name(name: &str) -> bool {
        (1..=63).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && name.trim_matches('-') == name
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provider {
    #[default]
    Consul,
    Nomad,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressMode {
    #[default]
    Auto,
    Host,
    Driver,
    Alloc,
}

/// What a failing check means to a deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnUpdate {
    #[default]
    RequireHealthy,
    IgnoreWarnings,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceCheck {
    pub name: String,
    pub kind: CheckKind,
    pub interval: Span,
    pub timeout: Span,
    /// Without one, the service's. So too for `task` and `on_update`.
    pub port: Option<String>,
    pub address_mode: Option<AddressMode>,
    pub task: Option<String>,
    pub on_update: Option<OnUpdate>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub protocol: Option<String>,
    pub method: Option<String>,
    pub path: Option<String>,
    pub header: BTreeMap<String, Vec<String>>,
    pub body: Option<String>,
    pub expose: bool,
    pub tls_server_name: Option<String>,
    pub tls_skip_verify: bool,
    pub grpc_service: Option<String>,
    pub grpc_use_tls: bool,
    pub initial_status: Option<String>,
    pub success_before_passing: u32,
    pub failures_before_critical: u32,
    pub check_restart: Option<CheckRestart>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckKind {
    #[default]
    Tcp,
    Http,
    Grpc,
    Script,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRestart {
    /// Failures in a row before the task is restarted. Zero means never.
    pub limit: u32,
    pub grace: Span,
    pub ignore_warnings: bool,
}

impl Default for CheckRestart {
    fn default() -> Self {
        Self { limit: 0, grace: Span::seconds(1), ignore_warnings: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consul {
    pub namespace: Option<String>,
}
