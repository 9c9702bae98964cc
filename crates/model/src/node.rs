//! The machines of the fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::Port;
use crate::pool::{default_pool, is_default_pool};
use crate::{AllocId, Index, Name, NodeId, NodeLabel, Resources, SlotKey, Stamp, Timestamp};

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub id: NodeId,
    pub name: Name,
    pub datacenter: Name,
    pub class: Name,
    #[serde(default = "default_pool", skip_serializing_if = "is_default_pool")]
    pub pool: Name,
    /// Where its tasks' ports can be reached.
    pub address: IpAddr,
    /// Its other addresses, for ports that name a `host_network`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub host_networks: BTreeMap<String, IpAddr>,
    /// The modes other than `host` that it knows, and whether each can work here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub network_modes: BTreeMap<String, DriverHealth>,
    /// Keys that start with `unique.` differ from node to node. So do such keys in `meta`.
    pub attributes: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub drivers: BTreeMap<String, DriverHealth>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub host_volumes: BTreeMap<String, HostVolume>,
    pub total: Resources,
    /// The part of `total` that is kept for the machine itself.
    pub reserved: Resources,
    pub reserved_ports: BTreeSet<u16>,
    /// The cores that tasks may reserve, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cores: Vec<u16>,
    /// How much of `total` each of those counts for.
    #[serde(default)]
    pub core_mhz: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<crate::DeviceGroup>,
    pub dynamic_ports: RangeInclusive<u16>,
    /// It keeps what it runs, and asks for no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disk_nearly_full: bool,
}

impl NodeInfo {
    /// Of the keys and values of `meta`.
    pub const MAX_META_BYTES: usize = 64 << 10;

    /// A node in `dc1`, on loopback, with no attributes, drivers or capacity.
    pub fn bare(id: NodeId, name: Name) -> Self {
        Self {
            id,
            name,
            datacenter: "dc1".into(),
            class: Name::default(),
            pool: default_pool(),
            address: Ipv4Addr::LOCALHOST.into(),
            host_networks: BTreeMap::new(),
            network_modes: BTreeMap::new(),
            attributes: BTreeMap::new(),
            meta: BTreeMap::new(),
            drivers: BTreeMap::new(),
            host_volumes: BTreeMap::new(),
            total: Resources::default(),
            reserved: Resources::default(),
            reserved_ports: BTreeSet::new(),
            cores: Vec::new(),
            core_mhz: 0,
            devices: Vec::new(),
            dynamic_ports: 20_000..=32_000,
            disk_nearly_full: false,
        }
    }

    pub fn address_of(&self, port: &Port) -> IpAddr {
        port.address_among(&self.host_networks).unwrap_or(self.address)
    }

    /// What allocations may use.
    pub fn capacity(&self) -> Resources {
        self.total - self.reserved
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverHealth {
    pub healthy: bool,
    pub description: String,
}

/// A path of the machine that its operator lets tasks mount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostVolume {
    pub path: String,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeStatus {
    Ready,
    /// Silent, with allocations whose `disconnect` block still waits for it.
    Disconnected,
    Down,
}

/// Whether a node takes work, or the gravest reason why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NodeStanding {
    Down,
    Disconnected,
    Draining,
    /// Also for strays, or a disk that is nearly full.
    Ineligible,
    Ready,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub info: Arc<NodeInfo>,
    /// The index of its latest registration. What was concluded about the node before that no longer holds.
    pub registered: Index,
    pub status: NodeStatus,
    pub status_since: Timestamp,
    pub eligible: bool,
    /// Allocations that it runs and the ledger has no record of. What they hold is unknown, so it takes no work.
    pub strays: BTreeSet<AllocId>,
    /// The drain that is under way, or else the last one.
    pub drain: Option<Drain>,
    /// The latest few, oldest first.
    pub events: Vec<NodeEvent>,
    /// Its [`slot_index`](Self::slot_index), if another node had the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_index: Option<u32>,
    pub stamp: Stamp,
}

impl Node {
    pub fn label(&self) -> NodeLabel {
        let NodeInfo { name, datacenter, address, .. } = &*self.info;
        NodeLabel {
            name: name.clone(),
            datacenter: datacenter.clone(),
            address: *address,
            host_networks: self.info.host_networks.clone(),
        }
    }

    pub fn id(&self) -> NodeId {
        self.info.id
    }

    /// The index of its slot in each group that runs on every node. No other node has it, and it never changes.
    pub fn slot_index(&self) -> u32 {
        self.moved_index.unwrap_or(self.stamp.created.0 as u32) | SlotKey::FIRST_NODE_INDEX
    }

    pub fn active_drain(&self) -> Option<&Drain> {
        self.drain.as_ref().filter(|drain| drain.end.is_none())
    }

    pub fn is_draining(&self) -> bool {
        self.active_drain().is_some()
    }

    /// Whether the cluster would give it work.
    pub fn is_available(&self) -> bool {
        self.status == NodeStatus::Ready && self.eligible && self.strays.is_empty()
    }

    /// A drain is how an operator is rid of work that a restore has made the cluster forget.
    pub fn evicted_strays(&self) -> impl Iterator<Item = AllocId> {
        let is_drained = |drain: &Drain| !matches!(drain.end, Some(DrainEnd::Canceled(_)));
        let evicts = !self.eligible && self.drain.as_ref().is_some_and(is_drained);
        self.strays.iter().copied().filter(move |_| evicts)
    }

    pub fn standing(&self) -> NodeStanding {
        match self.status {
            NodeStatus::Down => NodeStanding::Down,
            NodeStatus::Disconnected => NodeStanding::Disconnected,
            NodeStatus::Ready if self.is_draining() => NodeStanding::Draining,
            NodeStatus::Ready if self.takes_work() => NodeStanding::Ready,
            NodeStatus::Ready => NodeStanding::Ineligible,
        }
    }

    pub fn takes_work(&self) -> bool {
        self.is_available() && !self.info.disk_nearly_full
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub started_at: Timestamp,
    /// When whatever is left is stopped. A forced drain has its start here.
    pub deadline: Option<Timestamp>,
    /// The deadline has passed, and what was left has been asked to stop.
    pub expired: bool,
    /// The allocations of system jobs stay. Otherwise they go last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_system: bool,
    pub meta: BTreeMap<String, String>,
    pub end: Option<DrainEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DrainEnd {
    Completed(Timestamp),
    Canceled(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEvent {
    pub time: Timestamp,
    pub message: String,
}
