//! The way to a node, which only dials out: state tells it to call this gateway with a ticket that is good once.

use std::collections::HashMap;
use std::time::Duration;

use drover_link::{LinkError, Summons};
use drover_model::NodeId;
use drover_proto::internal::{OpenRequest, OpenResponse, open_request, open_response};
use drover_serve::wire;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tonic::{Code, Status, Streaming};
use uuid::Uuid;

use super::Gateway;
use crate::error::{Kind, Result};

/// How long a node has to dial once it is summoned, and to show its ticket once it has dialled.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OPEN_TICKETS: usize = 4096;

pub struct Tunnels {
    advertise: String,
    tickets: Mutex<HashMap<Uuid, Awaited>>,
}

struct Awaited {
    wanted: open_response::Wanted,
    arrived: oneshot::Sender<Tunnel>,
}

/// What a node sends. Dropping it hangs up.
pub struct Tunnel {
    pub from_node: Streaming<OpenRequest>,
    _line: oneshot::Sender<()>,
}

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
        Self { advertise, tickets: Mutex::default() }
    }

    fn issue(&self, awaited: Awaited) -> Result<Ticket<'_>> {
        let mut tickets = self.tickets.lock();
        if tickets.len() >= MAX_OPEN_TICKETS {
            return Err(Kind::Busy.because("too many requests wait for a node; try again later"));
        }
        let number = Uuid::new_v4();
        tickets.insert(number, awaited);
        Ok(Ticket { tunnels: self, number })
    }

    /// Hands a node's call to the request that waits for it, and returns what to say to the node.
    pub async fn admit(
        &self,
        mut from_node: Streaming<OpenRequest>,
    ) -> Result<BoxStream<'static, Result<OpenResponse, Status>>, Status> {
        let first = tokio::time::timeout(DIAL_TIMEOUT, from_node.message()).await;
        let first = first.map_err(|_| Status::deadline_exceeded("no ticket came"))??;
        let Some(open_request::Item::Ticket(ticket)) = first.and_then(|request| request.item) else {
            return Err(Status::invalid_argument("a tunnel starts with a ticket"));
        };
        let expired = || Status::permission_denied("the ticket is unknown, used or expired");
        let Awaited { wanted, arrived } =
            self.tickets.lock().remove(&wire::uuid_from_bytes(&ticket)?).ok_or_else(expired)?;

        let (line, hung_up) = oneshot::channel();
        arrived.send(Tunnel { from_node, _line: line }).map_err(|_| expired())?;
        let request = stream::iter([Ok(OpenResponse { wanted: Some(wanted) })]);
        Ok(request.chain(stream::pending()).take_until(hung_up).boxed())
    }
}

impl Gateway {
    /// `name` is what messages call the node.
    pub(super) async fn open_tunnel(&self, node: NodeId, name: &str, wanted: open_response::Wanted) -> Result<Tunnel> {
        let (arrived, arrival) = oneshot::channel();
        let ticket = self.tunnels.issue(Awaited { wanted, arrived })?;
        let advertise = &self.tunnels.advertise;
        let summons = Summons { gateway: advertise.clone(), ticket: wire::uuid_to_bytes(ticket.number) };
        self.link.summon(node, summons).await.map_err(|error| match error {
            LinkError::Refused { code: Code::NotFound, .. } => {
                Kind::Unavailable.because(format!("node {name:?} is not connected"))
            }
            error => error.into(),
        })?;
        let tunnel = tokio::time::timeout(DIAL_TIMEOUT, arrival).await.ok().and_then(Result::ok);
        tunnel.ok_or_else(|| {
            Kind::Unavailable.because(format!("node {name:?} did not dial {advertise} within {DIAL_TIMEOUT:?}"))
        })
    }
}
