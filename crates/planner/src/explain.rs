//! Why a group found no node, in figures.

use std::hash::{Hash, Hasher};

use drover_model::{Incarnation, NodeInfo, Resources, Unplaced, abridged};
use xxhash_rust::xxh3::Xxh3Default;

use crate::placer::Placer;

impl Placer<'_, '_> {
    /// `reuses` is the most that any of the `count` allocations would get back from a predecessor.
    pub fn explain(&self, job: Option<Incarnation>, count: u32, reuses: Option<Resources>) -> Unplaced {
        let need = self.ask.resources;
        let is_kept_apart = self.exclusion.is_some() || !self.balance.quotas.is_empty();
        let mut unplaced = Unplaced {
            group: self.group.name.clone(),
            count,
            need,
            wakes_on: need - reuses.unwrap_or_default(),
            // What fits then depends on the job's own allocations, so it says nothing about another job.
            shape: self.shape(job.filter(|_| reuses.is_some() || is_kept_apart), self.reach),
            preempts: self.reach.is_some(),
            ..self.pool.account.clone()
        };
        unplaced.common_shape = Some(self.shape(None, None)).filter(|&common| common != unplaced.shape);
        for &at in &self.pool.members {
            let (node, site) = (&self.fleet.nodes[at], &self.sites[at]);
            if let Some(rule) = self.excluded_by(at) {
                count_filtered(&mut unplaced, node, rule);
                continue;
            }
            unplaced.largest = unplaced.largest.most(site.capacity);
            unplaced.most_free = unplaced.most_free.most(site.free());
            if let Some(lack) = site.lack(node, &self.ask) {
                *unplaced.exhausted.entry(lack).or_default() += 1;
                if !node.class.is_empty() {
                    *unplaced.exhausted_by_class.entry(node.class.clone()).or_default() += 1;
                }
            }
        }
        unplaced
    }

    pub fn shape(&self, only_for: Option<Incarnation>, reach: Option<u8>) -> u64 {
        let mut hasher = Xxh3Default::new();
        let ports: Vec<_> = self.ask.ports.iter().map(|port| port.fixed).collect();
        (self.pool.key, self.ask.resources, ports, only_for.map(|job| (job, &self.group.name))).hash(&mut hasher);
        if self.ask.hardware.is_some() {
            let counts = self.group.tasks.iter().flat_map(|task| &task.resources.devices).map(|device| device.count);
            (self.group.cores(), counts.collect::<Vec<_>>()).hash(&mut hasher);
        }
        reach.into_iter().for_each(|reach| reach.hash(&mut hasher));
        hasher.finish()
    }
}

pub(crate) fn count_filtered(unplaced: &mut Unplaced, node: &NodeInfo, rule: String) {
    /// Every blocked evaluation keeps it, for each group.
    const MAX_RULE_BYTES: usize = 512;
    *unplaced.filtered.entry(abridged(rule, MAX_RULE_BYTES)).or_default() += 1;
    if !node.class.is_empty() {
        *unplaced.filtered_by_class.entry(node.class.clone()).or_default() += 1;
    }
}
