//! What nodes announce, and taking an instance out of the catalogue by hand.

use std::sync::Arc;

use drover_model::{Allocation, Announcement, Effect, Name, Refusal};

use crate::health::failing_check;
use crate::tx::Tx;

impl Tx<'_> {
    /// Once the rest of the report has been taken.
    pub(crate) fn take_services(&self, alloc: &mut Allocation, services: Option<Arc<Announcement>>) {
        alloc.services = services;
        let instances = || alloc.services.iter().flat_map(|announcement| &announcement.instances);
        alloc.delisted.retain(|id| instances().any(|instance| instance.id == *id));

        let is_passing = instances().any(|instance| !instance.checks.is_empty())
            && self.own_group(alloc).is_some_and(|group| failing_check(alloc, group).is_none());
        let since = alloc.passing_since.unwrap_or(self.now);
        alloc.passing_since = alloc.running_since.filter(|_| is_passing).map(|running| running.max(since));
    }

    pub(crate) fn delist(&mut self, namespace: &Name, name: &str, id: String) -> Result<Effect, Refusal> {
        let listing = self.listings(Some(namespace), name).into_iter().find(|listing| listing.service.id == id);
        let listing = listing.ok_or_else(|| Refusal::NotFound("service registration".to_owned()))?;
        self.edit_alloc(listing.alloc, |alloc| alloc.delisted.push(id));
        Ok(Effect::Done)
    }
}
