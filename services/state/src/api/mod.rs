//! The calls of `state.proto`, each with its check of the caller's role.

mod certify;
mod disks;
mod preview;
mod read;
mod scan;
mod subscribe;

use std::sync::Arc;
use std::time::Duration;

use drover_link::{MAX_BATCH_BYTES, MAX_BATCH_COMMANDS, MAX_COMMAND_BYTES};
use drover_model::{Feed, Index, Load, NodeId, Role};
use drover_proto::internal as proto;
use drover_proto::internal::state_service_server::{StateService, StateServiceServer};
use drover_serve::{caller, wire};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use self::read::Readers;
use self::subscribe::Audience;
use crate::leader::{Author, not_leader};
use crate::replica::Replica;
use crate::upkeep;

/// The fullest batch of a link, and room for its request IDs.
const MAX_REQUEST_BYTES: usize = MAX_BATCH_BYTES + MAX_COMMAND_BYTES + MAX_BATCH_COMMANDS * 64;
const MAX_SUMMONS_BYTES: usize = 1024;
/// How long nodes have to find a new leader before it says that they are not connected.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(2);

type Answer<T> = Result<Response<T>, Status>;
type Answers<T> = BoxStream<'static, Result<T, Status>>;

pub struct Api {
    replica: Arc<Replica>,
    readers: Readers,
    /// Apart, so that no crowd of users' streams can keep out a broker or a scheduler.
    services: Arc<Audience>,
    users: Arc<Audience>,
}

pub fn service(replica: Arc<Replica>, max_requests: usize) -> StateServiceServer<Api> {
    let api = Api { replica, readers: Readers::new(max_requests), services: Arc::default(), users: Arc::default() };
    StateServiceServer::new(api).max_decoding_message_size(MAX_REQUEST_BYTES)
}

/// Judged before the message is read, since those of replication may be huge and pass through no layer.
pub fn from_replica(request: Request<()>) -> Result<Request<()>, Status> {
    match caller(&request)? {
        Role::State => Ok(request),
        _ => Err(Status::permission_denied("only a replica may take part in replication")),
    }
}

fn from_reader<T>(request: Request<T>) -> Result<T, Status> {
    match caller(&request)? {
        role if role.may_read_ledger() => Ok(request.into_inner()),
        role => Err(Status::permission_denied(format!("{role} may not read the ledger"))),
    }
}

fn from_gateway<T>(request: Request<T>) -> Result<T, Status> {
    match caller(&request)? {
        Role::Gateway => Ok(request.into_inner()),
        role => Err(Status::permission_denied(format!("{role} may not act for an operator"))),
    }
}

fn calling_node<T>(request: &Request<T>) -> Result<NodeId, Status> {
    match caller(request)? {
        Role::Node(node) => Ok(node),
        role => Err(Status::permission_denied(format!("{role} is not a node"))),
    }
}

impl Api {
    fn until_stopped<T>(&self, items: impl Stream<Item = Result<T, Status>> + Send + 'static) -> Answer<Answers<T>> {
        Ok(Response::new(items.take_until(self.replica.stopped.clone().cancelled_owned()).boxed()))
    }
}

#[tonic::async_trait]
impl StateService for Api {
    type ReadStream = Answers<proto::ReadResponse>;
    type SubscribeStream = Answers<proto::SubscribeResponse>;
    type WatchLeaderStream = Answers<proto::WatchLeaderResponse>;
    type SaveStream = Answers<proto::SaveResponse>;
    type RelayStream = Answers<proto::RelayResponse>;
    type AttendStream = Answers<proto::AttendResponse>;

    /// The role is checked for each command, and a refusal is that command's reply.
    async fn propose(&self, request: Request<proto::ProposeRequest>) -> Answer<proto::ProposeResponse> {
        let role = caller(&request)?;
        let proposals = request.into_inner().proposals;
        if proposals.len() > MAX_BATCH_COMMANDS {
            return Err(Status::invalid_argument(format!("a call may hold at most {MAX_BATCH_COMMANDS} commands")));
        }
        for proposal in &proposals {
            let request = wire::uuid_from_bytes(&proposal.request_id)?;
            tracing::debug!(%request, %role, bytes = proposal.command.len(), "proposed");
        }
        let replies = self.replica.leadership()?.proposer.propose(Author::Caller(role), proposals).await?;
        Ok(Response::new(proto::ProposeResponse { replies }))
    }

    async fn read(&self, request: Request<proto::ReadRequest>) -> Answer<Self::ReadStream> {
        let pieces = read::read(&self.replica, &self.readers, caller(&request)?, request.into_inner()).await?;
        Ok(Response::new(stream::iter(pieces.map(|piece| Ok(proto::ReadResponse { piece }))).boxed()))
    }

    async fn preview(&self, request: Request<proto::PreviewRequest>) -> Answer<proto::PreviewResponse> {
        let preview = preview::preview(&self.replica, from_reader(request)?.job).await?;
        Ok(Response::new(proto::PreviewResponse { preview }))
    }

    async fn subscribe(&self, request: Request<proto::SubscribeRequest>) -> Answer<Self::SubscribeStream> {
        let request = from_reader(request)?;
        let feed = wire::feed_from_proto(request.feed())?;
        let after = request.after.as_ref().map(wire::cursor_from_proto).transpose()?;
        self.replica.check_recovered()?;
        let audience = match feed {
            Feed::Planning | Feed::Queue => &self.services,
            Feed::Events | Feed::Recent => &self.users,
        };
        self.until_stopped(subscribe::subscribe(self.replica.clone(), audience.clone(), feed, after)?)
    }

    async fn reach(&self, request: Request<proto::ReachRequest>) -> Answer<proto::ReachResponse> {
        from_reader(request)?;
        self.replica.leadership()?.quorum.confirm().await?;
        let near = |index| Some(wire::cursor_to_proto(self.replica.changes.nearest(Index(index))));
        Ok(Response::new(proto::ReachResponse { earliest: near(0), latest: near(u64::MAX) }))
    }

    async fn members(&self, request: Request<proto::MembersRequest>) -> Answer<proto::MembersResponse> {
        caller(&request)?;
        let Replica { cluster, view, .. } = &*self.replica;
        let members = self.replica.roster().members(view.borrow().leader);
        Ok(Response::new(proto::MembersResponse { region: cluster.region.clone(), members }))
    }

    async fn rearrange(&self, request: Request<proto::RearrangeRequest>) -> Answer<proto::RearrangeResponse> {
        let change = from_gateway(request)?.change.ok_or_else(|| Status::invalid_argument("no change is named"))?;
        // In a task of its own, so that a caller who hangs up does not leave it half done.
        let member =
            tokio::spawn(upkeep::rearrange(self.replica.clone(), change)).await.map_err(|_| not_leader())??;
        Ok(Response::new(proto::RearrangeResponse { member: Some(member) }))
    }

    async fn save(&self, request: Request<proto::SaveRequest>) -> Answer<Self::SaveStream> {
        upkeep::save(&self.replica, from_gateway(request)?.stale).await.map(Response::new)
    }

    async fn restore(&self, request: Request<Streaming<proto::RestoreRequest>>) -> Answer<proto::RestoreResponse> {
        let reply = upkeep::restore(&self.replica, from_gateway(request)?).await?;
        Ok(Response::new(proto::RestoreResponse { reply }))
    }

    async fn certify(&self, request: Request<proto::CertifyRequest>) -> Answer<proto::CertifyResponse> {
        certify::certify(&self.replica, request).await.map(Response::new)
    }

    async fn watch_leader(&self, request: Request<proto::WatchLeaderRequest>) -> Answer<Self::WatchLeaderStream> {
        caller(&request)?;
        let mut view = self.replica.view.subscribe();
        view.mark_changed();
        self.until_stopped(stream::unfold((view, self.replica.clone()), async |(mut view, replica)| {
            view.changed().await.ok()?;
            let current = view.borrow_and_update().clone();
            let (speaker, members) = (replica.cluster.own_id, replica.roster().members(current.leader));
            Some((Ok(proto::WatchLeaderResponse { term: current.term, speaker, members }), (view, replica)))
        }))
    }

    async fn heartbeat(&self, request: Request<proto::HeartbeatRequest>) -> Answer<proto::HeartbeatResponse> {
        let node = calling_node(&request)?;
        let load = request.into_inner().load.map(|proto::Load { cpu, memory }| Load { cpu, memory });
        let pulse = self
            .replica
            .keeper
            .with(move |machine| Some(machine.fleet.as_mut()?.heartbeat(&machine.ledger, node, load)));
        pulse.await.map(Response::new).ok_or_else(not_leader)
    }

    async fn attend(&self, request: Request<proto::AttendRequest>) -> Answer<Self::AttendStream> {
        let node = calling_node(&request)?;
        // A node stops what its first list leaves out, so that list must not come from a deposed leader.
        self.replica.leadership()?.quorum.confirm().await?;
        let items =
            self.replica.keeper.with(move |machine| Some(machine.fleet.as_mut()?.attend(&machine.ledger, node)));
        Ok(Response::new(items.await.ok_or_else(not_leader)?.map(Ok).boxed()))
    }

    async fn relay(&self, request: Request<proto::RelayRequest>) -> Answer<Self::RelayStream> {
        from_gateway(request)?;
        let errands = self.replica.keeper.with(|machine| Some(machine.fleet.as_mut()?.relays.add()));
        self.until_stopped(ReceiverStream::new(errands.await.ok_or_else(not_leader)?).map(Ok))
    }

    async fn request_disk(&self, request: Request<proto::RequestDiskRequest>) -> Answer<proto::RequestDiskResponse> {
        disks::request(&self.replica, calling_node(&request)?, request.into_inner()).await?;
        Ok(Response::new(proto::RequestDiskResponse {}))
    }

    async fn summon(&self, request: Request<proto::SummonRequest>) -> Answer<proto::SummonResponse> {
        let proto::SummonRequest { node_id, summons } = from_gateway(request)?;
        let node = NodeId(wire::uuid_from_bytes(&node_id)?);
        let summons = summons.filter(|summons| summons.gateway.len() + summons.ticket.len() <= MAX_SUMMONS_BYTES);
        let summons = summons.ok_or_else(|| Status::invalid_argument("the summons is missing or too long"))?;
        let sent = self.replica.keeper.with(move |machine| {
            let fleet = machine.fleet.as_mut().ok_or_else(not_leader)?;
            match fleet.summon(node, summons) {
                true => Ok(Response::new(proto::SummonResponse {})),
                false if fleet.age() < TIME_TO_RECONNECT => Err(Status::unavailable("nodes are still connecting")),
                false => Err(Status::not_found(format!("node {node} is not connected"))),
            }
        });
        sent.await
    }
}
