//! The file system that an exec task sees: its own directory, with the host's programs mounted in it.
//!
//! It is built in a mount namespace of its own, so the host sees none of it and it goes with its last process. What is
//! needed of the host is picked up first, and attached only once the task's directory is the root. So whatever links
//! the task has left there, no destination can lead out.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use drover_model::job::Propagation;
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use super::isolation::Isolation;
use super::protocol::Program;
use crate::cgroup::{self, Cgroup};
use crate::dir::at;
use crate::sys::restrict_mounts;
use crate::task_dir::SHARED;

const DEVICES: [(&str, u32, u32); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// Through these, root could change the machine with no capability at all.
const KERNEL_SETTINGS: [&str; 5] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"];
const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// This process must be alone in its mount namespace.
pub(super) fn build(program: &Program, isolation: &Isolation, cgroup: &Cgroup) -> io::Result<()> {
    let private = |source: &Path, read_only| Tree::copy(source, read_only, Propagation::Private);
    let mut own = vec![(private(&program.alloc_dir.join(SHARED), false)?, "/alloc".into())];
    for (source, destination) in cgroup.views() {
        own.push((private(&source, true)?, destination));
    }
    if !isolation.own_ipc {
        own.push((private(Path::new("/dev/shm"), false)?, "/dev/shm".into()));
    }
    // They are copied while this namespace still shares the host's mount events, so that they can go on doing so.
    let given = isolation.mounts.iter().map(|mount| Tree::copy(&mount.source, mount.read_only, mount.propagation));
    let given = given.collect::<io::Result<Vec<_>>>()?;

    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    private(&program.work_dir, false)?.attach(&program.work_dir)?;
    std::env::set_current_dir(&program.work_dir)?;
    rustix::process::pivot_root(".", ".").map_err(|error| io::Error::other(format!("pivot_root: {error}")))?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;

    rustix::process::umask(Mode::from_raw_mode(0o022));
    devices()?;
    fresh("sysfs", "/sys", INERT | MountFlags::RDONLY, c"")?;
    fresh("tmpfs", cgroup::MOUNT_POINT, INERT, c"mode=755,size=4k")?;
    for (tree, destination) in own {
        tree.attach(&destination)?;
    }
    for (tree, mount) in given.into_iter().zip(&isolation.mounts) {
        tree.attach(&mount.destination)?;
    }
    for hidden in isolation.hidden.iter().filter(|hidden| hidden.is_dir()) {
        fresh("tmpfs", hidden, INERT | MountFlags::RDONLY, c"mode=755")?;
    }
    // Last, since it has links that do lead out.
    fresh("proc", "/proc", INERT, c"")?;
    for path in KERNEL_SETTINGS.map(Path::new).into_iter().filter(|path| path.exists()) {
        private(path, true)?.attach(path)?;
    }
    fs::read_dir(&isolation.work_dir).map(drop).map_err(at(&isolation.work_dir))
}

/// Tries what a root is built with, to no effect.
pub fn probe_mounts() -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    restrict_mounts(&rustix::mount::open_tree(CWD, "/proc/sys", flags)?, MOUNT_ATTR_RDONLY, None)
}

fn devices() -> io::Result<()> {
    let (dev, flags) = (Path::new("/dev"), MountFlags::NOSUID | MountFlags::NOEXEC);
    fresh("tmpfs", dev, flags, c"mode=755,size=4k")?;
    let everyone = Mode::from_raw_mode(0o666);
    for (name, major, minor) in DEVICES {
        let (path, device) = (dev.join(name), rustix::fs::makedev(major, minor));
        let made = rustix::fs::mknodat(CWD, &path, FileType::CharacterDevice, everyone, device);
        made.and_then(|()| rustix::fs::chmod(&path, everyone)).map_err(|error| at(&path)(error.into()))?;
    }
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, dev.join(name)))?;
    fresh("devpts", "/dev/pts", flags, c"newinstance,ptmxmode=666,mode=620")?;
    fresh("tmpfs", "/dev/shm", INERT, c"mode=1777")?;
    // It is the only place where devices work, so no more may be made there.
    Ok(rustix::mount::mount_remount(dev, flags | MountFlags::BIND | MountFlags::RDONLY, "")?)
}

/// Mounts a new file system of a kind that needs no source.
fn fresh(kind: &str, destination: impl AsRef<Path>, flags: MountFlags, options: &CStr) -> io::Result<()> {
    let destination = destination.as_ref();
    let mounted = fs::create_dir_all(destination)
        .and_then(|()| Ok(rustix::mount::mount(kind, destination, kind, flags, options)?));
    mounted.map_err(at(destination))
}

/// A copy of the mounts at and below a path, not yet attached anywhere.
struct Tree(OwnedFd);

impl Tree {
    fn copy(source: &Path, read_only: bool, propagation: Propagation) -> io::Result<Self> {
        let mut attributes = MOUNT_ATTR_NOSUID | if read_only { MOUNT_ATTR_RDONLY } else { 0 };
        // An operator who offers a device means it to be used.
        if !source.starts_with("/dev") || source.starts_with("/dev/shm") {
            attributes |= MOUNT_ATTR_NODEV;
        }
        let propagation = match propagation {
            Propagation::Private => Some(MountPropagationFlags::PRIVATE),
            Propagation::HostToTask => Some(MountPropagationFlags::DOWNSTREAM),
            Propagation::Bidirectional => None,
        };
        let tree = Self::as_it_is(source)?;
        restrict_mounts(&tree.0, attributes, propagation).map_err(at(source))?;
        Ok(tree)
    }

    fn as_it_is(source: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        rustix::mount::open_tree(CWD, source, flags).map(Self).map_err(|error| at(source)(error.into()))
    }

    fn attach(self, destination: &Path) -> io::Result<()> {
        let attach = || {
            let is_dir = FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode) == FileType::Directory;
            match make_mount_point(destination, is_dir) {
                Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => graft(destination, is_dir)?,
                made => made?,
            }
            let mut flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
            // A link that leads nowhere, as /etc/resolv.conf may, is itself covered.
            flags.set(MoveMountFlags::MOVE_MOUNT_T_SYMLINKS, destination.exists());
            Ok(rustix::mount::move_mount(&self.0, "", CWD, destination, flags)?)
        };
        attach().map_err(at(destination))
    }
}

fn make_mount_point(path: &Path, is_dir: bool) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if is_dir { fs::create_dir(path) } else { File::create_new(path).map(drop) }
}

/// Makes a mount point such as `/etc/app`, which a read-only directory lacks. That directory is covered with a tmpfs
/// that has each of its entries again, and the new one.
fn graft(path: &Path, is_dir: bool) -> io::Result<()> {
    let parent = path.ancestors().find(|ancestor| ancestor.is_dir()).ok_or(ErrorKind::NotFound)?;
    let (mut links, mut trees) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(parent)? {
        let entry = entry?.path();
        match fs::read_link(&entry) {
            Ok(target) => links.push((target, entry)),
            Err(_) => trees.push((Tree::as_it_is(&entry)?, entry)),
        }
    }
    let permissions = fs::metadata(parent)?.permissions();
    fresh("tmpfs", parent, INERT, c"")?;
    fs::set_permissions(parent, permissions)?;
    links.into_iter().try_for_each(|(target, entry)| symlink(target, entry))?;
    trees.into_iter().try_for_each(|(tree, entry)| tree.attach(&entry))?;
    make_mount_point(path, is_dir)?;
    Ok(rustix::mount::mount_remount(parent, INERT | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
