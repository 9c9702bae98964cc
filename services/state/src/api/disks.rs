//! A node's request for the disk of an allocation that ran elsewhere.

use drover_model::{AllocId, NodeId, Refusal};
use drover_proto::internal::{RelayResponse, RequestDiskRequest};
use drover_serve::wire;
use tonic::Status;

use crate::leader::not_leader;
use crate::replica::Replica;

/// The claim is judged here, so that a gateway need only carry what the leader tells it to.
pub async fn request(replica: &Replica, asker: NodeId, request: RequestDiskRequest) -> Result<(), Status> {
    let heir = AllocId(wire::uuid_from_bytes(&request.heir_id)?);
    let predecessor = AllocId(wire::uuid_from_bytes(&request.predecessor_id)?);
    replica.leadership()?.quorum.confirm().await?;
    let sent = replica.keeper.with(move |machine| {
        let fleet = machine.fleet.as_mut().ok_or_else(not_leader)?;
        let source = machine.ledger.disk_source(asker, heir, predecessor).map_err(|refusal| match refusal {
            Refusal::Forbidden(why) => Status::permission_denied(why),
            refusal => Status::not_found(refusal.to_string()),
        })?;
        let errand = RelayResponse {
            request: Some(request),
            from_node_id: wire::uuid_to_bytes(source.id().0),
            from_node_name: source.info.name.to_string(),
            to_node_id: wire::uuid_to_bytes(asker.0),
        };
        fleet.relays.send(&errand).then_some(()).ok_or_else(|| Status::unavailable("no gateway is there to carry it"))
    });
    sent.await
}
