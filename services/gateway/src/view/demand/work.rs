//! One line of the backlog, and which nodes would do for it if they were empty.

use std::collections::BTreeSet;

use drover_model::job::{Constraint, Group, Operator};
use drover_model::{
    Exclusion, Job, Lack, Node, NodeInfo, Resources, Rules, WaitingLine, Wants, constraints, missing_driver,
    missing_network, missing_volume,
};

use super::{Amount, Asks, Unserved};

pub(super) struct Work<'a> {
    pub line: &'a WaitingLine,
    pub each: Amount,
    spec: &'a Job,
    group: &'a Group,
    rules: Rules<'a>,
    wants: Option<Wants<'a>>,
}

impl<'a> Work<'a> {
    pub fn new(line: &'a WaitingLine, spec: &'a Job) -> Option<Self> {
        let group = spec.group(&line.unplaced.group)?;
        let (each, rules, wants) = (Amount::asked_by(group), Rules::new(spec, group), Wants::of(group));
        Some(Self { line, each, spec, group, rules, wants })
    }

    pub fn suits(&self, node: &NodeInfo) -> bool {
        node.capacity().covers(self.group.resources_on(node))
            && self.objection(node).is_none()
            && self.lack_of_hardware(node).is_none()
    }

    fn lack_of_hardware(&self, node: &NodeInfo) -> Option<Lack> {
        self.wants.as_ref()?.pick(node, &|_| false).err()
    }

    /// What but its size would keep the work off the node, even if that were empty.
    fn objection(&self, node: &NodeInfo) -> Option<String> {
        if !node.is_in_pool(self.spec.pool()) {
            return Some(format!("node_pool {:?}", self.spec.pool()));
        } else if !self.rules.covers_datacenter(&node.datacenter) {
            return Some(format!("datacenters = {:?}", self.spec.datacenters));
        }
        let reserved = self.static_ports().find(|port| node.reserved_ports.contains(port));
        (self.rules.unmet(node).map(ToString::to_string))
            .or_else(|| missing_driver(self.group, node).map(|driver| format!("missing driver {driver}")))
            .or_else(|| {
                missing_volume(self.group, node).map(|volume| format!("missing host volume {:?}", volume.source))
            })
            .or_else(|| missing_network(self.group, node))
            .or_else(|| self.wants.as_ref()?.missing_device(node).map(|it| format!("missing device {:?}", it.name)))
            .or_else(|| reserved.map(|port| format!("reserved port {port}")))
    }

    /// Why only nodes that already exist can take it, if that is so.
    pub fn tie(&self) -> Option<String> {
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

    /// How many of the allocations one node could take, whatever its size.
    pub fn most_per_node(&self) -> u64 {
        match Exclusion::of(self.spec, self.group) {
            _ if self.static_ports().next().is_some() => 1,
            Some(_) => self.line.jobs,
            None => u64::MAX,
        }
    }

    pub fn unserved<'n>(&self, nodes: impl Iterator<Item = &'n Node>) -> Unserved {
        let mut asks = Asks::default();
        asks.add(self);
        let class = self.equalities().find(|rule| rule.attribute == "${node.class}");
        Unserved {
            reason: self.tie().unwrap_or_else(|| self.why_unsuited(nodes)),
            asks,
            jobs: self.line.jobs,
            job: self.line.job.clone(),
            group: self.group.name.clone(),
            pool: self.spec.pool().to_owned(),
            class: class.map(|rule| rule.value.clone()).unwrap_or_default(),
            datacenters: self.spec.datacenters.clone(),
        }
    }

    fn why_unsuited<'n>(&self, nodes: impl Iterator<Item = &'n Node>) -> String {
        let (mut objections, mut allowed) = (BTreeSet::new(), Vec::new());
        for node in nodes {
            match self.objection(&node.info) {
                Some(objection) => _ = objections.insert(objection),
                None => allowed.push(&*node.info),
            }
        }
        if allowed.is_empty() && objections.is_empty() {
            return "no node is registered".to_owned();
        } else if allowed.is_empty() {
            return format!("every node is ruled out by {}", Vec::from_iter(objections).join(", or by "));
        }
        let largest = allowed.iter().map(|node| node.capacity()).fold(Resources::default(), Resources::most);
        if let Some(it) = largest.short_of(self.each.resources) {
            let (need, unit, name) = (self.each.resources.get(it), it.unit(), it.name());
            return format!("needs {need} {unit} of {name}; the largest node has {} {unit}", largest.get(it));
        }
        let lacks = BTreeSet::from_iter(allowed.iter().map(|node| self.lack_of_hardware(node)));
        match &Vec::from_iter(lacks)[..] {
            [Some(Lack::Cores { count })] => format!("needs {count} cores, and no node has as many"),
            [Some(Lack::Device { name, count })] => {
                format!("needs {count} of device {name:?}, and no node has as many")
            }
            _ => "no one node has enough of everything".to_owned(),
        }
    }
}
