//! Fetches a task's artifacts.
//!
//! Each is downloaded, checked and unpacked in `DATA/artifacts`, where no task can reach. Only then is it moved to its
//! destination and given a receipt. One without a receipt is fetched again from the start.

mod checksum;
mod format;
mod git;
mod http;
mod install;
mod limits;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod unpack;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use drover_model::job::{Artifact, Task};
use drover_model::{AllocId, TaskEventKind};
use tokio::sync::Semaphore;

use crate::fingerprint::boot_id;
use crate::lifecycle::StartError;
use crate::resident::Resident;
use crate::sys::User;
use format::Format;
use install::Destination;
use limits::Budget;
pub use limits::Limits;
use source::{Origin, Source};

const MAX_AT_ONCE: usize = 16;
const SCRATCH_PREFIX: &str = "scratch";
/// A receipt says this once the artifact is known to be on disk. Until then it names the boot that it holds for.
const DURABLE: &str = "durable";

pub struct Artifacts {
    limits: Limits,
    turns: Semaphore,
}

/// The task that artifacts are for.
struct Recipient<'a> {
    workplace: PathBuf,
    alloc_dir: PathBuf,
    task: &'a str,
    /// The user and the group that are given the files.
    owner: Option<(u32, u32)>,
}

impl Artifacts {
    pub fn new(limits: Limits) -> Self {
        Self { limits, turns: Semaphore::new(MAX_AT_ONCE) }
    }

    /// Fetches, in order, those that the task does not have yet. It may be dropped at any moment.
    pub async fn deliver(&self, resident: &Resident, task: &Task, user: Option<&User>) -> Result<(), StartError> {
        if task.artifacts.is_empty() {
            return Ok(());
        }
        let env = resident.resolve(&task.name, user)?.env;
        let fill = |artifact| interpolated(artifact, |text| resident.interpolate(&task.name, text, &env));
        let artifacts = task.artifacts.iter().map(fill).collect::<Result<Vec<_>, _>>()?;
        let to = Recipient {
            workplace: workplace(&resident.host.allocs, resident.id).join(&*task.name),
            alloc_dir: resident.dir(),
            task: &task.name,
            owner: user.filter(|_| rustix::process::geteuid().is_root()).map(|user| (user.uid, user.gid)),
        };
        let announce =
            resident.note(&task.name, TaskEventKind::DownloadingArtifacts, "Client is downloading artifacts");
        // Boxed, or every task's future would have room for it.
        let fetched = Box::pin(self.fetch(&artifacts, &to, announce)).await;
        fetched.map_err(|error| StartError { kind: TaskEventKind::ArtifactFailure, ..error })
    }

    /// `announce` is awaited first, if there is anything to fetch.
    async fn fetch(
        &self,
        artifacts: &[Artifact],
        to: &Recipient<'_>,
        announce: impl Future<Output = ()>,
    ) -> Result<(), StartError> {
        let home = &to.workplace;
        let boot = boot_id().map_err(|error| StartError::passing(format!("can't identify this boot: {error}")))?;
        let mut wanted = Vec::new();
        for (number, artifact) in (1..).zip(artifacts) {
            let receipt = home.join(number.to_string());
            if !fs::read_to_string(&receipt).is_ok_and(|said| said == DURABLE || said == boot) {
                let unfit = |error| StartError::permanent(format!("can't fetch artifact {number}: {error:#}"));
                wanted.push((receipt, understand(artifact, to).map_err(unfit)?));
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        announce.await;
        for (receipt, (source, destination)) in wanted {
            let (shown, lasts) = (source.shown.clone(), destination.outlasts_reboot());
            let fetched = async {
                let _turn = self.turns.acquire().await?;
                let limit = self.limits.timeout;
                let late = |_| anyhow!("it took over this node's --artifact-timeout of {limit:?}");
                tokio::time::timeout(limit, self.fetch_one(source, destination, home)).await.map_err(late)??;
                fs::write(&receipt, &boot)?;
                if lasts { make_durable(receipt, &to.alloc_dir) } else { Ok(()) }
            };
            fetched.await.map_err(|error| StartError::passing(format!("can't fetch {shown}: {error:#}")))?;
        }
        Ok(())
    }

    async fn fetch_one(&self, source: Source, destination: Destination, home: &Path) -> Result<()> {
        let Source { origin, headers, part, .. } = source;
        let awaited = Arc::new(());
        let budget = Budget::new(self.limits, Arc::downgrade(&awaited));
        let home = home.to_owned();
        let scratch = tokio::task::spawn_blocking(move || make_scratch(&home)).await??;
        let (packed, staged) = (scratch.path().join("download"), scratch.path().join("staged"));
        fs::create_dir(&staged)?;
        let checksum = match &origin {
            Origin::Web(download) => http::save(download, &headers, &packed, &self.limits).await?,
            Origin::Git(repository) => {
                git::clone(repository, &headers, &staged, scratch.path(), &budget).await.map(|()| None)?
            }
        };
        let finish = move || {
            let _scratch = scratch;
            if let Some(checksum) = checksum {
                checksum.verify(File::open(&packed)?, &budget)?;
            }
            if let Origin::Web(download) = origin {
                let name = if destination.names_file() { "file" } else { &download.name };
                if download.format == Format::PLAIN {
                    fs::set_permissions(&packed, PermissionsExt::from_mode(unpack::EXECUTABLE))?;
                    fs::rename(&packed, staged.join(name))?;
                } else {
                    unpack::unpack(File::open(&packed)?, download.format, name, &staged, budget.fresh())
                        .context("can't unpack it")?;
                }
            }
            destination.install(&staged, &part, &budget)
        };
        tokio::task::spawn_blocking(finish).await?
    }
}

/// Where an allocation's artifacts are made ready, and their receipts kept. It goes with the allocation's directory.
pub fn workplace(allocs: &Path, alloc: AllocId) -> PathBuf {
    allocs.with_file_name("artifacts").join(alloc.to_string())
}

fn interpolated(
    artifact: &Artifact,
    fill: impl Fn(&str) -> Result<String, StartError>,
) -> Result<Artifact, StartError> {
    let mut filled = artifact.clone();
    let Artifact { source, destination, options, headers, mode: _ } = &mut filled;
    for text in [source, destination].into_iter().chain(options.values_mut()).chain(headers.values_mut()) {
        *text = fill(text)?;
    }
    Ok(filled)
}

fn understand(artifact: &Artifact, to: &Recipient) -> Result<(Source, Destination)> {
    let source = Source::parse(artifact)?;
    let destination = Destination::new(&artifact.destination, artifact.mode, &to.alloc_dir, to.task, to.owner)?;
    if let Origin::Web(download) = &source.origin {
        let is_named = !matches!(&*download.name, "" | "." | "..") && !download.name.contains(['/', '\0']);
        let is_settled = is_named || download.format.has_entries() || destination.names_file();
        ensure!(is_settled, "its file needs a plain name: give the option filename, or mode = \"file\"");
    }
    Ok((source, destination))
}

/// Each try has a directory of its own, since one that was given up on may still be at work.
fn make_scratch(home: &Path) -> io::Result<tempfile::TempDir> {
    DirBuilder::new().recursive(true).mode(0o700).create(home)?;
    for entry in fs::read_dir(home)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX) {
            // What stays goes with the allocation.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    tempfile::TempDir::with_prefix_in(SCRATCH_PREFIX, home)
}

/// The task need not wait for the disk. If the power fails first, the receipt is void and the artifact is fetched again.
fn make_durable(receipt: PathBuf, alloc_dir: &Path) -> Result<()> {
    let files = File::open(alloc_dir)?;
    std::thread::Builder::new().name("artifact".into()).spawn(move || {
        let (renewed, synced) = (receipt.with_extension("new"), rustix::fs::syncfs(files).map_err(io::Error::from));
        // It fails if the allocation has ended meanwhile.
        let _ = synced.and_then(|()| fs::write(&renewed, DURABLE)).and_then(|()| fs::rename(renewed, receipt));
    })?;
    Ok(())
}
