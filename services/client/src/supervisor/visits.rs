//! The supervisor's side of a *visit*: a command that is run inside its task.
//!
//! Each has a connection of its own. The visitor sends one line, and gets the command's standard streams as
//! descriptors, so that no output passes through the supervisor. It then gets its exit code. Hanging up kills it.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use serde::{Deserialize, Serialize};

use super::protocol::line;
use super::surroundings::Surroundings;
use super::tree;
use crate::lifecycle::Status;
use crate::sys::SingleThreaded;

const MAX_VISITS: usize = 64;
const MAX_CALL_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub command: Vec<String>,
    pub terminal: bool,
}

/// A command that starts is first answered with an empty line, which carries its terminal or its three pipes.
#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Refused(String),
    /// A signal counts as a shell counts it.
    Exited(i32),
}

#[derive(Default)]
pub(super) struct Visits(Vec<Visit>);

struct Visit {
    connection: UnixStream,
    call: Vec<u8>,
    /// It leads a session, and the ID stays its own until it is reaped.
    command: Option<Pid>,
}

impl Visits {
    pub fn admit(&mut self, connection: UnixStream) {
        let mut visit = Visit { connection, call: Vec::new(), command: None };
        if self.0.len() >= MAX_VISITS {
            visit
                .answer(&Answer::Refused(format!("{MAX_VISITS} commands are running in the task, which is the limit")));
        } else if visit.connection.set_nonblocking(true).is_ok() {
            self.0.push(visit);
        }
    }

    pub fn connections(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|visit| visit.connection.as_fd())
    }

    /// `ready` says which of [`Self::connections`] can be read.
    pub fn attend(&mut self, mut ready: impl Iterator<Item = bool>, surroundings: &Surroundings) {
        self.0.retain_mut(|visit| ready.next() != Some(true) || visit.attend(surroundings));
    }

    pub fn reaped(&mut self, pid: Pid, status: Status) {
        self.0.extract_if(.., |visit| visit.command == Some(pid)).for_each(|mut visit| visit.exited(status));
    }

    /// Once all of the task's processes have been killed.
    pub fn end(&mut self) {
        let running = self.0.drain(..).filter(|visit| visit.command.is_some());
        running.for_each(|mut visit| visit.exited(Status::Signal(Signal::KILL.as_raw())));
    }
}

impl Visit {
    /// Returns whether the visit goes on.
    // Inlined, its buffer would dirty the stack of supervisors that have no visitors.
    #[inline(never)]
    fn attend(&mut self, surroundings: &Surroundings) -> bool {
        let mut buffer = [0; 4096];
        let length = match (self.connection.read(&mut buffer), self.command) {
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => return true,
            (Ok(length @ 1..), None) => length,
            (_, command) => {
                command.into_iter().for_each(tree::kill_session);
                return false;
            }
        };
        self.call.extend(&buffer[..length]);
        let started = match self.call.last() {
            _ if self.call.len() > MAX_CALL_BYTES => Err(format!("the command is longer than {MAX_CALL_BYTES} bytes")),
            Some(b'\n') => self.start(surroundings),
            _ => Ok(()),
        };
        started.map_err(|why| self.answer(&Answer::Refused(why))).is_ok()
    }

    fn start(&mut self, surroundings: &Surroundings) -> Result<(), String> {
        let call = serde_json::from_slice(&std::mem::take(&mut self.call));
        let Call { command, terminal } = call.map_err(|_| "the task's supervisor can't read the request")?;
        let (name, args) = command.split_first().ok_or("there is no command to run")?;
        let (pid, streams) =
            spawn(surroundings, name, args, terminal).map_err(|error| format!("can't run {name:?}: {error}"))?;
        self.command = Some(pid);

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let (mut control, streams) =
            (SendAncillaryBuffer::new(&mut space), Vec::from_iter(streams.iter().map(AsFd::as_fd)));
        control.push(SendAncillaryMessage::ScmRights(&streams));
        // A visitor that has gone is noticed by reading.
        let _ = rustix::net::sendmsg(&self.connection, &[IoSlice::new(b"\n")], &mut control, SendFlags::NOSIGNAL);
        Ok(())
    }

    fn exited(&mut self, status: Status) {
        self.answer(&Answer::Exited(match status {
            Status::Code(code) => code,
            Status::Signal(signal) => 128 + signal,
        }));
    }

    fn answer(&mut self, answer: &Answer) {
        let _ = self.connection.write_all(&line(answer));
    }
}

/// Returns the visitor's ends of its streams.
fn spawn(surroundings: &Surroundings, name: &str, args: &[String], terminal: bool) -> io::Result<(Pid, Vec<OwnedFd>)> {
    let mut command = surroundings.command(name, args)?;
    let ours = if terminal {
        vec![give_terminal(&mut command, surroundings)?]
    } else {
        give_pipes(&mut command, surroundings)?
    };
    SingleThreaded::check()?.before_exec(&mut command, move |alone| {
        alone.unblock_signals();
        rustix::process::setsid()?;
        if terminal {
            rustix::process::ioctl_tiocsctty(io::stdin())?;
        }
        Ok(())
    });
    Ok((Pid::from_child(&command.spawn()?), ours))
}

fn give_pipes(command: &mut Command, surroundings: &Surroundings) -> io::Result<Vec<OwnedFd>> {
    let ((stdin, input), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let own = |stream: OwnedFd| surroundings.program.hand_over(&stream).map(|()| Stdio::from(stream));
    command.stdin(own(stdin.into())?).stdout(own(stdout.into())?).stderr(own(stderr.into())?);
    Ok(vec![input.into(), output.into(), errors.into()])
}

fn give_terminal(command: &mut Command, surroundings: &Surroundings) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let ours = rustix::fs::open(surroundings.terminals(), flags, Mode::empty())?;
    rustix::pty::unlockpt(&ours)?;
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    surroundings.program.hand_over(&theirs)?;
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    if !surroundings.program.env.contains_key("TERM") {
        command.env("TERM", "xterm");
    }
    Ok(ours)
}
