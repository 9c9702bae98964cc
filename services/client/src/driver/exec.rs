//! Runs a command in namespaces and a control group of its own, with the host's programs and none of its data.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_model::job::{Propagation, Task};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::fs::{AtFlags, CWD, StatxFlags};
use rustix::process::Signal;
use rustix::thread::CapabilitySet;

use super::options::Options;
use super::{Driver, ExecRequest, ExecSession, Invocation, Run, Running, Usage, capabilities};
use crate::cgroup::{Cgroup, Limits, Version};
use crate::environment::Layout;
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::supervisor::{Containment, Isolation, probe_mounts};
use crate::volumes::Mount;

const DEFAULT_USER: &str = "nobody";
const DEFAULT_PATHS: &str = "/bin,/etc,/lib,/lib32,/lib64,/run/resolvconf,/run/systemd/resolve,/sbin,/usr";

#[derive(Clone, Debug, clap::Args)]
pub struct ExecArgs {
    /// Run no exec tasks
    #[arg(long)]
    no_exec: bool,

    /// The paths of this machine that exec tasks see, read-only. Those that don't exist are left out
    #[arg(long, value_name = "PATH,...", value_delimiter = ',', default_value = DEFAULT_PATHS, value_parser = below_root)]
    exec_paths: Vec<PathBuf>,

    /// The capabilities that exec tasks may have
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', default_value = "net_bind_service")]
    #[arg(value_parser = capabilities::named)]
    exec_allow_caps: Vec<CapabilitySet>,

    /// Let exec tasks run as root
    #[arg(long)]
    exec_allow_root: bool,

    /// The most processes and threads that one exec task may have
    #[arg(long, value_name = "N", default_value_t = Limits::USUAL_PROCESSES, value_parser = Limits::processes_parser(1))]
    exec_pids_limit: u32,
}

fn below_root(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    if path.is_absolute() && path.parent().is_some() { Ok(path) } else { Err("expected an absolute path other than /") }
}

pub struct Exec {
    args: ExecArgs,
    data_dir: PathBuf,
}

impl Exec {
    pub fn new(
        args: &ExecArgs,
        data_dir: &Path,
        facts: &Facts,
        cgroups: impl FnOnce() -> Result<Version, String>,
    ) -> Self {
        let health = if args.no_exec { Err("disabled by --no-exec".into()) } else { probe(cgroups) };
        facts.set_driver("exec", health);
        let mut args = args.clone();
        args.exec_paths.sort();
        Self { args, data_dir: data_dir.canonicalize().unwrap_or_else(|_| data_dir.into()) }
    }

    fn isolate(&self, run: Run) -> Result<Invocation, StartError> {
        let is_root = run.user.is_none_or(|user| user.uid == 0);
        if is_root && !self.args.exec_allow_root {
            return Err(StartError::permanent("exec runs a task as root only on a node with --exec-allow-root"));
        }
        let (task_dir, resources) = (run.resident.task_dir(&run.task.name), run.resource_limits());
        let mut options = Options { driver: "exec", config: run.config };
        let (command, args) = (options.command(&task_dir, Path::new("/"))?, options.list("args")?);
        let allowed = self.args.exec_allow_caps.iter().copied().collect();
        let capabilities = capabilities::kept(allowed, is_root, &options.list("cap_add")?, &options.list("cap_drop")?)?;

        let mut mounts = self.host_paths(&task_dir)?;
        let hidden = mounts.iter().filter_map(|mount| self.data_dir_within(mount)).collect();
        run.mounts.iter().try_for_each(check_propagation)?;
        mounts.extend(run.network.hosts.iter().map(|hosts| Mount::read_only(hosts, "/etc/hosts")));
        mounts.extend(run.network.resolv_conf.iter().map(|dns| Mount::read_only(dns, "/etc/resolv.conf")));
        mounts.extend(run.devices.iter().map(|path| Mount { read_only: false, ..Mount::read_only(path, path) }));
        mounts.extend(run.mounts);
        let isolation = Isolation {
            cgroup: run.attempt.to_string(),
            limits: Limits { processes: self.args.exec_pids_limit, resources: Some(resources) },
            mounts,
            hidden,
            work_dir: options.work_dir()?.unwrap_or_else(|| "/".into()),
            own_pids: is_private(&mut options, "pid_mode")?,
            own_ipc: is_private(&mut options, "ipc_mode")?,
            network: run.network.namespace.clone(),
            hostname: run.network.hostname.clone(),
            capabilities: capabilities.bits(),
        };
        options.finish()?;

        run.env.insert("PWD".into(), isolation.work_dir.display().to_string());
        // The client's own is not there.
        if run.env.get("TMPDIR") == run.resident.host.inherited.get("TMPDIR") {
            run.env.remove("TMPDIR");
        }
        let containment = Containment::Isolated(Box::new(isolation));
        Ok(Invocation { command, args, default_kill_signal: Signal::INT.as_raw(), containment })
    }

    fn host_paths(&self, task_dir: &Path) -> Result<Vec<Mount>, StartError> {
        let mount = |path: &PathBuf| {
            let covered = task_dir.join(path.strip_prefix("/").unwrap_or(path));
            if fs::read_dir(covered).is_ok_and(|mut entries| entries.next().is_some()) {
                let path = path.display();
                return Err(StartError::permanent(format!("the host's {path} would hide the task's own files there")));
            }
            Ok(Mount::read_only(path, path))
        };
        self.args.exec_paths.iter().filter(|path| path.exists()).map(mount).collect()
    }

    /// Where a task would see the client's data through this mount.
    fn data_dir_within(&self, mount: &Mount) -> Option<PathBuf> {
        Some(mount.destination.join(self.data_dir.strip_prefix(mount.source.canonicalize().ok()?).ok()?))
    }
}

impl Driver for Exec {
    fn layout(&self) -> Layout {
        Layout::Chroot
    }

    fn host_user<'a>(&self, task: &'a Task) -> Option<&'a str> {
        task.user.as_deref().or(Some(DEFAULT_USER))
    }

    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>> {
        async move { self.isolate(run) }.boxed()
    }

    fn exec<'a>(&'a self, running: Running<'a>, request: ExecRequest) -> BoxFuture<'a, Result<ExecSession>> {
        running.resident.host.supervisors.visit(running.attempt, request).boxed()
    }

    fn usage<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Usage>> {
        async move { Cgroup::named(running.attempt.to_string()).usage().context("the task is not running") }.boxed()
    }
}

/// How tasks will be limited, or why they can't be run.
fn probe(cgroups: impl FnOnce() -> Result<Version, String>) -> Result<String, String> {
    if !rustix::process::geteuid().is_root() {
        return Err("unavailable: the client does not run as root".into());
    }
    probe_mounts().map_err(|error| match error.kind() {
        ErrorKind::Unsupported => "unavailable: it needs Linux 5.12 or later".into(),
        _ => format!("unavailable: the client may not mount file systems: {error}"),
    })?;
    match cgroups() {
        Ok(Version::One) => Ok("enabled, with cgroup v1".into()),
        Ok(Version::Two) => Ok("enabled, with cgroup v2".into()),
        Err(error) => Err(format!("unavailable: the client can't use the memory, cpu and pids cgroups: {error}")),
    }
}

fn is_private(options: &mut Options, name: &str) -> Result<bool, StartError> {
    match options.text(name)?.as_deref() {
        None | Some("private") => Ok(true),
        Some("host") => Ok(false),
        Some(_) => Err(StartError::permanent(format!("{name} must be \"private\" or \"host\""))),
    }
}

/// Mount events pass only where the host shares them, and the kernel does not object where it doesn't.
fn check_propagation(mount: &Mount) -> Result<(), StartError> {
    let enough: &[&str] = match mount.propagation {
        Propagation::Private => return Ok(()),
        Propagation::HostToTask => &[" shared:", " master:"],
        Propagation::Bidirectional => &[" shared:"],
    };
    let is_shared = || -> io::Result<bool> {
        let id = rustix::fs::statx(CWD, &mount.source, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id;
        let (mounts, start) = (fs::read_to_string("/proc/self/mountinfo")?, format!("{id} "));
        Ok(mounts.lines().any(|line| line.starts_with(&start) && enough.iter().any(|tag| line.contains(tag))))
    };
    let why = match is_shared() {
        Ok(true) => return Ok(()),
        Ok(false) => "propagation_mode needs it to be on a shared mount".into(),
        Err(error) => error.to_string(),
    };
    Err(StartError::passing(format!("can't mount {}: {why}", mount.source.display())))
}
