//! The process that supervisors are forked from.
//!
//! Executing the binary anew for each would cost a millisecond, and a private copy of every page that the loader
//! relocates. Forks of one small process share them all. The launcher is given only sockets, and reads no job's data,
//! so it stays small. It ends with its client.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, Rlimit, WaitOptions};

use super::supervise::supervise;
use crate::sys::{ChildExits, SingleThreaded};

/// The name under which the binary is the launcher.
const PROGRAM: &str = "drover-supervisor";

/// The client's end of the launcher.
pub(super) struct Launcher {
    socket: UnixStream,
    process: Child,
}

impl Launcher {
    /// Tasks get `open_files` as their soft limit.
    pub fn start(open_files: u64) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // This path still leads to the running binary after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(PROGRAM).arg(open_files.to_string()).env_clear().current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { socket, process: command.spawn()? })
    }

    /// Has a new supervisor serve `listener`.
    pub fn launch(&self, listener: &UnixListener) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [listener.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        retry_on_intr(|| rustix::net::sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The first call of `main`. It returns only in a process that is not to be a supervisor.
pub fn branch_off_supervisor() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_some_and(|name| name == PROGRAM) {
        let open_files = arguments.next().and_then(|limit| limit.to_str()?.parse().ok());
        let served = fork_on_demand(open_files).and_then(|listener| listener.map_or(Ok(()), supervise));
        process::exit(served.map_or(1, |()| 0));
    }
}

/// Returns a listener in each new supervisor, and nothing in the launcher once its client is gone.
fn fork_on_demand(open_files: Option<u64>) -> io::Result<Option<UnixListener>> {
    let alone = SingleThreaded::check()?;
    alone.shed_inheritance();
    rustix::process::setsid()?;
    rustix::thread::set_name(c"drover-launcher")?;
    let limit = Rlimit { current: open_files, ..rustix::process::getrlimit(Resource::Nofile) };
    rustix::process::setrlimit(Resource::Nofile, limit)?;
    let client = rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;

    let exits = ChildExits::new()?;
    loop {
        let mut waits = [PollFd::new(&client, PollFlags::IN), PollFd::new(&exits, PollFlags::IN)];
        retry_on_intr(|| poll(&mut waits, None))?;
        let [asked, exited] = waits.map(|wait| !wait.revents().is_empty());
        if asked {
            let Some(listener) = receive(&client)? else { return Ok(None) };
            // If the fork fails, the listener closes, and the client takes that for a start error.
            if matches!(alone.fork(), Ok(None)) {
                exits.close();
                return Ok(Some(listener));
            }
        }
        if exited {
            exits.clear();
            while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        }
    }
}

fn receive(client: &OwnedFd) -> io::Result<Option<UnixListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(client, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(UnixListener::from),
        _ => None,
    }))
}
