//! Answers a summons: dials the gateway, and does what it asks for.

mod browse;
mod changes;
mod disks;
mod files;
mod line;
mod logs;
mod tasks;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use drover_link::Summons;
use drover_model::{AllocId, Role};
use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::Wanted;
use drover_proto::internal::tunnel_service_client::TunnelServiceClient;
use drover_proto::internal::{TunnelDone, TunnelError};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::Status;

use self::changes::Changes;
use self::line::{Inputs, Line};
use self::usage::Meters;
use crate::disk::Disks;
use crate::meta::Meta;
use crate::resident::Residents;

/// Each has a connection and a few open files.
const MAX_ERRANDS: usize = 512;
/// Summonses past the limit on errands are answered only to say so, and past this one not at all.
const MAX_TUNNELS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The engine's side.
pub struct Tunnels {
    usher: Arc<Usher>,
    slots: Arc<Semaphore>,
    unanswered: Vec<Summons>,
}

/// Shows gateways around the node.
struct Usher {
    residents: Residents,
    disks: Arc<Disks>,
    meta: Arc<Meta>,
    errands: Semaphore,
    changes: Changes,
    meters: Meters,
}

impl Tunnels {
    pub fn new(residents: Residents, disks: Arc<Disks>, meta: Meta) -> Self {
        let (errands, changes, meters) = (Semaphore::new(MAX_ERRANDS), Changes::default(), Meters::default());
        let usher = Arc::new(Usher { residents, disks, meta: Arc::new(meta), errands, changes, meters });
        Self { usher, slots: Arc::new(Semaphore::new(MAX_TUNNELS)), unanswered: Vec::new() }
    }

    /// It waits for [`Self::open`], since it may be about an allocation that came in the same batch of news.
    pub fn hear(&mut self, summons: Summons) {
        self.unanswered.push(summons);
    }

    pub fn open(&mut self) {
        for summons in self.unanswered.drain(..) {
            let Ok(slot) = self.slots.clone().try_acquire_owned() else {
                tracing::warn!("ignored a gateway's request: {MAX_TUNNELS} are under way");
                continue;
            };
            let usher = self.usher.clone();
            tokio::spawn(async move {
                if let Err(status) = usher.serve(&summons).await {
                    tracing::warn!("can't answer the gateway at {}: {}", summons.gateway, status.message());
                }
                drop(slot);
            });
        }
    }
}

impl Usher {
    async fn serve(&self, summons: &Summons) -> Result<(), Status> {
        let (line, outgoing) = Line::new();
        line.send(Item::Ticket(summons.ticket.clone())).await?;
        let mut gateway = TunnelServiceClient::new(drover_serve::dial(&summons.gateway, Role::Gateway)?);
        let handshake = async {
            let request = drover_serve::call(Role::Node(self.residents.host.facts.now().id), outgoing);
            let mut incoming = gateway.open(request).await?.into_inner();
            incoming.message().await.map(|first| (first.and_then(|first| first.wanted), incoming))
        };
        let handshake = timeout(HANDSHAKE_TIMEOUT, handshake).await;
        let (wanted, incoming) = handshake.map_err(|_| Status::deadline_exceeded("it did not answer"))??;

        let (inputs, listening) = line.listen(incoming);
        let working = async {
            let last = match self.run(wanted, &line, inputs).await {
                Ok(()) => Item::Done(TunnelDone {}),
                Err(status) => {
                    Item::Error(TunnelError { code: status.code().into(), message: status.message().into() })
                }
            };
            let _ = line.send(last).await;
            // Hanging up now could lose what is still on its way, so the gateway hangs up.
            std::future::pending().await
        };
        tokio::select! {
            () = listening => Ok(()),
            never = working => never,
        }
    }

    async fn run(&self, wanted: Option<Wanted>, line: &Line, inputs: Inputs) -> Result<(), Status> {
        let busy = |_| Status::resource_exhausted(format!("the node is already serving {MAX_ERRANDS} requests"));
        let _errand = self.errands.try_acquire().map_err(busy)?;
        match wanted.ok_or_else(|| Status::unimplemented("this node's version can't do what was asked"))? {
            Wanted::Log(request) => self.send_log(request, line).await,
            Wanted::List(request) => self.list_files(request, line).await,
            Wanted::Stat(request) => line.send(Item::File(self.stat_file(request).await?)).await,
            Wanted::Read(request) => self.read_file(request, line).await,
            Wanted::Collect(request) => self.collect(request).await,
            Wanted::Exec(start) => self.exec(start, line, inputs).await,
            Wanted::Signal(request) => line.send(Item::Signalled(self.signal(request).await?)).await,
            Wanted::Restart(request) => line.send(Item::Restarted(self.restart(request).await?)).await,
            Wanted::AllocationUsage(request) => {
                line.send(Item::AllocationUsage(self.alloc_usage(request).await?)).await
            }
            Wanted::NodeUsage(_) => line.send(Item::NodeUsage(self.node_usage().await?)).await,
            Wanted::ReadMeta(_) => line.send(Item::Meta(self.meta.read())).await,
            Wanted::ApplyMeta(change) => {
                let meta = self.meta.clone();
                line.send(Item::Meta(crate::threads::blocking(move || meta.apply(change)).await?)).await
            }
            Wanted::SendDisk(order) => self.send_disk(&order, line).await,
            Wanted::ReceiveDisk(order) => self.receive_disk(&order, inputs).await,
        }
    }
}

fn alloc_id(text: &str) -> Result<AllocId, Status> {
    text.parse().map_err(|_| Status::invalid_argument(format!("{text:?} is not an allocation's ID")))
}

fn no_directory(alloc: AllocId) -> Status {
    let alloc = alloc.short();
    Status::not_found(format!("the node never began allocation {alloc}, or no longer keeps its logs and files"))
}
