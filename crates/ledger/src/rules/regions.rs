//! The regions that this one has joined.

use std::sync::Arc;

use drover_model::{Effect, Name, Record, Refusal, Region};

use crate::limits::at_most;
use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn join_region(&mut self, name: Name, gateway: String) -> Result<Effect, Refusal> {
        let known = self.tables.regions.get(&name);
        at_most("regions", self.tables.regions.len() + usize::from(known.is_none()), Region::MAX_REGIONS)?;
        let others = known.into_iter().flat_map(|region| &region.gateways).filter(|other| **other != gateway);
        let gateways = std::iter::once(&gateway).chain(others).take(Region::MAX_GATEWAYS).cloned().collect();
        self.put(Record::Region(Arc::new(Region { name, gateways })));
        Ok(Effect::Done)
    }

    pub(crate) fn forget_region(&mut self, name: &Name) -> Result<Effect, Refusal> {
        let region = self.tables.regions.get(name).cloned();
        self.remove(Record::Region(region.ok_or_else(|| Refusal::NotFound(format!("region {name:?}")))?));
        Ok(Effect::Done)
    }
}
