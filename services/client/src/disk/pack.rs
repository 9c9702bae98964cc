//! Turns the parts of an allocation's directory that are handed on into the steps of a walk. It blocks.
//!
//! No link is followed. Sockets, FIFOs, devices and whatever is mounted there are left out.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;

use drover_proto::internal::disk_step::Step;
use drover_proto::internal::{DiskEntry, DiskPiece, DiskStep, TunnelDone};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxAttributes, StatxFlags};

use super::{MAX_DEPTH, part_in};
use crate::dir::Dir;

/// A piece is closed once it has this much, so it has at most twice as much.
const PIECE_BYTES: usize = 64 << 10;
/// About what a step takes beside its name or its data.
const STEP_BYTES: usize = 48;
const NO_SURPRISES: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub struct Packer {
    /// The directories that are being walked, with the name of each. The first is the allocation's own.
    open: Vec<(rustix::fs::Dir, CString)>,
    file: Option<File>,
}

impl Packer {
    pub fn new(root: &Dir) -> io::Result<Self> {
        Ok(Self { open: vec![(rustix::fs::Dir::read_from(root)?, CString::default())], file: None })
    }

    pub fn next_piece(&mut self) -> io::Result<Option<DiskPiece>> {
        let (mut steps, mut bytes) = (Vec::new(), 0);
        while bytes < PIECE_BYTES {
            let Some(step) = self.next_step()? else { break };
            bytes += STEP_BYTES;
            bytes += match &step {
                Step::Enter(entry) | Step::File(entry) | Step::Link(entry) => entry.name.len() + entry.target.len(),
                Step::Data(data) => data.len(),
                Step::Leave(_) => 0,
            };
            steps.push(DiskStep { step: Some(step) });
        }
        Ok((!steps.is_empty()).then_some(DiskPiece { steps }))
    }

    fn next_step(&mut self) -> io::Result<Option<Step>> {
        if let Some(file) = &self.file {
            let mut data = Vec::with_capacity(PIECE_BYTES);
            if file.take(PIECE_BYTES as u64).read_to_end(&mut data)? > 0 {
                data.shrink_to_fit();
                return Ok(Some(Step::Data(data.into())));
            }
            self.file = None;
        }
        while let Some((dir, _)) = self.open.last_mut() {
            let Some(found) = dir.read().transpose()? else {
                self.open.pop();
                return Ok((!self.open.is_empty()).then_some(Step::Leave(TunnelDone {})));
            };
            if let Some(step) = self.visit(found.file_name())? {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    fn visit(&mut self, name: &CStr) -> io::Result<Option<Step>> {
        let (depth, Some((dir, dir_name))) = (self.open.len(), self.open.last()) else { return Ok(None) };
        let is_handed_on = depth != 2 || name.to_bytes() == part_in(&dir_name.to_string_lossy()).as_bytes();
        if matches!(name.to_bytes(), b"." | b"..") || !is_handed_on {
            return Ok(None);
        }
        let dir = dir.fd()?;
        let Some((kind, mut entry)) = describe(dir, name)? else { return Ok(None) };
        Ok(Some(match kind {
            FileType::Directory if depth > MAX_DEPTH => {
                return Err(io::Error::other(format!("it has directories more than {MAX_DEPTH} deep")));
            }
            FileType::Directory => {
                let child = rustix::fs::openat(dir, name, NO_SURPRISES | OFlags::DIRECTORY, Mode::empty())?;
                self.open.push((rustix::fs::Dir::new(child)?, name.into()));
                Step::Enter(entry)
            }
            FileType::RegularFile if depth > 2 => {
                self.file = Some(rustix::fs::openat(dir, name, NO_SURPRISES, Mode::empty())?.into());
                Step::File(entry)
            }
            FileType::Symlink if depth > 2 => {
                entry.target = rustix::fs::readlinkat(dir, name, Vec::new())?.into_bytes().into();
                Step::Link(entry)
            }
            _ => return Ok(None),
        }))
    }
}

fn describe(dir: BorrowedFd, name: &CStr) -> io::Result<Option<(FileType, DiskEntry)>> {
    let found = rustix::fs::statx(dir, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS)?;
    let entry = DiskEntry {
        name: name.to_bytes().to_vec().into(),
        mode: found.stx_mode.into(),
        uid: found.stx_uid,
        gid: found.stx_gid,
        modified_seconds: found.stx_mtime.tv_sec,
        modified_nanos: found.stx_mtime.tv_nsec,
        target: Default::default(),
    };
    let is_own = !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
    Ok(is_own.then(|| (FileType::from_raw_mode(entry.mode), entry)))
}
