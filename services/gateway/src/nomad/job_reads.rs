//! Routes that read jobs.

use axum::response::Response;
use drover_model::{Excerpt, JobParts, Query};
use serde_json::{Value, json};

use super::call::Call;
use super::shapes::{self, ListedJob, StubParts};
use crate::error::{Kind, Result};
use crate::ops;
use crate::view::{AllocView, JobView};

const SUMMARY: JobParts = JobParts { summary: true, slots: false, allocs: false, evals: false };

async fn of_job(call: Call, with: JobParts, render: fn(&Call, &Excerpt) -> Result<Response>) -> Result<Response> {
    let query = Query::Job { key: call.job_key(), with };
    call.answer(query, render).await
}

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Jobs { namespace: ops::namespace_or_all(&call.namespace), prefix: call.prefix() };
    list_those(call, query, |_, _| true).await
}

pub async fn list_those(call: Call, query: Query, is_wanted: fn(&Call, &JobView) -> bool) -> Result<Response> {
    let may_read_jobs_in = call.gateway.may_read_jobs_in()?;
    call.answer(query, move |call, excerpt| {
        let meta = call.params.is_set("meta")?;
        let jobs = JobView::all(excerpt).filter(|job| is_wanted(call, job));
        call.list(jobs.map(|job| ListedJob { job, may_read_jobs_in: &may_read_jobs_in }), |page| {
            call.json(&Vec::from_iter(page.into_iter().map(|listed| shapes::job_stub(listed.job, meta))))
        })
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    of_job(call, JobParts::default(), |call, excerpt| {
        let job = JobView::only(excerpt, &call.job_key())?;
        call.json(&shapes::job(job, &job.record.version))
    })
    .await
}

pub async fn summary(call: Call) -> Result<Response> {
    of_job(call, SUMMARY, |call, excerpt| call.json(&shapes::summary(JobView::only(excerpt, &call.job_key())?))).await
}

pub async fn allocations(call: Call) -> Result<Response> {
    // With `all`, those of earlier jobs of the same ID too.
    let query = match call.params.is_set("all")? {
        true => Query::Allocs { namespace: Some(call.job_key().namespace), prefix: "".into() },
        false => Query::Job { key: call.job_key(), with: JobParts { allocs: true, ..JobParts::default() } },
    };
    call.answer(query, |call, excerpt| {
        let allocs = AllocView::all(excerpt).filter(|view| view.job.record.key.id == call.id);
        call.list_allocs(allocs, StubParts::USUAL)
    })
    .await
}

pub async fn evaluations(call: Call) -> Result<Response> {
    let with = JobParts { evals: true, ..JobParts::default() };
    of_job(call, with, Call::list_evals).await
}

pub async fn versions(call: Call) -> Result<Response> {
    of_job(call, JobParts::default(), |call, excerpt| {
        let job = JobView::only(excerpt, &call.job_key())?;
        let diffs = job.versions().filter_map(|kept| kept.diff()).map(|diff| diff.to_nomad_json());
        call.json(&json!({
            "Versions": Value::from_iter(job.versions().map(|kept| shapes::job(kept.job, kept.version))),
            "Diffs": call.params.is_set("diffs")?.then(|| Value::from_iter(diffs)),
            "Index": excerpt.index,
        }))
    })
    .await
}

/// Nomad answers the same for a job that came without one.
pub async fn submission(call: Call) -> Result<Response> {
    of_job(call, JobParts::default(), |call, excerpt| {
        JobView::only(excerpt, &call.job_key())?;
        Err(Kind::NotFound.because("job source not found: Drover does not keep the file that a job came from"))
    })
    .await
}
