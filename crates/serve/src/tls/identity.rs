//! What a certificate proves: `ROLE.REGION.drover`, or for a node `ID.node.REGION.drover`.

use std::fmt;

use anyhow::{Context, Result, bail};
use drover_model::Role;

use super::pem::Leaf;

pub(super) const SUFFIX: &str = ".drover";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    pub region: String,
}

/// The name that a server of this role has. All nodes share one.
pub fn server_name(role: Role, region: &str) -> String {
    match role {
        Role::Node(_) => format!("node.{region}{SUFFIX}"),
        service => format!("{service}.{region}{SUFFIX}"),
    }
}

impl Identity {
    fn from_name(name: &str) -> Option<Self> {
        let (role, region) = name.strip_suffix(SUFFIX)?.rsplit_once('.')?;
        let role = match role.strip_suffix(".node") {
            Some(id) => Role::Node(id.parse().ok()?),
            None => role.parse().ok().filter(|role| !matches!(role, Role::Node(_)))?,
        };
        Some(Self { role, region: region.to_owned() })
    }

    pub(super) fn of(certificate: &Leaf) -> Result<Self> {
        let mut named = certificate.names.iter().filter_map(|name| Self::from_name(name));
        let identity = named.next().context("it has no name of the form ROLE.REGION.drover")?;
        match named.next() {
            Some(other) => bail!("it is for both {identity} and {other}"),
            None => Ok(identity),
        }
    }
}

/// Its DNS name.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Role::Node(id) = self.role {
            write!(f, "{id}.")?;
        }
        f.write_str(&server_name(self.role, &self.region))
    }
}
