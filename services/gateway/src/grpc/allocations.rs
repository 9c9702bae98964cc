//! `AllocationService`.

use drover_model::{AllocId, JobKey, JobParts, OperatorCommand, Query};
use drover_proto::v1::allocation_service_server::AllocationService;
use drover_proto::v1::*;
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response};

use super::{Answer, Api, Stream, convert, paging};
use crate::filter::Filter;
use crate::nomad::sift;
use crate::ops::{self, Purpose};
use crate::view::AllocView;

#[tonic::async_trait]
impl AllocationService for Api {
    async fn get_allocation(&self, request: Request<GetAllocationRequest>) -> Answer<GetAllocationResponse> {
        let GetAllocationRequest { allocation_id, stale } = request.into_inner();
        let id = self.0.find_alloc(&allocation_id, Purpose::Read { stale }).await?;
        self.answer(Query::Alloc(id), stale, move |excerpt| {
            Ok(GetAllocationResponse { allocation: Some(convert::allocation(AllocView::only(excerpt, id)?)) })
        })
        .await
    }

    async fn list_allocations(&self, request: Request<ListAllocationsRequest>) -> Answer<ListAllocationsResponse> {
        let ListAllocationsRequest {
            namespace,
            prefix,
            job_id,
            node,
            evaluation_id,
            page_size,
            page_token,
            stale,
            filter,
        } = request.into_inner();
        let filter = Filter::parse(&filter)?;
        let (namespace, purpose) = (ops::namespace_or_all(&namespace), Purpose::Read { stale });
        let (ids, after) = (AllocId::with_prefix(&prefix), paging::after::<AllocId>(&page_token)?);
        let node = if node.is_empty() { None } else { Some(self.0.find_node(&node, purpose).await?) };
        let eval = if evaluation_id.is_empty() { None } else { Some(self.0.find_eval(&evaluation_id, purpose).await?) };

        // The narrowest query that covers the answer. Every condition is checked again below.
        let query = match (eval, node, &namespace) {
            (Some(id), ..) => Query::Eval { id, with_allocs: true },
            (_, Some(id), _) => Query::Node { id, with_allocs: true },
            (.., Some(namespace)) if !job_id.is_empty() => {
                Query::Job { key: JobKey::new(namespace.clone(), &job_id), with: JobParts::ALLOCS }
            }
            _ => Query::Allocs { namespace: namespace.clone(), prefix: prefix.into() },
        };
        self.list(query, stale, filter.is_some(), move |excerpt| {
            let wanted = |AllocView { alloc, job, .. }: &AllocView| {
                Some(alloc.id) > after
                    && ids.as_ref().is_some_and(|ids| ids.contains(&alloc.id))
                    && node.is_none_or(|node| alloc.node == node)
                    && namespace.as_ref().is_none_or(|namespace| job.record.key.namespace == *namespace)
                    && (job_id.is_empty() || job.record.key.id == job_id)
            };
            let mut found = sift(AllocView::all(excerpt).filter(wanted), filter.as_ref())?;
            found.sort_unstable_by_key(|view| view.alloc.id);
            let found = found.into_iter().map(convert::allocation);
            let (allocations, next_page_token) = paging::page(found, page_size, |alloc| alloc.id.clone());
            Ok(ListAllocationsResponse { allocations, next_page_token })
        })
        .await
    }

    async fn stop_allocation(&self, request: Request<StopAllocationRequest>) -> Answer<StopAllocationResponse> {
        let StopAllocationRequest { allocation_id, request_id, no_shutdown_delay } = request.into_inner();
        let id = self.0.find_alloc(&allocation_id, Purpose::Change).await?;
        let stored = self.order(&request_id, OperatorCommand::StopAlloc { alloc: id, no_shutdown_delay }).await?;
        Ok(Response::new(StopAllocationResponse {
            allocation_id: id.to_string(),
            evaluation_id: convert::or_empty(stored.eval()),
            index: stored.index.0,
        }))
    }

    type StreamLogsStream = Stream<StreamLogsResponse>;

    async fn stream_logs(&self, request: Request<StreamLogsRequest>) -> Answer<Self::StreamLogsStream> {
        let (_, log) = self.0.logs(request.into_inner()).await?;
        Ok(Response::new(log.err_into().boxed()))
    }
}
