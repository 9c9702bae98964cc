//! The checker's own copy of the records, with no indexes, and its own reading of jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::job::{Constraint, Group, JobKind, Operator};
use drover_model::{
    AllocId, Allocation, Change, Chronicle, Deployment, DeploymentId, EvalId, EvalStatus, Evaluation, Incarnation,
    Index, Job, JobRecord, Node, NodeId, NodeInfo, Record, Release, Rollout, Scope, Slot, SlotKey, SlotState, SpecId,
    Tenancy,
};

#[derive(Default)]
pub struct Facts {
    pub nodes: BTreeMap<NodeId, Arc<Node>>,
    pub jobs: BTreeMap<Incarnation, Arc<JobRecord>>,
    pub slots: BTreeMap<SlotKey, Arc<Slot>>,
    pub allocs: BTreeMap<AllocId, Arc<Allocation>>,
    pub specs: BTreeMap<SpecId, Arc<Job>>,
    pub outbox: BTreeMap<Index, Arc<Chronicle>>,
    pub deployments: BTreeMap<DeploymentId, Arc<Deployment>>,
    pub open_evals: BTreeMap<EvalId, Arc<Evaluation>>,
    pub scheduler_config: drover_model::SchedulerConfig,
}

fn store<K: Ord, V>(map: &mut BTreeMap<K, Arc<V>>, key: K, value: &Arc<V>, is_kept: bool) {
    if is_kept {
        map.insert(key, value.clone())
    } else {
        map.remove(&key)
    };
}

impl Facts {
    pub fn note(&mut self, change: &Change) {
        let Some(record) = change.record() else { return };
        let is_put = matches!(change, Change::Put(_));
        match record {
            Record::Node(node) => store(&mut self.nodes, node.info.id, node, is_put),
            Record::Job(job) => store(&mut self.jobs, job.incarnation, job, is_put),
            Record::Slot(slot) => store(&mut self.slots, slot.key.clone(), slot, is_put),
            Record::Alloc(alloc) => store(&mut self.allocs, alloc.id, alloc, is_put),
            Record::Spec(spec) => store(&mut self.specs, spec.id, &spec.job, is_put),
            Record::Chronicle(told) => store(&mut self.outbox, told.cursor.index, told, is_put),
            Record::Deployment(it) => store(&mut self.deployments, it.id, it, is_put),
            Record::Eval(eval) => store(&mut self.open_evals, eval.id, eval, is_put && eval.status.is_open()),
            Record::Namespace(_) | Record::Access(_) | Record::Receipt(_) => {}
            Record::SchedulerConfig(config) => self.scheduler_config = **config,
            Record::Region(_) | Record::NodePool(_) | Record::Variable(_) => {}
        }
    }

    /// Of the job's current version.
    pub fn spec(&self, job: Incarnation) -> &Job {
        &self.specs[&self.jobs[&job].version.spec]
    }

    /// That of the job's current version.
    pub fn deployment(&self, job: Incarnation) -> Option<&Deployment> {
        Some(&self.deployments[&self.jobs.get(&job)?.version.deployment?])
    }

    pub fn rollout(&self, job: Incarnation, group: &str) -> Option<&Rollout> {
        self.deployment(job)?.groups.get(group)
    }

    /// What the group's next member is to be of: the current version, unless its canaries have not been promoted.
    pub fn next_release(&self, job: Incarnation, group: &str) -> Release {
        match self.rollout(job, group).map(|rollout| (rollout.scope, rollout.promoted)) {
            Some((Some(Scope::Canaries { fallback, .. }), false)) => fallback,
            _ => Release { version: self.jobs[&job].version.number, spec: self.jobs[&job].version.spec },
        }
    }

    /// What the slot's next allocation is to run.
    pub fn next_spec(&self, key: &SlotKey) -> &Job {
        if self.is_canary(key) { self.spec(key.job) } else { &self.specs[&self.next_release(key.job, &key.group).spec] }
    }

    pub fn is_canary(&self, key: &SlotKey) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.canary)
    }

    /// The group as the allocation runs it.
    pub fn group(&self, alloc: &Allocation) -> &Group {
        self.specs[&alloc.spec].group(&alloc.slot.group).expect("an allocation's specification has its group")
    }

    pub fn name(&self, slot: &SlotKey) -> String {
        format!("{}.{}[{}]", self.jobs.get(&slot.job).map_or("?", |job| &job.key.id), slot.group, slot.shown_index())
    }

    pub fn allocs_of(&self, job: Incarnation) -> impl Iterator<Item = &Allocation> {
        self.allocs.values().map(|alloc| &**alloc).filter(move |alloc| alloc.slot.job == job)
    }

    pub fn holding(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.allocs.values().map(|alloc| &**alloc).filter(move |a| a.node == node && a.tenancy != Tenancy::Released)
    }

    /// The slots that count towards the group's size.
    pub fn members(&self, job: Incarnation, group: &str) -> Vec<&Slot> {
        let slots = self.slots.values().map(|slot| &**slot);
        slots
            .filter(|slot| {
                slot.key.job == job && slot.key.group == group && slot.state != SlotState::Retiring && !slot.canary
            })
            .collect()
    }

    /// Whether it is a member or a canary, and not on its way out.
    pub fn is_kept(&self, key: &SlotKey) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.state != SlotState::Retiring)
    }

    pub fn evals_of(&self, job: Incarnation) -> impl Iterator<Item = &Evaluation> {
        self.open_evals.values().map(|eval| &**eval).filter(move |eval| eval.job == job)
    }

    pub fn blocked(&self, job: Incarnation) -> Option<&Evaluation> {
        self.evals_of(job).find(|eval| eval.status == EvalStatus::Blocked)
    }

    /// Whether the job is meant to have allocations of its own, sooner or later.
    pub fn has_work(&self, job: &JobRecord) -> bool {
        let spec = &self.specs[&job.version.spec];
        !job.version.stopped && (job.child.is_some() || (spec.periodic.is_none() && spec.parameterized.is_none()))
    }

    /// Whether the job has been let start, and has not ended.
    pub fn is_active(&self, job: Incarnation) -> bool {
        self.evals_of(job).next().is_some() || self.allocs_of(job).any(|alloc| alloc.outcome.is_none())
    }

    pub fn is_system(&self, alloc: &Allocation) -> bool {
        self.jobs[&alloc.slot.job].kind == JobKind::System
    }

    pub fn is_draining(&self, node: NodeId) -> bool {
        self.nodes.get(&node).and_then(|node| node.drain.as_ref()).is_some_and(|drain| drain.end.is_none())
    }
}

/// Whether a task of the group would see any difference.
pub fn is_different_work(old: &Job, new: &Job, group: &str) -> bool {
    let (Some(old), Some(new)) = (old.group(group), new.group(group)) else { return true };
    let tasks = |group: &Group| -> Vec<_> {
        group.tasks.iter().map(|task| (task.name.clone(), task.env.clone(), task.resources.clone())).collect()
    };
    old.networks != new.networks || tasks(old) != tasks(new)
}

pub fn allows(job: &Job, node: &NodeInfo) -> bool {
    let names_node = |rule: &Constraint| rule.value.split(['(', '|', ')']).any(|name| name == node.name);
    job.datacenters.iter().any(|datacenter| datacenter == "*" || datacenter == node.datacenter)
        && job.constraints.iter().filter(|rule| rule.operator == Operator::Regexp).all(names_node)
}

/// Whether `distinct_hosts` keeps an allocation of `group` away from one of `other_group`.
pub fn keeps_apart(job: &Job, group: &str, other_group: &str) -> bool {
    let has_rule = |rules: &[Constraint]| rules.iter().any(|rule| rule.operator == Operator::DistinctHosts);
    has_rule(&job.constraints) || (group == other_group && job.group(group).is_some_and(|g| has_rule(&g.constraints)))
}

/// Whether `distinct_property` has no place for an allocation of `group` on `node`, beside `others` of its job.
pub fn is_rack_full<'a>(
    facts: &Facts,
    job: &Job,
    group: &str,
    node: NodeId,
    others: impl Iterator<Item = &'a Allocation>,
) -> bool {
    let rack = |node| facts.nodes.get(&node).map(|node| &node.info.meta["rack"]);
    let near: Vec<_> = others.filter(|other| rack(other.node) == rack(node)).collect();
    let is_reached = |rules: &[Constraint], count: usize| {
        rules
            .iter()
            .any(|rule| rule.operator == Operator::DistinctProperty && rule.value.parse().is_ok_and(|n| count >= n))
    };
    let peers = near.iter().filter(|other| other.slot.group == group).count();
    is_reached(&job.constraints, near.len()) || job.group(group).is_some_and(|it| is_reached(&it.constraints, peers))
}

/// Whether one allocation of each of `groups` fits in the node's CPU, memory, disk, cores and devices.
pub fn has_room<'a>(node: &NodeInfo, groups: impl Iterator<Item = &'a Group>) -> bool {
    let (mut cpu, mut memory, mut disk, mut cores, mut devices) = (0, 0, 0, 0, 0);
    for group in groups {
        cpu += group.tasks.iter().map(|task| task.resources.cpu_mhz).sum::<u64>();
        memory += group.tasks.iter().map(|task| task.resources.memory_mb).sum::<u64>();
        disk += group.ephemeral_disk.size_mb;
        cores += group.tasks.iter().filter_map(|task| task.resources.cores).sum::<u32>() as usize;
        devices += group.tasks.iter().flat_map(|task| &task.resources.devices).map(|it| it.count).sum::<u32>() as usize;
    }
    cpu += cores as u64 * node.core_mhz;
    (cpu <= node.total.cpu_mhz && memory <= node.total.memory_mb && disk <= node.total.disk_mb)
        && cores <= node.cores.len()
        && devices <= node.devices.iter().map(|group| group.ids.len()).sum()
}
