//! `HistoryService`.

use drover_model::{Archived, Inquiry, JobKey, Leaf};
use drover_proto::v1::history_service_server::HistoryService;
use drover_proto::v1::*;
use prost::Message;
use tonic::{Request, Response};

use super::convert::history::{self as convert, sieve};
use super::convert::{job, job_version};
use super::{Answer, Api, paging};
use crate::error::Error;
use crate::ops;
use crate::view::{self, JobView};

#[tonic::async_trait]
impl HistoryService for Api {
    async fn list_finished_jobs(&self, request: Request<ListFinishedJobsRequest>) -> Answer<ListFinishedJobsResponse> {
        let ListFinishedJobsRequest { filter, page_size, page_token } = request.into_inner();
        let found = self.0.inquire(Inquiry::Jobs(sieve(filter)?, Leaf { after: page_token, size: page_size })).await?;
        let (jobs, next_page_token) = page(&found, found.jobs.iter().map(convert::finished_job));
        Ok(Response::new(ListFinishedJobsResponse { jobs, next_page_token, coverage: convert::coverage(&found) }))
    }

    async fn list_finished_allocations(
        &self,
        request: Request<ListFinishedAllocationsRequest>,
    ) -> Answer<ListFinishedAllocationsResponse> {
        let ListFinishedAllocationsRequest { filter, page_size, page_token } = request.into_inner();
        let leaf = Leaf { after: page_token, size: page_size };
        let found = self.0.inquire(Inquiry::Allocs(sieve(filter)?, leaf)).await?;
        let (allocations, next_page_token) = page(&found, found.allocs.iter().map(|it| convert::allocation(it, None)));
        let coverage = convert::coverage(&found);
        Ok(Response::new(ListFinishedAllocationsResponse { allocations, next_page_token, coverage }))
    }

    async fn list_audit_entries(&self, request: Request<ListAuditEntriesRequest>) -> Answer<ListAuditEntriesResponse> {
        let ListAuditEntriesRequest { filter, actor, page_size, page_token } = request.into_inner();
        let (actor, leaf) = (Some(actor).filter(|it| !it.is_empty()), Leaf { after: page_token, size: page_size });
        let found = self.0.inquire(Inquiry::Deeds { sieve: sieve(filter)?, actor, leaf }).await?;
        let (entries, next_page_token) = page(&found, found.deeds.iter().map(convert::audit_entry));
        Ok(Response::new(ListAuditEntriesResponse { entries, next_page_token, coverage: convert::coverage(&found) }))
    }

    async fn get_history_totals(&self, request: Request<GetHistoryTotalsRequest>) -> Answer<GetHistoryTotalsResponse> {
        let found = self.0.inquire(Inquiry::Totals(sieve(request.into_inner().filter)?)).await?;
        Ok(Response::new(GetHistoryTotalsResponse {
            jobs: convert::totals(&found.job_totals),
            allocations: convert::totals(&found.alloc_totals),
            coverage: convert::coverage(&found),
        }))
    }

    async fn get_finished_job(&self, request: Request<GetFinishedJobRequest>) -> Answer<GetFinishedJobResponse> {
        let GetFinishedJobRequest { namespace, job_id } = request.into_inner();
        let key = JobKey::new(ops::namespace(&namespace), job_id);
        let found = self.0.inquire(Inquiry::Job(key.clone())).await?;
        let excerpt = view::excerpt_of_finished(&found);
        let view = JobView::only(&excerpt, &key)?;
        Ok(Response::new(GetFinishedJobResponse {
            job: Some(Job { definition_json: view.definition().to_string(), ..job(view) }),
            allocations: page(&found, found.allocs.iter().map(|it| convert::allocation(it, None))).0,
        }))
    }

    async fn get_finished_allocation(
        &self,
        request: Request<GetFinishedAllocationRequest>,
    ) -> Answer<GetFinishedAllocationResponse> {
        let found = self.0.find_finished_alloc(&request.into_inner().allocation_id).await?;
        let allocation = found.allocs.first().map(|only| convert::allocation(only, found.spec.as_deref()));
        Ok(Response::new(GetFinishedAllocationResponse { allocation }))
    }

    async fn list_archived_job_versions(
        &self,
        request: Request<ListArchivedJobVersionsRequest>,
    ) -> Answer<ListArchivedJobVersionsResponse> {
        let ListArchivedJobVersionsRequest { namespace, job_id, page_size, page_token } = request.into_inner();
        let (key, is_first_page) = (JobKey::new(ops::namespace(&namespace), job_id), page_token.is_empty());
        let found = self.0.inquire(Inquiry::Versions(key.clone(), Leaf { after: page_token, size: page_size })).await?;
        let (mut versions, next_page_token) = page(&found, found.versions.iter().map(convert::version));
        if versions.is_empty() && is_first_page {
            // A child's one version is kept with its end.
            let excerpt = view::excerpt_of_finished(&self.0.inquire(Inquiry::Job(key.clone())).await?);
            let only = JobView::all(&excerpt).flat_map(JobView::versions).next();
            versions.push(only.map(job_version).ok_or_else(|| Error::not_found(key))?);
        }
        Ok(Response::new(ListArchivedJobVersionsResponse { versions, next_page_token }))
    }
}

/// As many of the rows as fit in a message, and the token for the rest.
fn page<M: Message>(found: &Archived, items: impl Iterator<Item = M>) -> (Vec<M>, String) {
    let (items, _) = paging::page(items, 0, |_| String::new());
    let has_more = found.more || items.len() < found.bookmarks.len();
    let last = items.len().checked_sub(1).and_then(|last| found.bookmarks.get(last));
    (items, last.filter(|_| has_more).cloned().unwrap_or_default())
}
