//! Carries ephemeral disks from node to node, since neither can dial the other. The leader has judged each claim.

use std::convert::Infallible;
use std::sync::Arc;

use drover_model::NodeId;
use drover_proto::internal::open_response::{Input, Wanted};
use drover_proto::internal::{DiskOrder, RelayResponse, TunnelDone, TunnelError};
use drover_serve::wire;
use futures_util::StreamExt;
use tonic::Status;

use super::Gateway;
use super::tunnel::{Inlet, pick};
use crate::error::Result;

impl Gateway {
    /// Each errand takes two of the gateway's tunnels, which is what limits them.
    pub async fn relay_disks(self: Arc<Self>) -> Infallible {
        let mut errands = self.link.relay().filter(|errand| std::future::ready(errand.request.is_some()));
        while let Some(errand) = errands.next().await {
            let gateway = self.clone();
            tokio::spawn(async move {
                if let Err(status) = gateway.carry(errand).await {
                    tracing::warn!("can't carry a disk between nodes: {}", status.message());
                }
            });
        }
        std::future::pending().await
    }

    async fn carry(&self, errand: RelayResponse) -> Result<(), Status> {
        let RelayResponse { request, from_node_id, from_node_name, to_node_id } = errand;
        let (request, id) = (request.unwrap_or_default(), wire::uuid_from_bytes);
        let order = DiskOrder {
            heir_id: id(&request.heir_id)?.to_string(),
            predecessor_id: id(&request.predecessor_id)?.to_string(),
        };
        let (from, to) = (NodeId(id(&from_node_id)?), NodeId(id(&to_node_id)?));
        let mut receiver = self.open_tunnel(to, &to.short(), Wanted::ReceiveDisk(order.clone())).await?;
        let inlet = receiver.inlet();
        let copying = async {
            let last = match self.copy(from, &from_node_name, order, &inlet).await.map_err(Status::from) {
                Ok(()) => Input::Done(TunnelDone {}),
                Err(status) => {
                    Input::Error(TunnelError { code: status.code().into(), message: status.message().into() })
                }
            };
            inlet.send(last).await;
            // The receiver keeps the time, and says when it has had everything or enough.
            std::future::pending().await
        };
        tokio::select! {
            received = receiver.next::<()>(|_| None) => Ok(received.map(drop)?),
            never = copying => never,
        }
    }

    async fn copy(&self, from: NodeId, name: &str, order: DiskOrder, inlet: &Inlet) -> Result<()> {
        let mut sender = self.open_tunnel(from, name, Wanted::SendDisk(order)).await?;
        while let Some(piece) = sender.next(pick!(Disk)).await? {
            inlet.send(Input::Disk(piece)).await;
        }
        Ok(())
    }
}
