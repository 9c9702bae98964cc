//! The few system calls that have no safe wrapper. This is the only module with unsafe code.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use rustix::mount::MountPropagationFlags;
use rustix::process::{Gid, Pid, Uid};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};
use tokio::io::unix::AsyncFd;

/// Room for one line of the user database.
const PASSWD_BYTES: usize = 16 << 10;
/// The kernel's own limit.
const MAX_GROUPS: usize = 65_536;

/// Proof that the process has one thread, which is what makes it sound to carry on after a fork.
pub struct SingleThreaded(());

impl SingleThreaded {
    /// The caller must start no thread while it holds this.
    pub fn check() -> io::Result<Self> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(Self(())),
            _ => Err(io::Error::other("supervisors must branch off before any thread starts")),
        }
    }

    /// Returns the child to the parent, and nothing to the child.
    pub fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: there is no other thread, so the child inherits no lock that is held and no half-made change.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            pid => Ok(Pid::from_raw(pid)),
        }
    }

    /// Has `command` do `work` in its new process. Of an error, only its number reaches the caller of `spawn`.
    pub fn before_exec(&self, command: &mut Command, work: impl Fn(&Self) -> io::Result<()> + Send + Sync + 'static) {
        // SAFETY: with no other thread in the parent, the child can do all that the parent could.
        unsafe { command.pre_exec(move || work(&Self(()))) };
    }

    pub fn unshare(&self, flags: UnshareFlags) -> io::Result<()> {
        // SAFETY: the danger is in parting from other threads' descriptors, and there are no other threads.
        Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
    }

    pub fn unblock_signals(&self) {
        block(&[]);
    }

    /// Closes every descriptor and waits to be killed. Children that exit meanwhile are reaped by the kernel.
    pub fn sleep_for_ever(&self) -> ! {
        // SAFETY: this never returns, so no owner of a descriptor runs again. Ignoring a signal runs no code of ours.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
            loop {
                libc::pause();
            }
        }
    }

    /// Drops what the process inherited and tasks must not: ignored and blocked signals, and stray descriptors.
    /// It must come before anything is opened.
    pub fn shed_inheritance(&self) {
        block(&[]);
        // SIGPIPE stays ignored here. `Command` restores it for a task.
        for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
            // SAFETY: the default action runs no code of ours. Signals that can't be changed are refused.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // SAFETY: nothing in this process owns a descriptor above the standard three yet.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    }
}

/// Readable when a child has exited. It holds back the signals that ask a process to end, too.
pub struct ChildExits(OwnedFd);

impl ChildExits {
    pub fn new() -> io::Result<Self> {
        block(&[libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGTERM]);
        // SAFETY: the set is initialised, and outlives the call.
        match unsafe { libc::signalfd(-1, &set_of(&[libc::SIGCHLD]), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Call it before reaping, so that no exit is missed.
    pub fn clear(&self) {
        // It fails only if there is nothing to clear.
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }

    /// Lets the signals through again. Children inherit what is held back.
    pub fn close(self) {
        block(&[]);
    }
}

impl AsFd for ChildExits {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Lets the runtime wait on a descriptor, which must not block.
pub fn awaitable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps one descriptor open until it is dropped, and no caller swaps it for another.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

/// Moves this thread into a new network namespace.
pub fn leave_network() -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors could make other threads' descriptors invalid here.
    Ok(unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }?)
}

/// Adds `MOUNT_ATTR_*` flags to every mount of a tree.
pub fn restrict_mounts(tree: &OwnedFd, flags: u64, propagation: Option<MountPropagationFlags>) -> io::Result<()> {
    let propagation = propagation.map_or(0, |kind| kind.bits().into());
    let change = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation, userns_fd: 0 };
    let (whole, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the path is terminated, and `change` has the stated size and outlives the call.
    match unsafe { libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), whole, &change, size) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Blocks these signals and no others.
fn block(signals: &[c_int]) {
    // SAFETY: the set is initialised and outlives the call, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(signals), ptr::null_mut()) };
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub home: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl User {
    /// Asks the system's name service, which may block.
    pub fn find(name: &str) -> io::Result<Option<Self>> {
        let c_name = CString::new(name)?;
        let (mut entry, mut found) = (MaybeUninit::<libc::passwd>::uninit(), ptr::null_mut());
        let mut text = vec![c_char::default(); PASSWD_BYTES];
        // SAFETY: every pointer is to live memory of the stated size.
        let error =
            unsafe { libc::getpwnam_r(c_name.as_ptr(), entry.as_mut_ptr(), text.as_mut_ptr(), text.len(), &mut found) };
        // SAFETY: `found` is either null or points at `entry`, which has then been filled in.
        let Some(entry) = (unsafe { found.as_ref() }) else {
            return if error == 0 { Ok(None) } else { Err(io::Error::from_raw_os_error(error)) };
        };
        // SAFETY: the entry's strings are terminated, and lie in `text`.
        let home = unsafe { CStr::from_ptr(entry.pw_dir) }.to_string_lossy().into_owned();
        let (mut groups, mut count) = (vec![0; MAX_GROUPS], MAX_GROUPS as c_int);
        // SAFETY: `groups` has room for `count` entries.
        unsafe { libc::getgrouplist(c_name.as_ptr(), entry.pw_gid, groups.as_mut_ptr(), &mut count) };
        let groups = groups.into_iter().take(count as usize).collect();
        Ok(Some(Self { name: name.into(), home, uid: entry.pw_uid, gid: entry.pw_gid, groups }))
    }

    /// Has `command` run as this user, with all its groups.
    pub fn impersonate(&self, command: &mut Command) {
        // SAFETY: between fork and exec the closure makes three system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(self.switch()) };
    }

    /// What makes the calling thread this user's.
    pub fn switch(&self) -> impl Fn() -> io::Result<()> + use<> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        move || {
            rustix::thread::set_thread_groups(&groups)?;
            rustix::thread::set_thread_gid(gid)?;
            Ok(rustix::thread::set_thread_uid(uid)?)
        }
    }
}
