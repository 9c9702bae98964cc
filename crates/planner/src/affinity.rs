//! How much a group likes each node. It is worked out once for each set of affinities, and kept with the fleet.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use drover_model::job::{Affinity, Group};
use drover_model::{Check, Job, NodeInfo};
use xxhash_rust::xxh3::Xxh3Default;

const MAX_KEPT: usize = 256;

/// For each node of the fleet, from -1 to 1: the weight of the affinities that it meets, as a share of them all.
pub(crate) type Liking = Arc<[f32]>;

#[derive(Default)]
pub(crate) struct Likings(BTreeMap<u64, Liking>);

impl Likings {
    /// `None` if the group has no affinities.
    pub fn of(&mut self, nodes: &[Arc<NodeInfo>], job: &Job, group: &Group) -> Option<Liking> {
        let of_tasks = group.tasks.iter().flat_map(|task| &task.affinities);
        let affinities: Vec<_> = job.affinities.iter().chain(&group.affinities).chain(of_tasks).collect();
        if affinities.is_empty() {
            return None;
        }
        let mut hasher = Xxh3Default::new();
        affinities.iter().for_each(|affinity| (&affinity.rule, affinity.weight).hash(&mut hasher));
        let key = hasher.finish();
        if self.0.len() >= MAX_KEPT && !self.0.contains_key(&key) {
            self.0.clear();
        }
        Some(self.0.entry(key).or_insert_with(|| judge(nodes, &affinities)).clone())
    }
}

fn judge(nodes: &[Arc<NodeInfo>], affinities: &[&Affinity]) -> Liking {
    let compile = |affinity: &&Affinity| Some((Check::compile(&affinity.rule).ok()?, f32::from(affinity.weight)));
    let checks: Vec<_> = affinities.iter().filter_map(compile).collect();
    let total = checks.iter().map(|(_, weight)| weight.abs()).sum::<f32>().max(1.0);
    let met = |node| checks.iter().filter(|(check, _)| check.holds(node)).map(|(_, weight)| weight).sum::<f32>();
    nodes.iter().map(|node| met(node) / total).collect()
}
