//! Which allocations of one node to displace, and how much harm that does.

use std::cmp::Reverse;

use drover_model::{Allocation, Dimension, NodeInfo, Preemption};

use crate::site::{Ask, Site};

/// An allocation that may be displaced.
#[derive(Clone, Copy)]
pub(crate) struct Tenant<'a> {
    pub alloc: &'a Allocation,
    pub priority: u8,
    /// It is stopping anyway, so taking its room harms nobody.
    pub is_leaving: bool,
    /// How many more of its group may go before more are down than its `migrate.max_parallel`.
    pub spare: u32,
}

/// Each field counts for more than all that follow it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Harm {
    highest_priority: u8,
    past_max_parallel: u32,
    evicted: u32,
    /// Their CPU and memory, in thousandths of what is asked for.
    size: u64,
}

impl Harm {
    fn of(displaced: &[Tenant], ask: &Ask) -> Self {
        let mut harm = Self::default();
        let mut groups = Vec::new();
        for Tenant { alloc, priority, spare, .. } in displaced.iter().filter(|tenant| !tenant.is_leaving) {
            let group = (alloc.slot.job, &alloc.slot.group);
            harm.past_max_parallel += u32::from(groups.iter().filter(|&&it| it == group).count() >= *spare as usize);
            groups.push(group);
            harm.highest_priority = harm.highest_priority.max(*priority);
            harm.evicted += 1;
            harm.size = harm.size.saturating_add(size(alloc, ask));
        }
        harm
    }
}

fn size(alloc: &Allocation, ask: &Ask) -> u64 {
    let share = |d| alloc.resources.get(d).saturating_mul(1000) / ask.resources.get(d).max(1);
    share(Dimension::Cpu).saturating_add(share(Dimension::Memory))
}

/// Those of `tenants` whose room lets `ask` in, the one that can best be spared first. `None` if all would not do.
///
/// The best set is a knapsack problem, so this takes the best of three guesses: the least harmful one that is enough by
/// itself, and what is left after sparing all that can be spared, the small first or the large first. It asks only whether
/// the site lacks anything, so it serves for ports, cores and devices as it does for memory.
pub(crate) fn choose<'a>(
    site: &Site,
    node: &NodeInfo,
    ask: &Ask,
    mut tenants: Vec<Tenant<'a>>,
) -> Option<(Harm, Vec<Tenant<'a>>)> {
    let mut in_order = |order: fn(u64) -> u64| {
        tenants.sort_by_key(|it| (!it.is_leaving, it.priority, it.spare == 0, order(size(it.alloc, ask))));
        pare_down(site, node, ask, &tenants)
    };
    let (small, large) = (in_order(|size| size)?, in_order(|size| u64::MAX - size)?);
    let alone = enough_alone(site, node, ask, &tenants);
    let choices = [alone, Some(large), Some(small)].into_iter().flatten();
    let choices = choices.filter(|displaced| displaced.len() <= Preemption::MAX_DISPLACED);
    choices.map(|displaced| (Harm::of(&displaced, ask), displaced)).min_by_key(|&(harm, _)| harm)
}

/// Takes them all, and then gives each its room back, from the last to the first, if `ask` still fits.
fn pare_down<'a>(site: &Site, node: &NodeInfo, ask: &Ask, tenants: &[Tenant<'a>]) -> Option<Vec<Tenant<'a>>> {
    let mut site = site.clone();
    tenants.iter().for_each(|tenant| site.release(tenant.alloc));
    if site.lack(node, ask).is_some() {
        return None;
    }
    let mut displaced = Vec::new();
    for tenant in tenants.iter().rev() {
        site.restore(tenant.alloc);
        if site.lack(node, ask).is_some() {
            site.release(tenant.alloc);
            displaced.push(*tenant);
        }
    }
    displaced.reverse();
    Some(displaced)
}

fn enough_alone<'a>(site: &Site, node: &NodeInfo, ask: &Ask, tenants: &[Tenant<'a>]) -> Option<Vec<Tenant<'a>>> {
    let (mut displaced, staying): (Vec<Tenant>, Vec<Tenant>) = tenants.iter().partition(|tenant| tenant.is_leaving);
    let mut trial = site.clone();
    displaced.iter().for_each(|tenant| trial.release(tenant.alloc));
    let enough = staying.into_iter().filter(|tenant| {
        trial.release(tenant.alloc);
        let is_enough = trial.lack(node, ask).is_none();
        trial.restore(tenant.alloc);
        is_enough
    });
    // Of equals, the youngest has the least work to lose.
    displaced.push(enough.min_by_key(|&it| (Harm::of(&[it], ask), Reverse(it.alloc.stamp.created)))?);
    pare_down(site, node, ask, &displaced)
}
