//! Builds what another node's walk describes, without trusting that node. It blocks.
//!
//! Each step makes something new, under one plain name, in a directory that an earlier step made. Nothing that exists
//! is ever opened, so no link in the disk can lead anywhere.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use drover_model::Name;
use drover_proto::internal::disk_step::Step;
use drover_proto::internal::{DiskEntry, DiskPiece};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};

use super::{MAX_DEPTH, part_in};
use crate::dir::Dir;
use crate::task_dir::OPEN_TO_ALL;

const MAX_ENTRIES: u64 = 2_000_000;
/// No set-user-ID or set-group-ID program is taken from another machine.
const FILE_MODE: u32 = 0o777;
const DIRECTORY_MODE: u32 = 0o3777;

pub struct Unpacker {
    root: Dir,
    /// The shared directory's name, and those of the group's tasks.
    tops: Vec<Name>,
    open: Vec<(OwnedFd, DiskEntry)>,
    file: Option<(File, DiskEntry)>,
    /// How deep the walk is in the directory of a task that the group no longer has.
    skipped_depth: usize,
    entries: u64,
    bytes: u64,
    max_bytes: u64,
}

impl Unpacker {
    /// `root` must be empty.
    pub fn new(root: Dir, tops: Vec<Name>, max_bytes: u64) -> Self {
        Self { root, tops, open: Vec::new(), file: None, skipped_depth: 0, entries: 0, bytes: 0, max_bytes }
    }

    pub fn take(&mut self, piece: DiskPiece) -> io::Result<()> {
        piece.steps.into_iter().try_for_each(|step| self.step(step.step.ok_or_else(malformed)?))
    }

    /// Makes it durable, and returns how many bytes its files hold.
    pub fn finish(self) -> io::Result<u64> {
        if !self.open.is_empty() || self.skipped_depth > 0 {
            return Err(malformed());
        }
        rustix::fs::syncfs(&self.root)?;
        Ok(self.bytes)
    }

    fn step(&mut self, step: Step) -> io::Result<()> {
        if self.skipped_depth > 0 {
            self.skipped_depth += usize::from(matches!(step, Step::Enter(_)));
            self.skipped_depth -= usize::from(matches!(step, Step::Leave(_)));
            return Ok(());
        }
        if let Some((file, entry)) = self.file.take_if(|_| !matches!(step, Step::Data(_))) {
            adopt(file.as_fd(), &entry, FILE_MODE)?;
        }
        match step {
            Step::Enter(entry) if self.open.is_empty() && !self.tops.iter().any(|top| entry.name == top.as_bytes()) => {
                self.skipped_depth = 1;
            }
            Step::Enter(entry) => {
                let (dir, flags) = (self.admit(&entry, true)?, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC);
                rustix::fs::mkdirat(dir, &*entry.name, Mode::RWXU)?;
                let child = rustix::fs::openat(dir, &*entry.name, flags, Mode::empty())?;
                self.open.push((child, entry));
            }
            // Only now, since a directory may be read-only, and filling it changes its time.
            Step::Leave(_) => match self.open.pop().ok_or_else(malformed)? {
                (top, _) if self.open.is_empty() => rustix::fs::fchmod(top, Mode::from_raw_mode(OPEN_TO_ALL))?,
                (dir, entry) => adopt(dir.as_fd(), &entry, DIRECTORY_MODE)?,
            },
            Step::File(entry) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = rustix::fs::openat(self.admit(&entry, false)?, &*entry.name, flags, Mode::RUSR)?;
                self.file = Some((file.into(), entry));
            }
            Step::Data(data) => {
                self.bytes += data.len() as u64;
                if self.bytes > self.max_bytes {
                    return Err(io::Error::other(format!("it is over the limit of {} MiB", self.max_bytes >> 20)));
                }
                self.file.as_mut().ok_or_else(malformed)?.0.write_all(&data)?;
            }
            Step::Link(entry) => {
                let (dir, (user, group)) = (self.admit(&entry, false)?, owner(&entry));
                rustix::fs::symlinkat(&*entry.target, dir, &*entry.name)?;
                rustix::fs::chownat(dir, &*entry.name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
            }
        }
        Ok(())
    }

    /// The directory that an entry goes into, if it may.
    fn admit(&mut self, entry: &DiskEntry, is_directory: bool) -> io::Result<BorrowedFd<'_>> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
        }
        let is_in_place = match &self.open[..] {
            [] => is_directory,
            [(_, top)] => is_directory && entry.name == part_in(&String::from_utf8_lossy(&top.name)),
            open => open.len() < MAX_DEPTH || !is_directory,
        };
        if !is_in_place || matches!(&*entry.name, b"" | b"." | b"..") || entry.name.contains(&b'/') {
            return Err(malformed());
        }
        Ok(self.open.last().map_or(self.root.as_fd(), |(dir, _)| dir.as_fd()))
    }
}

/// Only root can give a file away.
fn owner(entry: &DiskEntry) -> (Option<Uid>, Option<Gid>) {
    let given = |id| (rustix::process::geteuid().is_root() && id != u32::MAX).then_some(id);
    (given(entry.uid).map(Uid::from_raw), given(entry.gid).map(Gid::from_raw))
}

fn adopt(made: BorrowedFd, entry: &DiskEntry, allowed_mode: u32) -> io::Result<()> {
    let ((user, group), nanos) = (owner(entry), entry.modified_nanos.into());
    rustix::fs::fchown(made, user, group)?;
    rustix::fs::fchmod(made, Mode::from_raw_mode(entry.mode & allowed_mode))?;
    let time = Timespec { tv_sec: entry.modified_seconds, tv_nsec: nanos };
    Ok(rustix::fs::futimens(made, &Timestamps { last_access: time, last_modification: time })?)
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its node sent something that is not part of a disk")
}
