use std::time::Duration;

use drover_link::LinkError;
use drover_model::Role;
use drover_proto::internal::raft_service_client::RaftServiceClient;
use drover_proto::internal::{AppendRequest, Entry, LogId, RequestVoteRequest, Vote};
use drover_serve::new_request_id;

use super::harness::*;

#[tokio::test]
async fn an_emptied_replica_does_not_elect_one_that_missed_a_write() {
    let mut cluster = TestCluster::start(3, &[]);
    let link = cluster.link(Role::Gateway);
    write(&link, put_namespace(0)).await;
    for n in 0..3 {
        eventually(async || cluster.read_at(n, true).await.ok()?.namespaces.pop()).await;
    }
    cluster.all_may_vote().await;
    cluster.kill(1);
    write(&link, put_namespace(1)).await;
    cluster.kill(0);
    cluster.kill(2);
    cluster.wipe(2);
    cluster.launch(1);
    cluster.launch(2);

    // What must not happen can only be waited out.
    let hasty = cluster.link(Role::Gateway).with_patience(Duration::from_secs(3));
    assert!(matches!(hasty.propose(new_request_id(), put_namespace(0)).await, Err(LinkError::Unavailable(_))));
    cluster.launch(0);
    assert_eq!(count_namespaces(&link).await, 2);

    cluster.all_may_vote().await;
    cluster.kill(0);
    assert_eq!(count_namespaces(&link).await, 2);
}

#[tokio::test]
async fn a_replica_that_restarts_while_catching_up_votes_only_once_it_has() {
    let mut cluster = TestCluster::new(3, &[]);
    cluster.launch(0);
    // The leader of term 2 has committed more than this, though it does not know it yet.
    append(&cluster, &[0, 1, 1], None).await;
    assert!(!would_vote(&cluster).await);
    for (terms, caught_up) in [(&[0, 1, 1, 2][..], false), (&[0, 1, 1, 2, 2], true)] {
        cluster.kill(0);
        cluster.launch(0);
        assert!(!would_vote(&cluster).await);
        append(&cluster, terms, Some(LogId { term: 2, index: 4 })).await;
        assert_eq!(would_vote(&cluster).await, caught_up);
    }
}

#[tokio::test]
async fn an_emptied_replica_waits_for_what_was_committed_before_the_leader_knew_of_the_loss() {
    let mut cluster = TestCluster::new(3, &[]);
    cluster.launch(0);
    let id = |index| Some(LogId { term: 2, index });
    let vote = Some(Vote { term: 2, replica: 2, committed: true });
    let unaware = AppendRequest { vote, previous: id(2), entries: Vec::new(), committed: id(1) };
    let answers = replica(&cluster).append(from_peer(futures_util::stream::iter([unaware]))).await;
    assert!(answers.unwrap().into_inner().message().await.unwrap().unwrap().refusal.is_some());
    for (terms, caught_up) in [(&[0, 2][..], false), (&[0, 2, 2], true)] {
        append(&cluster, terms, id(2)).await;
        assert_eq!(would_vote(&cluster).await, caught_up);
    }
}

#[tokio::test]
async fn a_bare_majority_founds_a_cluster_and_can_restart_at_once() {
    let mut cluster = TestCluster::new(5, &[]);
    (2..5).for_each(|n| cluster.launch(n));
    let leader = cluster.leader().await;
    cluster.kill(leader);
    cluster.launch(leader);
    write(&cluster.link(Role::Gateway), put_namespace(0)).await;
}

#[tokio::test]
async fn emptied_replicas_found_no_cluster_beside_one_that_has_a_history() {
    let mut cluster = TestCluster::start(3, &[]);
    write(&cluster.link(Role::Gateway), put_namespace(0)).await;
    eventually(async || cluster.read_at(0, true).await.ok()?.namespaces.pop()).await;
    for n in 1..3 {
        cluster.kill(n);
        cluster.wipe(n);
    }
    // So that it is no leader, which would simply fill them again.
    cluster.kill(0);
    cluster.launch(0);
    (1..3).for_each(|n| cluster.launch(n));

    // What must not happen can only be waited out.
    let hasty = cluster.link(Role::Gateway).with_patience(Duration::from_secs(2));
    assert!(matches!(hasty.propose(new_request_id(), put_namespace(1)).await, Err(LinkError::Unavailable(_))));
}

fn replica(cluster: &TestCluster) -> RaftServiceClient<tonic::transport::Channel> {
    RaftServiceClient::new(drover_serve::dial(&cluster.addresses[0], Role::State).unwrap())
}

/// Plays the leader of term 2, and sends a log whose entries have these terms.
async fn append(cluster: &TestCluster, terms: &[u64], committed: Option<LogId>) {
    let entry = |(index, &term)| Entry { id: Some(LogId { term, index }), payload: None };
    let vote = Some(Vote { term: 2, replica: 2, committed: true });
    let append = AppendRequest { vote, previous: None, entries: (0..).zip(terms).map(entry).collect(), committed };
    let answers = replica(cluster).append(from_peer(futures_util::stream::iter([append]))).await;
    assert_eq!(answers.unwrap().into_inner().message().await.unwrap().unwrap().refusal, None);
}

/// Asks as a candidate that Raft has no reason to refuse.
async fn would_vote(cluster: &TestCluster) -> bool {
    let (vote, last) = (Some(Vote { term: 3, replica: 3, committed: false }), Some(LogId { term: 2, index: 9 }));
    let answer = replica(cluster)
        .request_vote(from_peer(RequestVoteRequest { vote, last, pre_vote: false, transfer: true }))
        .await;
    answer.is_ok_and(|answer| answer.into_inner().granted)
}
