//! Finding, measuring and killing the processes of a task.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::driver::Usage;

/// What the kernel tells programs, whatever its own clock does.
const TICKS_PER_SECOND: u32 = 100;
/// Only processes that can't be signalled go on forking for this long.
const MAX_FREEZE_ROUNDS: usize = 64;
/// Measuring every task would otherwise list the machine's processes once for each of them.
const LISTING_SHARED_FOR: Duration = Duration::from_millis(50);

/// Within one boot, `pid` and `born` together name one process, however often IDs are reused.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Process {
    pid: i32,
    born: u64,
    parent: i32,
    session: i32,
}

impl Process {
    /// `None` if it has exited.
    pub fn read(pid: i32) -> Option<Self> {
        let stat = Stat::read(pid)?;
        let field = |position| stat.field(position);
        // A process whose first thread has exited looks dead while its others run on.
        if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
            return None;
        }
        let (parent, session) = (field(4)?.parse().ok()?, field(6)?.parse().ok()?);
        Some(Self { pid, born: field(22)?.parse().ok()?, parent, session })
    }

    pub fn pid(self) -> i32 {
        self.pid
    }

    pub fn kill(self) {
        self.signal(Signal::KILL);
    }

    pub fn ticks(count: u64) -> Duration {
        Duration::from_secs(count) / TICKS_PER_SECOND
    }

    /// For a task's first process: what all of its supervisor's descendants use. `None` if it has exited.
    pub fn usage(self) -> Option<Usage> {
        let supervisor = Self::read(self.pid).filter(|now| now.id() == self.id())?.parent;
        let mut usage = Usage::default();
        let mut add_times = |pid, user, system| {
            let stat = Stat::read(pid);
            let time =
                |position| Self::ticks(stat.as_ref().and_then(|it| it.field(position)?.parse().ok()).unwrap_or(0));
            usage.user_cpu += time(user);
            usage.system_cpu += time(system);
        };
        // A process that has been reaped counts among its reaper's children.
        add_times(supervisor, 16, 17);
        let processes = descendants([supervisor].into(), &mut self.listing().ok()?);
        for process in &processes {
            add_times(process.pid, 14, 15);
            add_times(process.pid, 16, 17);
        }
        Some(Usage { resident_bytes: processes.iter().filter_map(|it| it.resident_bytes()).sum(), ..usage })
    }

    /// The machine's processes as they were a moment ago, when this one already ran.
    fn listing(self) -> io::Result<Vec<Process>> {
        static LATEST: Mutex<Option<(Instant, Vec<Process>)>> = Mutex::new(None);
        let mut latest = LATEST.lock();
        if let Some((at, processes)) = latest.as_ref()
            && at.elapsed() < LISTING_SHARED_FOR
            && processes.iter().any(|process| process.id() == self.id())
        {
            return Ok(processes.clone());
        }
        let processes = all()?;
        *latest = Some((Instant::now(), processes.clone()));
        Ok(processes)
    }

    fn resident_bytes(self) -> Option<u64> {
        let status = fs::read(format!("/proc/{}/status", self.pid)).ok()?;
        let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"VmRSS:"))?;
        Some(str::from_utf8(line).ok()?.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }

    pub(super) fn is_alive(self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.id() == self.id())
    }

    fn id(self) -> (i32, u64) {
        (self.pid, self.born)
    }

    /// Returns a handle that is readable once the process has exited, or `None` if it has already.
    pub(super) fn signal(self, signal: Signal) -> Option<OwnedFd> {
        let handle = pidfd_open(Pid::from_raw(self.pid)?, PidfdFlags::empty()).ok()?;
        // Checked with the handle open, so that it can't be a handle to a successor.
        Self::read(self.pid).filter(|now| now.id() == self.id())?;
        // One that may not be signalled is waited for all the same.
        let _ = pidfd_send_signal(&handle, signal);
        Some(handle)
    }

    fn has_variable(self, assignment: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == assignment.as_bytes())
    }
}

/// The fields of `/proc/PID/stat` that follow the name.
struct Stat(String);

impl Stat {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name can hold any bytes at all.
        Some(Self(str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.into()))
    }

    /// As proc(5) numbers them.
    fn field(&self, position: usize) -> Option<&str> {
        self.0.split_ascii_whitespace().nth(position - 3)
    }
}

fn all() -> io::Result<Vec<Process>> {
    Ok(fs::read_dir("/proc")?
        .filter_map(|entry| Process::read(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect())
}

/// Takes out of `others` all that descend from `ancestors`.
fn descendants(mut ancestors: BTreeSet<i32>, others: &mut Vec<Process>) -> Vec<Process> {
    let mut found = Vec::new();
    while !ancestors.is_empty() {
        let children: Vec<_> = others.extract_if(.., |process| ancestors.contains(&process.parent)).collect();
        ancestors = children.iter().map(|child| child.pid).collect();
        found.extend(children);
    }
    found
}

pub(super) fn kill_own_descendants() -> io::Result<()> {
    for process in descendants([rustix::process::getpid().as_raw_pid()].into(), &mut all()?) {
        process.signal(Signal::KILL);
    }
    Ok(())
}

/// Kills what is left of a task whose supervisor is gone, and returns whether there was anything.
///
/// `marker` is an entry of the environment that the task was given.
pub(super) fn kill_orphans(task: Option<Process>, marker: &str) -> io::Result<bool> {
    let killed = kill_all(|| orphans(task, marker))?;
    if let Some(last) = &killed {
        poll(&mut [PollFd::new(last, PollFlags::IN)], Some(&Timespec { tv_sec: 1, tv_nsec: 0 }))?;
    }
    Ok(killed.is_some())
}

/// Kills the session that `leader` leads, and its descendants. The leader must be a child that is not yet reaped.
pub(super) fn kill_session(leader: Pid) {
    let members = || {
        let mut others = all()?;
        let mut found: Vec<_> = others.extract_if(.., |process| process.session == leader.as_raw_pid()).collect();
        found.extend(descendants(found.iter().map(|process| process.pid).collect(), &mut others));
        Ok(found)
    };
    // Whatever is missed is killed with the task.
    let _ = kill_all(members);
}

/// Returns a handle on the last process that was killed.
fn kill_all(find: impl Fn() -> io::Result<Vec<Process>>) -> io::Result<Option<OwnedFd>> {
    // They are frozen first, since killing a parent would hide a child that it had just made.
    let mut frozen = Vec::<Process>::new();
    for _ in 0..MAX_FREEZE_ROUNDS {
        let mut fresh = find()?;
        fresh.retain(|process| frozen.iter().all(|known| known.id() != process.id()));
        if fresh.is_empty() {
            break;
        }
        for process in fresh {
            process.signal(Signal::STOP);
            frozen.push(process);
        }
    }
    Ok(frozen.iter().fold(None, |last, process| process.signal(Signal::KILL).or(last)))
}

fn orphans(task: Option<Process>, marker: &str) -> io::Result<Vec<Process>> {
    let mut others = all()?;
    let is_task = |process: &Process| task.is_some_and(|task| task.id() == process.id());
    let mut found: Vec<_> = others.extract_if(.., |process| is_task(process) || process.has_variable(marker)).collect();
    // A session's number is not reused while it has members, so one known member vouches for the rest.
    if let Some(task) = task.filter(|task| found.iter().any(|process| process.session == task.session)) {
        found.extend(others.extract_if(.., |process| process.session == task.session));
    }
    let ancestors = found.iter().map(|process| process.pid).collect();
    found.extend(descendants(ancestors, &mut others));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_only_has_the_same_id_is_spared() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::read(child.id() as i32).unwrap();
        let predecessor = Process { born: process.born - 1, ..process };
        assert!(predecessor.signal(Signal::KILL).is_none());
        assert!(orphans(Some(predecessor), "DROVER_ATTEMPT=none").unwrap().is_empty());
        assert!(process.signal(Signal::TERM).is_some());
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
