use std::time::Duration;

use drover_link::{FeedItem, LinkError, ReadOptions, StateLink};
use drover_model::{Feed, Role};
use drover_serve::new_request_id;
use futures_util::StreamExt;

use super::harness::*;

#[tokio::test]
async fn a_lone_replica_comes_back_from_its_log() {
    let mut cluster = TestCluster::start(1, &[]);
    let link = cluster.link(Role::Gateway);
    let before = write(&link, put_namespace(0)).await;
    cluster.kill(0);
    cluster.launch(0);
    assert_eq!(count_namespaces(&link).await, 1);
    let after = write(&link, put_namespace(1)).await;
    assert_eq!((after.epoch, after.index), (before.epoch, before.index.next()));
}

#[tokio::test]
async fn a_replica_comes_back_from_its_snapshot_with_its_receipts() {
    let mut cluster = TestCluster::start(1, &["--snapshot-after=20"]);
    let (link, request) = (cluster.link(Role::Gateway), new_request_id());
    let first = link.propose(request, put_namespace(0)).await.unwrap();
    for n in 1..25 {
        write(&link, put_namespace(n)).await;
    }
    eventually(async || (cluster.metric(0, "drover_raft_purged_entry") > 5.0).then_some(())).await;
    cluster.kill(0);
    cluster.launch(0);
    assert_eq!(count_namespaces(&link).await, 25);
    assert_eq!(link.propose(request, put_namespace(0)).await.unwrap(), first);
}

#[tokio::test]
async fn a_replica_that_was_away_or_lost_its_disk_catches_up_by_snapshot() {
    let mut cluster = TestCluster::start(3, &["--snapshot-after=20"]);
    let link = cluster.link(Role::Gateway);
    cluster.all_may_vote().await;
    let away = (cluster.leader().await + 1) % 3;
    for (round, wiped) in [(1, false), (2, true)] {
        cluster.kill(away);
        if wiped {
            cluster.wipe(away);
        }
        let leader = cluster.leader().await;
        let known_to_it = cluster.metric(leader, "drover_raft_last_entry");
        for n in (round - 1) * 30..round * 30 {
            write(&link, put_namespace(n)).await;
        }
        eventually(async || (cluster.metric(leader, "drover_raft_purged_entry") > known_to_it).then_some(())).await;
        cluster.launch(away);
        eventually(async || cluster.read_at(away, true).await.ok().filter(|read| read.namespaces.len() == round * 30))
            .await;
        assert!(cluster.metric(away, "drover_raft_snapshots_installed_total") >= 1.0);
    }
}

#[tokio::test]
async fn no_acknowledged_write_is_lost_as_leaders_are_killed_or_stopped() {
    let mut cluster = TestCluster::start(3, &["--snapshot-after=200"]);
    // One address is enough to find the rest.
    let link = StateLink::new([cluster.addresses[0].clone()], Role::Gateway).with_patience(PATIENCE);
    cluster.all_may_vote().await;
    for round in 0..4_usize {
        let writer = |n: usize| (link.clone(), put_namespace(round * 50 + n));
        let spawn = |(link, command)| tokio::spawn(async move { write(&link, command).await });
        let mut writes = (0..50).map(writer).map(spawn);
        writes.next().unwrap().await.unwrap();
        let leader = cluster.leader().await;
        let writes: Vec<_> = writes.collect();
        tokio::task::yield_now().await;
        if round % 2 == 0 {
            cluster.kill(leader)
        } else {
            cluster.stop(leader)
        }
        futures_util::future::try_join_all(writes).await.unwrap();
        cluster.launch(leader);
    }
    assert_eq!(count_namespaces(&link).await, 200);
}

#[tokio::test]
async fn calls_and_streams_leave_a_frozen_leader_which_then_serves_nothing_stale() {
    let cluster = TestCluster::start(3, &[]);
    let link = cluster.link(Role::Gateway);
    let start = write(&link, put_namespace(0)).await;
    // This link makes no calls, so nothing times out on it.
    let mut feed = cluster.link(Role::Broker).follow(Feed::Queue, Some(start));
    write(&link, put_namespace(1)).await;
    soon(feed.next()).await;

    cluster.all_may_vote().await;
    let leader = cluster.leader().await;
    let frozen = cluster.freeze(leader);
    let written = write(&link, put_namespace(2)).await;
    while !matches!(soon(feed.next()).await.unwrap(), FeedItem::Commits { through, .. } if through >= written.index) {}

    let (read, ()) = tokio::join!(cluster.read_at(leader, false), async { drop(frozen) });
    assert!(read.is_err() || read.unwrap().namespaces.len() == 3);
}

#[tokio::test]
async fn a_leader_that_is_swamped_by_callers_still_sends_heartbeats() {
    let cluster = TestCluster::start(3, &["--election-timeout=2s"]);
    write(&cluster.link(Role::Gateway), put_namespace(0)).await;
    let leader = cluster.leader().await;
    let term = cluster.metric(leader, "drover_raft_term");
    let _swamped = cluster.swamp(leader);
    // What must not happen can only be waited out.
    tokio::time::sleep(Duration::from_millis(2500)).await;
    assert_eq!(cluster.metric((leader + 1) % 3, "drover_raft_term"), term);
}

#[tokio::test]
async fn without_a_majority_only_stale_reads_are_answered() {
    let mut cluster = TestCluster::start(3, &[]);
    let link = cluster.link(Role::Gateway);
    write(&link, put_namespace(0)).await;
    let leader = cluster.leader().await;
    (1..3).for_each(|offset| cluster.kill((leader + offset) % 3));

    let hasty = link.with_patience(Duration::from_millis(200));
    assert!(matches!(hasty.read(namespaces(), ReadOptions::default()).await, Err(LinkError::Unavailable(_))));
    assert!(matches!(hasty.propose(new_request_id(), put_namespace(1)).await, Err(LinkError::Unavailable(_))));
    let stale = link.read(namespaces(), ReadOptions { stale: true, ..ReadOptions::default() }).await.unwrap();
    assert_eq!(stale.namespaces.len(), 1);
}

#[tokio::test]
async fn a_stale_read_finds_the_one_replica_that_is_not_frozen() {
    let cluster = TestCluster::start(3, &[]);
    let link = cluster.link(Role::Gateway);
    write(&link, put_namespace(0)).await;
    let leader = cluster.leader().await;
    eventually(async || cluster.read_at((leader + 2) % 3, true).await.ok()?.namespaces.pop()).await;
    let _frozen = [leader, (leader + 1) % 3].map(|n| cluster.freeze(n));
    // Less than the connections' pings take to notice.
    let link = link.with_patience(Duration::from_secs(9));
    let stale = link.read(namespaces(), ReadOptions { stale: true, ..ReadOptions::default() }).await.unwrap();
    assert_eq!(stale.namespaces.len(), 1);
}

#[tokio::test]
async fn replicas_reach_each_other_when_callers_have_taken_every_place() {
    let mut cluster = TestCluster::new(3, &["--max-requests=1"]);
    let mut streams = Vec::new();
    for n in 0..2 {
        cluster.launch(n);
        let request = drover_serve::call(Role::Gateway, drover_proto::internal::WatchLeaderRequest {});
        streams.push(cluster.client(n).watch_leader(request).await.unwrap().into_inner());
    }
    while !soon(streams[0].message()).await.unwrap().unwrap().members.iter().any(|member| member.leader) {}
}

#[tokio::test]
async fn a_data_directory_of_another_cluster_or_a_newer_format_is_refused() {
    let mut cluster = TestCluster::start(1, &[]);
    cluster.leader().await;
    cluster.stop(0);
    cluster.flags.push("--region=west".into());
    cluster.launch(0);
    let error = cluster.outcome(0).unwrap_err().to_string();
    let expected = "belongs to state-0 of state-0 in region global, and this is state-0 of state-0 in region west";
    assert!(error.contains(expected), "{error}");

    std::fs::write(cluster.directory.path().join("0/replica"), "format 2\n").unwrap();
    cluster.launch(0);
    let error = cluster.outcome(0).unwrap_err().to_string();
    assert!(error.contains(r#"has "format 2", and this Drover reads "format 1""#), "{error}");
}

#[tokio::test]
async fn a_replica_halts_when_its_leader_commits_an_entry_that_is_too_new() {
    use drover_proto::internal::raft_service_client::RaftServiceClient;
    use drover_proto::internal::{AppendRequest, Batch, Entry, LogId, Vote, entry::Payload};
    use prost::Message;

    let mut cluster = TestCluster::new(3, &[]);
    cluster.launch(0);
    // This test plays the leader of a later release.
    let (id, batch) = (Some(LogId { term: 1, index: 0 }), Batch { format: 99, ..Batch::default() });
    let append = AppendRequest {
        vote: Some(Vote { term: 1, replica: 2, committed: true }),
        previous: None,
        entries: vec![Entry { id, payload: Some(Payload::Batch(batch.encode_to_vec().into())) }],
        committed: id,
    };
    let request = from_peer(futures_util::stream::iter([append]));
    let mut client = RaftServiceClient::new(drover_serve::dial(&cluster.addresses[0], Role::State).unwrap());
    drop(client.append(request).await.unwrap().into_inner().message().await);

    let error = cluster.outcome(0).unwrap_err().to_string();
    assert!(error.contains("has format 99, and this Drover reads up to 1: upgrade this replica"), "{error}");
}
