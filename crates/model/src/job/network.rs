//! The ports that work asks for.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::is_unset;
use crate::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ports: Vec<Port>,
    /// `bridge`, `none` or `cni/NAME`. Without one, the host's network.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub hostname: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dns: Option<Dns>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub label: Name,
    /// `static` in a job file. Without it, the scheduler picks a number from the node's dynamic range.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub fixed: Option<u16>,
    /// The port inside the task, where it differs from the host's.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub to: Option<u16>,
    /// Without one, the node's default address.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host_network: Option<String>,
}

impl Port {
    pub(crate) fn address_among(&self, host_networks: &BTreeMap<String, IpAddr>) -> Option<IpAddr> {
        host_networks.get(self.host_network.as_ref()?).copied()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dns {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}
