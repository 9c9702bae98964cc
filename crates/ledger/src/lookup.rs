//! Finding records.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    AllocId, Allocation, Change, Deployment, DeploymentId, EvalId, Evaluation, Growth, Incarnation, Job, JobKey,
    JobRecord, Name, Node, NodeId, Release, Resources, Room, Slot, SlotKey, SlotState, SpecId,
};

use crate::Cohort;
use crate::indexes::Standing;
use crate::{Ledger, Taken, Usage};

pub(crate) const LIVE: RangeInclusive<Standing> = Standing::Live..=Standing::Live;
pub(crate) const LINGERING: RangeInclusive<Standing> = Standing::Lingering..=Standing::Lingering;
pub(crate) const UNRELEASED: RangeInclusive<Standing> = Standing::Live..=Standing::Lingering;
pub(crate) const ALL: RangeInclusive<Standing> = Standing::Live..=Standing::Released;

pub(crate) fn places(job: Incarnation, group: &Name, index: u32) -> [SlotKey; 2] {
    [false, true].map(|twin| SlotKey { job, group: group.clone(), index, twin })
}

impl Ledger {
    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.tables.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Arc<Node>> {
        self.tables.nodes.values()
    }

    pub fn job(&self, id: Incarnation) -> Option<&Arc<JobRecord>> {
        self.tables.jobs.get(&id)
    }

    /// The job that users know by this name.
    pub fn job_named(&self, key: &JobKey) -> Option<&Arc<JobRecord>> {
        self.job(*self.indexes.jobs_by_key.get(key)?)
    }

    pub fn spec(&self, id: SpecId) -> Option<&Arc<Job>> {
        self.tables.specs.get(&id).map(|spec| &spec.job)
    }

    pub fn alloc(&self, id: AllocId) -> Option<&Arc<Allocation>> {
        self.tables.allocs.get(&id)
    }

    pub fn eval(&self, id: EvalId) -> Option<&Arc<Evaluation>> {
        self.tables.evals.get(&id)
    }

    /// The blocked evaluations that claim a node. They are few.
    pub fn claimants(&self) -> impl Iterator<Item = &Arc<Evaluation>> {
        self.indexes.claimants.iter().filter_map(|&id| self.eval(id))
    }

    pub fn slot(&self, key: &SlotKey) -> Option<&Arc<Slot>> {
        self.tables.slots.get(key)
    }

    /// The slot that a plan means by this index: the member, or the canary beside it.
    pub fn seat(&self, job: Incarnation, cohort: &Cohort, index: u32) -> Option<&Arc<Slot>> {
        let mut slots = places(job, &cohort.group, index).into_iter().filter_map(|key| self.slot(&key));
        slots.find(|slot| slot.canary == cohort.canaries && slot.state != SlotState::Retiring)
    }

    pub(crate) fn free_place(&self, job: Incarnation, group: &Name, index: u32) -> Option<SlotKey> {
        places(job, group, index).into_iter().find(|key| self.slot(key).is_none())
    }

    pub fn group_slots(&self, job: Incarnation, group: &Name) -> impl DoubleEndedIterator<Item = &Arc<Slot>> + use<'_> {
        let ([first, _], [_, last]) = (places(job, group, 0), places(job, group, u32::MAX));
        self.tables.slots.range(first..=last).map(|(_, slot)| slot)
    }

    pub fn deployment(&self, id: DeploymentId) -> Option<&Arc<Deployment>> {
        self.tables.deployments.get(&id)
    }

    /// That of the job's current version, under way or not.
    pub(crate) fn deployment_of(&self, job: Incarnation) -> Option<&Arc<Deployment>> {
        self.deployment(self.job(job)?.version.deployment?)
    }

    /// What the group's members are placed with, if that is not the job's current version.
    pub(crate) fn fallback(&self, job: Incarnation, group: &Name) -> Option<Release> {
        self.deployment_of(job)?.groups.get(group)?.fallback()
    }

    /// By group, then index.
    pub fn slots(&self, job: Incarnation) -> impl Iterator<Item = &Arc<Slot>> {
        let first = SlotKey::first_of(job);
        self.tables.slots.range(first..).map(|(_, slot)| slot).take_while(move |slot| slot.key.job == job)
    }

    /// How many nodes, jobs, allocations and evaluations there are, by those names.
    pub fn sizes(&self) -> [(&'static str, usize); 4] {
        let tables = &self.tables;
        [
            ("nodes", tables.nodes.len()),
            ("jobs", tables.jobs.len()),
            ("allocations", tables.allocs.len()),
            ("evaluations", tables.evals.len()),
        ]
    }

    /// The same for what operators store beside their jobs.
    pub fn sizes_of_settings(&self) -> [(&'static str, usize); 4] {
        let tables = &self.tables;
        [
            ("namespaces", tables.namespaces.len()),
            ("variables", tables.variables.len()),
            ("tokens", tables.access.tokens.len()),
            ("policies", tables.access.policies.len()),
        ]
    }

    pub fn usage(&self, node: NodeId) -> &Usage {
        static NONE: Usage = Usage {
            resources: Resources { cpu_mhz: 0, memory_mb: 0, disk_mb: 0 },
            ports: Taken::NONE,
            units: Taken::NONE,
        };
        self.indexes.usage.get(&node).unwrap_or(&NONE)
    }

    /// The job's allocations whose resources are not free.
    pub fn unreleased(&self, job: Incarnation) -> impl Iterator<Item = &Arc<Allocation>> {
        self.job_allocs(job, UNRELEASED)
    }

    /// The node's allocations whose resources are not free.
    pub fn tenants(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        self.node_allocs(node, UNRELEASED)
    }

    /// The free room of every node, for a broker that starts afresh and must take all of it for new.
    pub fn rooms(&self) -> Vec<Change> {
        self.nodes().map(|node| Change::Room(self.room(node.id(), Growth::Opened))).collect()
    }

    pub(crate) fn room(&self, id: NodeId, growth: Growth) -> Room {
        let free = self.node(id).filter(|node| node.takes_work()).map(|node| self.usage(id).free(&node.info));
        Room { node: id, free, growth }
    }

    pub(crate) fn job_allocs(
        &self,
        job: Incarnation,
        standings: RangeInclusive<Standing>,
    ) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocs_in(&self.indexes.job_allocs, job, standings)
    }

    pub(crate) fn node_allocs(
        &self,
        node: NodeId,
        standings: RangeInclusive<Standing>,
    ) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocs_in(&self.indexes.node_allocs, node, standings)
    }

    fn allocs_in<'a, K: Ord + Copy>(
        &'a self,
        index: &'a BTreeSet<(K, Standing, AllocId)>,
        key: K,
        standings: RangeInclusive<Standing>,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> {
        let range = (key, *standings.start(), AllocId::MIN)..=(key, *standings.end(), AllocId::MAX);
        index.range(range).filter_map(|&(_, _, id)| self.alloc(id))
    }

    pub(crate) fn job_evals(&self, job: Incarnation) -> impl Iterator<Item = &Arc<Evaluation>> {
        self.indexes.job_evals.range((job, EvalId::MIN)..=(job, EvalId::MAX)).filter_map(|&(_, id)| self.eval(id))
    }

    /// The specification of the job's current version.
    pub fn current_spec(&self, job: Incarnation) -> Option<&Arc<Job>> {
        self.spec(self.job(job)?.version.spec)
    }

    /// The group whose policies apply to `alloc`: that of the current version, unless that no longer has it.
    pub(crate) fn group_of(&self, alloc: &Allocation) -> Option<&Group> {
        let specs = [self.current_spec(alloc.slot.job), self.spec(alloc.spec)];
        specs.into_iter().flatten().find_map(|spec| spec.group(&alloc.slot.group))
    }

    /// The group as the allocation runs it.
    pub(crate) fn own_group(&self, alloc: &Allocation) -> Option<&Group> {
        self.spec(alloc.spec)?.group(&alloc.slot.group)
    }

    pub(crate) fn is_draining(&self, node: NodeId) -> bool {
        self.node(node).is_some_and(|node| node.is_draining())
    }
}
