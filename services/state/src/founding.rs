//! How a replica that starts comes to have a cluster.

use std::fs::File;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use drover_link::Backoff;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use tonic::Code;

use crate::cluster::Peer;
use crate::replica::Replica;

/// An empty file in the data directory. Without it, a replica that is restarted at once would take writes again.
const DISPUTED: &str = "disputed";

/// For a lone founder that turns out to be a member of an older cluster.
pub fn give_up(directory: &Path) -> Error {
    let marked = File::create(directory.join(DISPUTED)).and_then(|_| crate::sync_directory(directory));
    marked.map_or_else(|error| Error::new(error).context(dispute(directory)), |()| dispute(directory))
}

pub fn check_undisputed(directory: &Path) -> Result<()> {
    if directory.join(DISPUTED).try_exists()? { Err(dispute(directory)) } else { Ok(()) }
}

fn dispute(directory: &Path) -> Error {
    anyhow!(
        "this replica started empty and founded a cluster alone, and replicas of an older one have called it. To go back \
         to theirs, empty {} and start it again while they run. To keep this one, stop them and delete {DISPUTED} there",
        directory.display()
    )
}

impl Replica {
    /// Founds the cluster, or starts its first election, as soon as that can succeed.
    pub async fn join(&self) {
        let Some(needed) = self.cluster.founders_needed() else { return self.franchise.obtain(&self.raft).await };
        // Not those that have been removed.
        let roster = self.roster();
        let others = self.cluster.other_founders().filter(|founder| roster.peers.values().any(|peer| peer == *founder));
        let mut greetings = FuturesUnordered::new();
        for peer in others {
            greetings.push(self.greet(peer));
        }
        tokio::join!(greetings.by_ref().take(needed).count(), self.franchise.obtain(&self.raft));
        // In turn, so that they don't split the vote.
        sleep(self.election_timeout / 5 * (self.cluster.own_id as u32 - 1)).await;
        // It is refused if this replica has ever voted or logged anything.
        let founded = self.raft.initialize(self.cluster.founders.clone()).await;
        if founded.is_err() && self.raft.current_leader().await.is_none() && self.roster().votes(self.cluster.own_id) {
            let has_company = self.roster().voters_beside(self.cluster.own_id).next().is_some();
            let _ = self.raft.trigger().elect(has_company).await;
        }
        greetings.count().await;
    }

    async fn greet(&self, peer: &Peer) {
        let (mut backoff, mut warned) = (Backoff::default(), false);
        while let Err(status) = self.network.standing_of(peer).await {
            if status.code() == Code::FailedPrecondition && !std::mem::replace(&mut warned, true) {
                tracing::error!("{} should be {}, but {}", peer.address, self.cluster.identity(peer), status.message());
            }
            backoff.wait().await;
        }
    }
}
