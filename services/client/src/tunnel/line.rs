//! The two directions of one tunnel.

use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::Input;
use drover_proto::internal::{OpenRequest, OpenResponse, TunnelDone};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

const ITEMS_IN_FLIGHT: usize = 2;
/// More than a gateway sends before it hears that they were taken.
const MAX_WAITING_INPUTS: usize = 32;

#[derive(Clone)]
pub struct Line(mpsc::Sender<OpenRequest>);

pub struct Inputs {
    waiting: mpsc::Receiver<Input>,
    line: Line,
}

impl Line {
    pub fn new() -> (Self, ReceiverStream<OpenRequest>) {
        let (sender, outgoing) = mpsc::channel(ITEMS_IN_FLIGHT);
        (Self(sender), ReceiverStream::new(outgoing))
    }

    pub async fn send(&self, item: Item) -> Result<(), Status> {
        self.0.send(OpenRequest { item: Some(item) }).await.map_err(|_| hung_up())
    }

    /// The future feeds the inputs, and ends when the gateway hangs up.
    pub fn listen(&self, mut incoming: Streaming<OpenResponse>) -> (Inputs, impl Future<Output = ()> + use<>) {
        let (sender, waiting) = mpsc::channel(MAX_WAITING_INPUTS);
        let listening = async move {
            while let Ok(Some(OpenResponse { input: Some(input), .. })) = incoming.message().await {
                // What comes after the errand has ended is of no use.
                let _ = sender.send(input).await;
            }
        };
        (Inputs { waiting, line: self.clone() }, listening)
    }
}

impl Inputs {
    pub async fn next(&mut self) -> Result<Input, Status> {
        let input = self.waiting.recv().await.ok_or_else(hung_up)?;
        self.line.send(Item::Taken(TunnelDone {})).await?;
        Ok(input)
    }
}

fn hung_up() -> Status {
    Status::cancelled("the gateway hung up")
}
