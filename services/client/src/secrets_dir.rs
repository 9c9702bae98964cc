//! Keeps a task's `secrets/` in memory, for as long as its allocation lives.

use std::ffi::CString;
use std::path::Path;
use std::{fs, io};

use drover_model::job::Task;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};

use crate::dir::Dir;
use crate::resident::Resident;

const MAX_MIB: u32 = 16;

/// A mount for every task would slow each start, and each start of a container, so only those that are given secrets
/// have one.
pub fn is_wanted(task: &Task) -> bool {
    task.vault.is_some() || !task.templates.is_empty()
}

/// Covers `secrets/` with a tmpfs of the same owner and mode, unless it has one. A client that may not mount leaves it.
pub fn mount(task_dir: &Dir) -> io::Result<()> {
    let secrets = task_dir.child("secrets")?;
    let found = rustix::fs::fstat(&secrets)?;
    if found.st_dev != rustix::fs::fstat(task_dir)?.st_dev {
        return Ok(());
    }
    let (mode, uid, gid) = (found.st_mode & 0o7777, found.st_uid, found.st_gid);
    let options = CString::new(format!("size={MAX_MIB}m,mode={mode:o},uid={uid},gid={gid}"))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    match rustix::mount::mount("drover-secrets", secrets.path(), "tmpfs", flags, options.as_c_str()) {
        Err(Errno::PERM | Errno::ACCESS) => Ok(()),
        mounted => Ok(mounted?),
    }
}

/// For an allocation that has just ended. If the client dies first, they go with its directory.
pub fn forget(resident: &Resident) {
    if resident.now().group().tasks.iter().any(is_wanted) {
        let dir = resident.dir();
        tokio::task::spawn_blocking(move || unmount(&dir));
    }
}

/// Drops those of all an allocation's tasks.
pub fn unmount(alloc_dir: &Path) {
    for task_dir in fs::read_dir(alloc_dir).into_iter().flatten().flatten() {
        // It fails where there is none.
        let _ = rustix::mount::unmount(task_dir.path().join("secrets"), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    }
}

/// Drops those of every allocation in `allocs`.
pub fn unmount_all(allocs: &Path) {
    fs::read_dir(allocs).into_iter().flatten().flatten().for_each(|alloc_dir| unmount(&alloc_dir.path()));
}
