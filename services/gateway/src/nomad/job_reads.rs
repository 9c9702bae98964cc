//! Routes that read jobs.

use axum::response::Response;
use drover_model::{Excerpt, Index, JobParts, Query};
use serde::Serialize;

use super::call::Call;
use super::shapes::{self, Items, ListedJob, StubParts};
use crate::error::{Kind, Result};
use crate::ops;
use crate::view::{AllocView, JobView};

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
            call.json(&Items(page.iter().map(|listed| shapes::job_stub(listed.job, meta))))
        })
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    of_job(call, JobParts::NONE, |call, excerpt| {
        let job = JobView::only(excerpt, &call.job_key())?;
        call.json(&shapes::job(job, &job.record.version))
    })
    .await
}

pub async fn summary(call: Call) -> Result<Response> {
    of_job(call, JobParts::SUMMARY, |call, excerpt| {
        call.json(&shapes::summary(JobView::only(excerpt, &call.job_key())?))
    })
    .await
}

pub async fn allocations(call: Call) -> Result<Response> {
    // With `all`, those of earlier jobs of the same ID too.
    let query = match call.params.is_set("all")? {
        true => Query::Allocs { namespace: Some(call.job_key().namespace), prefix: "".into() },
        false => Query::Job { key: call.job_key(), with: JobParts::ALLOCS },
    };
    call.answer(query, |call, excerpt| {
        let allocs = AllocView::all(excerpt).filter(|view| view.job.record.key.id == call.id);
        call.list_allocs(allocs, StubParts::USUAL)
    })
    .await
}

pub async fn evaluations(call: Call) -> Result<Response> {
    let with = JobParts { evals: true, ..JobParts::NONE };
    of_job(call, with, Call::list_evals).await
}

pub async fn versions(call: Call) -> Result<Response> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer<Versions, Diffs> {
        versions: Versions,
        diffs: Option<Diffs>,
        index: Index,
    }

    of_job(call, JobParts::VERSIONS, |call, excerpt| {
        let versions = Vec::from_iter(JobView::only(excerpt, &call.job_key())?.versions());
        let diffs = versions.iter().filter_map(|kept| Some(kept.diff()?.to_nomad_json()));
        call.json(&Answer {
            versions: Items(versions.iter().map(|kept| shapes::job(kept.job, kept.version))),
            diffs: call.params.is_set("diffs")?.then_some(Items(diffs)),
            index: excerpt.index,
        })
    })
    .await
}

/// Nomad answers the same for a job that came without one.
pub async fn submission(call: Call) -> Result<Response> {
    of_job(call, JobParts::NONE, |call, excerpt| {
        JobView::only(excerpt, &call.job_key())?;
        Err(Kind::NotFound.because("job source not found: Drover does not keep the file that a job came from"))
    })
    .await
}
