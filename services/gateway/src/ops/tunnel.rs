//! The way to a node, which only dials out: state tells it to call this gateway with a ticket that is good once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_link::{LinkError, Summons};
use drover_model::NodeId;
use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::{Input, Wanted};
use drover_proto::internal::{OpenRequest, OpenResponse, TunnelError};
use drover_serve::wire;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};
use uuid::Uuid;

use super::{Gateway, shutting_down};
use crate::access::Caller;
use crate::error::{Error, Kind, Result};

/// How long a node has to dial once it is summoned, and to show its ticket once it has dialled.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Those that are open, and those that a node has yet to dial.
const MAX_TUNNELS: usize = 4096;
/// Together they fit HTTP/2's window, so that the end of the stream can always follow them.
const MAX_INPUTS_UNTAKEN: usize = 8;

pub struct Tunnels {
    advertise: String,
    places: Arc<Semaphore>,
    tickets: Mutex<HashMap<Uuid, oneshot::Sender<Call>>>,
}

/// A node's call, which lasts until this is dropped.
struct Call {
    from_node: Streaming<OpenRequest>,
    to_node: mpsc::Sender<OpenResponse>,
    _line: oneshot::Sender<()>,
}

/// What a node sends. Dropping it hangs up.
pub struct Tunnel {
    call: Call,
    window: Arc<Semaphore>,
    shutdown: CancellationToken,
    /// A WebSocket outlives its request, and must still end with its caller's token.
    lapse: Shared<BoxFuture<'static, Error>>,
    _place: OwnedSemaphorePermit,
}

/// The way into a tunnel. It has room only while the tunnel is being read.
pub struct Inlet {
    to_node: mpsc::Sender<OpenResponse>,
    window: Arc<Semaphore>,
}

/// Takes from an item what an operation expects of it.
pub type Pick<T> = fn(Item) -> Option<T>;

macro_rules! pick {
    ($variant:ident) => {
        |item| match item {
            drover_proto::internal::open_request::Item::$variant(answer) => Some(answer),
            _ => None,
        }
    };
}
pub(super) use pick;

/// Good until it is dropped.
struct Ticket<'a> {
    tunnels: &'a Tunnels,
    number: Uuid,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.tunnels.tickets.lock().remove(&self.number);
    }
}

impl Tunnels {
    pub fn new(advertise: String) -> Self {
        Self { advertise, places: Arc::new(Semaphore::new(MAX_TUNNELS)), tickets: Mutex::default() }
    }

    fn reserve(&self) -> Result<OwnedSemaphorePermit> {
        let busy = |_| Kind::Busy.because("too many requests are under way to nodes; try again later");
        self.places.clone().try_acquire_owned().map_err(busy)
    }

    fn issue(&self, arrived: oneshot::Sender<Call>) -> Ticket<'_> {
        let number = Uuid::new_v4();
        self.tickets.lock().insert(number, arrived);
        Ticket { tunnels: self, number }
    }

    /// Hands a node's call to the request that waits for it, and returns what to say to the node.
    pub async fn admit(
        &self,
        mut from_node: Streaming<OpenRequest>,
    ) -> Result<BoxStream<'static, Result<OpenResponse, Status>>, Status> {
        let first = tokio::time::timeout(DIAL_TIMEOUT, from_node.message()).await;
        let first = first.map_err(|_| Status::deadline_exceeded("no ticket came"))??;
        let Some(Item::Ticket(ticket)) = first.and_then(|request| request.item) else {
            return Err(Status::invalid_argument("a tunnel starts with a ticket"));
        };
        let expired = || Status::permission_denied("the ticket is unknown, used or expired");
        let arrived = self.tickets.lock().remove(&wire::uuid_from_bytes(&ticket)?).ok_or_else(expired)?;

        let ((line, hung_up), (to_node, mut said)) = (oneshot::channel(), mpsc::channel(1));
        arrived.send(Call { from_node, to_node, _line: line }).map_err(|_| expired())?;
        Ok(stream::poll_fn(move |context| said.poll_recv(context)).map(Ok).take_until(hung_up).boxed())
    }
}

impl Gateway {
    /// `name` is what messages call the node. For a user's request, go through [`Gateway::visit`], which checks it.
    pub(super) async fn open_tunnel(&self, node: NodeId, name: &str, wanted: Wanted) -> Result<Tunnel> {
        let place = self.tunnels.reserve()?;
        let (arrived, arrival) = oneshot::channel();
        let ticket = self.tunnels.issue(arrived);
        let advertise = &self.tunnels.advertise;
        let summons = Summons { gateway: advertise.clone(), ticket: wire::uuid_to_bytes(ticket.number) };
        self.link.summon(node, summons).await.map_err(|error| match error {
            LinkError::Refused { code: Code::NotFound, .. } => {
                Kind::Unavailable.because(format!("node {name:?} is not connected"))
            }
            error => error.into(),
        })?;
        let call = tokio::time::timeout(DIAL_TIMEOUT, arrival).await.ok().and_then(Result::ok).ok_or_else(|| {
            Kind::Unavailable.because(format!("node {name:?} did not dial {advertise} within {DIAL_TIMEOUT:?}"))
        })?;
        call.to_node.send(OpenResponse { wanted: Some(wanted), input: None }).await.map_err(|_| hung_up())?;
        let window = Arc::new(Semaphore::new(MAX_INPUTS_UNTAKEN));
        let lapse = Caller::current().map_or(std::future::pending().boxed(), |caller| caller.lapsed().boxed()).shared();
        Ok(Tunnel { call, window, lapse, shutdown: self.shutdown.clone(), _place: place })
    }
}

impl Tunnel {
    pub fn inlet(&self) -> Inlet {
        Inlet { to_node: self.call.to_node.clone(), window: self.window.clone() }
    }

    /// `None` once the node has done all that was asked. Nothing is lost if this is cancelled.
    pub async fn next<T>(&mut self, pick: Pick<T>) -> Result<Option<T>> {
        loop {
            let message = tokio::select! {
                biased;
                error = self.lapse.clone() => return Err(error),
                message = self.shutdown.run_until_cancelled(self.call.from_node.message()) => message,
            };
            match message.ok_or_else(shutting_down)?.ok().flatten().and_then(|request| request.item) {
                Some(Item::Taken(_)) => self.window.add_permits(1),
                Some(Item::Done(_)) => return Ok(None),
                Some(Item::Error(error)) => return Err(refusal(error)),
                item => return item.and_then(pick).map(Some).ok_or_else(hung_up),
            }
        }
    }

    /// The next item, which there must be.
    pub async fn answer<T>(&mut self, pick: Pick<T>) -> Result<T> {
        self.next(pick).await?.ok_or_else(hung_up)
    }

    /// Waits for the first item, so that a refusal is the call's error and not a broken stream.
    pub async fn answers<T: Send + 'static>(mut self, pick: Pick<T>) -> Result<BoxStream<'static, Result<T>>> {
        let first = self.answer(pick).await?;
        let rest = stream::try_unfold(self, move |mut tunnel| async move {
            Ok(tunnel.next(pick).await?.map(|item| (item, tunnel)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }
}

impl Inlet {
    /// Whoever reads the tunnel learns if the node has gone.
    pub async fn send(&self, input: Input) {
        if let Ok(room) = self.window.acquire().await {
            room.forget();
            let _ = self.to_node.send(OpenResponse { wanted: None, input: Some(input) }).await;
        }
    }
}

fn hung_up() -> Error {
    Kind::Unavailable.because("the node hung up before it had finished")
}

fn refusal(TunnelError { code, message }: TunnelError) -> Error {
    match Code::from(code) {
        Code::Unimplemented => Kind::Conflict.because(message),
        code => tonic::Status::new(code, message).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tunnel_past_the_limit_is_busy_until_one_has_closed() {
        let tunnels = Tunnels::new(String::new());
        let mut open = Vec::from_iter((0..4096).map(|_| tunnels.reserve().unwrap()));
        assert_eq!(tunnels.reserve().unwrap_err().kind, Kind::Busy);
        open.pop();
        assert!(tunnels.reserve().is_ok());
    }
}
