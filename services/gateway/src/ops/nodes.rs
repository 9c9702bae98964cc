//! What is asked about the fleet, beyond one read or one command.

use drover_model::access::{Capability, Need, Subject};
use drover_model::{NodePool, Query};
use drover_proto::internal::open_response::Wanted;
use drover_proto::v1::{ApplyNodeMetaRequest, GetNodeMetaRequest, NodeMeta};

use super::tunnel::pick;
use super::{Gateway, Purpose, at_once};
use crate::error::{Error, Result};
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

    pub async fn node_meta(&self, node: &str) -> Result<NodeMeta> {
        let wanted = Wanted::ReadMeta(GetNodeMetaRequest::default());
        self.visit_node(node, Purpose::READ, wanted).await?.answer(pick!(Meta)).await
    }

    pub async fn apply_node_meta(&self, change: ApplyNodeMetaRequest) -> Result<NodeMeta> {
        check_meta_change(&change)?;
        let node = change.node.clone();
        self.visit_node(&node, Purpose::Change, Wanted::ApplyMeta(change)).await?.answer(pick!(Meta)).await
    }
}

fn check_meta_change(ApplyNodeMetaRequest { set, unset, .. }: &ApplyNodeMetaRequest) -> Result<()> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    if set.is_empty() && unset.is_empty() {
        Err(Error::invalid("name a key of the node's meta to set or to unset"))
    } else if let Some(key) = set.keys().find(|key| !key.split('.').all(is_word)) {
        Err(Error::invalid(format!(
            "the key {key:?} must be letters, digits, dashes and underscores, with dots between"
        )))
    } else if let Some(key) = unset.iter().find(|key| set.contains_key(*key)) {
        Err(Error::invalid(format!("the key {key:?} can't be both set and unset")))
    } else {
        Ok(())
    }
}
