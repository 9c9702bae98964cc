//! The parts of Nomad's API that Drover lacks, by name.

use axum::response::Response;
use drover_model::Index;
use drover_model::access::{Capability, Need, Subject};
use serde_json::json;

use super::call::{Call, as_read};
use crate::error::Result;
use crate::ops;

/// The starts of paths under `/v1/`, and why they are not served.
const REASONS: &[(&[&str], &str)] = &[
    (&["volume", "plugin"], "there is no CSI, only host volumes"),
    (&["quota", "sentinel/", "recommendation", "operator/license"], "that is a feature of Nomad Enterprise"),
    (
        &["acl/role", "acl/auth-method", "acl/binding-rule", "acl/oidc", "acl/login"],
        "ACLs have only tokens and policies",
    ),
    (&["operator/keyring", "agent/keyring"], "keys are files of the state service, and no route shows them"),
    (&["operator/autopilot"], "there is no autopilot; replicas are added and removed by hand"),
    (&["agent/join", "agent/force-leave", "agent/servers"], "there is no gossip; use `drover operator raft`"),
    (&["deployment/unblock"], "no deployment spans regions"),
    (&["agent/schedulers"], "schedulers are processes of their own"),
    (&["agent/monitor", "agent/pprof", "agent/host"], "each service has its own log and its own /metrics"),
];

pub fn reason(path: &str) -> Option<&'static str> {
    let path = path.strip_prefix("/v1/")?;
    REASONS.iter().find(|(starts, _)| starts.iter().any(|start| path.starts_with(start))).map(|&(_, reason)| reason)
}

/// Nomad's CLI asks for a node's or a job's volumes as it shows them, and there are truly none.
pub async fn volumes(call: Call) -> Result<Response> {
    let namespace = ops::namespace_or_all(&call.namespace);
    let within = |capability| Need::within(namespace.as_ref(), capability);
    none(&call, Need::Any([Capability::CsiListVolume, Capability::ListJobs].map(within).into())).await
}

pub async fn plugins(call: Call) -> Result<Response> {
    none(&call, Need::of(Subject::Plugin, Capability::List)).await
}

/// A caller that waits for a change would spin if it were answered at once.
async fn none(call: &Call, need: Need) -> Result<Response> {
    call.gateway.require(&need)?;
    call.gateway.idle(call.params.read_options()?.wait).await?;
    Ok(as_read(call.json(&json!([]))?, Index(1)))
}
