//! The data directory of a local cluster.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// The version of `dev.json`, and of how the directory is laid out.
const FORMAT: u32 = 1;

/// A directory that no other `drover dev` is using. A temporary one is removed with this value.
pub struct Home {
    path: PathBuf,
    temporary: Option<TempDir>,
    _lock: File,
}

/// What a cluster can't change once it has stored anything.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Founding {
    format: u32,
    replicas: u16,
    region: String,
}

impl Home {
    pub fn open(given: Option<&Path>) -> Result<Self> {
        let (path, temporary) = match given {
            Some(path) => (std::path::absolute(path)?, None),
            None => {
                let made = TempDir::with_prefix("drover-dev-").context("can't make a temporary data directory")?;
                (made.path().to_owned(), Some(made))
            }
        };
        let lock = prepare(&path).with_context(|| format!("can't write to the data directory {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, temporary, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("the data directory {} is in use by another `drover dev`", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("can't lock {}", path.display())),
        }
    }

    /// Records the shape of a new cluster, or checks that a stored one has this shape.
    pub fn settle(&self, replicas: u16, region: &str) -> Result<()> {
        let (path, wanted) = (self.path.join("dev.json"), Founding { format: FORMAT, replicas, region: region.into() });
        if self.directories_of("state")?.is_empty() {
            let written = replace(&path, &serde_json::to_vec(&wanted)?, File::sync_all);
            return written.with_context(|| format!("can't write {}", path.display()));
        }
        let read = || anyhow::Ok(serde_json::from_slice::<Founding>(&fs::read(&path)?)?);
        let stored = read().with_context(|| format!("can't read {}", path.display()))?;
        ensure!(stored.format == FORMAT, "{} was made by a newer Drover", self.path.display());
        ensure!(
            stored == wanted,
            "the cluster in {} was made with --replicas {} --region {}; give those again, or use another directory",
            self.path.display(),
            stored.replicas,
            stored.region,
        );
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The data directories of one kind of process, whether this run of the cluster has them or only an earlier one.
    pub fn directories_of(&self, kind: &str) -> io::Result<Vec<PathBuf>> {
        let is_wanted = |path: &PathBuf| {
            let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(kind)?.strip_prefix('-'));
            number.is_some_and(|number| number.parse::<u16>().is_ok()) && path.is_dir()
        };
        let paths = fs::read_dir(&self.path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        Ok(paths.into_iter().filter(is_wanted).collect())
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.path.join(format!("logs/{name}.log"))
    }

    pub fn record_pid(&self, name: &str, pid: u32) -> io::Result<()> {
        // A pid means nothing after a crash of the machine, so it is not synced.
        replace(&self.pid_file(name), format!("{pid}\n").as_bytes(), |_| Ok(()))
    }

    pub fn forget_pid(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.pid_file(name))
    }

    fn pid_file(&self, name: &str) -> PathBuf {
        self.path.join(format!("run/{name}.pid"))
    }
}

fn prepare(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.join("run"))?;
    fs::create_dir_all(path.join("logs"))?;
    File::create(path.join("run/lock"))
}

/// A reader sees the old contents or the new, and never a part.
fn replace(path: &Path, contents: &[u8], finish: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(contents)?;
    finish(&file)?;
    fs::rename(draft, path)
}
