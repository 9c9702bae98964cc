//! The life of a supervisor: one thread, and one `poll`.

use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use drover_model::Timestamp;
use drover_serve::now;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process};

use super::container;
use super::protocol::{Containment, Order, Program, Stop, line};
use super::record::Claim;
use super::surroundings::Surroundings;
use super::tree::Process;
use super::visits::Visits;
use crate::lifecycle::{End, Exit, Observation, StartError, Status};
use crate::logs::{LogFiles, LogWriter, Stream};
use crate::sys::ChildExits;

/// Between tries at a write that failed, and at processes that would not die.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 16 << 10;
/// The most that a pipe can hold. More than this after the task's end comes from a process outside it.
const MAX_PIPE_BYTES: usize = 1 << 20;

pub(super) fn supervise(listener: UnixListener) -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"drover-task")?;
    let mut client = Client { connection: Some(BufReader::with_capacity(512, listener.accept()?.0)), listener };
    let Some(Order::Run { record, program }) = client.receive() else { return Ok(()) };

    let mut claim = match Claim::take(&record) {
        Ok(claim) => claim,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        Err(error) => {
            let error = StartError::passing(format!("can't write {}: {error}", record.display()));
            client.send(&Observation::Ended(End::NotStarted(error)));
            return Ok(());
        }
    };
    if let Containment::Docker(container) = &program.containment {
        let end = container::supervise(&program, container, &mut claim, &client.listener, &mut client.connection)?;
        return conclude(end, &claim, &record, &mut client);
    }
    let end = match Task::spawn(&program) {
        Ok(task) => {
            // Only now, since a task would inherit the blocked signals.
            let exits = ChildExits::new()?;
            // This only helps to find the task if the supervisor is killed, so it can be done without.
            let _ = Process::read(task.pid.as_raw_pid()).map(|process| claim.spawned(process));
            End::Exited(task.watch(&mut client, &exits)?)
        }
        Err(error) => End::NotStarted(error),
    };
    conclude(end, &claim, &record, &mut client)
}

fn conclude(end: End, claim: &Claim, record: &Path, client: &mut Client) -> io::Result<()> {
    if claim.ended(&end).is_err() {
        // The client may be able to store it meanwhile.
        client.send(&Observation::Ended(end.clone()));
        while record.exists() && claim.ended(&end).is_err() {
            thread::sleep(RETRY_AFTER);
        }
    }
    client.send(&Observation::Ended(end));
    Ok(())
}

/// Whoever connected last. The supervisor carries on with nobody.
struct Client {
    listener: UnixListener,
    connection: Option<BufReader<UnixStream>>,
}

impl Client {
    fn receive(&mut self) -> Option<Order> {
        let mut text = Vec::new();
        match self.connection.as_mut()?.read_until(b'\n', &mut text) {
            Ok(1..) => serde_json::from_slice(&text).ok(),
            _ => {
                self.connection = None;
                None
            }
        }
    }

    fn has_buffered(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| !connection.buffer().is_empty())
    }

    fn send(&mut self, seen: &Observation) {
        // A client that misses this connects again, or reads the record.
        let _ = self.connection.as_mut().map(|connection| connection.get_mut().write_all(&line(seen)));
    }
}

struct Task<'a> {
    /// It stays the task's own until it is reaped.
    pid: Pid,
    default_kill_signal: i32,
    started_at: Timestamp,
    signalled_at: Option<Timestamp>,
    kill_at: Option<Instant>,
    outputs: Vec<Output>,
    surroundings: Surroundings<'a>,
    visits: Visits,
}

impl<'a> Task<'a> {
    fn spawn(program: &'a Program) -> Result<Self, StartError> {
        let unready = |error| StartError::passing(format!("can't set up the task: {error}"));
        let surroundings = Surroundings::build(program).map_err(unready)?;
        let mut command = surroundings.command(&program.command, &program.args).map_err(unready)?;
        command.process_group(0);
        let mut outputs = Vec::new();
        let mut capture = |stream| {
            Output::capture(program, stream, &mut outputs)
                .map_err(|error| StartError::passing(format!("can't open the task's log: {error}")).in_setup())
        };
        command.stdout(capture(Stream::Stdout)?).stderr(capture(Stream::Stderr)?);

        let started_at = now();
        let child = command.spawn().map_err(|error| StartError {
            // A missing or busy file may be there next time. Arguments that can't be passed will be the same.
            permanent: matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong),
            ..StartError::passing(format!("can't run {:?}: {error}", program.command))
        })?;
        let (pid, default_kill_signal) = (Pid::from_child(&child), program.default_kill_signal);
        let visits = Visits::default();
        Ok(Self {
            pid,
            default_kill_signal,
            started_at,
            signalled_at: None,
            kill_at: None,
            outputs,
            surroundings,
            visits,
        })
    }

    /// Returns once the task has exited, every process that it made is gone, and its output is written.
    fn watch(mut self, client: &mut Client, exits: &ChildExits) -> io::Result<Exit> {
        client.send(&Observation::Started(self.started_at));
        let mut order = None;
        let status = loop {
            // Always before a signal is sent, so that a task that has exited by itself keeps its own result.
            exits.clear();
            if let Some(status) = self.reap() {
                break status;
            }
            match order.take() {
                Some(Order::Stop(stop)) => self.stop(stop),
                Some(Order::Signal(number)) => {
                    Signal::from_named_raw(number).into_iter().for_each(|it| self.signal(it))
                }
                Some(Order::Run { .. }) | None => {}
            }
            if self.kill_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.signal(Signal::KILL);
            }
            order = self.wait(client, exits)?;
        };
        let exited_at = now();
        reap_descendants(exits, &self.surroundings)?;
        self.visits.end();
        self.outputs.iter_mut().for_each(Output::drain);
        let Self { started_at, signalled_at, .. } = self;
        Ok(Exit { started_at, signalled_at, exited_at, status, out_of_memory: self.surroundings.ran_out_of_memory() })
    }

    /// Reaps adopted processes and visitors' commands too.
    fn reap(&mut self) -> Option<Status> {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            match status.exit_status().map(Status::Code).or(status.terminating_signal().map(Status::Signal)) {
                status if pid == self.pid => return status,
                Some(status) => self.visits.reaped(pid, status),
                None => {}
            }
        }
        None
    }

    fn stop(&mut self, stop: Stop) {
        if self.signalled_at.is_none() {
            self.signalled_at = Some(now());
            let signal = Signal::from_named_raw(stop.signal.unwrap_or(self.default_kill_signal));
            self.signal(signal.unwrap_or(Signal::KILL));
        }
        self.kill_at = self.kill_at.into_iter().chain(Instant::now().checked_add(stop.timeout.into())).min();
    }

    fn signal(&self, signal: Signal) {
        // A task that has made itself another user's can only be waited for.
        let _ = kill_process(self.pid, signal);
    }

    /// Waits for anything to happen, and deals with output and connections.
    fn wait(&mut self, client: &mut Client, exits: &ChildExits) -> io::Result<Option<Order>> {
        let pipes = self.outputs.iter().map(|output| output.pipe.as_fd());
        let connection = client.connection.as_ref().map(|connection| connection.get_ref().as_fd());
        let sources =
            pipes.chain(self.visits.connections()).chain([exits.as_fd(), client.listener.as_fd()]).chain(connection);
        let mut waits: Vec<_> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let until = if client.has_buffered() { Some(Instant::now()) } else { self.kill_at };
        let timeout = until.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        retry_on_intr(|| poll(&mut waits, timeout.as_ref()))?;

        let ready: Vec<_> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        self.outputs.retain_mut(|output| ready.next() == Some(false) || output.pump() != Some(0));
        self.visits.attend(&mut ready, &self.surroundings);
        let (connecting, speaking) = (ready.nth(1) == Some(true), ready.next() == Some(true));
        if speaking || client.has_buffered() {
            return Ok(client.receive());
        } else if connecting && let Ok((connection, caller)) = client.listener.accept() {
            if caller.is_unnamed() {
                client.connection = Some(BufReader::with_capacity(512, connection));
                client.send(&Observation::Started(self.started_at));
            } else {
                self.visits.admit(connection);
            }
        }
        Ok(None)
    }
}

/// As a subreaper, the supervisor has a child for as long as it has any descendant, whatever group or session that
/// one has moved to.
fn reap_descendants(exits: &ChildExits, surroundings: &Surroundings) -> io::Result<()> {
    loop {
        exits.clear();
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                surroundings.kill_all()?;
                let timeout = Timespec::try_from(RETRY_AFTER).ok();
                retry_on_intr(|| poll(&mut [PollFd::new(exits, PollFlags::IN)], timeout.as_ref()))?;
            }
            Err(Errno::CHILD) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

struct Output {
    pipe: PipeReader,
    log: LogWriter,
}

impl Output {
    /// Returns the end that the task writes to.
    fn capture(program: &Program, stream: Stream, outputs: &mut Vec<Self>) -> io::Result<Stdio> {
        let Some(rotation) = program.rotation else { return Ok(Stdio::null()) };
        let log = LogWriter::open(LogFiles::open(&program.alloc_dir, &program.task, stream)?, rotation)?;
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        program.hand_over(&writer)?;
        outputs.push(Self { pipe, log });
        Ok(writer.into())
    }

    /// How many bytes were moved: zero at the end, and `None` if there are none yet.
    // Inlined, its buffer would dirty the stack of supervisors whose tasks say nothing.
    #[inline(never)]
    fn pump(&mut self) -> Option<usize> {
        let mut buffer = [0; READ_BYTES];
        let length = self.pipe.read(&mut buffer).ok()?;
        // A full disk loses output, rather than stalling the task.
        let _ = self.log.write(&buffer[..length]);
        Some(length)
    }

    fn drain(&mut self) {
        for _ in 0..MAX_PIPE_BYTES / READ_BYTES {
            if matches!(self.pump(), None | Some(0)) {
                return;
            }
        }
    }
}
