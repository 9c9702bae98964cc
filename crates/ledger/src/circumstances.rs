//! How the rest of the cluster bears on one job. It is only ever read: `apply` has no part in it.

use drover_model::job::Group;
use drover_model::{
    Absence, Circumstances, Family, Incarnation, Job, JobRecord, JobStatus, Lack, Node, NodeStatus, PortHolder, Rules,
    TakenPort, Unplaced, missing_driver, missing_volume,
};

use crate::Ledger;
use crate::lookup::{LIVE, UNRELEASED};

const MAX_HOLDERS_OF_PORT: usize = 5;
const MAX_ACTIVE_CHILDREN_SAMPLED: usize = 5;
const MAX_FINISHED_CHILDREN_SAMPLED: usize = 10;

impl Ledger {
    pub(crate) fn circumstances(&self, job: &JobRecord) -> Circumstances {
        let drain = |node: &Node| Some((node.id(), node.active_drain()?.deadline));
        let drains = self.job_allocs(job.incarnation, LIVE).filter_map(|alloc| drain(self.node(alloc.node)?));
        let mut found = Circumstances {
            drains: drains.collect(),
            last_planned: self.indexes.backlog.last_planned,
            family: self.family(job),
            ..Circumstances::default()
        };
        let blocked = job.evals.blocked.and_then(|id| self.eval(id));
        if let (Some(blocked), Some(spec)) = (blocked, self.spec(job.version.spec)) {
            self.count_nodes(spec, &mut found);
            found.taken_ports = blocked.unplaced.iter().flat_map(|unplaced| self.taken_ports(spec, unplaced)).collect();
        }
        found
    }

    fn count_nodes(&self, spec: &Job, found: &mut Circumstances) {
        let Some(rules) = spec.groups.first().map(|group| Rules::new(spec, group)) else { return };
        for node in self.nodes().filter(|node| node.info.is_in_pool(spec.pool())) {
            if !rules.covers_datacenter(&node.info.datacenter) {
                *found.nodes_elsewhere.entry(node.info.datacenter.clone()).or_default() += 1;
            } else if let Some(absence) = absence(node) {
                *found.absent_nodes.entry(absence).or_default() += 1;
            }
        }
    }

    fn taken_ports(&self, spec: &Job, unplaced: &Unplaced) -> Vec<TakenPort> {
        let Some(group) = spec.group(&unplaced.group) else { return Vec::new() };
        let ports = unplaced.exhausted.keys().filter_map(|lack| match lack {
            Lack::StaticPort { port, .. } => Some(*port),
            _ => None,
        });
        ports.flat_map(|port| self.holders_of(spec, group, port)).collect()
    }

    fn holders_of(&self, spec: &Job, group: &Group, port: u16) -> Vec<TakenPort> {
        let rules = Rules::new(spec, group);
        let taken =
            self.nodes().filter(|node| node.takes_work() && !self.usage(node.id()).is_port_free(&node.info, port));
        let suitable = taken.filter(|node| {
            let info = &node.info;
            rules.allow(info) && missing_driver(group, info).is_none() && missing_volume(group, info).is_none()
        });
        let holders = suitable.take(MAX_HOLDERS_OF_PORT).map(|node| {
            let alloc = self.node_allocs(node.id(), UNRELEASED).find(|alloc| alloc.ports.contains(&port));
            let holder = alloc.and_then(|alloc| {
                let job = self.job(alloc.slot.job)?.key.clone();
                Some(PortHolder::Alloc { job, id: alloc.id, leaving: !alloc.is_wanted() })
            });
            let node = Some(node.info.name.clone());
            TakenPort { group: group.name.clone(), port, node, holder: holder.unwrap_or(PortHolder::Node) }
        });
        holders.collect()
    }

    fn family(&self, job: &JobRecord) -> Family {
        let parent = job.parent();
        let Some(children) = self.indexes.children.get(parent.as_ref().unwrap_or(&job.key)) else {
            return Family::default();
        };
        let mut family =
            Family { held: children.held.len() as u64, active: children.active() as u64, ..Family::default() };
        if job.status == JobStatus::Held {
            family.ahead =
                children.held.range(..job.incarnation).take(Family::MAX_COUNTED_AHEAD as usize).count() as u64;
        } else if parent.is_none() {
            let active = [&children.pending, &children.running].into_iter();
            let active = active.flat_map(|set| set.iter().take(MAX_ACTIVE_CHILDREN_SAMPLED));
            let sample = active.chain(children.dead.iter().rev().take(MAX_FINISHED_CHILDREN_SAMPLED));
            family.sample = sample.filter_map(|&id: &Incarnation| Some(self.job(id)?.key.id.clone())).collect();
        }
        family
    }
}

fn absence(node: &Node) -> Option<Absence> {
    match node.status {
        NodeStatus::Down => Some(Absence::Down),
        NodeStatus::Disconnected => Some(Absence::Disconnected),
        NodeStatus::Ready if node.is_draining() => Some(Absence::Draining),
        NodeStatus::Ready if !node.eligible => Some(Absence::Ineligible),
        NodeStatus::Ready => (!node.strays.is_empty()).then_some(Absence::RunsStrays),
    }
}
