//! The gateways that are willing to carry a disk from one node to another.

use std::collections::VecDeque;

use drover_proto::internal::RelayResponse;
use tokio::sync::mpsc;

const MAX_GATEWAYS: usize = 64;
const MAX_UNSENT: usize = 256;

/// In the order of their turns.
#[derive(Default)]
pub struct Relays(VecDeque<mpsc::Sender<RelayResponse>>);

impl Relays {
    /// Past the limit, the stream of the one that would come last ends, and that gateway asks again later.
    pub fn add(&mut self) -> mpsc::Receiver<RelayResponse> {
        let (sender, receiver) = mpsc::channel(MAX_UNSENT);
        sender.try_send(RelayResponse::default()).expect("a new channel has room");
        self.0.retain(|gateway| !gateway.is_closed());
        self.0.push_back(sender);
        self.0.truncate(MAX_GATEWAYS);
        receiver
    }

    /// Says whether a gateway took it.
    pub fn send(&mut self, errand: &RelayResponse) -> bool {
        let taker = self.0.iter().position(|gateway| gateway.try_send(errand.clone()).is_ok());
        taker.inspect(|at| self.0.rotate_left(at + 1)).is_some()
    }
}
