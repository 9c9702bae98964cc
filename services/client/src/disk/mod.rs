//! Sticky and migrating ephemeral disks: an allocation starts with what its predecessor left in `alloc/data` and in
//! each task's `local`.
//!
//! The disk is gathered in a directory beside the allocation's, which then takes that one's name. So an allocation
//! that has a directory has been dealt with, and one that has none starts over, whenever the client crashed.

mod pack;
mod receive;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_link::StateLink;
use drover_model::{AllocId, Name, TaskEventKind};
use drover_proto::internal::open_response::Input;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tonic::Status;

use self::pack::Packer;
use self::receive::{MAX_SILENCE, PAUSE_BETWEEN_COPIES};
use self::unpack::Unpacker;
use crate::dir::Dir;
use crate::janitor::remove_tree;
use crate::resident::{Resident, Residents};
use crate::task_dir::{OPEN_TO_ALL, SHARED};

/// How long a predecessor that still runs, as on a node that was thought lost, has to end.
const TIME_TO_END: Duration = Duration::from_secs(30);
const MAX_DEPTH: usize = 128;

pub struct Disks {
    residents: Residents,
    link: StateLink,
    /// All the tasks of an allocation wait for one.
    takeovers: Mutex<BTreeMap<AllocId, Shared<BoxFuture<'static, ()>>>>,
    /// By heir.
    awaited: Mutex<BTreeMap<AllocId, Awaited>>,
}

/// A disk that has been asked for.
struct Awaited {
    from: AllocId,
    delivery: mpsc::Sender<Input>,
    /// Dropped when a tunnel takes `delivery`.
    _claim: oneshot::Sender<()>,
}

/// Where an allocation's directory is while its disk is gathered.
pub fn staging(allocs: &Path, alloc: AllocId) -> PathBuf {
    allocs.join(format!("{alloc}.incoming"))
}

/// The name of the directory that is handed on, within the shared directory or a task's.
fn part_in(top: &str) -> &'static str {
    if top == SHARED { "data" } else { "local" }
}

impl Disks {
    pub fn new(residents: Residents, link: StateLink) -> Self {
        Self { residents, link, takeovers: Mutex::default(), awaited: Mutex::default() }
    }

    /// It never fails: the allocation then starts with an empty disk, and its tasks' events say why.
    pub async fn take_over(self: &Arc<Self>, heir: &Arc<Resident>) {
        if heir.view().borrow().assignment.predecessors.is_empty() || heir.dir().exists() {
            return;
        }
        let start = || tokio::spawn(self.clone().run(heir.clone())).map(drop).boxed().shared();
        let takeover = self.takeovers.lock().entry(heir.id).or_insert_with(start).clone();
        takeover.await;
    }

    /// The disk of an allocation that ran here, for another node. `None` if it has no directory.
    pub async fn pack(&self, alloc: AllocId) -> Result<Option<Packer>, Status> {
        let Some(dir) = self.left_by(alloc).await? else { return Ok(None) };
        Ok(Some(blocking(move || Packer::new(&dir)).await?))
    }

    /// Where a tunnel is to put the disk that it brings. Only one tunnel gets it.
    pub fn delivery(&self, heir: AllocId, predecessor: AllocId) -> Option<mpsc::Sender<Input>> {
        let mut awaited = self.awaited.lock();
        awaited.get(&heir).filter(|wanted| wanted.from == predecessor)?;
        awaited.remove(&heir).map(|wanted| wanted.delivery)
    }

    async fn run(self: Arc<Self>, heir: Arc<Resident>) {
        let taking = async {
            // Another task's takeover may have ended since this one was thought needed.
            if !heir.dir().exists() {
                tell(&heir, TaskEventKind::TaskSetup, self.settle(&heir).await).await;
            }
        };
        tokio::select! {
            () = taking => {}
            () = heir.ended() => {}
        }
        self.awaited.lock().remove(&heir.id);
        self.takeovers.lock().remove(&heir.id);
    }

    /// Makes the allocation's directory, and says what is in it.
    async fn settle(&self, heir: &Resident) -> String {
        let mut gathered = Err(String::new());
        for predecessor in heir.now().assignment.predecessors {
            match self.gather(heir, predecessor).await {
                Ok(news) => {
                    gathered = Ok(news);
                    break;
                }
                Err(why) => gathered = Err(format!("allocation {}: {}", predecessor.short(), why.message())),
            }
        }
        let (staging, dir, is_whole) = (staging(&heir.host.allocs, heir.id), heir.dir(), gathered.is_ok());
        let installed = blocking(move || {
            if !is_whole {
                start_afresh(&staging)?;
            }
            std::fs::rename(&staging, &dir)?;
            Dir::open(&dir.join(".."))?.sync()
        });
        match (gathered, installed.await) {
            (Ok(news), Ok(())) => news,
            (Err(why), _) => format!("Starting with an empty disk, for want of that of {why}"),
            (_, Err(why)) => format!("Can't put the previous allocation's disk in place: {}", why.message()),
        }
    }

    async fn gather(&self, heir: &Resident, predecessor: AllocId) -> Result<String, Status> {
        let (view, from) = (heir.now(), predecessor.short());
        let tops = Vec::from_iter(view.tasks.iter().map(|task| task.name.clone()).chain([SHARED.into()]));
        if let Some(old) = self.left_by(predecessor).await? {
            let staging = staging(&heir.host.allocs, heir.id);
            blocking(move || move_parts(&old, &make_root(&staging)?, &tops)).await?;
            return Ok(format!("Took over the disk of allocation {from}"));
        } else if !view.group().ephemeral_disk.migrate {
            return Err(Status::not_found("it is not on this node, and the disk does not migrate"));
        }
        tell(heir, TaskEventKind::Waiting, format!("Waiting for a copy of the disk of allocation {from}")).await;
        let copied = receive::persist(|deadline| self.copy(heir, predecessor, tops.clone(), deadline)).await;
        if copied.is_err() {
            // An older predecessor's disk may be moved there next.
            let staging = staging(&heir.host.allocs, heir.id);
            blocking(move || remove_tree(&staging)).await?;
        }
        Ok(format!("Copied the disk of allocation {from}: {} bytes", copied?))
    }

    async fn copy(&self, heir: &Resident, from: AllocId, tops: Vec<Name>, deadline: Instant) -> Result<u64, Status> {
        let (staging, size_mb) = (staging(&heir.host.allocs, heir.id), heir.now().group().ephemeral_disk.size_mb);
        let unpacker = blocking(move || {
            let root = start_afresh(&staging)?;
            let free = rustix::fs::fstatvfs(&root).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))?;
            Ok(Unpacker::new(root, tops, receive::allowed_bytes(size_mb, free)))
        })
        .await?;
        receive::receive(self.order(heir.id, from).await?, unpacker, deadline).await
    }

    /// Asks until a tunnel has come, since a summons is lost if this client has not yet reconnected to the leader.
    async fn order(&self, heir: AllocId, from: AllocId) -> Result<mpsc::Receiver<Input>, Status> {
        let (delivery, inputs) = mpsc::channel(1);
        let (claim, mut claimed) = oneshot::channel();
        self.awaited.lock().insert(heir, Awaited { from, delivery, _claim: claim });
        let asking = async {
            loop {
                self.link.request_disk(heir, from).await?;
                if timeout(PAUSE_BETWEEN_COPIES, &mut claimed).await.is_ok() {
                    return Ok(inputs);
                }
            }
        };
        timeout(MAX_SILENCE, asking).await.unwrap_or_else(|_| Err(Status::unavailable("no gateway brought it")))
    }

    /// The directory of an allocation, once nothing writes to it any more.
    async fn left_by(&self, alloc: AllocId) -> Result<Option<Dir>, Status> {
        if let Some(end) = self.residents.get(alloc).map(|resident| resident.ended()) {
            give_time_to_end(end).await?;
        }
        let path = self.residents.host.allocs.join(alloc.to_string());
        blocking(move || unless_absent(Dir::open(&path))).await
    }
}

async fn give_time_to_end(end: impl Future<Output = ()>) -> Result<(), Status> {
    timeout(TIME_TO_END, end).await.map_err(|_| Status::failed_precondition("it is still running"))
}

async fn tell(heir: &Resident, kind: TaskEventKind, message: String) {
    for task in heir.now().tasks {
        heir.note(&task.name, kind, &message).await;
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Status> {
    crate::threads::blocking(work).await.map_err(|error| Status::internal(error.to_string()))
}

/// A link or a file where a directory should be counts as nothing.
fn unless_absent<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        opened => opened.map(Some),
    }
}

fn make_root(staging: &Path) -> io::Result<Dir> {
    let (allocs, name) = staging.parent().zip(staging.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Dir::open(allocs)?.make_child(&name.to_string_lossy(), 0o755)
}

fn start_afresh(staging: &Path) -> io::Result<Dir> {
    remove_tree(staging).and_then(|()| make_root(staging))
}

/// Each rename is whole or not made, so this can be repeated after a crash.
fn move_parts(old: &Dir, new: &Dir, tops: &[Name]) -> io::Result<()> {
    for top in tops {
        let Some(from) = unless_absent(old.child(top))? else { continue };
        if unless_absent(from.child(part_in(top)))?.is_some() {
            let to = new.make_child(top, OPEN_TO_ALL)?;
            rustix::fs::renameat(&from, part_in(top), &to, part_in(top))?;
            to.sync()?;
        }
    }
    new.sync()
}
