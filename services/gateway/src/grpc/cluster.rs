//! `ClusterService` and `NamespaceService`.

use drover_model::{OperatorCommand, Query};
use drover_proto::v1::cluster_service_server::ClusterService;
use drover_proto::v1::namespace_service_server::NamespaceService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging};
use crate::{ops, view};

#[tonic::async_trait]
impl ClusterService for Api {
    async fn get_cluster(&self, _: Request<GetClusterRequest>) -> Answer<GetClusterResponse> {
        let cluster = self.0.members().await?;
        Ok(Response::new(GetClusterResponse {
            region: cluster.region,
            members: cluster.members.into_iter().map(super::operator::member).collect(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }))
    }

    async fn collect_garbage(&self, request: Request<CollectGarbageRequest>) -> Answer<CollectGarbageResponse> {
        let stored = self.order(&request.into_inner().request_id, OperatorCommand::CollectGarbage).await?;
        Ok(Response::new(CollectGarbageResponse { index: stored.index.0 }))
    }
}

#[tonic::async_trait]
impl NamespaceService for Api {
    async fn get_namespace(&self, request: Request<GetNamespaceRequest>) -> Answer<GetNamespaceResponse> {
        let GetNamespaceRequest { name, stale } = request.into_inner();
        let name = ops::namespace(&name);
        self.answer(Query::Namespaces { prefix: name.clone() }, stale, move |excerpt| {
            Ok(GetNamespaceResponse { namespace: Some(convert::namespace(view::only_namespace(excerpt, &name)?)) })
        })
        .await
    }

    async fn list_namespaces(&self, request: Request<ListNamespacesRequest>) -> Answer<ListNamespacesResponse> {
        let ListNamespacesRequest { prefix, page_size, page_token, stale } = request.into_inner();
        self.answer(Query::Namespaces { prefix: prefix.into() }, stale, move |excerpt| {
            let found = excerpt.namespaces.iter().filter(|namespace| *namespace.name > *page_token);
            let found = found.map(|namespace| convert::namespace(namespace));
            let (namespaces, next_page_token) = paging::page(found, page_size, |namespace| namespace.name.clone());
            Ok(ListNamespacesResponse { namespaces, next_page_token })
        })
        .await
    }

    async fn put_namespace(&self, request: Request<PutNamespaceRequest>) -> Answer<PutNamespaceResponse> {
        let PutNamespaceRequest { name, description, meta, request_id } = request.into_inner();
        let put = OperatorCommand::PutNamespace { name: name.into(), description, meta: meta.into_iter().collect() };
        Ok(Response::new(PutNamespaceResponse { index: self.order(&request_id, put).await?.index.0 }))
    }

    async fn delete_namespace(&self, request: Request<DeleteNamespaceRequest>) -> Answer<DeleteNamespaceResponse> {
        let DeleteNamespaceRequest { name, request_id } = request.into_inner();
        let stored = self.order(&request_id, OperatorCommand::DeleteNamespace(name.into())).await?;
        Ok(Response::new(DeleteNamespaceResponse { index: stored.index.0 }))
    }
}
