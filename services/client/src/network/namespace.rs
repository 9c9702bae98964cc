//! Network namespaces that are kept alive by being mounted on a file, whatever becomes of the client.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, mount_bind, unmount};

const OWN: &str = "/proc/thread-self/ns/net";

/// Keeps the namespace of `process` at `path`, or else a new one.
pub fn pin(path: &Path, process: Option<u32>) -> Result<()> {
    File::create(path)?;
    let Some(pid) = process else {
        return Ok(crate::threads::on_own_thread(|| {
            crate::sys::leave_network().and_then(|()| Ok(mount_bind(OWN, path)?))
        })?);
    };
    mount_bind(of(pid), path)?;
    if is_same(path, Path::new(OWN)) {
        unpin(path)?;
    }
    ensure!(is_pinned(path), "process {pid} has no network of its own");
    Ok(())
}

pub fn unpin(path: &Path) -> io::Result<()> {
    match unmount(path, UnmountFlags::DETACH) {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// After a reboot only the empty file is left.
pub fn is_pinned(path: &Path) -> bool {
    identity(path).zip(identity(Path::new(OWN))).is_some_and(|((device, _), (namespaces, _))| device == namespaces)
}

pub fn belongs_to(path: &Path, pid: u32) -> bool {
    is_same(path, &of(pid))
}

fn is_same(one: &Path, other: &Path) -> bool {
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}

fn of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/ns/net").into()
}
