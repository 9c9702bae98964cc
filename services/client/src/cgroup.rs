//! The control group of a task, in version 1 or 2: its limits, what it has used, and its removal.
//!
//! All the nodes of a machine share one parent, so that their tasks' CPU weights compare. A supervisor holds a lock on
//! its group's directory, so any client can tell a group whose supervisor is gone, whoever made it.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use clap::builder::RangedI64ValueParser;
use serde::{Deserialize, Serialize};

use crate::dir::at;
use crate::driver::Usage;
use crate::supervisor::Process;

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";
const PARENT: &str = "drover";
/// A group that limits only processes has only the last. A group's first is the one whose directory is locked, so it
/// is made first and removed last.
const V1_HIERARCHIES: [&str; 4] = ["memory", "cpu", "cpuacct", "pids"];
const V2_CONTROLLERS: &str = "+memory +cpu +pids";
/// Version 1 has no way to wait for a group to empty.
const EMPTYING_POLL: Duration = Duration::from_millis(5);
const MAX_EMPTYING_POLLS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Threads count too.
    pub processes: u32,
    pub resources: Option<ResourceLimits>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimits {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub memory_max_mb: Option<u64>,
}

impl Limits {
    /// The kernel's own.
    pub const MAX_PROCESSES: u32 = 1 << 22;
    /// For each driver's flag.
    pub const USUAL_PROCESSES: u32 = 16_384;

    pub fn processes_parser(least: i64) -> RangedI64ValueParser<u32> {
        clap::value_parser!(u32).range(least..=Self::MAX_PROCESSES.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Also where a version 2 hierarchy is mounted beside these, as on a hybrid host.
    One,
    Two,
}

#[derive(Clone, Debug)]
pub struct Cgroup {
    version: Version,
    hierarchies: &'static [&'static str],
    /// From the top of each hierarchy.
    path: PathBuf,
}

/// A group that this process has made, and that nobody else will remove while it lives.
pub struct Held {
    pub cgroup: Cgroup,
    _lock: File,
}

/// Makes the parent of all tasks' groups, if it is not there, and sees that this process can make groups in it.
pub fn prepare() -> io::Result<Version> {
    let parent = Cgroup::named("");
    // Whoever can open the parent can lock it.
    parent.make(0o711)?;
    if parent.version == Version::Two {
        write(&Path::new(MOUNT_POINT).join("cgroup.subtree_control"), V2_CONTROLLERS)?;
        parent.set("", "cgroup.subtree_control", V2_CONTROLLERS)?;
    }
    let trial = Limits { processes: 1, resources: None };
    Cgroup::create(&format!("trial-{:x}", fastrand::u64(..)), trial).map(|_| parent.version)
}

/// Kills what is in the groups whose supervisors are gone, and removes them. It blocks.
pub fn sweep() {
    if let Err(error) = remove_abandoned() {
        tracing::warn!("can't remove the cgroup of a task that has lost its supervisor: {error}");
    }
}

fn remove_abandoned() -> io::Result<()> {
    let parent = Cgroup::named("");
    let Ok(lock) = parent.open() else { return Ok(()) };
    lock.lock()?;
    let (mut swept, mut names) = (Ok(()), BTreeSet::new());
    for hierarchy in parent.hierarchies {
        names.extend(children(&parent.dir(hierarchy)).filter_map(|dir| Some(dir.file_name()?.to_owned())));
    }
    for whole in names.into_iter().map(Cgroup::named) {
        let cgroup = if whole.dir(whole.hierarchies[0]).exists() { whole } else { whole.only_for_processes() };
        if cgroup.open().is_ok_and(|dir| dir.try_lock().is_ok()) {
            swept = swept.and(cgroup.remove());
        }
    }
    swept
}

impl Cgroup {
    pub fn named(name: impl AsRef<Path>) -> Self {
        let is_unified = Path::new(MOUNT_POINT).join("cgroup.controllers").exists();
        let (version, hierarchies) =
            if is_unified { (Version::Two, &[""][..]) } else { (Version::One, &V1_HIERARCHIES[..]) };
        Self { version, hierarchies, path: Path::new(PARENT).join(name) }
    }

    fn only_for_processes(self) -> Self {
        Self { hierarchies: &self.hierarchies[self.hierarchies.len() - 1..], ..self }
    }

    pub fn create(name: &str, limits: Limits) -> io::Result<Held> {
        // This keeps a sweep out until the group has its own lock.
        let parent = Self::named("").open()?;
        parent.lock_shared()?;
        let whole = Self::named(name);
        let cgroup = if limits.resources.is_some() { whole } else { whole.only_for_processes() };
        cgroup.make(0o755)?;
        let lock = cgroup.open()?;
        lock.lock()?;
        let held = Held { cgroup, _lock: lock };
        held.cgroup.set("pids", "pids.max", limits.processes)?;
        limits.resources.into_iter().try_for_each(|resources| held.cgroup.limit(resources))?;
        Ok(held)
    }

    /// Moves this process, which must have one thread, into the group.
    pub fn join(&self) -> io::Result<()> {
        // Moving a thread spares the wait for an RCU grace period that moving a process has.
        let file = if self.version == Version::One { "tasks" } else { "cgroup.procs" };
        self.hierarchies.iter().try_for_each(|hierarchy| self.set(hierarchy, file, 0))
    }

    /// Each of its directories, with where a process in a cgroup namespace of its own looks for that one.
    pub fn views(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.hierarchies.iter().map(|hierarchy| (self.dir(hierarchy), Path::new(MOUNT_POINT).join(hierarchy)))
    }

    /// Whether the kernel has killed any of its processes for want of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let file = if self.version == Version::One { "memory.oom_control" } else { "memory.events" };
        self.read("memory", file).is_ok_and(|text| field(&text, "oom_kill") > Some(0))
    }

    pub fn usage(&self) -> io::Result<Usage> {
        let (memory, cpu) = (self.read("memory", "memory.stat")?, self.read("cpu", "cpu.stat")?);
        let number = |hierarchy, file| self.read(hierarchy, file).ok()?.trim().parse::<u64>().ok();
        Ok(match self.version {
            Version::One => {
                let ticks = self.read("cpuacct", "cpuacct.stat")?;
                Usage {
                    user_cpu: Process::ticks(field(&ticks, "user").unwrap_or(0)),
                    system_cpu: Process::ticks(field(&ticks, "system").unwrap_or(0)),
                    resident_bytes: field(&memory, "total_rss").unwrap_or(0),
                    cache_bytes: field(&memory, "total_cache"),
                    swap_bytes: field(&memory, "total_swap"),
                    peak_bytes: number("memory", "memory.max_usage_in_bytes"),
                    throttled: field(&cpu, "throttled_time").map(Duration::from_nanos),
                }
            }
            Version::Two => Usage {
                user_cpu: Duration::from_micros(field(&cpu, "user_usec").unwrap_or(0)),
                system_cpu: Duration::from_micros(field(&cpu, "system_usec").unwrap_or(0)),
                resident_bytes: field(&memory, "anon").unwrap_or(0),
                cache_bytes: field(&memory, "file"),
                swap_bytes: number("memory", "memory.swap.current"),
                peak_bytes: number("memory", "memory.peak"),
                throttled: field(&cpu, "throttled_usec").map(Duration::from_micros),
            },
        })
    }

    fn limit(&self, ResourceLimits { cpu_mhz, memory_mb, memory_max_mb }: ResourceLimits) -> io::Result<()> {
        let bytes = |mb: u64| mb.saturating_mul(1 << 20);
        let most = bytes(memory_max_mb.unwrap_or(memory_mb));
        let (hard, soft, (swap, swap_limit), (weight, share)) = match self.version {
            Version::One => (
                "memory.limit_in_bytes",
                "memory.soft_limit_in_bytes",
                ("memory.memsw.limit_in_bytes", most),
                ("cpu.shares", cpu_mhz.clamp(2, 262_144)),
            ),
            // The kernel's own scale: a weight of 100 is 1024 shares.
            Version::Two => (
                "memory.max",
                "memory.low",
                ("memory.swap.max", 0),
                ("cpu.weight", (cpu_mhz.saturating_mul(100) / 1024).clamp(1, 10_000)),
            ),
        };
        self.set("memory", hard, most)?;
        if memory_max_mb.is_some() {
            self.set("memory", soft, bytes(memory_mb))?;
        }
        // A kernel that does not account for swap has no such file.
        unless(ErrorKind::NotFound, self.set("memory", swap, swap_limit))?;
        self.set("cpu", weight, share)
    }

    fn make(&self, mode: u32) -> io::Result<()> {
        // Two controllers may share one hierarchy.
        self.hierarchies.iter().map(|hierarchy| self.dir(hierarchy)).try_for_each(|dir| {
            unless(ErrorKind::AlreadyExists, DirBuilder::new().mode(mode).create(&dir)).map_err(at(&dir))
        })
    }

    fn remove(&self) -> io::Result<()> {
        self.hierarchies.iter().rev().try_for_each(|hierarchy| remove_tree(&self.dir(hierarchy)))
    }

    fn dir(&self, hierarchy: &str) -> PathBuf {
        Path::new(MOUNT_POINT).join(if self.version == Version::One { hierarchy } else { "" }).join(&self.path)
    }

    fn open(&self) -> io::Result<File> {
        let dir = self.dir(self.hierarchies[0]);
        File::open(&dir).map_err(at(&dir))
    }

    fn read(&self, hierarchy: &str, file: &str) -> io::Result<String> {
        let path = self.dir(hierarchy).join(file);
        fs::read_to_string(&path).map_err(at(&path))
    }

    fn set(&self, hierarchy: &str, file: &str, value: impl ToString) -> io::Result<()> {
        write(&self.dir(hierarchy).join(file), &value.to_string())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // What is left is for the next sweep.
        let _ = self.cgroup.remove();
    }
}

/// With the groups that a task of root's may have made inside it.
fn remove_tree(dir: &Path) -> io::Result<()> {
    let mut polls = 0..MAX_EMPTYING_POLLS;
    while let Err(error) = unless(ErrorKind::NotFound, fs::remove_dir(dir)) {
        if error.kind() != ErrorKind::ResourceBusy || polls.next().is_none() {
            return Err(at(dir)(error));
        }
        unless(ErrorKind::NotFound, kill_members(dir))?;
        children(dir).try_for_each(|child| remove_tree(&child))?;
        thread::sleep(EMPTYING_POLL);
    }
    Ok(())
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
}

fn kill_members(dir: &Path) -> io::Result<()> {
    let members = || fs::read_to_string(dir.join("cgroup.procs")).map_err(at(dir));
    let found: Vec<_> = members()?.lines().filter_map(|pid| Process::read(pid.parse().ok()?)).collect();
    // An ID may have passed to a stranger before its process was read.
    let still: Vec<i32> = members()?.lines().filter_map(|pid| pid.parse().ok()).collect();
    found.into_iter().filter(|process| still.contains(&process.pid())).for_each(Process::kill);
    Ok(())
}

fn write(path: &Path, value: &str) -> io::Result<()> {
    OpenOptions::new().write(true).open(path).and_then(|mut file| file.write_all(value.as_bytes())).map_err(at(path))
}

fn unless(harmless: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_read_by_its_whole_name() {
        assert_eq!(field("oom_kill_disable 0\nunder_oom 0\noom_kill 2\n", "oom_kill"), Some(2));
        assert_eq!(field("file_mapped 1\n", "file"), None);
    }
}
