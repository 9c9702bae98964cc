//! The regions that this one has joined.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{OperatorCommand, Query, Region, RequestId};

use super::{Gateway, Stored, at_once};
use crate::error::{Error, Kind, Result};

/// A region whose own state is down still forwards, by what it last read, after this long.
const OWN_STATE_WAIT: Duration = Duration::from_secs(1);

impl Gateway {
    /// Anyone may ask. With this one, by name.
    pub async fn region_names(&self) -> Result<Vec<String>> {
        let others = self.joined().await?.into_iter().map(|region| region.name.to_string());
        Ok(Vec::from_iter(std::collections::BTreeSet::from_iter(others.chain([self.region.clone()]))))
    }

    pub async fn find_region(&self, name: &str) -> Result<Option<Arc<Region>>> {
        Ok(self.joined().await?.into_iter().find(|region| region.name == name))
    }

    async fn joined(&self) -> Result<Vec<Arc<Region>>> {
        let known = self.ways.known.lock().clone();
        let wait = if known.is_empty() { Duration::MAX } else { OWN_STATE_WAIT };
        let Ok(read) = tokio::time::timeout(wait, self.read_unchecked(Query::Regions, at_once(true))).await else {
            return Ok(known);
        };
        let regions = read?.regions;
        self.ways.known.lock().clone_from(&regions);
        Ok(regions)
    }

    pub async fn join_region(&self, request: RequestId, name: &str, gateway: &str) -> Result<Stored> {
        self.order(request, self.joining(name, gateway)?).await
    }

    /// For `--join-region`, which is the word of whoever started this gateway.
    pub async fn note_joined(&self, name: &str, gateway: &str) -> Result<()> {
        let command = self.joining(name, gateway)?.into();
        self.link.propose_as("--join-region", drover_serve::new_request_id(), command).await?.result?;
        Ok(())
    }

    fn joining(&self, name: &str, gateway: &str) -> Result<OperatorCommand> {
        let name = drover_serve::plain_name(name).map_err(|why| Error::invalid(format!("the region: {why}")))?;
        let gateway =
            drover_serve::host_and_port(gateway).map_err(|why| Error::invalid(format!("the gateway: {why}")))?;
        if name == self.region {
            return Err(Kind::Conflict.because(format!("region {name:?} can't join itself")));
        }
        Ok(OperatorCommand::JoinRegion { name: name.into(), gateway })
    }
}
