//! `drover operator snapshot`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use drover_proto::v1::{RestoreSnapshotRequest, SaveSnapshotRequest};
use drover_state::{MAX_SNAPSHOT_BYTES, inspect_snapshot};
use serde_json::{Map, Value, json};

use crate::output::{self, Page, remark, say, words};
use crate::session::{Operator, Target, request_id, required};

const PIECE_BYTES: usize = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the cluster's whole state to a file
    Save {
        /// Replaced only once the new one is whole
        file: PathBuf,
        /// Take what any replica has, even when there is no leader
        #[arg(long)]
        stale: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Check a file, and say what it holds. It needs no cluster
    Inspect {
        /// What `save` wrote, or the `snapshot` in a replica's data directory
        file: PathBuf,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Replace the cluster's whole state with a file's. Tasks run on
    Restore {
        /// What `save` wrote, or the `snapshot` in a replica's data directory
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Save { file, stale, target } => save(&file, stale, &target).await,
            Self::Inspect { file, json } => inspect(&file, json),
            Self::Restore { file, target } => restore(&file, &target).await,
        }
    }
}

async fn save(path: &Path, stale: bool, target: &Target) -> Result<()> {
    let unwritable = || format!("can't write {}", path.display());
    let whole = std::path::absolute(path)?;
    let directory = whole.parent().with_context(unwritable)?;
    let mut file = tempfile::NamedTempFile::new_in(directory).with_context(unwritable)?;
    let session = target.connect().await?;
    let answer = session.client::<Operator>().save_snapshot(SaveSnapshotRequest { stale }).await;
    let mut messages = answer.map_err(|status| session.broken(status))?.into_inner();
    let first = required(messages.message().await.map_err(|status| session.broken(status))?)?;
    while let Some(message) = messages.message().await.map_err(|status| session.broken(status))? {
        file.write_all(&message.data).with_context(unwritable)?;
    }
    // A backup that can't be read is best found out now.
    ensure!(file.as_file().metadata()?.len() == first.size_bytes, "the snapshot did not arrive whole");
    inspect_snapshot(file.path())?;
    file.as_file().sync_all().with_context(unwritable)?;
    file.persist(path).with_context(unwritable)?;
    File::open(directory)?.sync_all()?;
    if first.size_bytes > MAX_SNAPSHOT_BYTES as u64 {
        remark(format_args!("warning: a restore takes at most {}", words::bytes(MAX_SNAPSHOT_BYTES as u64)));
    }
    say(format_args!(
        "Saved the state at index {} to {} ({})",
        first.index,
        path.display(),
        words::bytes(first.size_bytes)
    ))
}

fn inspect(path: &Path, json: bool) -> Result<()> {
    let held = inspect_snapshot(path)?;
    let (epoch, index, time) = (held.cursor.epoch.to_string(), held.cursor.index.0, SystemTime::from(held.time));
    if json {
        let records = Map::from_iter(held.records.iter().map(|&(kind, count)| (kind.to_owned(), Value::from(count))));
        let time = humantime::format_rfc3339(time).to_string();
        return output::json::print(
            &json!({ "epoch": epoch, "index": index, "time": time, "records": records, "keys": held.keys }),
        );
    }
    let keys = if held.keys.is_empty() { "none needed".to_owned() } else { held.keys.join(", ") };
    let fields = [
        ("Epoch", epoch),
        ("Index", index.to_string()),
        ("Last change", words::date(Some(time.into()))),
        ("Keys", keys),
    ];
    let rows = held.records.iter().map(|(kind, count)| [kind.to_string(), count.to_string()]);
    Page::new().fields(fields).gap().table(["Records", "Count"], rows).print()
}

async fn restore(path: &Path, target: &Target) -> Result<()> {
    let unreadable = || format!("can't read {}", path.display());
    let is_small = path.metadata().with_context(unreadable)?.len() <= MAX_SNAPSHOT_BYTES as u64;
    ensure!(is_small, "a snapshot is at most {}", words::bytes(MAX_SNAPSHOT_BYTES as u64));
    let taken_at = inspect_snapshot(path)?.cursor.index;
    let id = request_id();
    let message = |piece: &[u8]| RestoreSnapshotRequest { data: piece.to_vec().into(), request_id: id.clone() };
    let messages = Vec::from_iter(std::fs::read(path).with_context(unreadable)?.chunks(PIECE_BYTES).map(message));
    let session = target.connect().await?;
    let answer = session.client::<Operator>().restore_snapshot(futures_util::stream::iter(messages)).await;
    let index = answer.map_err(|status| session.broken(status))?.into_inner().index;
    say(format_args!("Restored the state of index {taken_at}. The cluster goes on from index {index}"))
}
