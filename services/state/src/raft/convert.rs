//! openraft's types to and from those of `raft.proto`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use drover_proto::internal as proto;
use drover_proto::internal::append_response::Refusal;
use drover_proto::internal::entry::Payload;
use openraft::raft::{AppendEntriesRequest, StreamAppendError, StreamAppendResult};
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{EntryPayload, StoredMembership};

use super::{EncodedBatch, Entry, LogId, Membership, SnapshotMeta, Types, Vote};
use crate::cluster::Peer;

/// A type that has a message in `raft.proto`.
pub trait Convert: Sized {
    type Proto: prost::Message + Default;

    fn into_proto(self) -> Self::Proto;

    fn from_proto(message: Self::Proto) -> io::Result<Self>;

    fn required(field: Option<Self::Proto>) -> io::Result<Self> {
        Self::from_proto(field.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "a field is missing"))?)
    }

    fn optional(field: Option<Self::Proto>) -> io::Result<Option<Self>> {
        field.map(Self::from_proto).transpose()
    }
}

impl Convert for LogId {
    type Proto = proto::LogId;

    fn into_proto(self) -> proto::LogId {
        proto::LogId { term: self.leader_id.term, index: self.index }
    }

    fn from_proto(id: proto::LogId) -> io::Result<Self> {
        Ok(Self::new(CommittedLeaderId::new(id.term), id.index))
    }
}

impl Convert for Vote {
    type Proto = proto::Vote;

    fn into_proto(self) -> proto::Vote {
        proto::Vote { term: self.leader_id.term, replica: self.leader_id.voted_for, committed: self.committed }
    }

    fn from_proto(vote: proto::Vote) -> io::Result<Self> {
        Ok(Self { committed: vote.committed, ..Self::new(vote.term, vote.replica) })
    }
}

impl Convert for Membership {
    type Proto = proto::Membership;

    fn into_proto(self) -> proto::Membership {
        let sets = self.get_joint_config().iter();
        let voters = sets.map(|set| proto::Voters { replicas: set.iter().copied().collect() }).collect();
        let peer = |(&id, peer): (&u64, &Peer)| {
            let Peer { name, address, founders } = peer.clone();
            proto::Peer { id, name, address, founders }
        };
        proto::Membership { voters, learners: self.learner_ids().collect(), peers: self.nodes().map(peer).collect() }
    }

    fn from_proto(membership: proto::Membership) -> io::Result<Self> {
        let voters: Vec<_> = membership.voters.into_iter().map(|set| BTreeSet::from_iter(set.replicas)).collect();
        if voters.is_empty() {
            return Ok(Self::default());
        }
        let peer = |proto::Peer { id, name, address, founders }| (id, Peer { name, address, founders });
        let peers: BTreeMap<_, _> = membership.peers.into_iter().map(peer).collect();
        Self::new(voters, peers).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.to_string()))
    }
}

impl Convert for Entry {
    type Proto = proto::Entry;

    fn into_proto(self) -> proto::Entry {
        let payload = match self.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(batch) => Some(Payload::Batch(batch.0)),
            EntryPayload::Membership(membership) => Some(Payload::Membership(membership.into_proto())),
        };
        proto::Entry { id: Some(self.log_id.into_proto()), payload }
    }

    fn from_proto(entry: proto::Entry) -> io::Result<Self> {
        let payload = match entry.payload {
            None => EntryPayload::Blank,
            Some(Payload::Batch(batch)) => EntryPayload::Normal(EncodedBatch(batch)),
            Some(Payload::Membership(membership)) => EntryPayload::Membership(Membership::from_proto(membership)?),
        };
        Ok(Self { log_id: LogId::required(entry.id)?, payload })
    }
}

impl Convert for SnapshotMeta {
    type Proto = proto::SnapshotMeta;

    fn into_proto(self) -> proto::SnapshotMeta {
        proto::SnapshotMeta {
            last_applied: self.last_log_id.map(Convert::into_proto),
            membership_id: self.last_membership.log_id().map(Convert::into_proto),
            membership: Some(self.last_membership.membership().clone().into_proto()),
        }
    }

    fn from_proto(meta: proto::SnapshotMeta) -> io::Result<Self> {
        let membership = Membership::required(meta.membership)?;
        Ok(Self {
            last_log_id: LogId::optional(meta.last_applied)?,
            last_membership: StoredMembership::new(LogId::optional(meta.membership_id)?, membership),
        })
    }
}

impl Convert for AppendEntriesRequest<Types> {
    type Proto = proto::AppendRequest;

    fn into_proto(self) -> proto::AppendRequest {
        proto::AppendRequest {
            vote: Some(self.vote.into_proto()),
            previous: self.prev_log_id.map(Convert::into_proto),
            entries: self.entries.into_iter().map(Convert::into_proto).collect(),
            committed: self.leader_commit.map(Convert::into_proto),
        }
    }

    fn from_proto(request: proto::AppendRequest) -> io::Result<Self> {
        Ok(Self {
            vote: Vote::required(request.vote)?,
            prev_log_id: LogId::optional(request.previous)?,
            entries: request.entries.into_iter().map(Entry::from_proto).collect::<io::Result<_>>()?,
            leader_commit: LogId::optional(request.committed)?,
        })
    }
}

impl Convert for StreamAppendResult<Types> {
    type Proto = proto::AppendResponse;

    fn into_proto(self) -> proto::AppendResponse {
        let (matched, refusal) = match self {
            Ok(matched) => (matched.map(Convert::into_proto), None),
            Err(StreamAppendError::Conflict(id)) => (None, Some(Refusal::Conflict(id.into_proto()))),
            Err(StreamAppendError::HigherVote(vote)) => (None, Some(Refusal::HigherVote(vote.into_proto()))),
        };
        proto::AppendResponse { matched, refusal }
    }

    fn from_proto(response: proto::AppendResponse) -> io::Result<Self> {
        Ok(match response.refusal {
            None => Ok(LogId::optional(response.matched)?),
            Some(Refusal::Conflict(id)) => Err(StreamAppendError::Conflict(LogId::from_proto(id)?)),
            Some(Refusal::HigherVote(vote)) => Err(StreamAppendError::HigherVote(Vote::from_proto(vote)?)),
        })
    }
}
