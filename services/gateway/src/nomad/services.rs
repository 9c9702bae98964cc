//! Routes for the catalogue, and for checks.

use std::collections::BTreeMap;

use axum::response::Response;
use drover_model::job::OnUpdate;
use drover_model::{CheckStatus, JobParts, Listing, OperatorCommand, Query, ServiceSummary, choose};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::call::Call;
use crate::error::{Error, Result};
use crate::ops;
use crate::view::{AllocView, JobView};

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Services { namespace: ops::namespace_or_all(&call.namespace) };
    call.answer(query, |call, excerpt| {
        let stub = |service: &ServiceSummary| json!({ "ServiceName": service.name, "Tags": service.tags });
        let namespaces = excerpt.services.chunk_by(|one, next| one.namespace == next.namespace).map(|services| {
            json!({ "Namespace": services[0].namespace, "Services": Vec::from_iter(services.iter().map(stub)) })
        });
        call.json(&Vec::from_iter(namespaces))
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    let choice = call.params.optional("choose").map(parse_choice).transpose()?;
    let query = Query::Service { namespace: ops::namespace_or_all(&call.namespace), name: call.id.as_str().into() };
    call.answer(query, move |call, excerpt| {
        let mut listings = excerpt.instances.clone();
        if let Some((count, key)) = choice {
            choose(&mut listings, count, &key);
        }
        call.json(&registrations(listings))
    })
    .await
}

fn parse_choice(text: &str) -> Result<(usize, String)> {
    let choice = text.split_once('|').and_then(|(count, key)| Some((count.parse().ok()?, key.to_owned())));
    choice.ok_or_else(|| Error::invalid(format!("choose must be a number, a | and a key, not {text:?}")))
}

pub async fn delete(call: Call) -> Result<Response> {
    let (service, instance) = call.id.split_once('/').unwrap_or_default();
    let namespace = ops::namespace(&call.namespace);
    let delist = OperatorCommand::Delist { namespace, service: service.into(), instance: instance.into() };
    call.stored(call.order(delist).await?.index, &Value::Null)
}

pub async fn of_job(call: Call) -> Result<Response> {
    let key = call.job_key();
    let query = Query::Job { key: key.clone(), with: JobParts { allocs: true, ..JobParts::default() } };
    call.answer(query, move |call, excerpt| {
        JobView::only(excerpt, &key)?;
        call.json(&registrations(AllocView::all(excerpt).flat_map(listings)))
    })
    .await
}

pub async fn of_allocation(call: Call) -> Result<Response> {
    let id = call.gateway.find_alloc(&call.id, call.purpose()?).await?;
    call.answer(Query::Alloc(id), move |call, excerpt| {
        call.json(&registrations(listings(AllocView::only(excerpt, id)?)))
    })
    .await
}

pub async fn checks(call: Call) -> Result<Response> {
    let id = call.gateway.find_alloc(&call.id, call.purpose()?).await?;
    call.answer(Query::Alloc(id), move |call, excerpt| call.json(&check_results(AllocView::only(excerpt, id)?))).await
}

fn listings(AllocView { alloc, job, node }: AllocView<'_>) -> impl Iterator<Item = Listing> {
    alloc.listed().filter_map(move |instance| Some(Listing::new(instance, alloc, &job.record.key, node?)))
}

fn registrations(listings: impl IntoIterator<Item = Listing>) -> Vec<Value> {
    let registration = |Listing { service, job, alloc, node, datacenter, created, modified, .. }| {
        json!({
            "ID": service.id, "ServiceName": service.name, "Tags": service.tags,
            "Address": service.address, "Port": service.port,
            "Namespace": job.namespace, "JobID": job.id, "AllocID": alloc, "NodeID": node, "Datacenter": datacenter,
            "CreateIndex": created, "ModifyIndex": modified,
        })
    };
    listings.into_iter().map(registration).collect()
}

fn check_results(AllocView { alloc, job, .. }: AllocView) -> BTreeMap<String, Value> {
    let mut results = BTreeMap::new();
    for instance in alloc.instances() {
        for (position, check) in instance.checks.iter().enumerate() {
            let id = format!("{:032x}", xxh3_128(format!("{}:{position}", instance.id).as_bytes()));
            let status = match check.status {
                CheckStatus::Passing => "success",
                CheckStatus::Pending => "pending",
                CheckStatus::Warning | CheckStatus::Critical => "failure",
            };
            let result = json!({
                "ID": id, "Check": check.name, "Service": instance.name,
                "Group": alloc.name(&job.record.key.id), "Task": instance.task.as_deref().unwrap_or_default(),
                "Mode": if check.on_update == OnUpdate::Ignore { "readiness" } else { "healthiness" },
                "Status": status, "StatusCode": check.http_status.unwrap_or(0), "Output": check.output,
                "Timestamp": check.since.unix_seconds(),
            });
            results.insert(id, result);
        }
    }
    results
}
