//! Routes for the agent. That is the gateway, which stands for a server and is never a client.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use drover_model::access::{Capability, Need, Subject};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus::proto::{MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde_json::{Value, json};

use super::call::Call;
use crate::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn describe(call: Call) -> Result<Response> {
    let gateway = &call.gateway;
    gateway.require(&Need::of(Subject::Agent, Capability::Read))?;
    let (replicas, regions) = (gateway.members().await?.members, gateway.region_names().await?);
    let leader = replicas.iter().find(|member| member.leader).map_or("", |member| &member.address);
    call.json(&json!({
        "member": super::cluster::member("gateway", &gateway.advertise, &gateway.region),
        "config": {
            "Region": gateway.region,
            "Datacenter": "",
            "NodeName": "gateway",
            "Version": { "Version": VERSION, "VersionPrerelease": "", "VersionMetadata": "drover", "Revision": "" },
            "AdvertiseAddrs": { "HTTP": gateway.advertise },
            "ACL": { "Enabled": gateway.bearers.is_some() },
            "Server": { "Enabled": true },
            "Client": { "Enabled": false },
        },
        "stats": {
            "nomad": { "server": "true", "leader_addr": leader, "known_regions": regions.len().to_string() },
            "raft": { "num_peers": replicas.len().saturating_sub(1).to_string() },
        },
    }))
}

pub async fn servers(call: Call) -> Result<Response> {
    call.gateway.require(&Need::of(Subject::Agent, Capability::Read))?;
    super::cluster::peers(call).await
}

/// Load balancers ask, so it needs no token.
pub async fn health(call: Call) -> Result<Response> {
    let (role, problem) = match call.params.text("type") {
        "" | "server" => ("server", call.gateway.await_leader().await.err().map(|_| "no leader answers")),
        "client" => ("client", Some("client not enabled")),
        other => return Err(Error::invalid(format!("type must be server or client, not {other:?}"))),
    };
    let status = if problem.is_some() { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
    let health = json!({ role: { "ok": problem.is_none(), "message": problem.unwrap_or("ok") } });
    Ok((status, call.json(&health)?).into_response())
}

/// The gateway's own, as `/metrics` shows them to anyone.
pub async fn metrics(call: Call) -> Result<Response> {
    let families = call.gateway.metrics.gather();
    match call.params.text("format") {
        "" | "json" => call.json(&summary(&families)),
        "prometheus" => {
            let text = TextEncoder::new().encode_to_string(&families);
            let text = text.map_err(Error::internal)?;
            Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
        }
        other => Err(Error::invalid(format!("format must be json or prometheus, not {other:?}"))),
    }
}

/// Counts run from the gateway's start, where Nomad's cover a few seconds.
fn summary(families: &[MetricFamily]) -> Value {
    let (mut gauges, mut counters, mut samples) = (Vec::new(), Vec::new(), Vec::new());
    for (family, metric) in families.iter().flat_map(|family| family.get_metric().iter().map(move |it| (family, it))) {
        let labels = BTreeMap::from_iter(metric.get_label().iter().map(|label| (label.name(), label.value())));
        let counted =
            |count: u64, sum: f64| json!({ "Name": family.name(), "Labels": labels, "Count": count, "Sum": sum });
        match family.get_field_type() {
            MetricType::GAUGE => {
                gauges.push(json!({ "Name": family.name(), "Labels": labels, "Value": metric.get_gauge().get_value() }))
            }
            MetricType::COUNTER => {
                let total = metric.get_counter().get_value();
                counters.push(counted(total as u64, total));
            }
            _ => samples
                .push(counted(metric.get_histogram().get_sample_count(), metric.get_histogram().get_sample_sum())),
        }
    }
    let now = jiff::Timestamp::now().strftime("%F %T +0000 UTC").to_string();
    json!({ "Timestamp": now, "Gauges": gauges, "Counters": counters, "Samples": samples, "Points": [] })
}

/// As it would be set to do nothing, which is what Drover does.
pub async fn autopilot(call: Call) -> Result<Response> {
    call.gateway.require(&Need::of(Subject::Operator, Capability::Read))?;
    call.json(&json!({
        "CleanupDeadServers": false, "LastContactThreshold": "0s", "ServerStabilizationTime": "0s",
        "MaxTrailingLogs": 0, "MinQuorum": 0,
        "EnableRedundancyZones": false, "DisableUpgradeMigration": true, "EnableCustomUpgrades": false,
        "CreateIndex": 1, "ModifyIndex": 1,
    }))
}
