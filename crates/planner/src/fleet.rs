//! The available nodes, and which of them each shape of work may use.
//!
//! Constraints are judged once for each shape, and again only when some node's record changes. A stream of similar
//! jobs therefore costs no constraint checks at all.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use drover_ledger::Ledger;
use drover_model::job::{Device, Group, Volume};
use drover_model::{
    Cursor, Job, Name, NodeId, NodeInfo, Query, Rules, Unplaced, constraints, missing_driver, missing_network,
    missing_volume, network_needs,
};
use xxhash_rust::xxh3::Xxh3Default;

use crate::affinity::Likings;
use crate::explain::count_filtered;

const MAX_POOLS: usize = 1024;
/// Blocked work names the nodes that it is allowed on, if there are no more than this.
pub(crate) const FEW_NODES: usize = 64;

/// A node's position in [`Fleet::nodes`].
pub(crate) type Position = usize;

#[derive(Default)]
pub(crate) struct Fleet {
    as_of: Cursor,
    /// By ID.
    pub nodes: Vec<Arc<NodeInfo>>,
    pools: BTreeMap<u64, Arc<Pool>>,
    pub likings: Likings,
}

/// The nodes that one set of datacenters, constraints, drivers and volumes allows.
pub(crate) struct Pool {
    /// A hash of that set.
    pub key: u64,
    /// In order.
    pub members: Vec<Position>,
    /// Says how many nodes there were, and what ruled out the others.
    pub account: Unplaced,
}

impl Fleet {
    pub fn refresh(&mut self, view: &Ledger) {
        let as_of = Cursor { index: view.changed_at(&Query::Nodes { prefix: Name::default() }), ..view.cursor() };
        if as_of != self.as_of {
            let nodes = view.nodes().filter(|node| node.is_available()).map(|node| node.info.clone()).collect();
            *self = Self { as_of, nodes, ..Self::default() };
        }
    }

    pub fn position(&self, node: NodeId) -> Option<Position> {
        self.nodes.binary_search_by_key(&node, |info| info.id).ok()
    }

    pub fn pool(&mut self, job: &Job, group: &Group) -> Arc<Pool> {
        let mut hasher = Xxh3Default::new();
        network_needs(group).for_each(|need| need.hash(&mut hasher));
        let drivers: Vec<_> = group.tasks.iter().map(|task| &task.driver).collect();
        (job.pool(), &job.datacenters, constraints(job, group).collect::<Vec<_>>(), drivers).hash(&mut hasher);
        group.volumes.iter().for_each(|volume| (&volume.source, volume.read_only).hash(&mut hasher));
        let devices = group.tasks.iter().flat_map(|task| &task.resources.devices);
        devices.for_each(|device| (&device.name, &device.constraints).hash(&mut hasher));
        let key = hasher.finish();
        if self.pools.len() >= MAX_POOLS && !self.pools.contains_key(&key) {
            self.pools.clear();
        }
        self.pools.entry(key).or_insert_with(|| Arc::new(judge(key, &self.nodes, job, group))).clone()
    }
}

fn judge(key: u64, nodes: &[Arc<NodeInfo>], job: &Job, group: &Group) -> Pool {
    let rules = Rules::new(job, group);
    let mut pool = Pool { key, members: Vec::new(), account: Unplaced::default() };
    for (position, node) in nodes.iter().enumerate().filter(|(_, node)| rules.covers_datacenter(&node.datacenter)) {
        *pool.account.available.entry(node.datacenter.clone()).or_default() += 1;
        if !node.is_in_pool(job.pool()) {
            count_filtered(&mut pool.account, node, format!("node_pool {:?}", job.pool()));
            continue;
        }
        if node.disk_nearly_full {
            count_filtered(&mut pool.account, node, "a nearly full disk".into());
            continue;
        }
        let missing = missing_driver(group, node).map(|driver| format!("missing driver {driver}"));
        let missing = missing.or_else(|| missing_volume(group, node).map(|volume| volume_rule(volume, node)));
        let missing = missing.or_else(|| missing_network(group, node));
        let missing = missing.or_else(|| rules.missing_device(node).map(device_rule));
        match missing.or_else(|| rules.unmet(node).map(ToString::to_string)) {
            Some(rule) => count_filtered(&mut pool.account, node, rule),
            None => pool.members.push(position),
        }
    }
    let members = pool.members.iter().map(|&at| nodes[at].id);
    pool.account.only_on = (members.len() <= FEW_NODES && members.len() < nodes.len()).then(|| members.collect());
    pool
}

fn device_rule(Device { name, constraints, .. }: &Device) -> String {
    let rules = Vec::from_iter(constraints.iter().map(ToString::to_string)).join(" and ");
    format!("missing device {name:?}{}{rules}", if rules.is_empty() { "" } else { " with " })
}

fn volume_rule(Volume { source, .. }: &Volume, node: &NodeInfo) -> String {
    let fault = if node.host_volumes.contains_key(source) { "read-only" } else { "missing" };
    format!("{fault} host volume {source:?}")
}
