//! Routes for the catalogue, and for checks.

use std::collections::BTreeMap;

use axum::response::Response;
use drover_model::job::OnUpdate;
use drover_model::{CheckStatus, JobParts, Listing, OperatorCommand, Query, ServiceSummary, choose};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::call::Call;
use super::listing::Row;
use super::shapes;
use crate::error::{Error, Result};
use crate::ops;
use crate::view::{AllocView, JobView};

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Services { namespace: ops::namespace_or_all(&call.namespace) };
    call.answer(query, |call, excerpt| {
        let row = |service: &ServiceSummary| {
            let stub = json!({ "ServiceName": service.name, "Tags": service.tags });
            Row::new(service.name.clone(), stub).within(&service.namespace)
        };
        call.list(excerpt.services.iter().map(row), |page| {
            let namespaces = page.chunk_by(|one, next| one.namespace == next.namespace).map(|rows| {
                json!({ "Namespace": rows[0].namespace, "Services": Vec::from_iter(rows.iter().map(|row| &row.shape)) })
            });
            call.json(&Vec::from_iter(namespaces))
        })
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    let choice = call.params.optional("choose").map(parse_choice).transpose()?;
    let query = Query::Service { namespace: ops::namespace_or_all(&call.namespace), name: call.id.as_str().into() };
    call.answer(query, move |call, excerpt| {
        call.list(excerpt.instances.clone(), |mut page| {
            if let Some((count, key)) = choice {
                choose(&mut page, count, &key);
            }
            registrations(call, &page)
        })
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
    let query = Query::Job { key: key.clone(), with: JobParts::ALLOCS };
    call.answer(query, move |call, excerpt| {
        JobView::only(excerpt, &key)?;
        call.list(AllocView::all(excerpt).flat_map(shapes::listings), |page| registrations(call, &page))
    })
    .await
}

pub async fn of_allocation(call: Call) -> Result<Response> {
    let id = call.gateway.find_alloc(&call.id, call.purpose()?).await?;
    call.answer(Query::Alloc(id), move |call, excerpt| {
        call.list(shapes::listings(AllocView::only(excerpt, id)?), |page| registrations(call, &page))
    })
    .await
}

pub async fn checks(call: Call) -> Result<Response> {
    let id = call.gateway.find_alloc(&call.id, call.purpose()?).await?;
    call.answer(Query::Alloc(id), move |call, excerpt| call.json(&check_results(AllocView::only(excerpt, id)?))).await
}

fn registrations(call: &Call, listings: &[Listing]) -> Result<Response> {
    call.json(&Value::from_iter(listings.iter().map(shapes::registration)))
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
