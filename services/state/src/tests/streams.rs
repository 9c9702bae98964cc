use drover_link::FeedItem;
use drover_model::{Change, Cursor, Epoch, Feed, Index, Record, Role};
use drover_proto::internal as proto;
use drover_proto::internal::subscribe_response::Item;
use drover_serve::{call, wire};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::harness::*;

/// What a subscriber saw on its way to an index.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    resets: usize,
    /// The jobs since the last reset, in order.
    jobs: Vec<String>,
}

async fn read_until(feed: &mut BoxStream<'static, FeedItem>, goal: Index) -> Seen {
    let mut seen = Seen::default();
    loop {
        let (changes, reached) = match soon(feed.next()).await.unwrap() {
            FeedItem::Reset(_) => {
                seen = Seen { resets: seen.resets + 1, jobs: Vec::new() };
                continue;
            }
            FeedItem::Records(records) => (records, Index(0)),
            FeedItem::Restored(cursor) => (Vec::new(), cursor.index),
            FeedItem::Commits { commits, through } => (commits.into_iter().flat_map(|c| c.changes).collect(), through),
        };
        seen.jobs.extend(changes.iter().filter_map(|change| match change {
            Change::Put(Record::Job(job)) => Some(job.key.id.to_string()),
            _ => None,
        }));
        seen.jobs.dedup();
        if reached >= goal {
            return seen;
        }
    }
}

fn seen(resets: usize, jobs: &[&str]) -> Seen {
    Seen { resets, jobs: jobs.iter().map(ToString::to_string).collect() }
}

#[tokio::test]
async fn a_stream_starts_with_the_ledger_and_resumes_on_the_next_leader() {
    let mut cluster = TestCluster::start(3, &[]);
    cluster.all_may_vote().await;
    let link = cluster.link(Role::Gateway);
    let first = write(&link, register_job("a", 0)).await;
    let mut feed = link.follow(Feed::Planning, None);
    assert_eq!(read_until(&mut feed, first.index).await, seen(1, &["a"]));

    write(&link, register_job("b", 0)).await;
    let leader = cluster.leader().await;
    cluster.kill(leader);
    write(&link, register_job("c", 0)).await;
    // This feed carries nothing of it, and must still reach it.
    let last = write(&link, put_namespace(0)).await;
    assert_eq!(read_until(&mut feed, last.index).await, seen(0, &["b", "c"]));
}

#[tokio::test]
async fn a_cursor_that_has_expired_or_is_of_another_epoch_gets_a_reset() {
    let cluster = TestCluster::start(1, &["--change-buffer=20"]);
    let link = cluster.link(Role::Gateway);
    let old = write(&link, register_job("a", 0)).await;
    link.propose_all((0..20).map(put_namespace).collect()).await.unwrap();
    let recent = write(&link, put_namespace(20)).await;
    let last = write(&link, register_job("b", 0)).await;
    for (cursor, expected) in [
        (recent, seen(0, &["b"])),
        (old, seen(1, &["a", "b"])),
        (Cursor { epoch: Epoch::MAX, ..recent }, seen(1, &["a", "b"])),
    ] {
        assert_eq!(read_until(&mut link.follow(Feed::Events, Some(cursor)), last.index).await, expected);
    }
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_delays_nobody_and_is_dropped_without_a_gap() {
    let cluster = TestCluster::start(1, &["--change-buffer=300"]);
    let link = cluster.link(Role::Gateway);
    let start = write(&link, put_namespace(0)).await;
    let request =
        proto::SubscribeRequest { feed: proto::Feed::Planning.into(), after: Some(wire::cursor_to_proto(start)) };
    let mut stream = cluster.client(0).subscribe(call(Role::Scheduler, request)).await.unwrap().into_inner();
    // Several times what the connection buffers.
    for n in 0..150 {
        write(&link, register_job(&n.to_string(), 50_000)).await;
    }
    let mut reached = start.index;
    let status = loop {
        match soon(stream.message()).await.map(|response| response.unwrap().item.unwrap()) {
            Ok(Item::Commits(batch)) => {
                assert_eq!(batch.through, reached.next().0);
                reached = reached.next();
            }
            other => break other.unwrap_err(),
        }
    };
    assert_eq!(status.code(), tonic::Code::ResourceExhausted);
    assert_eq!(cluster.metric(0, "drover_state_subscribers_dropped_total"), 1.0);
}
