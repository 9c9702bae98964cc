//! The public gRPC API, `drover.v1`, and the tunnel that nodes dial.

mod acl;
mod allocations;
mod catalogue;
mod cluster;
mod convert;
mod deployments;
mod diagnosis;
mod evaluations;
mod events;
mod history;
mod inside;
mod jobs;
mod join_tokens;
mod nodes;
mod operator;
mod overview;
mod paging;
mod pools;
mod unread;
mod updates;
mod variables;

use std::sync::Arc;

use axum::Router;
use drover_model::{Excerpt, OperatorCommand, Query, RequestId};
use drover_proto::internal::tunnel_service_server::{TunnelService, TunnelServiceServer};
use drover_proto::internal::{OpenRequest, OpenResponse};
use drover_proto::v1;
use drover_proto::v1::acl_service_server::AclServiceServer;
use drover_proto::v1::allocation_service_server::AllocationServiceServer;
use drover_proto::v1::catalogue_service_server::CatalogueServiceServer;
use drover_proto::v1::cluster_service_server::ClusterServiceServer;
use drover_proto::v1::deployment_service_server::DeploymentServiceServer;
use drover_proto::v1::diagnosis_service_server::DiagnosisServiceServer;
use drover_proto::v1::evaluation_service_server::EvaluationServiceServer;
use drover_proto::v1::event_service_server::EventServiceServer;
use drover_proto::v1::file_service_server::FileServiceServer;
use drover_proto::v1::history_service_server::HistoryServiceServer;
use drover_proto::v1::job_service_server::JobServiceServer;
use drover_proto::v1::join_token_service_server::JoinTokenServiceServer;
use drover_proto::v1::namespace_service_server::NamespaceServiceServer;
use drover_proto::v1::node_pool_service_server::NodePoolServiceServer;
use drover_proto::v1::node_service_server::NodeServiceServer;
use drover_proto::v1::operator_service_server::OperatorServiceServer;
use drover_proto::v1::overview_service_server::OverviewServiceServer;
use drover_proto::v1::region_service_server::RegionServiceServer;
use drover_proto::v1::task_service_server::TaskServiceServer;
use drover_proto::v1::usage_service_server::UsageServiceServer;
use drover_proto::v1::variable_service_server::VariableServiceServer;
use futures_util::stream::BoxStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::ops::{self, Gateway, MAX_REQUEST_BYTES, Stored};

type Answer<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Api(Arc<Gateway>);

pub const PUBLIC_SERVICES: &[&str] = &[
    v1::job_service_server::SERVICE_NAME,
    v1::allocation_service_server::SERVICE_NAME,
    v1::catalogue_service_server::SERVICE_NAME,
    v1::file_service_server::SERVICE_NAME,
    v1::task_service_server::SERVICE_NAME,
    v1::usage_service_server::SERVICE_NAME,
    v1::deployment_service_server::SERVICE_NAME,
    v1::diagnosis_service_server::SERVICE_NAME,
    v1::evaluation_service_server::SERVICE_NAME,
    v1::history_service_server::SERVICE_NAME,
    v1::node_service_server::SERVICE_NAME,
    v1::node_pool_service_server::SERVICE_NAME,
    v1::acl_service_server::SERVICE_NAME,
    v1::join_token_service_server::SERVICE_NAME,
    v1::namespace_service_server::SERVICE_NAME,
    v1::variable_service_server::SERVICE_NAME,
    v1::cluster_service_server::SERVICE_NAME,
    v1::operator_service_server::SERVICE_NAME,
    v1::overview_service_server::SERVICE_NAME,
    v1::region_service_server::SERVICE_NAME,
    v1::event_service_server::SERVICE_NAME,
];

pub fn add_services(router: Router, gateway: &Arc<Gateway>) -> Router {
    let api = || Api(gateway.clone());
    Routes::from(router)
        .add_service(JobServiceServer::new(api()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(AllocationServiceServer::new(api()))
        .add_service(CatalogueServiceServer::new(api()))
        .add_service(FileServiceServer::new(api()))
        .add_service(TaskServiceServer::new(api()))
        .add_service(UsageServiceServer::new(api()))
        .add_service(DeploymentServiceServer::new(api()))
        .add_service(DiagnosisServiceServer::new(api()))
        .add_service(EvaluationServiceServer::new(api()))
        .add_service(HistoryServiceServer::new(api()))
        .add_service(NodeServiceServer::new(api()))
        .add_service(NodePoolServiceServer::new(api()))
        .add_service(AclServiceServer::new(api()))
        .add_service(JoinTokenServiceServer::new(api()))
        .add_service(NamespaceServiceServer::new(api()))
        .add_service(VariableServiceServer::new(api()))
        .add_service(ClusterServiceServer::new(api()))
        .add_service(OperatorServiceServer::new(api()))
        .add_service(OverviewServiceServer::new(api()))
        .add_service(RegionServiceServer::new(api()))
        .add_service(EventServiceServer::new(api()))
        .add_service(TunnelServiceServer::new(api()))
        .into_axum_router()
}

impl Api {
    async fn order(&self, request: &str, command: OperatorCommand) -> Result<Stored> {
        self.0.order(request_id(request), command).await
    }

    async fn answer<T: Send + 'static>(
        &self,
        query: Query,
        stale: bool,
        into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let excerpt = self.0.read(query, ops::at_once(stale)).await?;
        Ok(Response::new(ops::translate(excerpt, into_answer).await?))
    }

    /// As [`Api::answer`], for a listing that may have a filter.
    async fn list<T: Send + 'static>(
        &self,
        query: Query,
        stale: bool,
        is_filtered: bool,
        into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        if !is_filtered {
            return self.answer(query, stale, into_answer).await;
        }
        let excerpt = self.0.read(query, ops::at_once(stale)).await?;
        Ok(Response::new(ops::translate_filtered(excerpt, into_answer).await?))
    }
}

/// Every gateway, of every version, must make the same ID from the same text.
fn request_id(given: &str) -> RequestId {
    if given.is_empty() { ops::current_request() } else { RequestId(Uuid::from_u128(xxh3_128(given.as_bytes()))) }
}

#[tonic::async_trait]
impl TunnelService for Api {
    type OpenStream = Stream<OpenResponse>;

    async fn open(&self, request: Request<Streaming<OpenRequest>>) -> Answer<Self::OpenStream> {
        if !matches!(drover_serve::caller(&request)?, drover_model::Role::Node(_)) {
            return Err(Status::permission_denied("only a node may open a tunnel"));
        }
        self.0.tunnels.admit(request.into_inner()).await.map(Response::new)
    }
}
