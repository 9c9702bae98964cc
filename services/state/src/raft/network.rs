//! Calls to the other replicas.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_model::Role;
use drover_proto::internal as proto;
use drover_proto::internal::raft_service_client::RaftServiceClient;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream, FuturesUnordered};
use futures_util::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};
use openraft::RaftNetworkFactory;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use super::convert::Convert;
use super::{LogId, Snapshot, Types, Vote, snapshots};
use crate::blocking;
use crate::cluster::{Cluster, Peer};

pub(super) const ADDRESSEE_HEADER: &str = "drover-addressee";
/// Several times the largest cluster. Past it, those of replicas that have gone are dropped with the rest.
const MAX_KEPT_CONNECTIONS: usize = 32;
const SNAPSHOT_PIECE_BYTES: u64 = 1 << 20;
/// How long news of a commit waits for entries to travel with. Only the followers' own copies wait for it.
const COMMIT_NEWS_DELAY: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Network {
    cluster: Arc<Cluster>,
    /// Connections belong to Raft's runtime, whoever first needs them.
    runtime: tokio::runtime::Handle,
    connections: Arc<Mutex<BTreeMap<(Lane, Peer), Connection>>>,
    snapshot_wanted: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// For entries and snapshots.
    Bulk,
    /// For heartbeats and terms, which must not queue behind those.
    Urgent,
}

#[derive(Clone)]
pub struct Connection {
    /// An error if the address can't be dialled at all.
    client: Result<RaftServiceClient<Channel>, Status>,
    addressee: AsciiMetadataValue,
    snapshot_wanted: Arc<Notify>,
}

impl Network {
    pub fn new(cluster: &Cluster, snapshot_wanted: Arc<Notify>) -> Self {
        Self {
            cluster: Arc::new(cluster.clone()),
            runtime: tokio::runtime::Handle::current(),
            connections: Arc::default(),
            snapshot_wanted,
        }
    }

    fn connect(&self, peer: &Peer) -> Connection {
        let _context = self.runtime.enter();
        Connection {
            client: drover_serve::dial(&self.cluster.locate(peer).address, Role::State).map(RaftServiceClient::new),
            addressee: self.cluster.identity(peer).try_into().expect("names are printable ASCII"),
            snapshot_wanted: self.snapshot_wanted.clone(),
        }
    }

    fn connection(&self, lane: Lane, peer: &Peer) -> Connection {
        let mut kept = self.connections.lock();
        if kept.len() > MAX_KEPT_CONNECTIONS {
            kept.clear();
        }
        kept.entry((lane, self.cluster.locate(peer))).or_insert_with(|| self.connect(peer)).clone()
    }

    /// Its term, and whether it has a history and a vote.
    pub fn standing_of(&self, peer: &Peer) -> impl Future<Output = Result<proto::CurrentTermResponse, Status>> + use<> {
        self.connection(Lane::Urgent, peer).current_term()
    }

    /// Asks all the other founders at once, and gives the answers of those that can be reached as they come.
    pub fn survey(&self) -> BoxStream<'static, proto::CurrentTermResponse> {
        let answers: FuturesUnordered<_> = self.cluster.other_founders().map(|peer| self.standing_of(peer)).collect();
        answers.filter_map(|answer| future::ready(answer.ok())).boxed()
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Connection;

    async fn new_client(&mut self, _: u64, peer: &Peer) -> Connection {
        self.connection(Lane::Bulk, peer)
    }

    async fn new_heartbeat_client(&mut self, _: u64, peer: &Peer) -> Connection {
        self.connection(Lane::Urgent, peer)
    }
}

impl Connection {
    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = drover_serve::call(Role::State, message);
        request.metadata_mut().insert(ADDRESSEE_HEADER, self.addressee.clone());
        request
    }

    async fn current_term(self) -> Result<proto::CurrentTermResponse, Status> {
        let request = self.request(proto::CurrentTermRequest {});
        Ok(self.client?.current_term(request).await?.into_inner())
    }

    async fn request_vote(&mut self, ask: VoteRequest<Types>, pre_vote: bool) -> Result<VoteResponse<Types>, Status> {
        let request = self.request(proto::RequestVoteRequest {
            vote: Some(ask.vote.into_proto()),
            last: ask.last_log_id.map(Convert::into_proto),
            pre_vote,
            transfer: ask.leadership_transfer,
        });
        let response = self.client.clone()?.request_vote(request).await?.into_inner();
        Ok(VoteResponse::new(Vote::required(response.vote)?, LogId::optional(response.last)?, response.granted))
    }

    async fn send_snapshot(&mut self, vote: Vote, file: File) -> Result<Vote, Status> {
        let ((sender, pieces), own) = (mpsc::channel(1), file.try_clone()?);
        let request = self.request(ReceiverStream::new(pieces));
        let read = async move {
            let mut file = tokio::fs::File::from_std(file);
            loop {
                let mut piece = Vec::with_capacity(SNAPSHOT_PIECE_BYTES as usize);
                let length = (&mut file).take(SNAPSHOT_PIECE_BYTES).read_to_end(&mut piece).await?;
                let message = proto::InstallSnapshotRequest { vote: Some(vote.into_proto()), piece: piece.into() };
                if length == 0 || sender.send(message).await.is_err() {
                    return io::Result::Ok(());
                }
            }
        };
        let mut client = self.client.clone()?;
        let sent = future::try_join(read.err_into(), client.install_snapshot(request)).await;
        // Otherwise the same file would be sent, and refused, until the next snapshot is due.
        if sent.as_ref().is_err_and(|status| status.code() == Code::DataLoss)
            && let Err(error) = blocking(|| snapshots::verify(own)).await
        {
            tracing::warn!("this replica's snapshot file is damaged, and is being written anew: {error}");
            self.snapshot_wanted.notify_one();
        }
        Ok(Vote::required(sent?.1.into_inner().vote)?)
    }
}

fn unreachable<E: From<Unreachable<Types>>>(status: Status) -> E {
    Unreachable::new(&status).into()
}

/// openraft has a deadline for one request and none for the stream. A dead peer fails the connection's pings instead.
impl NetStreamAppend<Types> for Connection {
    fn stream_append<'s, S>(
        &'s mut self,
        mut input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<StreamAppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let open = async move {
            // openraft backs off by holding back the first request. Dialling before that would spin on a dead peer.
            let first = input.next().await?;
            // `input` holds a lock that the next stream needs, so it must be dropped with this one, not left with tonic.
            let (sender, later) = mpsc::channel(1);
            let feeding = feed(input, sender).into_stream().filter_map(|()| future::ready(None));
            let request = self.request(stream::iter([first.into_proto()]).chain(ReceiverStream::new(later)));
            let client = self.client.as_mut().map_err(|status| status.clone());
            let opening = async move { client?.append(request).await };
            let responses = opening.map_ok(tonic::Response::into_inner).try_flatten_stream();
            Some(stream::select(feeding, responses.map(|response| Ok(Convert::from_proto(response?)?))))
        };
        future::ok(open.into_stream().filter_map(future::ready).flatten().map_err(unreachable).boxed()).boxed()
    }
}

/// Passes requests on. One that only tells of a commit is dropped if another soon follows, since that tells of it too.
async fn feed(
    input: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
    sender: mpsc::Sender<proto::AppendRequest>,
) {
    let mut input = input.fuse().take_until(Box::pin(sender.closed()));
    while let Some(mut request) = input.next().await {
        if request.entries.is_empty() {
            let later = tokio::time::timeout(COMMIT_NEWS_DELAY, input.next()).await;
            request = later.ok().flatten().unwrap_or(request);
        }
        // If the stream has broken, its responses say why.
        let _ = sender.send(request.into_proto()).await;
    }
}

impl NetVote<Types> for Connection {
    async fn vote(&mut self, ask: VoteRequest<Types>, _: RPCOption) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(ask, false).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        ask: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(ask, true).await.map_err(unreachable)
    }
}

impl NetSnapshot<Types> for Connection {
    type SnapshotData = File;

    /// It takes as long as it takes: no deadline suits both a small ledger and a large one.
    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            sent = self.send_snapshot(vote, snapshot.snapshot) => sent.map(SnapshotResponse::new).map_err(unreachable),
            closed = cancel => Err(closed.into()),
        }
    }
}

impl NetTransferLeader<Types> for Connection {
    async fn transfer_leader(
        &mut self,
        transfer: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = self.request(proto::TransferLeaderRequest {
            from: Some(transfer.from_leader().into_proto()),
            to: *transfer.to_node_id(),
            last: transfer.last_log_id().copied().map(Convert::into_proto),
        });
        let mut client = self.client.clone().map_err(unreachable::<RPCError<Types>>)?;
        client.transfer_leader(request).await.map(|_| Ok(())).map_err(unreachable)
    }
}

impl NetBackoff<Types> for Connection {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
