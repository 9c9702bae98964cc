//! Routes that change the replicas, and those for snapshots.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_link::{Member, Rearrangement};
use drover_model::access::Need;
use serde_json::json;

use super::call::{Call, with_index};
use crate::error::{Error, Result};
use crate::ops;

pub async fn remove_peer(call: Call) -> Result<Response> {
    call.gateway.rearrange(Rearrangement::Remove(named_peer(&call)?)).await?;
    Ok(().into_response())
}

pub async fn transfer_leadership(call: Call) -> Result<Response> {
    let heir = named_peer(&call)?;
    call.gateway.require(&Need::Management)?;
    let from = call.gateway.members().await?.members.into_iter().find(|member| member.leader).unwrap_or_default();
    let to = call.gateway.rearrange(Rearrangement::Lead(heir)).await?;
    let peer = |member: &Member| json!({ "ID": member.id.to_string(), "Address": member.address });
    call.json(&json!({ "From": peer(&from), "To": peer(&to), "Noop": from.id == to.id, "Err": null }))
}

fn named_peer(call: &Call) -> Result<String> {
    match (call.params.optional("id"), call.params.optional("address")) {
        (Some(peer), None) | (None, Some(peer)) => Ok(peer.to_owned()),
        _ => Err(Error::invalid("name the replica by either id or address")),
    }
}

pub async fn save_snapshot(call: Call) -> Result<Response> {
    let saved = call.gateway.save_snapshot(call.params.switch("stale")?).await?;
    let headers = [
        ("digest", format!("sha-256={}", BASE64_STANDARD.encode(&saved.sha256))),
        ("content-type", "application/octet-stream".to_owned()),
        ("content-length", saved.size.to_string()),
        ("x-nomad-knownleader", "true".to_owned()),
        ("x-nomad-lastcontact", "0".to_owned()),
    ];
    Ok(with_index((headers, Body::from_stream(saved.pieces)).into_response(), saved.index))
}

pub async fn restore_snapshot(call: Call) -> Result<Response> {
    let index = call.gateway.restore_snapshot(ops::current_request(), call.body.clone()).await?;
    Ok(with_index(().into_response(), index))
}
