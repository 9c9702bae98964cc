//! What a template can ask of the world, and the JSON that answers each question.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    /// An object with `Items`, `Path`, `Namespace`, and the indexes and times.
    Variable { path: String, namespace: Option<String> },
    /// A list of those, without `Items`.
    Variables { prefix: String, namespace: Option<String> },
    /// A list of objects with `Name` and `Tags`.
    Services { provider: Provider, datacenter: Option<String> },
    /// A list of instances, whatever their health. Each has `ID`, `Tags` and `Status` among its fields.
    Service { provider: Provider, name: String, datacenter: Option<String> },
    /// The text of one of Consul's keys.
    Key { path: String, datacenter: Option<String> },
    /// An object of whole paths and their text.
    Keys { prefix: String, datacenter: Option<String> },
    /// A list of Consul's nodes.
    Nodes { datacenter: Option<String> },
    /// An object with `Node` and `Services`. Without a name, the agent's own node.
    Node { name: Option<String>, datacenter: Option<String> },
    /// A list of the names of Consul's datacenters.
    Datacenters,
    /// Vault's answer to a read, or to a write of `data`: an object with `Data`, `LeaseID` and so on.
    Secret { path: String, data: Option<BTreeMap<String, String>> },
    /// A list of the names below a path of Vault's.
    Secrets { path: String },
    /// The text of a file of the task's.
    File { path: String },
}

/// Whose catalogue the template asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Provider {
    Nomad,
    Consul,
}

/// It completes "waiting for".
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable { path, namespace: None } => write!(f, "variable {path}"),
            Self::Variable { path, namespace: Some(namespace) } => write!(f, "variable {path}@{namespace}"),
            Self::Variables { prefix, .. } => write!(f, "variables under {prefix:?}"),
            Self::Services { .. } => write!(f, "the list of services"),
            Self::Service { name, .. } => write!(f, "service {name}"),
            Self::Key { path, .. } => write!(f, "Consul key {path}"),
            Self::Keys { prefix, .. } => write!(f, "Consul keys under {prefix:?}"),
            Self::Nodes { .. } => write!(f, "Consul's nodes"),
            Self::Node { name, .. } => write!(f, "Consul's node {}", name.as_deref().unwrap_or("of this machine")),
            Self::Datacenters => write!(f, "Consul's datacenters"),
            Self::Secret { path, .. } => write!(f, "Vault secret {path}"),
            Self::Secrets { path } => write!(f, "Vault secrets under {path}"),
            Self::File { path } => write!(f, "file {path}"),
        }
    }
}
