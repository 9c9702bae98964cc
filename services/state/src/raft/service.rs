//! Calls from the other replicas.

use std::io;
use std::sync::Arc;

use drover_proto::internal as proto;
use drover_proto::internal::raft_service_server::{RaftService, RaftServiceServer};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future};
use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::convert::Convert;
use super::franchise::is_history;
use super::network::ADDRESSEE_HEADER;
use super::{Franchise, LogId, LogStore, Raft, Snapshots, Vote, snapshots};
use crate::blocking;

/// Far more than the largest entry, since one that could not be sent would stop the cluster.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub struct Handlers {
    raft: Raft,
    log: LogStore,
    franchise: Arc<Franchise>,
    snapshots: Arc<Snapshots>,
    identity: String,
    stopped: CancellationToken,
    /// One snapshot is received at a time. It holds why the last could not be stored, which is logged only once.
    receiving: Mutex<Option<io::ErrorKind>>,
}

pub fn raft_service(
    raft: Raft,
    log: LogStore,
    franchise: Arc<Franchise>,
    snapshots: Arc<Snapshots>,
    identity: String,
    stopped: CancellationToken,
) -> RaftServiceServer<Handlers> {
    let handlers = Handlers { raft, log, franchise, snapshots, identity, stopped, receiving: Mutex::default() };
    RaftServiceServer::new(handlers).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

impl Handlers {
    fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        if request.metadata().get(ADDRESSEE_HEADER).is_none_or(|addressee| *addressee != self.identity) {
            return Err(Status::failed_precondition(format!("the replica at that address is {}", self.identity)));
        }
        let is_as_founded =
            || self.raft.server_metrics().borrow_watched().membership_config.log_id().index() <= Some(0);
        if self.franchise.is_lone_voter() && is_as_founded() {
            // It knows of no other replica. To answer would mix two logs whose entries have the same IDs.
            self.franchise.disputed.cancel();
            return Err(Status::failed_precondition("the replica at that address has founded a cluster of its own"));
        }
        Ok(request.into_inner())
    }
}

fn stopped(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

#[tonic::async_trait]
impl RaftService for Handlers {
    type AppendStream = BoxStream<'static, Result<proto::AppendResponse, Status>>;

    async fn append(
        &self,
        request: Request<Streaming<proto::AppendRequest>>,
    ) -> Result<Response<Self::AppendStream>, Status> {
        let requests = self.admit(request)?.scan((), |(), message| {
            future::ready(message.ok().and_then(|message| AppendEntriesRequest::from_proto(message).ok()))
        });
        let requests = requests.take_until(self.stopped.clone().cancelled_owned());
        if self.franchise.is_granted() {
            return Ok(Response::new(
                self.raft.stream_append(requests).map_ok(Convert::into_proto).map_err(stopped).boxed(),
            ));
        }
        let franchise = self.franchise.clone();
        let requests = requests
            .inspect(move |request| franchise.leader_called(request.vote.leader_id.term, request.leader_commit));
        let franchise = self.franchise.clone();
        let answers = self.raft.stream_append(requests).map_err(stopped).and_then(move |answer| {
            let franchise = franchise.clone();
            async move {
                if let Ok(Some(matched)) = answer {
                    franchise.log_matched(matched).await;
                }
                Ok(answer.into_proto())
            }
        });
        Ok(Response::new(answers.boxed()))
    }

    async fn request_vote(
        &self,
        request: Request<proto::RequestVoteRequest>,
    ) -> Result<Response<proto::RequestVoteResponse>, Status> {
        let proto::RequestVoteRequest { vote, last, pre_vote, transfer } = self.admit(request)?;
        let ask = VoteRequest {
            vote: Vote::required(vote)?,
            last_log_id: LogId::optional(last)?,
            leadership_transfer: transfer,
        };
        if !self.franchise.may_vote(ask.last_log_id).await {
            return Err(self.franchise.refusal());
        }
        let answer =
            if pre_vote { self.raft.pre_vote(ask).await } else { self.raft.vote(ask).await }.map_err(stopped)?;
        Ok(Response::new(proto::RequestVoteResponse {
            vote: Some(answer.vote.into_proto()),
            granted: answer.vote_granted,
            last: answer.last_log_id.map(Convert::into_proto),
        }))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<proto::InstallSnapshotRequest>>,
    ) -> Result<Response<proto::InstallSnapshotResponse>, Status> {
        let mut pieces = self.admit(request)?;
        let mut failed = self.receiving.try_lock().map_err(|_| Status::unavailable("another snapshot is arriving"))?;
        let mut unstored = |error: io::Error| {
            if failed.replace(error.kind()) != Some(error.kind()) {
                tracing::warn!("can't store the leader's snapshot beside {}: {error}", self.snapshots.path().display());
            }
            Status::from(error)
        };
        let (mut vote, mut file) =
            (None, tokio::fs::File::from_std(self.snapshots.scratch_file().map_err(&mut unstored)?));
        while let Some(message) = pieces.message().await? {
            vote = message.vote;
            file.write_all(&message.piece).await.map_err(&mut unstored)?;
        }
        file.flush().await.map_err(unstored)?;
        *failed = None;
        let file = file.into_std().await;
        // A transfer that was cut short must be the sender's failure. Past this point a bad file halts the replica.
        let snapshot =
            blocking(|| snapshots::verify(file)).await.map_err(|error| Status::data_loss(error.to_string()))?;
        let response = self.raft.install_full_snapshot(Vote::required(vote)?, snapshot).await.map_err(stopped)?;
        Ok(Response::new(proto::InstallSnapshotResponse { vote: Some(response.vote.into_proto()) }))
    }

    async fn transfer_leader(
        &self,
        request: Request<proto::TransferLeaderRequest>,
    ) -> Result<Response<proto::TransferLeaderResponse>, Status> {
        let proto::TransferLeaderRequest { from, to, last } = self.admit(request)?;
        if !self.franchise.is_granted() {
            return Err(self.franchise.refusal());
        }
        let transfer = TransferLeaderRequest::new(Vote::required(from)?, to, LogId::optional(last)?);
        let accepted = self.raft.handle_transfer_leader(transfer).await.map_err(stopped)?;
        accepted.map_err(|refusal| Status::failed_precondition(refusal.to_string()))?;
        Ok(Response::new(proto::TransferLeaderResponse {}))
    }

    async fn current_term(
        &self,
        request: Request<proto::CurrentTermRequest>,
    ) -> Result<Response<proto::CurrentTermResponse>, Status> {
        self.admit(request)?;
        Ok(Response::new(proto::CurrentTermResponse {
            term: self.log.term(),
            no_history: !is_history(self.log.last_index()),
            catching_up: !self.franchise.is_granted(),
        }))
    }
}
