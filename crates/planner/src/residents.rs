//! Where one job's allocations are, as the plan so far would leave them.

use std::collections::{BTreeMap, BTreeSet};

use drover_ledger::{Cohort, Ledger, Subject};
use drover_model::{AllocId, Allocation, Exclusion, Incarnation, Name, NodeId, SlotState, Tenancy};

use crate::fleet::{Fleet, Position};

#[derive(Clone, Default)]
pub(crate) struct Residents {
    pub job: Option<Incarnation>,
    /// How many of each group may have processes on each node of the fleet.
    holders: BTreeMap<Position, BTreeMap<Name, u32>>,
    departed: BTreeSet<AllocId>,
    arrived: Vec<(Cohort, NodeId)>,
}

/// An allocation that has not ended.
pub(crate) struct Resident<'r> {
    pub group: &'r Name,
    pub node: NodeId,
    /// Whether it is a canary, unless it is on its way out.
    pub canary: Option<bool>,
}

impl<'r> Resident<'r> {
    pub fn of(view: &Ledger, alloc: &'r Allocation) -> Option<Self> {
        alloc.is_live().then(|| {
            let slot =
                view.slot(&alloc.slot).filter(|slot| slot.state == SlotState::Filled && slot.current == alloc.id);
            let canary = slot.filter(|_| alloc.is_wanted()).map(|slot| slot.canary);
            Self { group: &alloc.slot.group, node: alloc.node, canary }
        })
    }
}

impl Residents {
    pub fn of(view: &Ledger, fleet: &Fleet, job: Option<Incarnation>) -> Self {
        let mut residents = Self { job, ..Self::default() };
        job.into_iter().flat_map(|job| view.unreleased(job)).for_each(|alloc| residents.count(fleet, alloc, 1));
        residents
    }

    /// Who else is on a node matters only to a choice between nodes and to `distinct_hosts`. A job with neither is
    /// spared a walk of all its allocations.
    pub fn for_plan(view: &Ledger, fleet: &Fleet, Subject { job, spec, .. }: Subject) -> Self {
        let is_moot = spec.kind.is_per_node() && spec.groups.iter().all(|group| Exclusion::of(spec, group).is_none());
        if is_moot { Self { job, ..Self::default() } } else { Self::of(view, fleet, job) }
    }

    pub fn depart(&mut self, fleet: &Fleet, alloc: &Allocation) {
        self.departed.insert(alloc.id);
        self.count(fleet, alloc, -1);
    }

    /// Takes back a departure.
    pub fn stay(&mut self, fleet: &Fleet, alloc: &Allocation) {
        self.departed.remove(&alloc.id);
        self.count(fleet, alloc, 1);
    }

    pub fn arrive(&mut self, fleet: &Fleet, at: Position, cohort: &Cohort) {
        *self.holders_of(at, &cohort.group) += 1;
        self.arrived.push((cohort.clone(), fleet.nodes[at].id));
    }

    pub fn is_empty(&self) -> bool {
        self.holders.is_empty()
    }

    pub fn at(&self, at: Position) -> impl Iterator<Item = (&Name, u32)> {
        let counts = self.holders.get(&at).into_iter().flatten();
        counts.map(|(group, &count)| (group, count)).filter(|&(_, count)| count > 0)
    }

    /// Those on nodes that take no work too.
    pub fn all<'r>(&'r self, view: &'r Ledger) -> impl Iterator<Item = Resident<'r>> {
        let allocs = self.job.into_iter().flat_map(|job| view.unreleased(job));
        let staying = allocs.filter(|it| !self.departed.contains(&it.id)).filter_map(|it| Resident::of(view, it));
        staying.chain(self.arrived.iter().map(|(cohort, node)| Resident {
            group: &cohort.group,
            node: *node,
            canary: Some(cohort.canaries),
        }))
    }

    fn count(&mut self, fleet: &Fleet, alloc: &Allocation, change: i32) {
        if let Some(at) = fleet.position(alloc.node).filter(|_| alloc.tenancy == Tenancy::Holding) {
            let count = self.holders_of(at, &alloc.slot.group);
            *count = count.saturating_add_signed(change);
        }
    }

    fn holders_of(&mut self, at: Position, group: &Name) -> &mut u32 {
        self.holders.entry(at).or_default().entry(group.clone()).or_default()
    }
}
