//! Resources together with what comes only whole: cores and devices.

use std::collections::BTreeMap;

use drover_model::job::Group;
use drover_model::{DeviceGroup, Dimension, NodeInfo, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// In an ask, without the CPU of its cores, which depends on the node.
    pub resources: Resources,
    pub cores: u64,
    /// In an ask by the name that jobs give, and on a node by its whole name.
    pub devices: BTreeMap<String, u64>,
}

impl Amount {
    pub(super) fn asked_by(group: &Group) -> Self {
        let mut amount = Self { resources: group.resources(), cores: group.cores(), ..Self::default() };
        for device in group.tasks.iter().flat_map(|task| &task.resources.devices) {
            *amount.devices.entry(device.name.clone()).or_default() += u64::from(device.count);
        }
        amount
    }

    pub(super) fn offered_by(node: &NodeInfo) -> Self {
        let devices = node.devices.iter().map(|group| (group.name.to_string(), group.ids.len() as u64)).collect();
        Self { resources: node.capacity(), cores: node.cores.len() as u64, devices }
    }

    pub(super) fn add(&mut self, each: &Self, times: u64) {
        self.resources = self.resources + each.resources.times(times);
        self.merge_whole(each, |sum, more| sum.saturating_add(more.saturating_mul(times)));
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.resources = self.resources.most(other.resources);
        self.merge_whole(other, u64::max);
    }

    fn merge_whole(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        self.cores = combine(self.cores, other.cores);
        for (name, &count) in &other.devices {
            let own = self.devices.entry(name.clone()).or_default();
            *own = combine(*own, count);
        }
    }

    /// For each thing that this asks for: how much, and how much `node` has.
    pub(super) fn against<'a>(&'a self, node: &'a Self) -> impl Iterator<Item = (u64, u64)> + 'a {
        let divisible = Dimension::ALL.map(|it| (self.resources.get(it), node.resources.get(it)));
        let devices = self.devices.iter().map(move |(asked, &count)| {
            let is_meant = |name: &str| DeviceGroup { name: name.into(), ..DeviceGroup::default() }.is_called(asked);
            (count, node.devices.iter().filter(|(name, _)| is_meant(name)).map(|(_, has)| has).sum::<u64>())
        });
        divisible.into_iter().chain([(self.cores, node.cores)]).chain(devices).filter(|&(need, _)| need > 0)
    }
}
