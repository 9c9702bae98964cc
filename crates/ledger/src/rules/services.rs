//! Taking an instance out of the catalogue by hand.

use drover_model::{Effect, Name, Refusal};

use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn delist(&mut self, namespace: &Name, name: &str, id: String) -> Result<Effect, Refusal> {
        let listing = self.listings(Some(namespace), name).into_iter().find(|listing| listing.service.id == id);
        let listing = listing.ok_or_else(|| Refusal::NotFound("service registration".to_owned()))?;
        self.edit_alloc(listing.alloc, |alloc| alloc.delisted.push(id));
        Ok(Effect::Done)
    }
}
