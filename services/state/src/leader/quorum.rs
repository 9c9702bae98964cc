//! Whether this replica still leads.
//!
//! This is Raft's ReadIndex. A leader answers a write only after applying it, so its ledger is always at the read index,
//! and all that remains is to confirm, after the read arrived, that a majority knows of no later term. Reads that arrive
//! during one round of asking share the next.
//!
//! openraft's own confirmation is not used. It credits a follower's answer to the latest message that ends at the same
//! entry, which may have been sent after the answer was. A leader that wakes from a pause could then serve a stale read.

use std::collections::BTreeSet;
use std::convert::Infallible;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::not_leader;
use crate::replica::Replica;

const MAX_READS_PER_ROUND: usize = 4096;
/// In election timeouts.
const UNHEARD_FOR: u32 = 6;
const STAND_ASIDE_FOR: u32 = 2;

pub struct Quorum(mpsc::Sender<oneshot::Sender<()>>);

/// Nothing is confirmed unless the future is polled.
pub fn start(replica: &Replica, term: u64) -> (Quorum, impl Future<Output = Infallible>) {
    let (sender, mut waiting) = mpsc::channel::<oneshot::Sender<()>>(MAX_READS_PER_ROUND);
    let confirming = async move {
        let mut reads = Vec::new();
        while waiting.recv_many(&mut reads, MAX_READS_PER_ROUND).await > 0 {
            let confirmed = majority_is_within(replica, term).await;
            for read in reads.drain(..).filter(|_| confirmed) {
                let _ = read.send(());
            }
        }
        std::future::pending().await
    };
    (Quorum(sender), confirming)
}

impl Quorum {
    /// After this, the ledger holds every write that was acknowledged before the call.
    pub async fn confirm(&self) -> Result<(), Status> {
        let (sender, confirmed) = oneshot::channel();
        self.0.send(sender).await.map_err(|_| not_leader())?;
        confirmed.await.map_err(|_| not_leader())
    }
}

async fn majority_is_within(replica: &Replica, term: u64) -> bool {
    let (roster, own) = (replica.roster(), replica.cluster.own_id);
    // In tasks of their own, so that the slower calls finish rather than being cancelled.
    let ask = |(id, peer)| {
        let answer = tokio::spawn(timeout(replica.election_timeout * 2, replica.network.standing_of(peer)));
        answer.map(move |answer| matches!(answer, Ok(Ok(Ok(theirs))) if theirs.term <= term).then_some(id))
    };
    let mut answers: FuturesUnordered<_> = roster.voters_beside(own).map(ask).collect();
    let mut agreeing = BTreeSet::from([own]);
    while !roster.is_majority(&agreeing) {
        let Some(answer) = answers.next().await else { return false };
        agreeing.extend(answer);
    }
    replica.log.term() == term
}

/// A leader that can send but not receive would keep its followers loyal for ever while it commits nothing. So one that
/// has long heard from no majority goes quiet for long enough to be replaced.
///
/// openraft's `quorum_loss_probe_interval` does this as soon as the lease lapses, which a busy machine can cause.
pub async fn stand_aside_if_unheard(replica: &Replica) -> Infallible {
    let raft = &replica.raft;
    loop {
        raft.runtime_config().heartbeat(true);
        let patience = replica.election_timeout * UNHEARD_FOR;
        sleep(patience).await;
        let heard = raft.metrics().borrow_watched().last_quorum_acked;
        let is_alone = replica.roster().voters_beside(replica.cluster.own_id).next().is_none();
        if !is_alone && heard.is_none_or(|heard| heard.elapsed() > patience) {
            tracing::warn!("no majority of the replicas has answered for {patience:?}");
            raft.runtime_config().heartbeat(false);
            sleep(replica.election_timeout * STAND_ASIDE_FOR).await;
        }
    }
}
