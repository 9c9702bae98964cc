//! The work that waits for room, by the kinds of node that could take it.
//!
//! A new node is taken to be like one that is registered, but empty and under another name.

mod amount;
#[cfg(test)]
mod tests;
mod work;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_model::{Excerpt, JobKey, Name, Node, NodeInfo};

pub use self::amount::Amount;
use self::work::Work;

#[derive(Debug, Default)]
pub struct Demand {
    pub all: Asks,
    pub classes: Vec<ClassDemand>,
    pub unserved: Vec<Unserved>,
    pub omitted: u64,
}

#[derive(Debug, Default)]
pub struct Asks {
    pub allocations: u64,
    pub total: Amount,
    pub largest: Amount,
}

/// What an autoscaler adds more of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeKind {
    pub pool: String,
    pub class: Name,
    pub datacenter: Name,
}

#[derive(Debug, Default)]
pub struct ClassDemand {
    pub kind: NodeKind,
    pub asks: Asks,
    /// The allocations that no other kind of node could take.
    pub exclusive: u64,
    pub ready_nodes: u32,
    pub node_capacity: Amount,
    pub min_new_nodes: u64,
}

#[derive(Debug)]
pub struct Unserved {
    pub reason: String,
    pub asks: Asks,
    pub jobs: u64,
    pub job: JobKey,
    pub group: Name,
    pub pool: String,
    /// The class that a constraint names, if any.
    pub class: String,
    pub datacenters: Vec<String>,
}

impl Asks {
    fn add(&mut self, work: &Work) {
        self.allocations += work.line.allocations;
        self.total.add(&work.each, work.line.allocations);
        self.largest.raise_to(&work.each);
    }
}

impl Demand {
    pub fn of(excerpt: &Excerpt) -> Self {
        let Some(backlog) = &excerpt.backlog else { return Self::default() };
        let mut demand = Self { omitted: backlog.omitted.values().sum(), ..Self::default() };
        let mut kinds = BTreeMap::<NodeKind, Vec<&Node>>::new();
        excerpt.nodes.iter().for_each(|node| kinds.entry(NodeKind::of(&node.info)).or_default().push(node));
        let mut classes =
            Vec::from_iter(kinds.into_iter().map(|(kind, nodes)| (ClassDemand::new(kind, &nodes), nodes)));
        for line in &backlog.lines {
            // Without its group, the job has changed since it was planned, and is about to be planned again.
            let Some(work) = excerpt.referenced.specs.get(&line.spec).and_then(|spec| Work::new(line, &spec.job))
            else {
                demand.omitted += line.allocations;
                continue;
            };
            demand.all.add(&work);
            let is_tied = work.tie().is_some();
            let suited =
                classes.iter_mut().filter(|(_, nodes)| !is_tied && nodes.iter().any(|it| work.suits(&it.info)));
            let mut suited = Vec::from_iter(suited.map(|(class, _)| class));
            let is_exclusive = suited.len() == 1;
            suited.iter_mut().for_each(|class| class.add(&work, is_exclusive));
            if suited.is_empty() {
                demand.unserved.push(work.unserved(excerpt.nodes.iter().map(|node| &**node)));
            }
        }
        demand.classes = classes.into_iter().map(|(class, _)| class).filter(|it| it.asks.allocations > 0).collect();
        demand.classes.sort_by_key(|class| Reverse(class.asks.allocations));
        demand
    }
}

impl NodeKind {
    fn of(node: &NodeInfo) -> Self {
        Self { pool: node.pool.to_string(), class: node.class.clone(), datacenter: node.datacenter.clone() }
    }
}

impl ClassDemand {
    fn new(kind: NodeKind, nodes: &[&Node]) -> Self {
        let ready_nodes = nodes.iter().filter(|node| node.takes_work()).count() as u32;
        let mut class = Self { kind, ready_nodes, ..Self::default() };
        nodes.iter().for_each(|node| class.node_capacity.raise_to(&Amount::offered_by(&node.info)));
        class
    }

    fn add(&mut self, work: &Work, is_exclusive: bool) {
        self.asks.add(work);
        self.exclusive += if is_exclusive { work.line.allocations } else { 0 };
        let node = &self.node_capacity;
        let per_node = work.each.against(node).map(|(need, has)| has / need).fold(work.most_per_node(), u64::min);
        let for_this = work.line.allocations.div_ceil(per_node.max(1));
        let for_all = self.asks.total.against(node).map(|(need, has)| need.div_ceil(has.max(1)));
        self.min_new_nodes = for_all.fold(self.min_new_nodes.max(for_this), u64::max);
    }
}
