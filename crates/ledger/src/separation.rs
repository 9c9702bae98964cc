//! `distinct_hosts` and `distinct_property`: where a job's own allocations leave room for another.

use std::collections::BTreeSet;

use drover_model::job::Group;
use drover_model::{AllocId, Allocation, Exclusion, Incarnation, Job, Name, NodeId, Quotas, Tenancy};

use crate::{Ledger, Subject};

/// What is closed to one group.
pub(crate) struct Separation<'a> {
    group: &'a Name,
    exclusion: Option<Exclusion>,
    hosts: BTreeSet<NodeId>,
    quotas: Quotas<'a>,
}

impl<'a> Separation<'a> {
    /// An allocation closes its node until it has exited. It uses up a property only until it has ended, so that a lost
    /// one does not keep its replacement out of the whole rack.
    pub fn of(ledger: &Ledger, job: Incarnation, spec: &'a Job, group: &'a Group) -> Self {
        let (exclusion, quotas) = (Exclusion::of(spec, group), Quotas::new(spec, [group]));
        let mut separation = Self { group: &group.name, exclusion, hosts: BTreeSet::new(), quotas };
        if exclusion.is_some() || !separation.quotas.is_empty() {
            for alloc in ledger.unreleased(job).filter(|alloc| alloc.tenancy == Tenancy::Holding) {
                if alloc.is_live() {
                    separation.add(ledger, &alloc.slot.group, alloc.node);
                } else {
                    separation.close_host(&alloc.slot.group, alloc.node);
                }
            }
        }
        separation
    }

    pub fn allows(&self, ledger: &Ledger, node: NodeId) -> bool {
        let has_quota = || ledger.node(node).is_some_and(|node| self.quotas.used_up(self.group, &node.info).is_none());
        !self.hosts.contains(&node) && (self.quotas.is_empty() || has_quota())
    }

    /// Counts an allocation of any of the job's groups.
    pub fn add(&mut self, ledger: &Ledger, group: &str, node: NodeId) {
        self.close_host(group, node);
        if !self.quotas.is_empty() {
            ledger.node(node).into_iter().for_each(|node| self.quotas.count(group, &node.info, 1));
        }
    }

    fn close_host(&mut self, group: &str, node: NodeId) {
        if self.exclusion.is_some_and(|rule| rule.separates(self.group, group)) {
            self.hosts.insert(node);
        }
    }
}

impl Ledger {
    /// The allocations of older versions that the new one does not allow where they are. The first to claim a node, or
    /// a value of a property, keeps it.
    pub(crate) fn misfits<'a>(
        &self,
        subject: Subject,
        allocs: impl Iterator<Item = &'a Allocation>,
        allows: &dyn Fn(&str, NodeId) -> bool,
    ) -> BTreeSet<AllocId> {
        let (current, outdated): (Vec<_>, Vec<_>) = allocs.partition(|alloc| Some(alloc.version) == subject.version);
        if outdated.is_empty() {
            return BTreeSet::new();
        }
        let (mut hosts, mut quotas) = (BTreeSet::new(), Quotas::new(subject.spec, &subject.spec.groups));
        let mut claim = |alloc: &'a Allocation, stays_anyway: bool| {
            let (name, node) = (&alloc.slot.group, self.node(alloc.node));
            let Some((group, node)) = subject.spec.group(name).zip(node) else { return true };
            let exclusion = Exclusion::of(subject.spec, group);
            let host = exclusion.map(|rule| (alloc.node, (rule == Exclusion::Group).then_some(name)));
            let is_free = host.is_none_or(|host| !hosts.contains(&host)) && quotas.used_up(name, &node.info).is_none();
            if is_free || stays_anyway {
                hosts.extend(host);
                quotas.count(name, &node.info, 1);
            }
            is_free
        };
        for alloc in current {
            claim(alloc, true);
        }
        let misfits = outdated.into_iter().filter(|it| !(allows(&it.slot.group, it.node) && claim(it, false)));
        misfits.map(|alloc| alloc.id).collect()
    }

    /// Whether the end of one of the job's allocations may let its waiting work onto other nodes than that one's. A plan
    /// that is on its way counts too, since it may be about to call that work blocked.
    pub(crate) fn waits_for_quota(&self, job: Incarnation) -> bool {
        let Some(job) = self.job(job).filter(|job| job.evals.iter().next().is_some()) else { return false };
        let deployment = job.version.deployment.and_then(|id| self.deployment(id));
        let fallbacks = deployment.into_iter().flat_map(|it| it.fallback_specs());
        let mut specs = fallbacks.chain([job.version.spec]).filter_map(|id| self.spec(id));
        specs.any(|spec| !Quotas::new(spec, &spec.groups).is_empty())
    }
}
