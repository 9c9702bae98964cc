//! What a round knows of the work that it could evict, and what it has evicted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_ledger::Ledger;
use drover_model::job::JobKind;
use drover_model::{AllocId, Allocation, Incarnation, Job, Name, NodeId};

use crate::victims::Tenant;

type GroupKey<'a> = (Incarnation, &'a Name);

#[derive(Default)]
pub(crate) struct Evictions<'a> {
    /// As the view has them, read when first needed.
    tenants: BTreeMap<NodeId, Vec<Tenant<'a>>>,
    spare: BTreeMap<GroupKey<'a>, u32>,
    pub toll: Toll<'a>,
    /// With the group that each was for. It includes those that a later plan will evict for a successor.
    pub foreseen: Vec<(Name, Tenant<'a>)>,
}

/// What the round's plans evict.
#[derive(Clone, Default)]
pub(crate) struct Toll<'a> {
    allocs: BTreeSet<AllocId>,
    by_group: BTreeMap<GroupKey<'a>, u32>,
}

fn group_of(alloc: &Allocation) -> GroupKey<'_> {
    (alloc.slot.job, &alloc.slot.group)
}

impl<'a> Evictions<'a> {
    /// The node's allocations of priorities up to `reach`, as the round's plans would leave them.
    pub fn within(&mut self, view: &'a Ledger, node: NodeId, reach: u8) -> impl Iterator<Item = Tenant<'a>> {
        let Self { tenants, spare, toll, .. } = self;
        let tenant = |(alloc, spec): (&'a Allocation, &Job)| Tenant {
            alloc,
            priority: spec.priority,
            is_leaving: !alloc.is_wanted(),
            spare: *spare.entry(group_of(alloc)).or_insert_with(|| spare_in(view, spec, alloc)),
        };
        let with_spec = |alloc: &'a Arc<Allocation>| Some((&**alloc, &**view.current_spec(alloc.slot.job)?));
        let read = || view.tenants(node).filter(|alloc| alloc.is_live()).filter_map(with_spec).map(tenant).collect();
        tenants.entry(node).or_insert_with(read).iter().filter(move |it| it.priority <= reach).map(|it| Tenant {
            is_leaving: it.is_leaving || toll.allocs.contains(&it.alloc.id),
            spare: it.spare.saturating_sub(toll.by_group.get(&group_of(it.alloc)).copied().unwrap_or(0)),
            ..*it
        })
    }

    pub fn record(&mut self, for_group: &Name, displaced: &[Tenant<'a>]) {
        for tenant in displaced.iter().filter(|tenant| !tenant.is_leaving) {
            self.toll.allocs.insert(tenant.alloc.id);
            *self.toll.by_group.entry(group_of(tenant.alloc)).or_default() += 1;
            self.foreseen.push((for_group.clone(), *tenant));
        }
    }
}

/// As in a drain, a group that is short for any reason has that much less to spare. Only services have a pace.
fn spare_in(view: &Ledger, spec: &Job, alloc: &Allocation) -> u32 {
    let Some(group) = spec.group(&alloc.slot.group).filter(|_| spec.kind == JobKind::Service) else { return u32::MAX };
    let wanted = view.unreleased(alloc.slot.job).filter(|other| other.slot.group == group.name && other.is_wanted());
    (wanted.count() as u32).saturating_add(group.migrate.max_parallel).saturating_sub(group.count)
}
