//! The streams on which nodes wait for assignments and summonses.

use std::collections::HashMap;

use drover_model::NodeId;
use drover_proto::internal::AttendResponse;
use drover_proto::internal::attend_response::Item;
use prometheus::IntGauge;
use tokio::sync::mpsc;

/// A node that is further behind is cut off. It then connects again, and gets all its assignments at once.
const MAX_UNSENT: usize = 256;
/// A node's old stream can linger after it has connected again. Ending it might end the live one.
const MAX_STREAMS_PER_NODE: usize = 4;

pub struct Attendants {
    streams: HashMap<NodeId, Vec<mpsc::Sender<AttendResponse>>>,
    pub count: IntGauge,
}

impl Attendants {
    pub fn new(count: IntGauge) -> Self {
        Self { streams: HashMap::new(), count }
    }

    pub fn add(&mut self, node: NodeId, first: Item) -> mpsc::Receiver<AttendResponse> {
        let (sender, receiver) = mpsc::channel(MAX_UNSENT);
        sender.try_send(AttendResponse { item: Some(first) }).expect("a new channel has room");
        let streams = self.streams.entry(node).or_default();
        streams.insert(0, sender);
        streams.truncate(MAX_STREAMS_PER_NODE);
        self.count.set(self.streams.len() as i64);
        receiver
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.streams.contains_key(&node)
    }

    /// Says whether any stream took it.
    pub fn send(&mut self, node: NodeId, item: Item) -> bool {
        let Some(streams) = self.streams.get_mut(&node) else { return false };
        streams.retain(|stream| stream.try_send(AttendResponse { item: Some(item.clone()) }).is_ok());
        !streams.is_empty()
    }

    pub fn forget_closed(&mut self) {
        self.streams.retain(|_, streams| {
            streams.retain(|stream| !stream.is_closed());
            !streams.is_empty()
        });
        self.count.set(self.streams.len() as i64);
    }
}

impl Drop for Attendants {
    fn drop(&mut self) {
        self.count.set(0);
    }
}
