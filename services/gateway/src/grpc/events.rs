//! `EventService`.

use std::mem::take;

use drover_model::access::{Capability, Need, Subject};
use drover_model::{Change, Cursor, Index, JobKey, Name, Record, Referenced};
use drover_proto::v1::event_service_server::EventService;
use drover_proto::v1::{Event, StreamEventsRequest, StreamEventsResponse, Topic, event};
use futures_util::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response};

use super::{Answer, Api, Stream, convert};
use crate::error::{Error, Result};
use crate::ops::{self, Start, Teller};

/// A stream with nothing to tell still gets a cursor after this many changes, so that its own does not expire.
const MAX_CURSOR_LAG: u64 = 1000;

#[tonic::async_trait]
impl EventService for Api {
    type StreamEventsStream = Stream<StreamEventsResponse>;

    async fn stream_events(&self, request: Request<StreamEventsRequest>) -> Answer<Self::StreamEventsStream> {
        let subscription = Subscription::new(request.into_inner())?;
        self.0.require(&subscription.need())?;
        let start = subscription.cursor.map_or(Start::Over, Start::After);
        Ok(Response::new(self.0.clone().events(start, subscription)?.err_into().boxed()))
    }
}

struct Subscription {
    /// That of the last message. If that had none, one is sent as soon as there is one.
    cursor: Option<Cursor>,
    topics: Vec<Topic>,
    namespace: Option<Name>,
    job_id: String,
    changes_only: bool,
    /// For the next message.
    events: Vec<Event>,
    bytes: usize,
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
            events: Vec::new(),
            bytes: 0,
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

    fn convert(&self, record: &Record, known: &Referenced) -> Option<event::Record> {
        match record {
            Record::Job(job) if self.wants(Topic::Job, Some(&job.key)) => {
                Some(event::Record::Job(convert::job_notice(job)))
            }
            Record::Alloc(alloc) => {
                let (key, spec) = (ops::owner(record, known), known.specs.get(&alloc.spec));
                let told =
                    || convert::allocation_from(alloc, key, spec.map(|it| &*it.job), known.nodes.get(&alloc.node));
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

impl Teller for Subscription {
    type Piece = StreamEventsResponse;

    fn tell(&mut self, index: Index, change: &Change, known: &Referenced) -> usize {
        if let Some(record) = change.record()
            && let Some(told) = self.convert(record, known)
        {
            // A purged job lingers in the ledger until its tasks have exited, but users no longer see it.
            let removed = matches!(change, Change::Remove(_)) || matches!(record, Record::Job(job) if job.purged);
            let event = Event { index: index.0, removed, record: Some(told) };
            self.bytes += event.encoded_len();
            self.events.push(event);
        }
        self.bytes
    }

    fn take_piece(&mut self, reached: Option<Cursor>) -> Option<StreamEventsResponse> {
        let is_due = |reached: Cursor| self.cursor.is_none_or(|last| reached.index.0 >= last.index.0 + MAX_CURSOR_LAG);
        if self.events.is_empty() && !reached.is_some_and(is_due) {
            return None;
        }
        (self.cursor, self.bytes) = (reached, 0);
        let cursor = reached.map(|reached| format!("{}.{}", reached.epoch, reached.index)).unwrap_or_default();
        Some(StreamEventsResponse { reset: false, events: take(&mut self.events), cursor })
    }

    fn start_over(&mut self) -> Result<StreamEventsResponse> {
        self.cursor = None;
        Ok(StreamEventsResponse { reset: true, ..StreamEventsResponse::default() })
    }

    fn wants_records(&self) -> bool {
        !self.changes_only
    }

    fn bytes_kept(&self) -> usize {
        0
    }
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    let (epoch, index) = text.split_once('.')?;
    Some(Cursor { epoch: epoch.parse().ok()?, index: Index(index.parse().ok()?) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::Epoch;

    use super::*;
    use crate::sample;

    /// Tells of an evaluation and a node. Returns how many events the message has, and its cursor's index.
    fn told(subscription: &mut Subscription, reached: Option<u64>) -> Option<(usize, Option<u64>)> {
        for record in [Record::Eval(Arc::new(sample::blocked_eval())), Record::Node(Arc::new(sample::node(1, "n")))] {
            subscription.tell(Index(10), &Change::Put(record), &Referenced::default());
        }
        let message =
            subscription.take_piece(reached.map(|index| Cursor { epoch: Epoch::MAX, index: Index(index) }))?;
        Some((message.events.len(), parse_cursor(&message.cursor).map(|cursor| cursor.index.0)))
    }

    #[test]
    fn only_a_message_that_leaves_nothing_half_told_has_a_cursor() {
        let subscription = &mut Subscription::new(StreamEventsRequest::default()).unwrap();
        assert_eq!([None, Some(10)].map(|it| told(subscription, it)), [Some((2, None)), Some((2, Some(10)))]);
    }

    #[test]
    fn a_stream_with_nothing_to_tell_gets_a_cursor_now_and_then_and_after_a_reset() {
        let request = StreamEventsRequest {
            cursor: format!("{}.10", Epoch::MAX),
            topics: vec![Topic::Evaluation.into()],
            namespace: "other".into(),
            ..StreamEventsRequest::default()
        };
        let subscription = &mut Subscription::new(request).unwrap();
        assert_eq!([11, 1010, 1011].map(|it| told(subscription, Some(it))), [None, Some((0, Some(1010))), None]);
        assert!(subscription.start_over().unwrap().reset);
        assert_eq!([None, Some(1012)].map(|it| told(subscription, it)), [None, Some((0, Some(1012)))]);
    }
}
