//! Replication, by openraft. No type of openraft's is sent or stored as it is: see `raft.proto`.

mod config;
mod convert;
mod franchise;
mod log_files;
mod log_records;
mod log_recovery;
mod log_store;
mod network;
mod service;
pub mod snapshots;
mod state_machine;
#[cfg(test)]
mod tests;
mod trouble;

use std::fmt;

use bytes::Bytes;
pub use config::config;
pub use franchise::Franchise;
pub use log_store::LogStore;
pub use network::Network;
use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
pub use service::raft_service;
pub use snapshots::Snapshots;
pub use state_machine::StateMachine;

use crate::cluster::Peer;

openraft::declare_raft_types!(
    /// With this `LeaderId` a term has at most one leader, which is what lets a term serve as a fence.
    pub Types: D = EncodedBatch, R = Replies, Node = Peer, LeaderId = LeaderId<u64, u64>
);

pub type Raft = openraft::Raft<Types, StateMachine>;
type Entry = alias::EntryOf<Types>;
type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = openraft::Membership<u64, Peer>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
type Snapshot = alias::SnapshotOf<Types, std::fs::File>;

/// A `Batch` of `raft.proto`. It is encoded once, and from then on only copied.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct EncodedBatch(pub Bytes);

/// An encoded `Reply` for each command of a batch.
pub type Replies = Vec<Bytes>;

impl fmt::Display for EncodedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for EncodedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
