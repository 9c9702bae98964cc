//! Following a job or a node, through restarts of the gateway and changes of leader.

use std::collections::BTreeMap;

use anyhow::Result;
use drover_proto::v1::{
    Allocation, Evaluation, Job, Node, WatchJobRequest, WatchJobResponse, WatchNodeRequest, WatchNodeResponse,
};
use tokio::time::sleep;
use tonic::Streaming;

use super::{Jobs, Nodes, RESEND_PAUSE, Session, is_passing};

/// What a watch stream builds up.
pub trait View: Default {
    type Request;
    type Message;

    async fn open(session: &Session, request: &Self::Request) -> Result<Streaming<Self::Message>>;

    /// Returns whether the message completes an update.
    fn absorb(&mut self, message: Self::Message) -> bool;
}

pub struct Watch<'a, V: View> {
    session: &'a Session,
    request: V::Request,
    stream: Option<Streaming<V::Message>>,
    view: V,
}

impl<'a, V: View> Watch<'a, V> {
    pub fn new(session: &'a Session, request: V::Request) -> Self {
        Self { session, request, stream: None, view: V::default() }
    }

    /// Waits for the next whole update. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<&V> {
        loop {
            let Some(stream) = &mut self.stream else {
                self.stream = Some(V::open(self.session, &self.request).await?);
                self.view = V::default();
                continue;
            };
            match stream.message().await {
                Ok(Some(message)) => {
                    if self.view.absorb(message) {
                        return Ok(&self.view);
                    }
                }
                Err(status) if !is_passing(&status) => return Err(self.session.broken(status)),
                Ok(None) | Err(_) => {
                    self.stream = None;
                    sleep(RESEND_PAUSE).await;
                }
            }
        }
    }
}

#[derive(Default)]
pub struct JobView {
    pub job: Job,
    pub allocations: BTreeMap<String, Allocation>,
    pub evaluations: BTreeMap<String, Evaluation>,
}

impl View for JobView {
    type Request = WatchJobRequest;
    type Message = WatchJobResponse;

    async fn open(session: &Session, request: &WatchJobRequest) -> Result<Streaming<WatchJobResponse>> {
        session.call(Jobs::watch_job, request.clone()).await
    }

    fn absorb(&mut self, message: WatchJobResponse) -> bool {
        self.allocations.extend(message.allocations.into_iter().map(|alloc| (alloc.id.clone(), alloc)));
        self.evaluations.extend(message.evaluations.into_iter().map(|eval| (eval.id.clone(), eval)));
        for id in &message.removed_ids {
            self.allocations.remove(id);
            self.evaluations.remove(id);
        }
        message.job.map(|job| self.job = job).is_some()
    }
}

#[derive(Default)]
pub struct NodeView {
    pub node: Node,
    pub allocations: BTreeMap<String, Allocation>,
}

impl View for NodeView {
    type Request = WatchNodeRequest;
    type Message = WatchNodeResponse;

    async fn open(session: &Session, request: &WatchNodeRequest) -> Result<Streaming<WatchNodeResponse>> {
        session.call(Nodes::watch_node, request.clone()).await
    }

    fn absorb(&mut self, message: WatchNodeResponse) -> bool {
        self.allocations.extend(message.allocations.into_iter().map(|alloc| (alloc.id.clone(), alloc)));
        for id in &message.removed_ids {
            self.allocations.remove(id);
        }
        message.node.map(|node| self.node = node).is_some()
    }
}
