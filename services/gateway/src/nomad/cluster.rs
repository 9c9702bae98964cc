//! Routes for namespaces, and for the cluster as a whole.

use axum::response::{IntoResponse, Response};
use drover_link::Member;
use drover_model::access::{Capability, Need, Subject};
use drover_model::{Namespace, OperatorCommand, Query};
use serde_json::{Value, json};

use super::call::Call;
use super::listing::Row;
use crate::error::Result;
use crate::view;

pub async fn list_namespaces(call: Call) -> Result<Response> {
    let query = Query::Namespaces { prefix: call.prefix() };
    call.answer(query, |call, excerpt| {
        call.list_rows(excerpt.namespaces.iter().map(|it| Row::new(it.name.clone(), namespace(it))))
    })
    .await
}

pub async fn get_namespace(call: Call) -> Result<Response> {
    let query = Query::Namespaces { prefix: call.id.as_str().into() };
    call.answer(query, |call, excerpt| call.json(&namespace(view::only_namespace(excerpt, &call.id)?))).await
}

fn namespace(namespace: &Namespace) -> Value {
    json!({
        "Name": namespace.name,
        "Description": namespace.description,
        "Meta": (!namespace.meta.is_empty()).then_some(&namespace.meta),
        "Quota": "",
        "Capabilities": null,
        "CreateIndex": namespace.stamp.created,
        "ModifyIndex": namespace.stamp.modified,
    })
}

pub async fn put_namespace(mut call: Call) -> Result<Response> {
    let (name, description, meta) = call.described()?;
    call.done(OperatorCommand::PutNamespace { name, description, meta }).await
}

pub async fn delete_namespace(call: Call) -> Result<Response> {
    call.done(OperatorCommand::DeleteNamespace(call.id.as_str().into())).await
}

pub async fn collect_garbage(call: Call) -> Result<Response> {
    call.done(OperatorCommand::CollectGarbage).await
}

/// Summaries are counted as they are read, so there is nothing that could have drifted.
pub async fn reconcile_summaries(call: Call) -> Result<Response> {
    call.gateway.require(&Need::Management)?;
    Ok(().into_response())
}

/// Scripts take a 200 here for a cluster that is ready, so unless it is `stale` it waits for a leader that answers.
pub async fn leader(call: Call) -> Result<Response> {
    if !call.params.switch("stale")? {
        call.gateway.await_leader().await?;
    }
    let leader = call.gateway.members().await?.members.into_iter().find(|member| member.leader);
    call.json(&Value::from(leader.map(|member| member.address).unwrap_or_default()))
}

pub async fn peers(call: Call) -> Result<Response> {
    call.json(&Value::from_iter(call.gateway.members().await?.members.into_iter().map(|member| member.address)))
}

pub async fn regions(call: Call) -> Result<Response> {
    call.json(&call.gateway.region_names().await?)
}

pub async fn raft_configuration(call: Call) -> Result<Response> {
    call.gateway.require(&Need::of(Subject::Operator, Capability::Read))?;
    let cluster = call.gateway.members().await?;
    let server = |member: &Member| {
        json!({
            "ID": member.id.to_string(),
            "Node": format!("{}.{}", member.name, cluster.region),
            "Address": member.address,
            "Leader": member.leader,
            "Voter": member.voter,
            "RaftProtocol": "",
        })
    };
    call.json(&json!({ "Index": 0, "Servers": Value::from_iter(cluster.members.iter().map(server)) }))
}

pub async fn members(call: Call) -> Result<Response> {
    call.gateway.require(&Need::of(Subject::Node, Capability::Read))?;
    let cluster = call.gateway.members().await?;
    let members = Value::from_iter(cluster.members.iter().map(|it| member(&it.name, &it.address, &cluster.region)));
    call.json(&json!({ "ServerName": "gateway", "ServerRegion": cluster.region, "ServerDC": "", "Members": members }))
}

pub fn member(name: &str, address: &str, region: &str) -> Value {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    json!({
        "Name": format!("{name}.{region}"),
        "Addr": host.trim_matches(['[', ']']),
        "Port": port.parse::<u16>().unwrap_or(0),
        "Status": "alive",
        "Tags": { "region": region, "dc": "", "port": port, "build": env!("CARGO_PKG_VERSION") },
    })
}
