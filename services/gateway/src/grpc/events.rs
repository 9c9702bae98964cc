//! `EventService`.

use drover_link::FeedItem;
use drover_model::access::{Capability, Need, Subject};
use drover_model::{Change, Cursor, Index, JobKey, Name, Record};
use drover_proto::v1::event_service_server::EventService;
use drover_proto::v1::{Event, StreamEventsRequest, StreamEventsResponse, Topic, event};
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::{Request, Response, Status};

use super::paging::Batch;
use super::{Answer, Api, Stream, convert};
use crate::error::{Error, Result};
use crate::ops::{self, Directory};

/// A stream with nothing to tell still gets a cursor after this many changes, so that its own does not expire.
const MAX_CURSOR_LAG: u64 = 1000;

#[tonic::async_trait]
impl EventService for Api {
    type StreamEventsStream = Stream<StreamEventsResponse>;

    async fn stream_events(&self, request: Request<StreamEventsRequest>) -> Answer<Self::StreamEventsStream> {
        let subscription = Subscription::new(request.into_inner())?;
        self.0.require(&subscription.need())?;
        let feed = self.0.clone().events(subscription.cursor)?;
        let batches = stream::try_unfold((subscription, feed), async |(mut subscription, mut feed)| {
            let item = feed.next().await?;
            if subscription.needs_allocations(&item) {
                feed.look_up(&item).await?;
            }
            let messages = subscription.messages(&item, &feed.directory);
            Ok::<_, Status>(Some((stream::iter(messages).map(Ok), (subscription, feed))))
        });
        Ok(Response::new(batches.try_flatten().boxed()))
    }
}

struct Subscription {
    /// The latest that the caller has, or will have once a reset is through.
    cursor: Option<Cursor>,
    topics: Vec<Topic>,
    namespace: Option<Name>,
    job_id: String,
    changes_only: bool,
}

impl Subscription {
    fn new(request: StreamEventsRequest) -> Result<Self> {
        let StreamEventsRequest { cursor, topics, namespace, job_id, changes_only } = request;
        let known = |number| Topic::try_from(number).ok().filter(|&topic| topic != Topic::Unspecified);
        let topics = topics.into_iter().map(known).collect::<Option<_>>();
        let bad_cursor = || Error::invalid("cursor is not one that an event stream sent");
        Ok(Self {
            cursor: (!cursor.is_empty()).then(|| parse_cursor(&cursor).ok_or_else(bad_cursor)).transpose()?,
            topics: topics.ok_or_else(|| Error::invalid("unknown topic"))?,
            namespace: ops::namespace_or_all(&namespace),
            job_id,
            changes_only,
        })
    }

    /// What is asked for by name is refused, where the rest is only left out.
    fn need(&self) -> Need {
        let of_jobs = Need::within(self.namespace.as_ref(), Capability::ReadJob);
        let of_nodes = Need::of(Subject::Node, Capability::Read);
        if self.topics.is_empty() {
            return Need::Any(vec![of_jobs, of_nodes]);
        }
        Need::All(
            self.topics.iter().map(|&topic| if topic == Topic::Node { &of_nodes } else { &of_jobs }).cloned().collect(),
        )
    }

    fn wants(&self, topic: Topic, job: Option<&JobKey>) -> bool {
        let covers = |key: &JobKey| {
            self.namespace.as_ref().is_none_or(|namespace| key.namespace == *namespace)
                && (self.job_id.is_empty() || key.id == self.job_id)
        };
        (self.topics.is_empty() || self.topics.contains(&topic)) && job.is_none_or(covers)
    }

    fn needs_allocations(&self, item: &FeedItem) -> bool {
        self.wants(Topic::Allocation, None) && !(self.changes_only && matches!(item, FeedItem::Records(_)))
    }

    fn messages(&mut self, item: &FeedItem, directory: &Directory) -> Vec<StreamEventsResponse> {
        let (mut batch, known) = (Batch::default(), self.cursor.unwrap_or_default());
        let reached = match *item {
            FeedItem::Reset(cursor) => {
                self.cursor = Some(cursor);
                return vec![StreamEventsResponse { reset: true, ..StreamEventsResponse::default() }];
            }
            FeedItem::Records(ref changes) => {
                if !self.changes_only {
                    self.add(&mut batch, known.index, changes, directory);
                }
                return if batch.is_empty() { Vec::new() } else { batch.finish() };
            }
            FeedItem::Restored(cursor) => cursor,
            FeedItem::Commits { ref commits, through } => {
                commits.iter().for_each(|commit| self.add(&mut batch, commit.index, &commit.changes, directory));
                if batch.is_empty() && through.0.saturating_sub(known.index.0) < MAX_CURSOR_LAG {
                    return Vec::new();
                }
                Cursor { index: through, ..known }
            }
        };
        self.cursor = Some(reached);
        let cursor = format!("{}.{}", reached.epoch, reached.index);
        let last = batch.room_for(&cursor);
        last.cursor = cursor;
        batch.finish()
    }

    fn add(&self, batch: &mut Batch<StreamEventsResponse>, index: Index, changes: &[Change], directory: &Directory) {
        for change in changes {
            if let Change::Put(record) | Change::Remove(record) = change
                && let Some(told) = self.tell(record, directory)
            {
                // A purged job lingers in the ledger until its tasks have exited, but users no longer see it.
                let removed = matches!(change, Change::Remove(_)) || matches!(record, Record::Job(job) if job.purged);
                let event = Event { index: index.0, removed, record: Some(told) };
                batch.room_for(&event).events.push(event);
            }
        }
    }

    fn tell(&self, record: &Record, directory: &Directory) -> Option<event::Record> {
        match record {
            Record::Job(job) if self.wants(Topic::Job, Some(&job.key)) => {
                Some(event::Record::Job(convert::job_notice(job)))
            }
            Record::Alloc(alloc) => {
                let key = directory.jobs.get(&alloc.slot.job);
                let (spec, node) = (directory.specs.get(&alloc.spec), directory.nodes.get(&alloc.node));
                let told = || convert::allocation_from(alloc, key, spec.map(AsRef::as_ref), node);
                self.wants(Topic::Allocation, key).then(told).map(event::Record::Allocation)
            }
            Record::Eval(eval) if self.wants(Topic::Evaluation, Some(&eval.key)) => {
                Some(event::Record::Evaluation(convert::evaluation(eval)))
            }
            Record::Deployment(deployment) if self.wants(Topic::Deployment, Some(&deployment.key)) => {
                Some(event::Record::Deployment(convert::deployment(deployment)))
            }
            Record::Node(node) if self.wants(Topic::Node, None) => Some(event::Record::Node(convert::node(node, None))),
            _ => None,
        }
    }
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    let (epoch, index) = text.split_once('.')?;
    Some(Cursor { epoch: epoch.parse().ok()?, index: Index(index.parse().ok()?) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::{Commit, Epoch};

    use super::*;
    use crate::sample;

    const START: Cursor = Cursor { epoch: Epoch::MAX, index: Index(10) };

    fn changes() -> Vec<Change> {
        let records = [Record::Eval(Arc::new(sample::blocked_eval())), Record::Node(Arc::new(sample::node(1, "n")))];
        records.map(Change::Put).into()
    }

    fn commit(index: u64) -> FeedItem {
        FeedItem::Commits { commits: vec![Commit { index: Index(index), changes: changes() }], through: Index(index) }
    }

    /// For each message: whether it resets, how many events it has, and its cursor's index.
    fn told(request: StreamEventsRequest, items: Vec<FeedItem>) -> Vec<(bool, usize, Option<u64>)> {
        let mut subscription = Subscription::new(request).unwrap();
        let messages = items.iter().flat_map(|item| subscription.messages(item, &Directory::default()));
        messages.map(|m| (m.reset, m.events.len(), parse_cursor(&m.cursor).map(|cursor| cursor.index.0))).collect()
    }

    #[test]
    fn a_reset_has_no_cursor_until_its_records_are_through() {
        let items =
            || vec![FeedItem::Reset(START), FeedItem::Records(changes()), FeedItem::Restored(START), commit(11)];
        let (reset, restored, tail) = ((true, 0, None), (false, 0, Some(10)), (false, 2, Some(11)));
        assert_eq!(told(StreamEventsRequest::default(), items()), [reset, (false, 2, None), restored, tail]);
        let changes_only = StreamEventsRequest { changes_only: true, ..StreamEventsRequest::default() };
        assert_eq!(told(changes_only, items()), [reset, restored, tail]);
    }

    #[test]
    fn a_stream_with_nothing_to_tell_gets_a_cursor_now_and_then() {
        let request = StreamEventsRequest {
            cursor: format!("{}.10", START.epoch),
            topics: vec![Topic::Evaluation.into()],
            namespace: "other".into(),
            ..StreamEventsRequest::default()
        };
        assert_eq!(told(request, vec![commit(11), commit(1010), commit(1011)]), [(false, 0, Some(1010))]);
    }
}
