//! The streams on which nodes wait for assignments and summonses.
//!
//! A specification can be a thousand times the size of an assignment, and go to every node. So it is encoded once, is
//! sent ahead in small pieces, and is not sent again to a node whose last assignments named it.

use std::collections::HashMap;

use bytes::Bytes;
use drover_model::codec::Wire;
use drover_model::{Assignments, NodeId, SpecId};
use drover_proto::internal::attend_response::Item;
use drover_proto::internal::{AttendResponse, SpecPiece, Summons};
use futures_util::{Stream, StreamExt, stream};
use prometheus::IntGauge;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::chunks::pieces;

/// A node that is further behind is cut off. It then connects again, and gets all its assignments at once.
const MAX_UNSENT: usize = 256;
/// A node's old stream can linger after it has connected again. Ending it might end the live one.
const MAX_STREAMS_PER_NODE: usize = 4;
/// A stream copies what it sends, and keeps a buffer as large as its largest message.
const PIECE_BYTES: usize = 16 << 10;

pub struct Attendants {
    streams: HashMap<NodeId, Vec<Attendant>>,
    /// Those that are being sent, or lately were.
    specs: HashMap<SpecId, Bytes>,
    pub count: IntGauge,
}

struct Attendant {
    parcels: mpsc::Sender<Parcel>,
    /// In order.
    has_specs: Vec<SpecId>,
}

struct Parcel {
    specs: Vec<Bytes>,
    item: Item,
}

impl Attendants {
    pub fn new(count: IntGauge) -> Self {
        Self { streams: HashMap::new(), specs: HashMap::new(), count }
    }

    pub fn add(&mut self, node: NodeId, first: Assignments) -> impl Stream<Item = AttendResponse> + use<> {
        let (parcels, received) = mpsc::channel(MAX_UNSENT);
        let mut attendant = Attendant { parcels, has_specs: Vec::new() };
        let (specs, encoded) = self.encode(first);
        attendant.assign(&specs, encoded);
        let streams = self.streams.entry(node).or_default();
        streams.insert(0, attendant);
        streams.truncate(MAX_STREAMS_PER_NODE);
        self.count.set(self.streams.len() as i64);
        ReceiverStream::new(received).flat_map(|parcel| stream::iter(parcel.messages()))
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.streams.contains_key(&node)
    }

    pub fn assign(&mut self, node: NodeId, assignments: Assignments) {
        let (specs, encoded) = self.encode(assignments);
        if let Some(streams) = self.streams.get_mut(&node) {
            streams.retain_mut(|stream| stream.assign(&specs, encoded.clone()));
        }
    }

    /// Says whether any stream took it.
    pub fn summon(&mut self, node: NodeId, summons: &Summons) -> bool {
        let Some(streams) = self.streams.get_mut(&node) else { return false };
        let parcel = || Parcel { specs: Vec::new(), item: Item::Summons(summons.clone()) };
        streams.retain(|stream| stream.parcels.try_send(parcel()).is_ok());
        !streams.is_empty()
    }

    /// Forgets the streams that are closed, and the specifications that have been sent.
    pub fn tidy(&mut self) {
        self.streams.retain(|_, streams| {
            streams.retain(|stream| !stream.parcels.is_closed());
            !streams.is_empty()
        });
        self.specs.retain(|_, encoded| !encoded.is_unique());
        self.count.set(self.streams.len() as i64);
    }

    fn encode(&mut self, mut assignments: Assignments) -> (Vec<(SpecId, Bytes)>, Bytes) {
        let specs = std::mem::take(&mut assignments.specs).into_iter();
        let specs = specs.map(|spec| (spec.id, self.specs.entry(spec.id).or_insert_with(|| spec.encode()).clone()));
        (specs.collect(), assignments.encode())
    }
}

impl Drop for Attendants {
    fn drop(&mut self) {
        self.count.set(0);
    }
}

impl Attendant {
    /// Says whether it took them.
    fn assign(&mut self, specs: &[(SpecId, Bytes)], assignments: Bytes) -> bool {
        let new = specs.iter().filter(|(id, _)| self.has_specs.binary_search(id).is_err());
        let parcel =
            Parcel { specs: new.map(|(_, spec)| spec.clone()).collect(), item: Item::Assignments(assignments) };
        self.has_specs = specs.iter().map(|&(id, _)| id).collect();
        self.parcels.try_send(parcel).is_ok()
    }
}

impl Parcel {
    fn messages(self) -> impl Iterator<Item = AttendResponse> {
        let in_pieces = |spec: Bytes| {
            let count = spec.len().div_ceil(PIECE_BYTES);
            pieces(spec, PIECE_BYTES).zip(1..).map(move |(piece, nth)| SpecPiece { piece, last: nth == count })
        };
        let items = self.specs.into_iter().flat_map(in_pieces).map(Item::Spec).chain([self.item]);
        items.map(|item| AttendResponse { item: Some(item) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::{Cursor, Job, Spec};
    use futures_util::FutureExt;

    use super::*;

    fn naming(ids: &[u64]) -> Assignments {
        let job = Arc::new(Job { meta: [("a".into(), "b".repeat(PIECE_BYTES))].into(), ..Job::default() });
        let specs = ids.iter().map(|&id| Arc::new(Spec { id: SpecId(id), job: job.clone() })).collect();
        Assignments { cursor: Cursor::default(), complete: false, allocs: Vec::new(), specs, evicted: Vec::new() }
    }

    fn pieces_sent(stream: &mut (impl Stream<Item = AttendResponse> + Unpin)) -> Vec<SpecPiece> {
        let items = std::iter::from_fn(|| stream.next().now_or_never()??.item);
        items.map_while(|item| if let Item::Spec(piece) = item { Some(piece) } else { None }).collect()
    }

    #[test]
    fn a_specification_is_encoded_once_for_all_nodes_and_sent_once_in_a_row_to_each() {
        let mut attendants = Attendants::new(IntGauge::new("a", "b").unwrap());
        let [mut one, mut other] = [NodeId::MIN, NodeId::MAX].map(|node| attendants.add(node, naming(&[1])));
        let (first, second) = (pieces_sent(&mut one), pieces_sent(&mut other));
        assert_eq!(Vec::from_iter(first.iter().map(|it| it.last)), [false, true]);
        assert_eq!(first[0].piece.as_ptr(), second[0].piece.as_ptr());

        for (ids, sent) in [(&[1, 2][..], 1), (&[2], 0), (&[1], 1)] {
            attendants.assign(NodeId::MIN, naming(ids));
            assert_eq!(pieces_sent(&mut one).len(), 2 * sent, "{ids:?}");
        }
        drop((first, second));
        attendants.tidy();
        assert!(attendants.specs.is_empty());
    }
}
