//! Adding and removing replicas, one at a time, and choosing the leader. Each can be asked for again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_link::{Backoff, Rearrangement, cause};
use drover_proto::internal::{CurrentTermResponse, Member};
use futures_util::future::join_all;
use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use tokio::time::timeout;
use tonic::Status;

use crate::cluster::{Peer, Roster};
use crate::leader::not_leader;
use crate::replica::Replica;

/// Five, and room to replace two.
const MAX_REPLICAS: usize = 7;
/// After this the caller is told that the replica is a learner still.
const CATCH_UP_WAIT: Duration = Duration::from_secs(5);
const ANSWER_WAIT: Duration = Duration::from_secs(3);

/// `Unavailable` has the caller ask again, of whoever then leads.
pub async fn rearrange(replica: Arc<Replica>, change: Rearrangement) -> Result<Member, Status> {
    let _alone = replica.upkeep.lock().await;
    replica.leadership()?.quorum.confirm().await?;
    match change {
        Rearrangement::Add(peer) => add(&replica, peer.parse().map_err(Status::invalid_argument)?).await,
        Rearrangement::Remove(name) => remove(&replica, find(&replica, &name)?).await,
        Rearrangement::Lead(name) => {
            let heir = find(&replica, &name)?;
            if !heir.leader {
                hand_over(&replica, Some(heir.id), ANSWER_WAIT).await?;
            }
            Ok(Member { leader: true, ..heir })
        }
    }
}

/// By its name, its ID, its address, or its name as Nomad's API shows it.
fn find(replica: &Replica, wanted: &str) -> Result<Member, Status> {
    let is_meant = |member: &Member| {
        let forms = [&member.name, &member.address, &member.id.to_string()].map(String::as_str).contains(&wanted);
        forms || format!("{}.{}", member.name, replica.cluster.region) == wanted
    };
    let found = replica.roster().members(Some(replica.cluster.own_id)).into_iter().find(is_meant);
    found.ok_or_else(|| Status::not_found(format!("there is no replica {wanted:?}")))
}

async fn add(replica: &Replica, new: Peer) -> Result<Member, Status> {
    let (roster, id) = (replica.roster(), new.later_id());
    if roster.peers.get(&id) != Some(&new) {
        check_newcomer(replica, &roster, &new).await?;
        // With the addresses that the founders have now, since the newcomer knows of no others.
        let mut peers: BTreeMap<u64, Peer> = roster.peers.clone();
        peers.insert(id, new.clone());
        change(replica, ChangeMembers::SetNodes(peers)).await?;
        tracing::info!("{} at {} is added as a learner", new.name, new.address);
    }
    // Until it has caught up it would refuse to vote, and yet count towards the size of a majority.
    let caught_up = async {
        let mut backoff = Backoff::default();
        while !may_vote(replica, &new).await {
            backoff.wait().await;
        }
    };
    if timeout(CATCH_UP_WAIT, caught_up).await.is_ok() {
        change(replica, ChangeMembers::AddVoterIds(BTreeSet::from([id]))).await?;
        tracing::info!("{} is a voter", new.name);
        return Ok(Member { voter: true, ..find(replica, &new.name)? });
    }
    Ok(Member { id, name: new.name, address: new.address, leader: false, voter: roster.votes(id) })
}

async fn check_newcomer(replica: &Replica, roster: &Roster, new: &Peer) -> Result<(), Status> {
    let refuse = |why: String| Err(Status::failed_precondition(why));
    let Peer { name, address, .. } = new;
    if let Some(twin) = roster.peers.values().find(|peer| peer.name == *name || peer.address == *address) {
        return refuse(format!("there is a replica {} at {} already: remove it first", twin.name, twin.address));
    }
    if roster.peers.len() >= MAX_REPLICAS {
        return refuse(format!("a cluster has at most {MAX_REPLICAS} replicas"));
    }
    let is_nowhere = |peer: &&Peer| peer.address.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_unspecified());
    if let Some(Peer { name, address, .. }) = roster.peers.values().chain([new]).find(is_nowhere) {
        return refuse(format!("nobody can dial {name} at {address}: give it as {name}=HOST:PORT, as in --peers"));
    }
    match standing(replica, new).await {
        Ok(CurrentTermResponse { no_history: true, .. }) => Ok(()),
        // It could be another cluster's, and the logs would then be mixed.
        Ok(_) => refuse(format!("{name} has been part of a cluster: start it with an empty data directory")),
        Err(why) => refuse(format!("{name} must be running at {address} with --join, but: {why}")),
    }
}

async fn remove(replica: &Replica, member: Member) -> Result<Member, Status> {
    let (mut rest, ids) = (replica.roster(), BTreeSet::from([member.id]));
    if !member.voter {
        change(replica, ChangeMembers::RemoveNodes(ids)).await?;
        return Ok(member);
    }
    rest.voters.iter_mut().for_each(|set| _ = set.remove(&member.id));
    let mut able = able_followers(replica, ANSWER_WAIT).await;
    able.insert(replica.cluster.own_id);
    if !rest.is_majority(&able) {
        let why = format!("without {}, too few of the replicas would be left running for a majority", member.name);
        return Err(Status::failed_precondition(why));
    }
    if member.leader {
        hand_over(replica, None, ANSWER_WAIT).await?;
        return Err(not_leader());
    }
    change(replica, ChangeMembers::RemoveVoters(ids)).await?;
    tracing::info!("{} is removed", member.name);
    Ok(member)
}

/// Returns once another leads. With no `heir`, it is the follower that is furthest on.
pub async fn hand_over(replica: &Replica, heir: Option<u64>, patience: Duration) -> Result<(), Status> {
    let able = able_followers(replica, patience).await;
    let progress = replica.raft.metrics().borrow_watched().replication.clone().unwrap_or_default();
    let fit = progress.into_iter().filter(|(id, _)| able.contains(id) && heir.is_none_or(|heir| heir == *id));
    let unfit = || Status::failed_precondition("only another voter that is running and has caught up can take over");
    let (heir, _) = fit.max_by_key(|&(_, matched)| matched).ok_or_else(unfit)?;
    let mut view = replica.view.subscribe();
    replica.raft.trigger().transfer_leader(heir).await.map_err(|_| not_leader())?;
    let led = async { view.wait_for(|view| view.leader == Some(heir)).await.is_ok() };
    match timeout(patience + replica.election_timeout, led).await {
        Ok(true) => Ok(()),
        _ => Err(Status::unavailable("the replica did not take over in time")),
    }
}

/// The other voters that answer within `patience`, and would vote.
async fn able_followers(replica: &Replica, patience: Duration) -> BTreeSet<u64> {
    let roster = replica.roster();
    let mut asked = Vec::new();
    for (id, peer) in roster.voters_beside(replica.cluster.own_id) {
        asked.push(async move { timeout(patience, may_vote(replica, peer)).await.ok()?.then_some(id) });
    }
    join_all(asked).await.into_iter().flatten().collect()
}

async fn may_vote(replica: &Replica, peer: &Peer) -> bool {
    standing(replica, peer).await.is_ok_and(|standing| !standing.catching_up)
}

async fn standing(replica: &Replica, peer: &Peer) -> Result<CurrentTermResponse, String> {
    let answer = timeout(ANSWER_WAIT, replica.network.standing_of(peer)).await;
    answer.map_err(|_| "it does not answer".to_owned())?.map_err(|status| cause(&status))
}

async fn change(replica: &Replica, change: ChangeMembers<u64, Peer>) -> Result<(), Status> {
    let changed = replica.raft.change_membership(change, false).await;
    changed.map(drop).map_err(|error| Status::unavailable(format!("the replicas could not be changed: {error}")))
}
