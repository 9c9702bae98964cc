//! The nodes that match a scan, those that take no work first, with what they hold.

use std::cmp::Reverse;
use std::collections::HashMap;

use drover_model::{
    Allocation, Excerpt, Loads, Node, NodeId, NodeStanding, NodesFound, Resources, Scan, Tenancy, Tenant, Tenants,
    Timestamp,
};

use super::{page_of, trouble};
use crate::tables::Tables;

pub(super) fn find(
    tables: &Tables,
    scan: &Scan,
    standing: Option<NodeStanding>,
    loads: &Loads,
    out: &mut Excerpt,
) -> NodesFound {
    let ids = NodeId::with_prefix(&scan.text).filter(|_| scan.text.is_empty() || scan.text.len() >= 4);
    let has_text = |node: &Node| {
        let names = [&node.info.name, &node.info.datacenter, &node.info.class, &node.info.pool];
        ids.as_ref().is_some_and(|ids| ids.contains(&node.id()))
            || names.iter().any(|name| name.to_lowercase().contains(&scan.text))
    };
    let matching = Vec::from_iter(tables.nodes.values().filter(|node| has_text(node)));
    let mut held = HashMap::<NodeId, Vec<&Allocation>>::new();
    for alloc in tables.allocs.values().filter(|alloc| alloc.tenancy != Tenancy::Released) {
        held.entry(alloc.node).or_default().push(alloc);
    }

    let used_by = |node: &Node| Some(loads.get(&node.id())?.of(node.info.total));
    let mut found = NodesFound::default();
    for node in &matching {
        let allocs = held.get(&node.id()).map_or(&[][..], Vec::as_slice);
        *found.standings.entry(node.standing()).or_default() += 1;
        found.allocations += allocs.len() as u64;
        if node.takes_work() {
            let (capacity, allocated) = (node.info.capacity(), total(allocs));
            (found.capacity, found.allocated) = (found.capacity + capacity, found.allocated + allocated);
            found.fullness[tenths(allocated, capacity)] += 1;
            if let Some(used) = used_by(node) {
                (found.measured, found.used) = (found.measured + 1, found.used + used);
            }
        }
    }
    let listed = matching.into_iter().filter(|node| standing.is_none_or(|only| only == node.standing()));
    for node in page_of(listed.collect(), scan, |&node| (node.standing(), naturally(&node.info.name), node.id())) {
        let allocs = held.remove(&node.id()).unwrap_or_default();
        out.nodes.push(node.clone());
        out.usage.insert(node.id(), total(&allocs));
        found.used_by.extend(used_by(node).map(|used| (node.id(), used)));
        found.tenants.insert(node.id(), tenants(tables, allocs, scan.now));
    }
    found
}

fn total(allocs: &[&Allocation]) -> Resources {
    allocs.iter().map(|alloc| alloc.resources).sum()
}

fn tenths(allocated: Resources, capacity: Resources) -> usize {
    let of = |part: u64, whole: u64| part.saturating_mul(10).checked_div(whole).unwrap_or(0);
    of(allocated.cpu_mhz, capacity.cpu_mhz).max(of(allocated.memory_mb, capacity.memory_mb)).min(9) as usize
}

/// Puts `node-2` before `node-10`.
fn naturally(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), name)
}

fn tenants(tables: &Tables, mut allocs: Vec<&Allocation>, now: Timestamp) -> Tenants {
    allocs.sort_by_key(|alloc| Reverse(alloc.resources.memory_mb));
    let tenant = |alloc: &&Allocation| {
        let job = tables.jobs.get(&alloc.slot.job)?;
        Some(Tenant {
            alloc: alloc.id,
            job: job.key.clone(),
            group: alloc.slot.group.clone(),
            resources: alloc.resources,
            status: alloc.status(job.kind),
            trouble: trouble::of_alloc(alloc, now),
        })
    };
    let mut listed = Vec::from_iter(allocs.iter().take(Tenants::MAX_LISTED).filter_map(tenant));
    listed.sort_by(|a, b| a.job.cmp(&b.job));
    Tenants { count: allocs.len() as u64, listed }
}
