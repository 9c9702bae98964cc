//! Looking in history for what the cluster no longer has.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use drover_proto::v1::{
    Allocation, GetFinishedAllocationRequest, GetFinishedJobRequest, Job, JobVersion, ListArchivedJobVersionsRequest,
};

use crate::output::remark;
use crate::session::{History, Session, is_not_found, required};

/// `missing` is why the cluster gave no job.
pub async fn job(session: &Session, id: &str, missing: anyhow::Error) -> Result<(Job, Vec<Allocation>)> {
    let request = GetFinishedJobRequest { namespace: session.namespace.clone(), job_id: id.to_owned() };
    let found = instead(missing, "job", session.call_once(History::get_finished_job, request)).await?;
    Ok((required(found.job)?, found.allocations))
}

pub async fn alloc(session: &Session, id: &str, missing: anyhow::Error) -> Result<Allocation> {
    let request = GetFinishedAllocationRequest { allocation_id: id.to_owned() };
    let found = instead(missing, "allocation", session.call_once(History::get_finished_allocation, request)).await?;
    required(found.allocation)
}

pub async fn versions(session: &Session, id: &str, missing: anyhow::Error) -> Result<Vec<JobVersion>> {
    instead(missing, "job", archived_versions(session, &session.namespace, id)).await
}

/// Adds to the versions that the cluster keeps who made them and how, and those that it has dropped. Newest first.
pub async fn complete_versions(session: &Session, job: &Job, kept: Vec<JobVersion>) -> Vec<JobVersion> {
    let mut archived = archived_versions(session, &job.namespace, &job.id).await.unwrap_or_else(|error| {
        if !is_not_found(&error) {
            remark(format_args!("warning: older versions, and who made each, are not shown: {error:#}"));
        }
        Vec::new()
    });
    // If history has heard of none of these, it is telling of an earlier job of the same name.
    let is_kept =
        |it: &JobVersion| kept.iter().any(|own| (own.version, own.submit_time) == (it.version, it.submit_time));
    if !archived.iter().any(is_kept) {
        archived.clear();
    }
    let mut all = BTreeMap::from_iter(archived.into_iter().map(|it| (it.version, it)));
    for own in kept {
        let known = all.remove(&own.version).unwrap_or_default();
        all.insert(
            own.version,
            JobVersion { actor: known.actor, action: known.action, diff: known.diff.or(own.diff), ..own },
        );
    }
    all.into_values().rev().collect()
}

async fn archived_versions(session: &Session, namespace: &str, id: &str) -> Result<Vec<JobVersion>> {
    let mut request =
        ListArchivedJobVersionsRequest { namespace: namespace.into(), job_id: id.into(), ..Default::default() };
    let mut versions = Vec::new();
    loop {
        let page = session.call_once(History::list_archived_job_versions, request.clone()).await?;
        versions.extend(page.versions);
        if page.next_page_token.is_empty() {
            return Ok(versions);
        }
        request.page_token = page.next_page_token;
    }
}

async fn instead<T>(missing: anyhow::Error, what: &str, archived: impl Future<Output = Result<T>>) -> Result<T> {
    if !is_not_found(&missing) {
        return Err(missing);
    }
    match archived.await {
        Ok(found) => {
            remark(format_args!("The cluster no longer has this {what}. This is from its history."));
            Ok(found)
        }
        Err(error) if is_not_found(&error) => Err(missing),
        Err(error) => Err(anyhow!("{missing:#}; {error:#}")),
    }
}
