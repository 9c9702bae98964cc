//! One term as leader. Dropping [`lead`]'s future ends all of it, and fails whatever was waiting.

mod proposer;
mod quorum;

use std::convert::Infallible;
use std::sync::Arc;

use drover_model::codec::Wire;
use drover_model::{Command, Epoch, LeaderCommand};
use drover_proto::internal::Proposal;
use drover_serve::{new_request_id, now, wire};
use openraft::async_runtime::WatchReceiver;
pub use proposer::{Author, Proposer};
use quorum::Quorum;
use tonic::Status;
use uuid::Uuid;

use crate::machine::Fleet;
use crate::replica::{Replica, View};

pub struct Leadership {
    pub proposer: Proposer,
    pub quorum: Quorum,
}

pub fn not_leader() -> Status {
    Status::unavailable("no cluster leader")
}

pub async fn lead(replica: &Replica, term: u64) -> Infallible {
    let (proposer, proposing) = proposer::start(replica, term);
    let (quorum, confirming) = quorum::start(replica, term);
    let leadership = Arc::new(Leadership { proposer, quorum });
    tokio::select! {
        never = proposing => never,
        never = confirming => never,
        never = quorum::stand_aside_if_unheard(replica) => never,
        never = take_office(replica, term, leadership) => never,
    }
}

/// Serves only once the ledger holds all that earlier leaders committed, which this term's first entry follows.
async fn take_office(replica: &Replica, term: u64, leadership: Arc<Leadership>) -> Infallible {
    let mut progress = replica.raft.metrics();
    while progress.borrow_watched().last_applied.is_none_or(|applied| applied.leader_id.term < term) {
        if progress.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
    while replica.changes.tip().borrow().epoch == Epoch::MIN {
        decide(replica, &leadership, vec![LeaderCommand::Bootstrap(Epoch(Uuid::new_v4()))]).await;
    }
    let (liveness, retention, attending) = (replica.liveness, replica.retention, replica.metrics.attending.clone());
    let alarm = replica.keeper.with(move |machine| {
        machine.fleet.insert(Fleet::new(&machine.ledger, liveness, retention, attending)).alarm.clone()
    });
    let alarm = alarm.await;
    let view = View { term, leader: Some(replica.cluster.own_id), leadership: Some(leadership.clone()) };
    replica.publish(view).await;

    loop {
        let duties = replica.keeper.with(|machine| Some(machine.fleet.as_mut()?.duties(&machine.ledger, now())));
        match duties.await {
            Some((commands, sleep)) if commands.is_empty() => drop(tokio::time::timeout(sleep, alarm.notified()).await),
            Some((commands, _)) => decide(replica, &leadership, commands).await,
            // A snapshot from a later leader has replaced the ledger.
            None => return std::future::pending().await,
        }
    }
}

/// Returns once `commands` are applied, or it is time to think again. The ledger will say what is still due.
async fn decide(replica: &Replica, leadership: &Leadership, commands: Vec<LeaderCommand>) {
    let proposal = |command: LeaderCommand| {
        if let LeaderCommand::MarkSilent(nodes) = &command {
            tracing::warn!("giving up on nodes that have sent no heartbeat: {nodes:?}");
        }
        let request_id = wire::uuid_to_bytes(new_request_id().0);
        Proposal { request_id, command: Command::from(command).encode(), actor: String::new() }
    };
    let proposals = commands.into_iter().map(proposal).collect();
    if let Err(status) = leadership.proposer.propose(Author::Leader, proposals).await {
        tracing::debug!("the leader's own commands were not applied: {}", status.message());
        tokio::time::sleep(replica.election_timeout / 10).await;
    }
}
