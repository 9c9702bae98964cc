//! `FileService`, `TaskService` and `UsageService`. Their messages pass to and from nodes much as they are.

use drover_model::JobKey;
use drover_proto::v1::collect_files_request::Target;
use drover_proto::v1::exec_request::Input;
use drover_proto::v1::file_service_server::FileService;
use drover_proto::v1::task_service_server::TaskService;
use drover_proto::v1::usage_service_server::UsageService;
use drover_proto::v1::*;
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Api, Stream};
use crate::error::Error;
use crate::ops;

#[tonic::async_trait]
impl FileService for Api {
    type ListFilesStream = Stream<ListFilesResponse>;

    async fn list_files(&self, request: Request<ListFilesRequest>) -> Answer<Self::ListFilesStream> {
        Ok(Response::new(self.0.list_files(request.into_inner()).await?.err_into().boxed()))
    }

    async fn stat_file(&self, request: Request<StatFileRequest>) -> Answer<StatFileResponse> {
        Ok(Response::new(self.0.stat_file(request.into_inner()).await?))
    }

    type ReadFileStream = Stream<ReadFileResponse>;

    async fn read_file(&self, request: Request<ReadFileRequest>) -> Answer<Self::ReadFileStream> {
        Ok(Response::new(self.0.read_file(request.into_inner()).await?.err_into().boxed()))
    }

    async fn collect_files(&self, request: Request<CollectFilesRequest>) -> Answer<CollectFilesResponse> {
        match request.into_inner().target {
            Some(Target::AllocationId(alloc)) => self.0.collect_files_of_alloc(alloc).await?,
            Some(Target::Node(node)) => self.0.collect_files_of_node(&node).await?,
            None => return Err(Status::invalid_argument("an allocation or a node must be named")),
        }
        Ok(Response::new(CollectFilesResponse {}))
    }
}

#[tonic::async_trait]
impl TaskService for Api {
    type ExecStream = Stream<ExecResponse>;

    async fn exec(&self, request: Request<Streaming<ExecRequest>>) -> Answer<Self::ExecStream> {
        let mut requests = request.into_inner();
        let Some(Input::Start(start)) = requests.message().await?.and_then(|first| first.input) else {
            return Err(Status::invalid_argument("the first request must say what to run"));
        };
        let typed = requests.map(|request| {
            let request = request.map_err(|status| Error::invalid(status.message()))?;
            request.input.ok_or_else(|| Error::invalid("a request has no input"))
        });
        let outputs = self.0.exec(start, None).await?.converse(typed.boxed());
        Ok(Response::new(outputs.map_ok(|output| ExecResponse { output: Some(output) }).err_into().boxed()))
    }

    async fn signal_tasks(&self, request: Request<SignalTasksRequest>) -> Answer<SignalTasksResponse> {
        Ok(Response::new(self.0.signal_tasks(request.into_inner()).await?))
    }

    async fn restart_tasks(&self, request: Request<RestartTasksRequest>) -> Answer<RestartTasksResponse> {
        Ok(Response::new(self.0.restart_tasks(request.into_inner()).await?))
    }

    async fn list_actions(&self, request: Request<ListActionsRequest>) -> Answer<ListActionsResponse> {
        let ListActionsRequest { namespace, job_id } = request.into_inner();
        let actions = self.0.actions(&JobKey::new(ops::namespace(&namespace), job_id)).await?;
        Ok(Response::new(ListActionsResponse { actions }))
    }
}

#[tonic::async_trait]
impl UsageService for Api {
    async fn get_allocation_usage(
        &self,
        request: Request<GetAllocationUsageRequest>,
    ) -> Answer<GetAllocationUsageResponse> {
        Ok(Response::new(self.0.alloc_usage(request.into_inner()).await?))
    }

    async fn get_node_usage(&self, request: Request<GetNodeUsageRequest>) -> Answer<GetNodeUsageResponse> {
        Ok(Response::new(self.0.node_usage(&request.into_inner().node).await?))
    }
}
