//! The catalogue of services. It is an index over allocations, so no instance can outlive what runs it.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{AllocId, Allocation, Index, Listing, Name, ServiceSummary};

use crate::Ledger;

#[derive(Default)]
pub(crate) struct Catalogue {
    /// By name in lower case, since DNS knows no other.
    services: BTreeMap<Name, Offered>,
    changed: Index,
}

#[derive(Default)]
struct Offered {
    by: BTreeSet<AllocId>,
    changed: Index,
}

fn folded(name: &str) -> Name {
    name.to_ascii_lowercase().into()
}

impl Catalogue {
    pub fn starting_at(changed: Index) -> Self {
        Self { changed, ..Self::default() }
    }

    pub fn update(&mut self, old: Option<&Allocation>, new: Option<&Allocation>, at: Index) {
        let [before, after] = [old, new].map(|alloc| alloc.into_iter().flat_map(Allocation::listed));
        let Some(id) = new.or(old).map(|alloc| alloc.id).filter(|_| !before.clone().eq(after.clone())) else { return };
        self.changed = at;
        for name in before.map(|instance| folded(&instance.name)) {
            let Some(offered) = self.services.get_mut(&name) else { continue };
            offered.changed = at;
            offered.by.remove(&id);
            if offered.by.is_empty() {
                self.services.remove(&name);
            }
        }
        for instance in after {
            let offered = self.services.entry(folded(&instance.name)).or_default();
            offered.changed = at;
            offered.by.insert(id);
        }
    }

    /// For one service, or for any. With no instance left there is no record of when the last one went.
    pub fn changed_at(&self, name: Option<&str>) -> Index {
        name.and_then(|name| self.services.get(&folded(name))).map_or(self.changed, |offered| offered.changed)
    }
}

impl Ledger {
    pub(crate) fn listings(&self, namespace: Option<&Name>, name: &str) -> Vec<Listing> {
        let mut listings = Vec::new();
        let offered = self.indexes.catalogue.services.get(&folded(name));
        for alloc in offered.into_iter().flat_map(|offered| &offered.by).filter_map(|&id| self.alloc(id)) {
            let job = self.job(alloc.slot.job).filter(|job| namespace.is_none_or(|only| *only == job.key.namespace));
            let Some((job, node)) = job.zip(self.node(alloc.node)) else { continue };
            let instances = alloc.listed().filter(|instance| instance.name.eq_ignore_ascii_case(name));
            listings.extend(instances.map(|instance| Listing::new(instance, alloc, &job.key, &node.label())));
        }
        listings
    }

    /// By namespace, then name.
    pub(crate) fn service_summaries(&self, namespace: Option<&Name>) -> Vec<ServiceSummary> {
        let mut summaries = BTreeMap::new();
        for (name, offered) in &self.indexes.catalogue.services {
            for alloc in offered.by.iter().filter_map(|&id| self.alloc(id)) {
                let within = self.job(alloc.slot.job).map(|job| &job.key.namespace);
                let Some(within) = within.filter(|&within| namespace.is_none_or(|only| only == within)) else {
                    continue;
                };
                for instance in alloc.listed().filter(|instance| instance.name.eq_ignore_ascii_case(name)) {
                    let summary = summaries.entry((within, name)).or_insert_with(|| ServiceSummary {
                        namespace: within.clone(),
                        name: instance.name.clone(),
                        ..ServiceSummary::default()
                    });
                    summary.tags.extend(instance.tags.iter().cloned());
                    summary.instances += 1;
                    summary.healthy += u64::from(instance.is_healthy());
                }
            }
        }
        summaries.into_values().collect()
    }
}
