//! Changing the replicas, and saving and restoring the ledger. All of it takes a management token.

use bytes::Bytes;
use drover_link::{Member, Rearrangement, Saved};
use drover_model::access::Need;
use drover_model::{Index, OperatorCommand, RequestId, Upkeep};

use super::{Gateway, current_request};
use crate::error::{Error, Kind, Result};

impl Gateway {
    pub async fn rearrange(&self, change: Rearrangement) -> Result<Member> {
        self.require(&Need::Management)?;
        let member = self.link.rearrange(change.clone()).await?;
        let done = match change {
            Rearrangement::Add(_) if member.voter => Upkeep::AddedReplica(member.name.as_str().into()),
            Rearrangement::Remove(_) => Upkeep::RemovedReplica(member.name.as_str().into()),
            Rearrangement::Add(_) | Rearrangement::Lead(_) => return Ok(member),
        };
        if let Err(error) = self.order(current_request(), OperatorCommand::Note(done.clone())).await {
            tracing::warn!("the audit trail may lack {done:?}: {error}");
        }
        Ok(member)
    }

    /// The heir is chosen here, since a call that is sent again to the new leader must not have it hand over in turn.
    pub async fn replace_leader(&self) -> Result<Member> {
        self.require(&Need::Management)?;
        self.await_leader().await?;
        let mut refusal = Kind::Conflict.because("there is no other voter to take over");
        for follower in self.members().await?.members.into_iter().filter(|member| member.voter && !member.leader) {
            match self.rearrange(Rearrangement::Lead(follower.name)).await {
                Err(error) if error.kind == Kind::Conflict => refusal = error,
                outcome => return outcome,
            }
        }
        Err(refusal)
    }

    pub async fn save_snapshot(&self, stale: bool) -> Result<Saved> {
        self.require(&Need::Management)?;
        self.await_replica(stale).await?;
        Ok(self.stream_link.save(stale).await?)
    }

    pub async fn restore_snapshot(&self, request: RequestId, snapshot: Bytes) -> Result<Index> {
        self.require(&Need::Management)?;
        if snapshot.is_empty() {
            return Err(Error::invalid("the snapshot is empty"));
        }
        self.await_replica(false).await?;
        let reply = self.link.restore(&self.actor(), request, snapshot).await?;
        // The tokens are now those of the snapshot.
        self.bearers.iter().for_each(|bearers| bearers.forget());
        reply.result?;
        Ok(reply.cursor.index)
    }

    /// A snapshot is given minutes, which is too long to wait for news that there is nobody to ask.
    async fn await_replica(&self, stale: bool) -> Result<()> {
        if stale { self.members().await.map(drop) } else { self.await_leader().await }
    }
}
