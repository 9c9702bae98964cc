//! Routes for node pools.

use axum::response::Response;
use drover_model::{Name, NodePool, OperatorCommand, Query};
use serde_json::{Value, json};

use super::call::Call;
use super::listing::Row;
use super::{job_reads, shapes};
use crate::error::Result;
use crate::view;

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::NodePools { prefix: call.prefix() };
    call.answer(query, |call, excerpt| {
        call.list_rows(excerpt.pools.iter().map(|it| Row::new(it.name.clone(), pool(it))))
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    call.gateway.require_pool(&call.id)?;
    let query = Query::NodePools { prefix: call.id.as_str().into() };
    call.answer(query, |call, excerpt| call.json(&pool(view::only_pool(excerpt, &call.id)?))).await
}

pub async fn put(mut call: Call) -> Result<Response> {
    let (name, description, meta) = call.described()?;
    call.done(OperatorCommand::PutNodePool { name, description, meta }).await
}

pub async fn delete(call: Call) -> Result<Response> {
    call.done(OperatorCommand::DeleteNodePool(call.id.as_str().into())).await
}

pub async fn nodes(call: Call) -> Result<Response> {
    call.gateway.node_pool(&call.id, call.params.switch("stale")?).await?;
    call.answer(Query::Nodes { prefix: Name::default() }, |call, excerpt| {
        let (resources, os) = (call.params.is_set("resources")?, call.params.is_set("os")?);
        let nodes = excerpt.nodes.iter().filter(|node| node.info.is_in_pool(&call.id));
        call.list(nodes, |page| call.json(&Vec::from_iter(page.iter().map(|it| shapes::node_stub(it, resources, os)))))
    })
    .await
}

pub async fn jobs(call: Call) -> Result<Response> {
    call.gateway.node_pool(&call.id, call.params.switch("stale")?).await?;
    // A pool belongs to no namespace, so with none named it is all of them.
    let namespace = (!["", "*"].contains(&call.namespace.as_str())).then(|| call.namespace.as_str().into());
    let query = Query::Jobs { namespace, prefix: Name::default() };
    job_reads::list_those(call, query, |call, job| job.spec.pool() == call.id).await
}

fn pool(pool: &NodePool) -> Value {
    json!({
        "Name": pool.name,
        "Description": pool.description,
        "Meta": (!pool.meta.is_empty()).then_some(&pool.meta),
        "SchedulerConfiguration": null,
        "CreateIndex": pool.stamp.created.0.max(1),
        "ModifyIndex": pool.stamp.modified.0.max(1),
    })
}
