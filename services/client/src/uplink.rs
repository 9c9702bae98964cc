//! A node's side of the protocol with the state service, for real nodes and simulated ones alike.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use drover_link::{Attendance, Backoff, Pulse, StateLink, Summons};
use drover_model::{NodeCommand, NodeInfo, Refusal, Role, Timestamp};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use crate::lifecycle::{Event, Message, MessageId};
use crate::machine::Gauge;

/// Each heartbeat is early by up to this share of its interval, so that nodes that started together drift apart.
const HEARTBEAT_JITTER: f64 = 0.2;

pub enum Heard {
    Event(Event),
    Summons(Summons),
    /// Why the cluster will never take the node as it describes itself.
    Unfit(String),
}

pub struct Uplink {
    link: StateLink,
    node: Arc<NodeInfo>,
    answer: Option<BoxStream<'static, Heard>>,
    pulses: Option<BoxStream<'static, Heard>>,
    attendance: Option<BoxStream<'static, Heard>>,
}

impl Uplink {
    pub fn new(link: &StateLink, node: Arc<NodeInfo>) -> Self {
        Self { link: link.as_role(Role::Node(node.id)), node, answer: None, pulses: None, attendance: None }
    }

    /// For the next registration.
    pub fn describe(&mut self, node: Arc<NodeInfo>) {
        self.node = node;
    }

    pub fn register(&mut self, Message { id, reports, after }: Message) {
        self.attendance = None;
        self.propose(id, NodeCommand::Register { info: self.node.clone(), reports, after });
    }

    pub fn report(&mut self, Message { id, reports, .. }: Message) {
        self.propose(id, NodeCommand::Report { node: self.node.id, reports });
    }

    /// Starts the heartbeats, unless they have been started. With a gauge, each says how busy the machine is.
    pub fn stay_alive(&mut self, gauge: Option<Gauge>) {
        self.pulses.get_or_insert_with(|| heartbeats(self.link.clone(), gauge).boxed());
    }

    pub fn attend(&mut self) {
        let heard = self.link.attend().map(|item| match item {
            Attendance::Assignments(set) => Heard::Event(Event::Assigned(set)),
            Attendance::Summons(summons) => Heard::Summons(summons),
        });
        self.attendance = Some(heard.boxed());
    }

    /// Calls make progress only while this is awaited. Dropping it loses nothing.
    pub async fn next(&mut self) -> Heard {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Heard> {
        for source in [&mut self.answer, &mut self.pulses, &mut self.attendance] {
            match source.as_mut().map(|stream| stream.poll_next_unpin(context)) {
                Some(Poll::Ready(Some(heard))) => return Poll::Ready(heard),
                Some(Poll::Ready(None)) => *source = None,
                Some(Poll::Pending) | None => {}
            }
        }
        Poll::Pending
    }

    /// If there is no answer, the lifecycle sends another message in due course.
    fn propose(&mut self, id: MessageId, command: NodeCommand) {
        let (link, name) = (self.link.clone(), self.node.name.clone());
        let registering = matches!(command, NodeCommand::Register { .. });
        let what = if registering { "register" } else { "report" };
        let answer = async move {
            let replies = link.propose_all(vec![command.into()]).await;
            let reply = replies.inspect_err(|error| tracing::warn!("{name} can't {what} yet: {error}")).ok()?.pop()?;
            Some(Heard::Event(match reply.result {
                Ok(_) => Event::Committed(id, reply.cursor),
                Err(Refusal::Overtaken) => Event::Overtaken(id, reply.cursor.index),
                Err(Refusal::Invalid(why)) if registering => return Some(Heard::Unfit(why)),
                Err(refusal) => {
                    tracing::warn!("{name} was not allowed to {what}: {refusal}");
                    Event::Refused(id)
                }
            }))
        };
        self.answer = Some(stream::once(answer).filter_map(std::future::ready).boxed());
    }
}

fn heartbeats(link: StateLink, gauge: Option<Gauge>) -> impl Stream<Item = Heard> {
    stream::unfold((link, gauge, Duration::ZERO), |(link, mut gauge, pause)| async move {
        tokio::time::sleep(pause.mul_f64(1.0 - HEARTBEAT_JITTER * fastrand::f64())).await;
        let (load, mut backoff) = (gauge.as_mut().and_then(Gauge::read), Backoff::default());
        loop {
            match link.heartbeat(load).await {
                Ok(Pulse { register, interval }) => {
                    let event = Event::Heartbeat { register, interval: interval.into() };
                    return Some((Heard::Event(event), (link, gauge, interval)));
                }
                Err(error) => tracing::warn!("a heartbeat went unanswered: {error}"),
            }
            backoff.wait().await;
        }
    })
}

/// Sleeps until the wall clock shows `wake`, or for ever if there is none.
pub async fn sleep_until(wake: Option<Timestamp>) {
    match wake {
        Some(at) => tokio::time::sleep(at.since(drover_serve::now()).into()).await,
        None => std::future::pending().await,
    }
}
