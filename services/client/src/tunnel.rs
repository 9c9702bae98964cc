//! Answers a summons: dials the gateway, and sends it the log that it asks for.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_link::Summons;
use drover_model::{AllocId, NodeId, Role, TaskPhase};
use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::Wanted;
use drover_proto::internal::tunnel_service_client::TunnelServiceClient;
use drover_proto::internal::{OpenRequest, ReadLog, TunnelDone, TunnelError};
use drover_serve::wire;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::unix::AsyncFd;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

use crate::lifecycle::Node;
use crate::logs::{LogFiles, LogReader, Origin, Stream};

/// Logs that may be read at once. Each follower takes one of a user's 128 inotify instances.
const MAX_READERS: usize = 64;
/// Summonses past the limit on readers are answered only to say so, and past this one not at all.
const MAX_TUNNELS: usize = 256;
const CHUNKS_IN_FLIGHT: usize = 2;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Asks the engine about a task. There is no answer if the node does not know it.
pub struct Inquiry {
    alloc: AllocId,
    task: String,
    answer: oneshot::Sender<watch::Receiver<TaskPhase>>,
}

/// The engine's side.
pub struct Tunnels {
    shared: Arc<Shared>,
    slots: Arc<Semaphore>,
    inquiries: mpsc::Receiver<Inquiry>,
    watched: Vec<(AllocId, String, watch::Sender<TaskPhase>)>,
}

struct Shared {
    node: NodeId,
    allocs: PathBuf,
    readers: Semaphore,
    inquirer: mpsc::Sender<Inquiry>,
}

impl Tunnels {
    pub fn new(node: NodeId, allocs: PathBuf) -> Self {
        let (inquirer, inquiries) = mpsc::channel(MAX_READERS);
        let shared = Arc::new(Shared { node, allocs, readers: Semaphore::new(MAX_READERS), inquirer });
        Self { shared, slots: Arc::new(Semaphore::new(MAX_TUNNELS)), inquiries, watched: Vec::new() }
    }

    pub fn open(&self, summons: Summons) {
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            return tracing::warn!("ignored a request for logs: {MAX_TUNNELS} are under way");
        };
        let shared = self.shared.clone();
        tokio::spawn(async move {
            if let Err(status) = shared.serve(&summons).await {
                tracing::warn!("can't answer the gateway at {}: {}", summons.gateway, status.message());
            }
            drop(slot);
        });
    }

    pub async fn next_inquiry(&mut self) -> Inquiry {
        self.inquiries.recv().await.expect("a sender is kept beside the receiver")
    }

    pub fn answer(&mut self, Inquiry { alloc, task, answer }: Inquiry, node: &Node) {
        if let Some(phase) = node.task_phase(alloc, &task) {
            let (sender, receiver) = watch::channel(phase);
            self.watched.extend(answer.send(receiver).ok().map(|()| (alloc, task, sender)));
        }
    }

    /// Tells followers what has become of their tasks.
    pub fn refresh(&mut self, node: &Node) {
        self.watched.retain(|(alloc, task, sender)| {
            let phase = node.task_phase(*alloc, task).unwrap_or(TaskPhase::Dead);
            sender.send_if_modified(|known| std::mem::replace(known, phase) != phase);
            !sender.is_closed()
        });
    }
}

impl Shared {
    async fn serve(&self, summons: &Summons) -> Result<(), Status> {
        let (sender, outgoing) = mpsc::channel(CHUNKS_IN_FLIGHT);
        send(&sender, Item::Ticket(summons.ticket.clone())).await?;
        let mut gateway = TunnelServiceClient::new(drover_serve::dial(&summons.gateway, Role::Gateway)?);
        let handshake = async {
            let request = drover_serve::call(Role::Node(self.node), ReceiverStream::new(outgoing));
            let mut incoming = gateway.open(request).await?.into_inner();
            incoming.message().await.map(|first| (first.and_then(|first| first.wanted), incoming))
        };
        let handshake = timeout(HANDSHAKE_TIMEOUT, handshake).await;
        let (wanted, mut incoming) = handshake.map_err(|_| Status::deadline_exceeded("it did not answer"))??;

        let sending = async {
            let sent = match wanted {
                Some(Wanted::Log(wanted)) => self.send_log(wanted, &sender).await,
                None => Err(Status::unimplemented("this node's version can't do what was asked")),
            };
            let last = match sent {
                Ok(()) => Item::Done(TunnelDone {}),
                Err(status) => Item::Error(TunnelError {
                    not_found: status.code() == Code::NotFound,
                    message: status.message().into(),
                }),
            };
            let _ = send(&sender, last).await;
            // Hanging up now could lose what is still on its way, so the gateway hangs up.
            std::future::pending().await
        };
        tokio::select! {
            _ = incoming.message() => Ok(()),
            never = sending => never,
        }
    }

    async fn send_log(&self, wanted: ReadLog, sender: &mpsc::Sender<OpenRequest>) -> Result<(), Status> {
        let busy = |_| Status::resource_exhausted(format!("the node is already sending {MAX_READERS} logs"));
        let _reader = self.readers.try_acquire().map_err(busy)?;
        let alloc = AllocId(wire::uuid_from_bytes(&wanted.alloc_id)?);
        let mut phase = self.inquire(alloc, &wanted.task).await?;
        let Some((mut reader, writes)) = self.open_log(alloc, &wanted, &mut phase).await? else { return Ok(()) };
        loop {
            // Looked at before reading: a task is dead only once all its output is written.
            let dead = *phase.borrow_and_update() == TaskPhase::Dead;
            loop {
                let read = spawn_blocking(move || reader.next_chunk().map(|chunk| (reader, chunk)));
                let chunk;
                (reader, chunk) = read.await.map_err(io::Error::from)??;
                let Some(chunk) = chunk else { break };
                send(sender, Item::Chunk(chunk)).await?;
            }
            let Some(writes) = writes.as_ref().filter(|_| !dead) else { return Ok(()) };
            tokio::select! {
                written = writes.next() => written?,
                changed = phase.changed() => changed.map_err(|_| shutting_down())?,
            }
        }
    }

    async fn inquire(&self, alloc: AllocId, task: &str) -> Result<watch::Receiver<TaskPhase>, Status> {
        let (answer, answered) = oneshot::channel();
        self.inquirer.send(Inquiry { alloc, task: task.into(), answer }).await.map_err(|_| shutting_down())?;
        let unknown =
            format!("the node has no task {task:?} of allocation {}, or no longer keeps its logs", alloc.short());
        answered.await.map_err(|_| Status::not_found(unknown))
    }

    /// `None` if the task has no directory, and is not worth waiting for.
    async fn open_log(
        &self,
        alloc: AllocId,
        wanted: &ReadLog,
        phase: &mut watch::Receiver<TaskPhase>,
    ) -> Result<Option<(LogReader, Option<Writes>)>, Status> {
        let stream = if wanted.stderr { Stream::Stderr } else { Stream::Stdout };
        let mut origin = if wanted.from_end { Origin::End(wanted.offset) } else { Origin::Start(wanted.offset) };
        loop {
            let may_come = wanted.follow && *phase.borrow_and_update() == TaskPhase::Pending;
            let (dir, task, follow) = (self.allocs.join(alloc.to_string()), wanted.task.clone(), wanted.follow);
            let opening = spawn_blocking(move || {
                let files = LogFiles::open(&dir, &task, stream)?;
                let writes = follow.then(|| Writes::watch(&files)).transpose()?;
                io::Result::Ok((LogReader::open(files, origin)?, writes))
            });
            match opening.await.map_err(io::Error::from)? {
                Err(error) if error.kind() == ErrorKind::NotFound && !may_come => return Ok(None),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    phase.changed().await.map_err(|_| shutting_down())?
                }
                opened => return Ok(Some(opened?)),
            }
            // All that the task writes comes after the request.
            origin = Origin::Start(0);
        }
    }
}

/// Wakes when anything in an allocation's log directory is written.
struct Writes(AsyncFd<OwnedFd>);

impl Writes {
    fn watch(files: &LogFiles) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        inotify::add_watch(&events, files.dir().path(), WatchFlags::MODIFY)?;
        Ok(Self(crate::sys::awaitable(events)?))
    }

    async fn next(&self) -> io::Result<()> {
        let drain = |events: &OwnedFd| Ok(rustix::io::read(events, &mut [0; 4096])?);
        self.0.async_io(tokio::io::Interest::READABLE, drain).await.map(drop)
    }
}

async fn send(sender: &mpsc::Sender<OpenRequest>, item: Item) -> Result<(), Status> {
    sender.send(OpenRequest { item: Some(item) }).await.map_err(|_| Status::cancelled("the gateway hung up"))
}

fn shutting_down() -> Status {
    Status::unavailable("the node's client is shutting down")
}
