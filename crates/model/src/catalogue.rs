//! The services that allocations offer, and how their checks stand.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::job::OnUpdate;
use crate::{AllocId, Allocation, Index, JobKey, Name, NodeId, NodeLabel, SpecId, Timestamp};

/// All that one allocation offers now. A service is left out while its task, or its group, is not serving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    /// Whose services these are. After an update in place it lags behind the allocation's, until the node has heard.
    pub spec: SpecId,
    pub instances: Vec<ServiceInstance>,
}

/// One `service` block of one allocation, with every reference filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceInstance {
    /// Unique in the cluster. It stays the same while the service keeps its name and its port's label.
    pub id: String,
    pub name: Name,
    /// `None` for a service of the group.
    pub task: Option<Name>,
    pub registry: Registry,
    /// An IP address, unless the job gave a host name.
    pub address: String,
    /// Zero if it has none.
    pub port: u16,
    pub tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub checks: Vec<CheckResult>,
}

/// Where others look an instance up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Registry {
    Catalogue,
    Consul,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub on_update: OnUpdate,
    pub status: CheckStatus,
    /// When it took on this status, by the node's clock.
    pub since: Timestamp,
    /// What was found then, such as `GET /health answered 500`. At most [`CheckResult::MAX_OUTPUT_BYTES`].
    pub output: String,
    /// Of that answer, for an HTTP check.
    pub http_status: Option<u16>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckStatus {
    Passing,
    Warning,
    /// Nothing is known yet.
    Pending,
    Critical,
}

/// An instance as the catalogue has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub service: ServiceInstance,
    pub job: JobKey,
    pub alloc: AllocId,
    pub node: NodeId,
    pub node_name: Name,
    pub node_address: IpAddr,
    pub datacenter: Name,
    /// The indexes of its allocation.
    pub created: Index,
    pub modified: Index,
}

/// All the instances of one name, in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceSummary {
    pub namespace: Name,
    pub name: Name,
    pub tags: BTreeSet<String>,
    pub instances: u64,
    pub healthy: u64,
}

impl ServiceInstance {
    /// That of its worst check.
    pub fn status(&self) -> CheckStatus {
        self.checks.iter().map(|check| check.status).max().unwrap_or(CheckStatus::Passing)
    }

    /// Whether callers should be sent to it.
    pub fn is_healthy(&self) -> bool {
        self.status() <= CheckStatus::Warning
    }
}

impl Listing {
    pub fn new(service: &ServiceInstance, alloc: &Allocation, job: &JobKey, node: &NodeLabel) -> Self {
        Self {
            service: service.clone(),
            job: job.clone(),
            alloc: alloc.id,
            node: alloc.node,
            node_name: node.name.clone(),
            node_address: node.address,
            datacenter: node.datacenter.clone(),
            created: alloc.stamp.created,
            modified: alloc.stamp.modified,
        }
    }
}

impl CheckResult {
    pub const MAX_OUTPUT_BYTES: usize = 256;

    /// Whether an update may take the allocation for healthy, as far as this check goes.
    pub fn allows_update(&self) -> bool {
        match self.on_update {
            OnUpdate::RequireHealthy => self.status == CheckStatus::Passing,
            OnUpdate::IgnoreWarnings => self.status <= CheckStatus::Warning,
            OnUpdate::Ignore => true,
        }
    }
}

/// Keeps `count` of the listings, by rendezvous hashing: one key keeps its choice as other instances come and go, and
/// many keys spread evenly.
pub fn choose(listings: &mut Vec<Listing>, count: usize, key: &str) {
    let seed = xxh3_64(key.as_bytes());
    listings.sort_by_cached_key(|listing| Reverse(xxh3_64_with_seed(listing.service.id.as_bytes(), seed)));
    listings.truncate(count);
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "check \"{}\" {}", self.name, self.output)
    }
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Passing => "passing",
            Self::Warning => "warning",
            Self::Pending => "pending",
            Self::Critical => "critical",
        })
    }
}
