//! `NodeService`.

use drover_model::{NodeId, OperatorCommand, Query};
use drover_proto::v1::node_service_server::NodeService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, Stream, convert, paging, updates};
use crate::error::Result;
use crate::filter::Filter;
use crate::nomad::sift;
use crate::ops::{self, Purpose};
use crate::view;

impl Api {
    /// Returns the node's ID and the change's index.
    async fn change_node(
        &self,
        node: &str,
        request_id: &str,
        command: impl FnOnce(NodeId) -> OperatorCommand,
    ) -> Result<(String, u64)> {
        let id = self.0.find_node(node, Purpose::Change).await?;
        Ok((id.to_string(), self.order(request_id, command(id)).await?.index.0))
    }
}

#[tonic::async_trait]
impl NodeService for Api {
    async fn get_node(&self, request: Request<GetNodeRequest>) -> Answer<GetNodeResponse> {
        let GetNodeRequest { node, stale } = request.into_inner();
        let id = self.0.find_node(&node, Purpose::Read { stale }).await?;
        self.answer(Query::Node { id, with_allocs: false }, stale, move |excerpt| {
            Ok(GetNodeResponse { node: Some(convert::node(view::only_node(excerpt, id)?, excerpt.usage.get(&id))) })
        })
        .await
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Answer<ListNodesResponse> {
        let ListNodesRequest { prefix, node_pool, page_size, page_token, stale, filter } = request.into_inner();
        let filter = Filter::parse(&filter)?;
        if !node_pool.is_empty() {
            self.0.node_pool(&node_pool, stale).await?;
        }
        let after = paging::after::<NodeId>(&page_token)?;
        self.list(Query::Nodes { prefix: prefix.into() }, stale, filter.is_some(), move |excerpt| {
            let mut found = sift(excerpt.nodes.iter().filter(|node| Some(node.id()) > after), filter.as_ref())?;
            found.retain(|node| node_pool.is_empty() || node.info.is_in_pool(&node_pool));
            found.sort_unstable_by_key(|node| node.id());
            let found = found.into_iter().map(|node| convert::node(node, excerpt.usage.get(&node.id())));
            let (nodes, next_page_token) = paging::page(found, page_size, |node| node.id.clone());
            Ok(ListNodesResponse { nodes, next_page_token })
        })
        .await
    }

    type WatchNodeStream = Stream<WatchNodeResponse>;

    async fn watch_node(&self, request: Request<WatchNodeRequest>) -> Answer<Self::WatchNodeStream> {
        let id = self.0.find_node(&request.into_inner().node, Purpose::READ).await?;
        let query = Query::Node { id, with_allocs: true };
        Ok(Response::new(updates::follow(&self.0, query, move |seen, excerpt| updates::of_node(seen, excerpt, id))))
    }

    async fn drain_node(&self, request: Request<DrainNodeRequest>) -> Answer<DrainNodeResponse> {
        let DrainNodeRequest { node, deadline, ignore_system_jobs, meta, request_id } = request.into_inner();
        let deadline = deadline.map(|given| ops::drain_deadline(convert::span(given, "deadline")?)).transpose()?;
        let drain = |node| OperatorCommand::Drain {
            node,
            deadline,
            ignore_system: ignore_system_jobs,
            meta: meta.into_iter().collect(),
        };
        let (node_id, index) = self.change_node(&node, &request_id, drain).await?;
        Ok(Response::new(DrainNodeResponse { node_id, index }))
    }

    async fn cancel_drain(&self, request: Request<CancelDrainRequest>) -> Answer<CancelDrainResponse> {
        let CancelDrainRequest { node, keep_ineligible, request_id } = request.into_inner();
        let cancel = |node| OperatorCommand::CancelDrain { node, mark_eligible: !keep_ineligible };
        let (node_id, index) = self.change_node(&node, &request_id, cancel).await?;
        Ok(Response::new(CancelDrainResponse { node_id, index }))
    }

    async fn set_eligibility(&self, request: Request<SetEligibilityRequest>) -> Answer<SetEligibilityResponse> {
        let SetEligibilityRequest { node, eligible, request_id } = request.into_inner();
        let set = |node| OperatorCommand::SetEligible { node, eligible };
        let (node_id, index) = self.change_node(&node, &request_id, set).await?;
        Ok(Response::new(SetEligibilityResponse { node_id, index }))
    }

    async fn get_node_meta(&self, request: Request<GetNodeMetaRequest>) -> Answer<GetNodeMetaResponse> {
        Ok(Response::new(GetNodeMetaResponse { meta: Some(self.0.node_meta(&request.into_inner().node).await?) }))
    }

    async fn apply_node_meta(&self, request: Request<ApplyNodeMetaRequest>) -> Answer<ApplyNodeMetaResponse> {
        Ok(Response::new(ApplyNodeMetaResponse { meta: Some(self.0.apply_node_meta(request.into_inner()).await?) }))
    }

    async fn purge_node(&self, request: Request<PurgeNodeRequest>) -> Answer<PurgeNodeResponse> {
        let PurgeNodeRequest { node, request_id } = request.into_inner();
        let (node_id, index) = self.change_node(&node, &request_id, OperatorCommand::PurgeNode).await?;
        Ok(Response::new(PurgeNodeResponse { node_id, index }))
    }
}
