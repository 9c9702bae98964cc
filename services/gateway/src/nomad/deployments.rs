//! Routes that read and steer deployments.

use axum::response::Response;
use drover_model::{Excerpt, JobParts, Name, Query, Steer};
use serde_json::json;

use super::body::Fields;
use super::call::Call;
use super::shapes::{self, OrEmpty, StubParts};
use crate::error::{Error, Result};
use crate::ops;
use crate::view::{self, AllocView};

fn all(call: &Call, excerpt: &Excerpt) -> Result<Response> {
    call.list(&excerpt.deployments, |page| call.json(&Vec::from_iter(page.iter().map(|it| shapes::deployment(it)))))
}

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Deployments { namespace: ops::namespace_or_all(&call.namespace), prefix: call.prefix() };
    call.answer(query, all).await
}

/// Newest first. A purged job takes its deployments along, so `all` finds no more.
pub async fn of_job(mut call: Call) -> Result<Response> {
    call.selection.turn_around();
    let query = Query::Job { key: call.job_key(), with: JobParts::NONE };
    call.answer(query, all).await
}

pub async fn latest_of_job(call: Call) -> Result<Response> {
    let query = Query::Job { key: call.job_key(), with: JobParts::NONE };
    call.answer(query, |call, excerpt| call.json(&excerpt.deployments.first().map(|it| shapes::deployment(it)))).await
}

pub async fn get(call: Call) -> Result<Response> {
    let id = call.gateway.find_deployment(&call.id, call.purpose()?).await?;
    let query = Query::Deployment { id, with_allocs: false };
    call.answer(query, move |call, excerpt| call.json(&shapes::deployment(view::only_deployment(excerpt, id)?))).await
}

pub async fn allocations(call: Call) -> Result<Response> {
    let id = call.gateway.find_deployment(&call.id, call.purpose()?).await?;
    call.answer(Query::Deployment { id, with_allocs: true }, |call, excerpt| {
        call.list_allocs(AllocView::all(excerpt), StubParts::USUAL)
    })
    .await
}

pub async fn promote(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let (all, groups) = (fields.take_or_default::<bool>("All")?, fields.take_or_default::<Vec<Name>>("Groups")?);
    if !all && groups.is_empty() {
        return Err(Error::invalid("set All, or name the Groups to promote"));
    }
    steer(call, fields, Steer::Promote(if all { Vec::new() } else { groups })).await
}

pub async fn pause(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let step = if fields.take_or_default("Pause")? { Steer::Pause } else { Steer::Resume };
    steer(call, fields, step).await
}

pub async fn fail(mut call: Call) -> Result<Response> {
    let fields = call.fields()?;
    steer(call, fields, Steer::Fail).await
}

pub async fn judge(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let healthy: Vec<_> = fields.take_or_default("HealthyAllocationIDs")?;
    let unhealthy: Vec<_> = fields.take_or_default("UnhealthyAllocationIDs")?;
    let verdicts = call.gateway.verdicts(&healthy, &unhealthy).await?;
    steer(call, fields, verdicts).await
}

async fn steer(call: Call, mut fields: Fields, steer: Steer) -> Result<Response> {
    fields.confirm("DeploymentID", &[&call.id]).and(fields.finish())?;
    let (stored, deployment) = call.gateway.steer(ops::current_request(), &call.id, steer).await?;
    let answer = json!({
        "EvalID": OrEmpty(stored.eval()),
        "EvalCreateIndex": stored.index,
        "DeploymentModifyIndex": deployment.stamp.modified,
        "RevertedJobVersion": deployment.reverted_to,
        "Index": stored.index,
    });
    call.stored(stored.index, &answer)
}
