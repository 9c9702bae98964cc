//! The work that waits for room, by the kinds of node that could take it.
//!
//! A new node is taken to be like one that is registered, but empty and under another name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_model::job::{Constraint, Group, Operator};
use drover_model::{
    Dimension, Excerpt, Exclusion, Job, JobKey, Name, Node, NodeInfo, Resources, Rules, WaitingLine, constraints,
    missing_driver, missing_network, missing_volume,
};

#[derive(Debug, Default)]
pub struct Demand {
    pub all: Asks,
    pub classes: Vec<ClassDemand>,
    pub unserved: Vec<Unserved>,
    pub omitted: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asks {
    pub allocations: u64,
    pub total: Resources,
    pub largest: Resources,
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
    pub node_capacity: Resources,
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
    fn add(&mut self, line: &WaitingLine) {
        self.allocations += line.allocations;
        self.total = self.total + line.unplaced.need.times(line.allocations);
        self.largest = self.largest.most(line.unplaced.need);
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
            demand.all.add(line);
            let spec = excerpt.referenced.specs.get(&line.spec).map(|spec| &*spec.job);
            // Without its group, the job has changed since it was planned, and is about to be planned again.
            let Some((spec, group)) = spec.and_then(|spec| Some((spec, spec.group(&line.unplaced.group)?))) else {
                continue;
            };
            let work = Work { line, spec, group, rules: Rules::new(spec, group) };
            let is_tied = work.tie().is_some();
            let suited =
                classes.iter_mut().filter(|(_, nodes)| !is_tied && nodes.iter().any(|it| work.suits(&it.info)));
            let mut suited = Vec::from_iter(suited.map(|(class, _)| class));
            let is_exclusive = suited.len() == 1;
            suited.iter_mut().for_each(|class| class.add(&work, is_exclusive));
            if suited.is_empty() {
                demand.unserved.push(work.unserved(excerpt));
            }
        }
        demand.classes = classes.into_iter().map(|(class, _)| class).filter(|it| it.asks.allocations > 0).collect();
        demand.classes.sort_by_key(|class| Reverse(class.asks.allocations));
        demand
    }
}

impl NodeKind {
    fn of(node: &NodeInfo) -> Self {
        let pool = node.lookup("node.pool").unwrap_or_default().into_owned();
        Self { pool, class: node.class.clone(), datacenter: node.datacenter.clone() }
    }
}

impl ClassDemand {
    fn new(kind: NodeKind, nodes: &[&Node]) -> Self {
        let ready_nodes = nodes.iter().filter(|node| node.takes_work()).count() as u32;
        let node_capacity = nodes.iter().map(|node| node.info.capacity()).fold(Resources::default(), Resources::most);
        Self { kind, ready_nodes, node_capacity, ..Self::default() }
    }

    fn add(&mut self, work: &Work, is_exclusive: bool) {
        self.asks.add(work.line);
        self.exclusive += if is_exclusive { work.line.allocations } else { 0 };
        let (total, each) = (self.asks.total, self.node_capacity);
        let by_volume = Dimension::ALL.into_iter().map(|it| total.get(it).div_ceil(each.get(it).max(1)));
        self.min_new_nodes = by_volume.fold(self.min_new_nodes.max(work.fewest_nodes(each)), u64::max);
    }
}

struct Work<'a> {
    line: &'a WaitingLine,
    spec: &'a Job,
    group: &'a Group,
    rules: Rules<'a>,
}

impl Work<'_> {
    fn suits(&self, node: &NodeInfo) -> bool {
        node.capacity().covers(self.line.unplaced.need) && self.objection(node).is_none()
    }

    /// What but its size would keep the work off the node, even if that were empty.
    fn objection(&self, node: &NodeInfo) -> Option<String> {
        if !self.rules.covers_datacenter(&node.datacenter) {
            return Some(format!("datacenters = {:?}", self.spec.datacenters));
        }
        let reserved = self.static_ports().find(|port| node.reserved_ports.contains(port));
        (self.rules.unmet(node).map(ToString::to_string))
            .or_else(|| missing_driver(self.group, node).map(|driver| format!("missing driver {driver}")))
            .or_else(|| {
                missing_volume(self.group, node).map(|volume| format!("missing host volume {:?}", volume.source))
            })
            .or_else(|| missing_network(self.group, node))
            .or_else(|| reserved.map(|port| format!("reserved port {port}")))
    }

    /// Why only nodes that already exist can take it, if that is so.
    fn tie(&self) -> Option<String> {
        if self.spec.kind.is_per_node() {
            return Some(format!("a {} job waits for room on the nodes that it already has", self.spec.kind.name()));
        }
        let is_unique =
            |side: &str| ["${node.unique.", "${attr.unique.", "${meta.unique."].iter().any(|it| side.starts_with(it));
        let pin = self.equalities().find(|rule| is_unique(&rule.attribute) || is_unique(&rule.value));
        pin.map(|rule| format!("{rule} ties it to one node"))
    }

    fn equalities(&self) -> impl Iterator<Item = &Constraint> {
        constraints(self.spec, self.group).filter(|rule| rule.operator == Operator::Equal)
    }

    fn static_ports(&self) -> impl Iterator<Item = u16> {
        self.group.ports().filter_map(|ask| ask.port.fixed)
    }

    fn fewest_nodes(&self, capacity: Resources) -> u64 {
        let fit = capacity.how_many(self.line.unplaced.need);
        let allowed = match Exclusion::of(self.spec, self.group) {
            _ if self.static_ports().next().is_some() => 1,
            Some(_) => self.line.jobs,
            None => u64::MAX,
        };
        self.line.allocations.div_ceil(fit.min(allowed).max(1))
    }

    fn unserved(&self, excerpt: &Excerpt) -> Unserved {
        let mut asks = Asks::default();
        asks.add(self.line);
        let class = self.equalities().find(|rule| rule.attribute == "${node.class}");
        Unserved {
            reason: self.tie().unwrap_or_else(|| self.why_unsuited(excerpt)),
            asks,
            jobs: self.line.jobs,
            job: self.line.job.clone(),
            group: self.group.name.clone(),
            pool: self.spec.node_pool.clone().unwrap_or_else(|| "default".to_owned()),
            class: class.map(|rule| rule.value.clone()).unwrap_or_default(),
            datacenters: self.spec.datacenters.clone(),
        }
    }

    fn why_unsuited(&self, excerpt: &Excerpt) -> String {
        let (mut objections, mut largest) = (BTreeMap::<String, usize>::new(), None::<Resources>);
        for node in &excerpt.nodes {
            match self.objection(&node.info) {
                Some(objection) => *objections.entry(objection).or_default() += 1,
                None => largest = Some(node.info.capacity().most(largest.unwrap_or_default())),
            }
        }
        let need = self.line.unplaced.need;
        match largest.map(|largest| (largest, largest.short_of(need))) {
            Some((largest, Some(it))) => {
                let (unit, name) = (it.unit(), it.name());
                format!("needs {} {unit} of {name}; the largest node has {} {unit}", need.get(it), largest.get(it))
            }
            Some((_, None)) => "no one node has enough of every resource".to_owned(),
            None if objections.is_empty() => "no node is registered".to_owned(),
            None => format!("every node is ruled out by {}", Vec::from_iter(objections.into_keys()).join(", or by ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::{Backlog, Spec, SpecId, Unplaced};

    use super::*;
    use crate::sample;

    /// How many allocations, their memory, and the two sides of a constraint.
    type Line = (u64, u64, Option<(&'static str, &'static str)>);

    /// On a node of class `small` with 1000 MiB, and one of class `big` with 8000.
    fn demand(lines: &[Line]) -> Demand {
        let memory = |memory_mb| Resources { memory_mb, ..Resources::default() };
        let (mut excerpt, mut backlog) = (Excerpt::default(), Backlog::default());
        for (class, size) in [("small", 1000), ("big", 8000)] {
            let mut node = sample::node(size as u32, class);
            node.info = Arc::new(NodeInfo { class: class.into(), total: memory(size), ..NodeInfo::clone(&node.info) });
            excerpt.nodes.push(Arc::new(node));
        }
        for (n, &(allocations, size, rule)) in lines.iter().enumerate() {
            let rule = rule.map(|(left, right)| Constraint {
                attribute: left.into(),
                value: right.into(),
                ..Default::default()
            });
            let (spec, job) = (SpecId(n as u64), Job { constraints: Vec::from_iter(rule), ..sample::job(1) });
            let unplaced = Unplaced { group: "g".into(), need: memory(size), ..Unplaced::default() };
            backlog.lines.push(WaitingLine { allocations, jobs: 1, job: job.key(), spec, unplaced });
            excerpt.referenced.specs.insert(spec, Arc::new(Spec { id: spec, job: Arc::new(job) }));
        }
        Demand::of(&Excerpt { backlog: Some(Box::new(backlog)), ..excerpt })
    }

    #[test]
    fn work_counts_for_each_class_that_could_take_it() {
        let demand = demand(&[(10, 600, None), (3, 5000, None)]);
        let figures =
            |it: &ClassDemand| (it.asks.allocations, it.exclusive, it.asks.largest.memory_mb, it.min_new_nodes);
        assert_eq!(Vec::from_iter(demand.classes.iter().map(figures)), [(13, 3, 5000, 3), (10, 0, 600, 10)]);
        assert_eq!((demand.all.allocations, demand.all.total.memory_mb), (13, 21_000));
        assert!(demand.classes[0].kind.class == "big" && demand.unserved.is_empty());
    }

    #[test]
    fn work_that_more_of_the_same_would_not_help_is_set_apart() {
        let (pinned, gpu) = (Some(("${node.unique.name}", "big")), Some(("${node.class}", "gpu")));
        let demand = demand(&[(1, 9000, None), (1, 100, pinned), (1, 100, gpu)]);
        assert_eq!(
            Vec::from_iter(demand.unserved.iter().map(|it| (&*it.reason, &*it.class))),
            [
                ("needs 9000 MiB of memory; the largest node has 8000 MiB", ""),
                ("${node.unique.name} = big ties it to one node", ""),
                ("every node is ruled out by ${node.class} = gpu", "gpu"),
            ]
        );
        assert!(demand.classes.is_empty());
    }
}
