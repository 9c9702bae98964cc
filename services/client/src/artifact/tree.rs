//! Looks through what has been unpacked or cloned, while it is still out of any task's reach.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_model::wildcard_matches;

use super::limits::Budget;
use super::unpack::MAX_DEPTH;

/// Visits `root` and all below it, each with its depth. No link is followed, and what vanishes is passed over.
pub fn walk(root: &Path, mut visit: impl FnMut(&Path, &Metadata, usize) -> Result<()>) -> Result<()> {
    let mut pending = vec![(root.to_owned(), 0)];
    while let Some((path, depth)) = pending.pop() {
        ensure!(depth <= MAX_DEPTH, "it is more than {MAX_DEPTH} directories deep");
        let listed = fs::symlink_metadata(&path).and_then(|found| {
            for entry in found.is_dir().then(|| fs::read_dir(&path)).transpose()?.into_iter().flatten() {
                pending.push((entry?.path(), depth + 1));
            }
            Ok(found)
        });
        match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => visit(&path, &found?, depth)?,
        }
    }
    Ok(())
}

pub fn weigh(root: &Path, mut budget: Budget) -> Result<()> {
    walk(root, |_, found, depth| budget.spend((depth > 0).into(), if found.is_file() { found.len() } else { 0 }))
}

/// What `part` names below `root`. A `*` in it must match exactly one name.
pub fn select(root: &Path, part: &str) -> Result<PathBuf> {
    let mut path = root.to_owned();
    for pattern in part.split('/').filter(|step| !matches!(*step, "" | ".")) {
        ensure!(fs::symlink_metadata(&path)?.is_dir(), "it has nothing at {part:?}");
        let mut names = fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.retain(|name| wildcard_matches(pattern, &name.to_string_lossy()));
        match names.as_slice() {
            [name] => path.push(name),
            [] => bail!("it has nothing at {part:?}"),
            _ => bail!("more than one name in it matches {part:?}"),
        }
    }
    Ok(path)
}

pub fn only_file(root: &Path) -> Result<PathBuf> {
    let mut only = None;
    walk(root, |path, found, _| {
        let is_alone = found.is_dir() || (found.is_file() && only.replace(path.to_owned()).is_none());
        ensure!(is_alone, "mode is \"file\", and it holds more than one plain file");
        Ok(())
    })?;
    only.context("mode is \"file\", and it holds none")
}

/// Checks that no link would lead out of a directory, once `root` lies `depth` below that.
pub fn check_links(root: &Path, depth: usize) -> Result<()> {
    walk(root, |path, found, below| {
        if found.is_symlink() {
            let (target, name) = (fs::read_link(path)?, path.strip_prefix(root)?);
            let stays = stays_within(&target, (depth + below).saturating_sub(1));
            ensure!(stays, "the link {name:?}, to {target:?}, could lead out of the task's directory");
        }
        Ok(())
    })
}

/// A `..` is taken only at the start. After a name, which may itself be a link, it could lead anywhere.
fn stays_within(target: &Path, room: usize) -> bool {
    let steps = Vec::from_iter(target.components().filter(|step| *step != Component::CurDir));
    let ups = steps.iter().take_while(|step| **step == Component::ParentDir).count();
    ups <= room && steps[ups..].iter().all(|step| matches!(step, Component::Normal(_)))
}
