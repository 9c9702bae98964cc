use std::fs;
use std::path::Path;
use std::time::Duration;

use drover_model::Role;
use drover_serve::new_request_id;

use super::harness::*;

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

async fn until_it_has(cluster: &TestCluster, replica: usize, namespaces: usize) {
    eventually(async || cluster.read_at(replica, true).await.ok().filter(|it| it.namespaces.len() == namespaces)).await;
}

#[tokio::test]
async fn a_leader_that_replicated_an_entry_and_lost_it_does_not_give_its_id_to_another() {
    // Long enough that the leader stays the same, and is back before the others stand.
    let mut cluster = TestCluster::start(3, &["--election-timeout=2s"]);
    let link = cluster.link(Role::Gateway);
    write(&link, put_namespace(0)).await;
    cluster.all_may_vote().await;
    let leader = cluster.leader().await;
    let (own, unflushed) = (cluster.directory.path().join(leader.to_string()), cluster.directory.path().join("before"));
    copy(&own, &unflushed);

    // The two followers are a majority, so this can be acknowledged before the leader's own flush.
    write(&link, put_namespace(1)).await;
    for n in 0..3 {
        until_it_has(&cluster, n, 2).await;
    }
    (0..3).for_each(|n| cluster.kill((leader + n) % 3));
    cluster.wipe(leader);
    fs::rename(unflushed, own).unwrap();

    // If it took itself for the leader still, it would put this where the lost entry was.
    cluster.launch(leader);
    let hasty = cluster.link(Role::Gateway).with_patience(Duration::from_millis(500));
    assert!(hasty.propose(new_request_id(), put_namespace(2)).await.is_err());
    (1..3).for_each(|n| cluster.launch((leader + n) % 3));
    write(&link, put_namespace(2)).await;
    for n in 0..3 {
        until_it_has(&cluster, n, 3).await;
    }
}

#[tokio::test]
async fn a_leader_whose_snapshot_is_damaged_writes_another_for_a_replica_that_needs_it() {
    let mut cluster = TestCluster::start(3, &["--snapshot-after=20"]);
    let link = cluster.link(Role::Gateway);
    cluster.all_may_vote().await;
    let away = (cluster.leader().await + 1) % 3;
    cluster.kill(away);
    cluster.wipe(away);
    for n in 0..30 {
        write(&link, put_namespace(n)).await;
    }
    let others = [(away + 1) % 3, (away + 2) % 3];
    // So that no other snapshot is under way, or due.
    cluster.flags.clear();
    for n in others {
        eventually(async || (cluster.metric(n, "drover_raft_purged_entry") > 0.0).then_some(())).await;
        cluster.kill(n);
        cluster.launch(n);
    }
    for n in others {
        until_it_has(&cluster, n, 30).await;
        let path = cluster.directory.path().join(format!("{n}/snapshot"));
        let mut bytes = fs::read(&path).unwrap();
        bytes[100] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    cluster.launch(away);
    until_it_has(&cluster, away, 30).await;
}
