//! `NodePoolService`.

use drover_model::{OperatorCommand, Query};
use drover_proto::v1::node_pool_service_server::NodePoolService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging};

#[tonic::async_trait]
impl NodePoolService for Api {
    async fn get_node_pool(&self, request: Request<GetNodePoolRequest>) -> Answer<GetNodePoolResponse> {
        let GetNodePoolRequest { name, stale } = request.into_inner();
        let found = self.0.node_pool(&name, stale).await?;
        Ok(Response::new(GetNodePoolResponse { node_pool: Some(pool(&found)) }))
    }

    async fn list_node_pools(&self, request: Request<ListNodePoolsRequest>) -> Answer<ListNodePoolsResponse> {
        let ListNodePoolsRequest { prefix, page_size, page_token, stale } = request.into_inner();
        self.answer(Query::NodePools { prefix: prefix.into() }, stale, move |excerpt| {
            let found = excerpt.pools.iter().filter(|it| *it.name > *page_token).map(|it| pool(it));
            let (node_pools, next_page_token) = paging::page(found, page_size, |pool| pool.name.clone());
            Ok(ListNodePoolsResponse { node_pools, next_page_token })
        })
        .await
    }

    async fn put_node_pool(&self, request: Request<PutNodePoolRequest>) -> Answer<PutNodePoolResponse> {
        let PutNodePoolRequest { name, description, meta, request_id } = request.into_inner();
        let put = OperatorCommand::PutNodePool { name: name.into(), description, meta: meta.into_iter().collect() };
        Ok(Response::new(PutNodePoolResponse { index: self.order(&request_id, put).await?.index.0 }))
    }

    async fn delete_node_pool(&self, request: Request<DeleteNodePoolRequest>) -> Answer<DeleteNodePoolResponse> {
        let DeleteNodePoolRequest { name, request_id } = request.into_inner();
        let stored = self.order(&request_id, OperatorCommand::DeleteNodePool(name.into())).await?;
        Ok(Response::new(DeleteNodePoolResponse { index: stored.index.0 }))
    }
}

fn pool(pool: &drover_model::NodePool) -> NodePool {
    NodePool {
        name: pool.name.to_string(),
        description: pool.description.clone(),
        meta: pool.meta.clone().into_iter().collect(),
        stamp: convert::stamp(pool.stamp).filter(|_| !drover_model::NodePool::is_built_in(&pool.name)),
    }
}
