//! Calls that change the replicas, or take or replace the whole ledger.

use std::time::Duration;

use bytes::Bytes;
use drover_model::{Index, Reply, RequestId};
pub use drover_proto::internal::rearrange_request::Change as Rearrangement;
use drover_proto::internal::{RearrangeRequest, RestoreRequest, SaveRequest};
use drover_serve::{call, wire};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tonic::Status;

use crate::replicas::Target;
use crate::{LinkError, Member, StateLink};

/// During a restore, the gateway and every replica hold the file in memory.
pub const MAX_SNAPSHOT_BYTES: usize = 256 << 20;
pub const SNAPSHOT_PIECE_BYTES: usize = 256 << 10;
/// The leader may wait a few seconds for a replica to catch up.
const REARRANGING_PATIENCE: Duration = Duration::from_secs(25);
/// A replica writes or reads the whole file before it answers.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(300);

/// A snapshot file that is on its way.
pub struct Saved {
    pub index: Index,
    pub size: u64,
    pub sha256: Bytes,
    pub pieces: BoxStream<'static, Result<Bytes, Status>>,
}

impl StateLink {
    /// Returns the replica that was meant.
    pub async fn rearrange(&self, change: Rearrangement) -> Result<Member, LinkError> {
        let link = self.with_patience(REARRANGING_PATIENCE);
        let response = link.ask(Target::Leader, |mut client| {
            let request = call(self.role, RearrangeRequest { change: Some(change.clone()) });
            async move { client.rearrange(request).await }
        });
        Ok(response.await?.member.unwrap_or_default())
    }

    pub async fn save(&self, stale: bool) -> Result<Saved, LinkError> {
        let (role, target) = (self.role, if stale { Target::Any(0) } else { Target::Leader });
        let link = self.with_patience(SNAPSHOT_PATIENCE);
        let asked = link.ask(target, |mut client| async move { client.save(call(role, SaveRequest { stale })).await });
        let mut messages = asked.await?;
        let first = messages.message().await?.ok_or_else(|| LinkError::Unavailable("it sent nothing".to_owned()))?;
        let pieces = messages.map_ok(|message| message.piece).boxed();
        Ok(Saved { index: Index(first.index), size: first.size, sha256: first.sha256, pieces })
    }

    pub async fn restore(&self, actor: &str, request: RequestId, snapshot: Bytes) -> Result<Reply, LinkError> {
        let message = |piece: &[u8]| RestoreRequest {
            request_id: wire::uuid_to_bytes(request.0),
            actor: actor.to_owned(),
            piece: snapshot.slice_ref(piece),
        };
        let messages: Vec<_> = snapshot.chunks(SNAPSHOT_PIECE_BYTES).map(message).collect();
        let link = self.with_patience(SNAPSHOT_PATIENCE);
        let response = link.ask(Target::Leader, |mut client| {
            let request = call(self.role, stream::iter(messages.clone()));
            async move { client.restore(request).await }
        });
        Ok(wire::decode(&response.await?.reply)?)
    }
}
