//! Routes for the meta that a node is given while it runs.

use std::collections::BTreeMap;

use axum::response::Response;
use drover_proto::v1::{ApplyNodeMetaRequest, NodeMeta};
use serde_json::{Value, json};

use super::call::Call;
use crate::error::Result;

pub async fn read(call: Call) -> Result<Response> {
    call.json(&shape(call.gateway.node_meta(call.params.text("node_id")).await?))
}

pub async fn apply(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let in_body: String = fields.take_or_default("NodeID")?;
    let meta: BTreeMap<String, Option<String>> = fields.require("Meta")?;
    fields.finish()?;
    let node = if in_body.is_empty() { call.params.text("node_id").to_owned() } else { in_body };
    let mut change = ApplyNodeMetaRequest { node, ..Default::default() };
    for (key, value) in meta {
        match value {
            Some(value) => change.set.extend([(key, value)]),
            None => change.unset.push(key),
        }
    }
    call.json(&shape(call.gateway.apply_node_meta(change).await?))
}

fn shape(NodeMeta { effective, configured, applied, unset }: NodeMeta) -> Value {
    let applied = applied.into_iter().map(|(key, value)| (key, Some(value)));
    let dynamic: BTreeMap<_, _> = applied.chain(unset.into_iter().map(|key| (key, None))).collect();
    json!({ "Meta": BTreeMap::from_iter(effective), "Dynamic": dynamic, "Static": BTreeMap::from_iter(configured) })
}
