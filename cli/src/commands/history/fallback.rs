//! Looking in history for what the cluster no longer has.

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

/// Adds to the versions that the cluster keeps, which are newest first, those that it has dropped.
pub async fn add_older_versions(session: &Session, job: &Job, kept: &mut Vec<JobVersion>) {
    let Some(oldest) = kept.last_mut().filter(|oldest| oldest.version > 0) else { return };
    let (number, submitted) = (oldest.version, oldest.submit_time);
    match archived_versions(session, &job.namespace, &job.id).await {
        Ok(archived) => {
            // If history has not heard of this version, it may be telling of an earlier job of the same name.
            let mut older = archived.into_iter().skip_while(|it| (it.version, it.submit_time) != (number, submitted));
            oldest.diff = older.next().and_then(|same| same.diff);
            kept.extend(older);
        }
        Err(error) => remark(format_args!("warning: the versions before {number} are not shown: {error:#}")),
    }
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
