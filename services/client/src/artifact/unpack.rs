//! Unpacks an archive into an empty directory. No entry can be written outside it, since no link is followed.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{AtFlags, Mode, OFlags};
use tar::EntryType;

use super::format::Format;
use super::limits::Budget;
use crate::dir::Dir;

pub const MAX_DEPTH: usize = 128;
/// For the headers of one tar entry, which are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINK_BYTES: u64 = 4096;
/// What has no mode of its own may be the task's program.
pub const EXECUTABLE: u32 = 0o755;

/// If it is one compressed file, that gets the name `lone`.
pub fn unpack(packed: File, format: Format, lone: &str, into: &Path, budget: Budget) -> Result<()> {
    let (packed, mut tree) = (BufReader::new(packed), Tree { root: into, budget });
    match format {
        Format::File(compression) => tree.add(lone, EXECUTABLE, Entry::File(&mut compression.undo(packed))),
        Format::Tar(compression) => untar(compression.undo(packed), &mut tree),
        Format::Zip => unzip(packed, &mut tree),
    }
}

fn untar(stream: impl Read, tree: &mut Tree) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { stream, allowance: &allowance });
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = text(&entry.path_bytes())?;
        let target = text(&entry.link_name_bytes().unwrap_or_default())?;
        let mode = entry.header().mode().unwrap_or(EXECUTABLE);
        allowance.set(u64::MAX);
        match entry.header().entry_type() {
            EntryType::Directory => tree.add(&path, mode, Entry::Directory)?,
            EntryType::Regular if path.ends_with('/') => tree.add(&path, mode, Entry::Directory)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                tree.add(&path, mode, Entry::File(&mut entry))?;
            }
            EntryType::Symlink => tree.add(&path, mode, Entry::Symlink(&target))?,
            EntryType::Link => tree.add(&path, mode, Entry::HardLink(&target))?,
            EntryType::XGlobalHeader => tree.budget.spend(1, 0)?,
            _ => bail!("{path:?} is not a file, a directory or a link"),
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    // The compressor's own check of the data comes at the very end.
    io::copy(&mut archive.into_inner().stream.take(MAX_HEADER_BYTES), &mut io::sink())?;
    Ok(())
}

fn unzip(packed: BufReader<File>, tree: &mut Tree) -> Result<()> {
    let mut archive = zip::ZipArchive::new(packed)?;
    for position in 0..archive.len() {
        let mut entry = archive.by_index(position)?;
        // Some tools for Windows write its separator.
        let path = entry.name()?.replace('\\', "/");
        let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).unwrap_or(EXECUTABLE);
        if path.ends_with('/') {
            tree.add(&path, mode, Entry::Directory)?;
        } else if entry.is_symlink() {
            tree.add(&path, mode, Entry::Symlink(&io::read_to_string(entry.take(MAX_LINK_BYTES))?))?;
        } else {
            tree.add(&path, mode, Entry::File(&mut entry))?;
        }
    }
    Ok(())
}

fn text(name: &[u8]) -> Result<String> {
    ensure!(name.len() as u64 <= MAX_LINK_BYTES, "a name in it is over {MAX_LINK_BYTES} bytes long");
    String::from_utf8(name.into()).with_context(|| format!("the name {:?}", String::from_utf8_lossy(name)))
}

enum Entry<'a> {
    Directory,
    File(&'a mut dyn Read),
    Symlink(&'a str),
    HardLink(&'a str),
}

struct Tree<'a> {
    root: &'a Path,
    budget: Budget,
}

impl Tree<'_> {
    fn add(&mut self, path: &str, mode: u32, entry: Entry) -> Result<()> {
        self.budget.spend(1, 0)?;
        // Set-ID and sticky bits are dropped.
        self.write(path, mode & 0o777, entry).with_context(|| format!("{path:?}"))
    }

    fn write(&mut self, path: &str, mode: u32, entry: Entry) -> Result<()> {
        let (dir, name) = match (self.parent_of(path)?, &entry) {
            (Some(found), _) => found,
            (None, Entry::Directory) => return Ok(()),
            (None, _) => bail!("it has no name"),
        };
        if !matches!(entry, Entry::Directory) {
            dir.remove_file(name)?;
        }
        match entry {
            // It has yet to be filled, moved and removed.
            Entry::Directory => rustix::fs::fchmod(dir.make_child(name, mode | 0o700)?, Mode::from(mode | 0o700))?,
            Entry::File(content) => {
                let mut file = dir.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?;
                self.budget.copy(content, &mut file)?;
                rustix::fs::fchmod(&file, Mode::from(mode))?;
            }
            Entry::Symlink(target) => rustix::fs::symlinkat(target, &dir, name)?,
            Entry::HardLink(target) => {
                let (from, original) = self.parent_of(target)?.context("it links to nothing")?;
                rustix::fs::linkat(from, original, &dir, name, AtFlags::empty())?;
            }
        }
        Ok(())
    }

    /// Makes what is missing on the way. As with `tar`, a leading `/` is dropped.
    fn parent_of<'p>(&mut self, path: &'p str) -> Result<Option<(Dir, &'p str)>> {
        let mut steps = Vec::from_iter(path.split('/').filter(|step| !matches!(*step, "" | ".")));
        ensure!(!steps.contains(&".."), "it leads out of the archive");
        ensure!(steps.len() <= MAX_DEPTH, "it is more than {MAX_DEPTH} directories deep");
        let Some(name) = steps.pop() else { return Ok(None) };
        let mut dir = Dir::open(self.root)?;
        for step in steps {
            dir = match dir.child(step) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.budget.spend(1, 0)?;
                    dir.make_child(step, EXECUTABLE)?
                }
                found => found.ok().with_context(|| format!("{step:?} on its way is not a plain directory"))?,
            };
        }
        Ok(Some((dir, name)))
    }
}

/// A stream that gives no more than it is allowed to.
struct Rationed<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's headers are over 1 MiB"))?);
        Ok(count)
    }
}
