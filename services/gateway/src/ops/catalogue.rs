//! The catalogue as a whole, which no one query has.

use std::collections::BTreeSet;

use drover_model::{Listing, Name, Query};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::turns::WHOLE_CATALOGUES;
use super::{Gateway, at_once};
use crate::error::Result;

const READS_AT_ONCE: usize = 16;

impl Gateway {
    /// Every instance that the caller may see.
    pub async fn catalogue(&self, namespace: Option<Name>) -> Result<Vec<Listing>> {
        let _turn = WHOLE_CATALOGUES.take().await?;
        let services = self.read(Query::Services { namespace: namespace.clone() }, at_once(false)).await?.services;
        let names = BTreeSet::from_iter(services.into_iter().map(|service| service.name.to_ascii_lowercase()));
        let queries = names.into_iter().map(|name| Query::Service { namespace: namespace.clone(), name: name.into() });
        let reads = Vec::from_iter(queries.map(|query| self.read(query, at_once(false))));
        stream::iter(reads).buffered(READS_AT_ONCE).map_ok(|excerpt| excerpt.instances).try_concat().await
    }
}
