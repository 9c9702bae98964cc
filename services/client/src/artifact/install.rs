//! Moves a finished artifact to its destination, where tasks may have left links of their own.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::job::ArtifactMode;
use rustix::fs::{CWD, Gid, OFlags, Uid};
use rustix::io::Errno;

use super::limits::Budget;
use super::tree;
use super::unpack::MAX_DEPTH;
use crate::dir::Dir;

const SHARED: &str = "alloc";
/// Like the directories that a task starts with.
const OPEN_TO_ALL: u32 = 0o777;

#[derive(Debug, PartialEq, Eq)]
pub struct Destination {
    alloc_dir: PathBuf,
    /// The first is the task's directory or the shared one.
    steps: Vec<String>,
    /// Whether the last step is the name of the artifact's one file.
    names_file: bool,
    is_one_file: bool,
    owner: Option<(u32, u32)>,
}

impl Destination {
    /// `path` starts in the task's directory, even with a leading `/`. It may also be spelled as the host sees it.
    pub fn new(
        path: &str,
        mode: ArtifactMode,
        alloc_dir: &Path,
        task: &str,
        owner: Option<(u32, u32)>,
    ) -> Result<Self> {
        let on_host = Path::new(path).strip_prefix(alloc_dir).ok().and_then(Path::to_str);
        let mut steps = if on_host.is_some() { Vec::new() } else { vec![task] };
        let outside = || format!("the destination {path:?} is outside the task's directory and the shared one");
        for step in on_host.unwrap_or(path).split('/') {
            match step {
                "" | "." => {}
                ".." => drop(steps.pop().with_context(outside)?),
                // That is where a task with a root of its own sees the shared directory.
                SHARED if steps == [task] => steps = vec![SHARED],
                name => steps.push(name),
            }
        }
        ensure!(steps.first().is_some_and(|&first| first == task || first == SHARED), outside());
        ensure!(steps.len() <= MAX_DEPTH, "the destination is more than {MAX_DEPTH} directories deep");
        let is_one_file = mode == ArtifactMode::File;
        let names_file = is_one_file && steps.len() > 1 && !path.ends_with('/');
        let steps = steps.into_iter().map(String::from).collect();
        Ok(Self { alloc_dir: alloc_dir.into(), steps, names_file, is_one_file, owner })
    }

    pub fn names_file(&self) -> bool {
        self.names_file
    }

    /// `secrets` may be in memory.
    pub fn outlasts_reboot(&self) -> bool {
        self.steps.get(1).is_none_or(|dir| dir != "secrets")
    }

    /// Takes `part` of what is in `staged`. Nothing is moved unless all of it is fit to be.
    pub fn install(&self, staged: &Path, part: &str, budget: &Budget) -> Result<()> {
        let mut from = tree::select(staged, part)?;
        if self.is_one_file || !fs::symlink_metadata(&from)?.is_dir() {
            from = tree::only_file(&from)?;
        }
        tree::check_links(&from, self.steps.len() - 1)?;
        self.receive(&from, budget).with_context(|| format!("can't write to {}", self.steps.join("/")))
    }

    fn receive(&self, from: &Path, budget: &Budget) -> Result<()> {
        let (steps, name) = self.steps.split_at(self.steps.len() - usize::from(self.names_file));
        let mut dir = Dir::open(&self.alloc_dir)?;
        for step in steps {
            dir = self.enter(&dir, step, OPEN_TO_ALL)?;
        }
        if from.is_dir() {
            return self.merge(from, &dir, budget);
        }
        let name = name.first().map_or_else(|| name_of(from), |name| Ok(name.as_str()))?;
        self.put(from, &fs::symlink_metadata(from)?, &dir, name)
    }

    fn merge(&self, from: &Path, into: &Dir, budget: &Budget) -> Result<()> {
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            budget.go_on()?;
            let (path, found) = (entry.path(), entry.metadata()?);
            let name = name_of(&path)?;
            if found.is_dir() {
                self.merge(&path, &self.enter(into, name, found.permissions().mode() & 0o777)?, budget)?;
            } else {
                self.put(&path, &found, into, name).with_context(|| format!("{name:?}"))?;
            }
        }
        Ok(())
    }

    fn enter(&self, dir: &Dir, name: &str, mode: u32) -> Result<Dir> {
        match dir.child(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let made = dir.make_child(name, mode)?;
                self.give(&made).map(|()| made)
            }
            found => found.with_context(|| format!("{name:?} is not a plain directory")),
        }
    }

    /// Whatever has the name is replaced, and never written through.
    fn put(&self, from: &Path, found: &Metadata, into: &Dir, name: &str) -> Result<()> {
        if let Some((uid, gid)) = self.owner {
            lchown(from, Some(uid), Some(gid))?;
        }
        match rustix::fs::renameat(CWD, from, into, name) {
            // `secrets` can be a file system of its own.
            Err(Errno::XDEV) => into.remove_file(name)?,
            moved => return Ok(moved?),
        }
        if found.is_symlink() {
            return Ok(rustix::fs::symlinkat(fs::read_link(from)?, into, name)?);
        }
        let mut copy = into.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?;
        io::copy(&mut fs::File::open(from)?, &mut copy)?;
        copy.set_permissions(found.permissions())?;
        self.give(&copy)
    }

    fn give(&self, file: impl std::os::fd::AsFd) -> Result<()> {
        let Some((uid, gid)) = self.owner else { return Ok(()) };
        Ok(rustix::fs::fchown(file, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?)
    }
}

fn name_of(path: &Path) -> Result<&str> {
    let name = path.file_name().unwrap_or_default();
    name.to_str().with_context(|| format!("the name {name:?} is not UTF-8"))
}
