//! What is asked about the fleet, beyond one read or one command.

use drover_model::access::{Capability, Need, Subject};
use drover_model::{NodePool, Query};

use super::{Gateway, at_once};
use crate::error::Result;
use crate::view;

impl Gateway {
    /// Says that a pool may not be read, where a listing would only leave it out.
    pub fn require_pool(&self, name: &str) -> Result<()> {
        self.require(&Need::On(Subject::NodePool, Some(name.into()), Capability::Read))
    }

    pub async fn node_pool(&self, name: &str, stale: bool) -> Result<NodePool> {
        self.require_pool(name)?;
        let excerpt = self.read(Query::NodePools { prefix: name.into() }, at_once(stale)).await?;
        view::only_pool(&excerpt, name).cloned()
    }
}
