//! One `drover dev`, and the faults that a test can do to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::api::{Api, text};
use super::drover::{Drover, Outcome, Process};
use super::job::Job;
use super::journal::{Journal, Run};
use super::ports::Ports;
use super::wait::{until, until_equal, until_some};

/// How much of each log is shown when a test fails.
const LOG_LINES: usize = 40;

/// A cluster that has not been started. It has one of everything, unless told otherwise.
#[must_use]
pub struct Shape {
    drover: Drover,
    flags: Vec<String>,
}

pub struct Cluster {
    /// The gateway.
    pub api: Api,
    pub journal: Journal,
    shape: Shape,
    dev: Process,
    data: TempDir,
    ports: Ports,
}

impl Shape {
    /// In MiB.
    pub const NODE_MEMORY: u32 = 1024;

    pub fn new(drover: Drover) -> Self {
        // On a host that is short of disk, the logs of finished work would go before a test had read them.
        let drover = drover.env("DROVER_COLLECT_BELOW_DISK", 0);
        Self { drover, flags: Vec::new() }.flag("node-cpu", 4000).flag("node-memory", Self::NODE_MEMORY)
    }

    pub fn nodes(self, count: u16) -> Self {
        self.flag("nodes", count)
    }

    pub fn replicas(self, count: u16) -> Self {
        self.flag("replicas", count)
    }

    pub fn schedulers(self, count: u16) -> Self {
        self.flag("schedulers", count)
    }

    pub fn tls(mut self) -> Self {
        self.flags.push("--tls".to_owned());
        self
    }

    /// The cluster's `api` and `cli` then have a management token.
    pub fn acl(mut self) -> Self {
        self.flags.push("--acl".to_owned());
        self
    }

    /// Any flag of `drover dev`.
    pub fn flag(mut self, name: &str, value: impl ToString) -> Self {
        self.flags.push(format!("--{name}={}", value.to_string()));
        self
    }

    /// A flag of `drover client` for the nodes, as `[NODE:]NAME[=VALUE]`.
    pub fn client_flag(self, flag: impl ToString) -> Self {
        self.flag("client-flag", flag)
    }

    /// A setting for the services, which inherit their environment.
    pub fn env(self, name: &str, value: impl ToString) -> Self {
        Self { drover: self.drover.env(name, value), ..self }
    }

    /// Returns once there is a leader and every node is ready.
    #[track_caller]
    pub fn start(self) -> Cluster {
        let (ports, data) = (Ports::claim(), TempDir::with_prefix("drover-test-").unwrap());
        let shape = self.flag("port", ports.first()).flag("data-dir", data.path().display());
        let mut api = Api::new(&format!("127.0.0.1:{}", ports.first()));
        if shape.flags.iter().any(|flag| flag == "--tls") {
            api = api.trusting(data.path().join("tls/ca.pem"));
        }
        let mut cluster = Cluster { api, journal: Journal::default(), dev: shape.spawn(), shape, data, ports };
        cluster.until_up();
        let token = fs::read_to_string(cluster.data().join("acl-token")).ok();
        cluster.api = cluster.api.bearing(token.as_deref().map(str::trim));
        cluster
    }

    fn spawn(&self) -> Process {
        self.drover.spawn(&Vec::from_iter(std::iter::once("dev").chain(self.flags.iter().map(String::as_str))))
    }
}

/// What users do and see.
impl Cluster {
    /// The CLI, pointed at this cluster.
    pub fn cli(&self) -> Drover {
        let cli = self.shape.drover.clone().env("DROVER_ADDR", self.api.url());
        let cli = cli.env("DROVER_TOKEN", self.api.token().unwrap_or_default());
        cli.env("DROVER_CACERT", self.data().join("tls/ca.pem").display())
    }

    /// Returns as soon as the job is stored.
    #[track_caller]
    pub fn submit(&self, job: &Job) {
        self.cli().input(job).ok(&["job", "run", "-detach", "-"]);
    }

    /// `job run`, which returns once the job runs, has failed or can't be placed.
    #[track_caller]
    pub fn run(&self, job: &Job) -> Outcome {
        self.cli().input(job).run(&["job", "run", "-"])
    }

    /// A job's allocations as Nomad's API lists them, oldest first.
    #[track_caller]
    pub fn allocs(&self, job: &str) -> Vec<Value> {
        let mut allocs = self.api.list(&format!("/v1/job/{}/allocations", job.replace('/', "%2F")));
        allocs.sort_by_key(|alloc| alloc["CreateIndex"].as_u64());
        allocs
    }

    #[track_caller]
    pub fn alloc(&self, run: &Run) -> Value {
        self.api.get(&format!("/v1/allocation/{}", run.alloc))
    }

    /// The name of the node that a process was started on.
    #[track_caller]
    pub fn node_of(&self, run: &Run) -> String {
        text(&self.alloc(run)["NodeName"])
    }

    /// Waits until a job's allocations have exactly these statuses, in alphabetical order.
    #[track_caller]
    pub fn until_statuses(&self, job: &str, wanted: &[&str]) {
        let statuses = || {
            let mut statuses = Vec::from_iter(self.allocs(job).iter().map(|alloc| text(&alloc["ClientStatus"])));
            statuses.sort();
            statuses
        };
        until_equal(&format!("the allocations of {job}"), statuses, wanted);
    }

    /// The name of the replica that leads, such as `state-2`.
    #[track_caller]
    pub fn leader(&self) -> String {
        until_some("a leader", || {
            // A replica that has just come back may name the last leader it knew, but a read needs the real one.
            self.api.get("/v1/namespaces");
            let configuration = self.api.get("/v1/operator/raft/configuration");
            let leader = configuration["Servers"].as_array()?.iter().find(|server| server["Leader"] == true)?;
            Some(text(&leader["Node"]).split('.').next()?.to_owned())
        })
    }
}

/// The processes, by their names: `state-1`, `broker-1`, `scheduler-1`, `gateway-1`, `node-1`.
impl Cluster {
    /// The directory of `drover dev`. That of a replica or a node is inside it, under its name.
    pub fn data(&self) -> &Path {
        self.data.path()
    }

    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    pub fn processes(&self) -> BTreeMap<String, Pid> {
        let pid = |path: &Path| Pid::from_raw(fs::read_to_string(path).ok()?.trim().parse().unwrap());
        self.files("run", "pid").into_iter().filter_map(|(name, path)| Some((name, pid(&path)?))).collect()
    }

    #[track_caller]
    pub fn pid(&self, name: &str) -> Pid {
        self.processes()[name]
    }

    /// The port of one process.
    #[track_caller]
    pub fn api_of(&self, name: &str) -> Api {
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", self.pid(name))).unwrap();
        self.api.at(arguments.split('\0').find_map(|argument| argument.strip_prefix("--listen=")).unwrap())
    }

    /// Sends SIGKILL, and waits until `drover dev` has started the process again.
    #[track_caller]
    pub fn kill(&self, name: &str) {
        let old = self.pid(name);
        kill_process(old, Signal::KILL).unwrap();
        until(&format!("{name} to come back"), || self.pid(name) != old);
    }

    #[track_caller]
    pub fn freeze(&self, name: &str) {
        kill_process(self.pid(name), Signal::STOP).unwrap();
    }

    /// In MiB. `field` is `VmRSS` for now, or `VmHWM` for the most that it has ever been.
    pub fn memory(&self, process: &str, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid(process))).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn while_frozen<T>(&self, process: &str, work: impl FnOnce() -> T) -> T {
        self.freeze(process);
        let outcome = work();
        self.thaw(process);
        outcome
    }

    #[track_caller]
    pub fn thaw(&self, name: &str) {
        kill_process(self.pid(name), Signal::CONT).unwrap();
    }

    /// Signals `drover dev` itself, and waits until it and its children have ended.
    #[track_caller]
    pub fn end(&mut self, signal: Signal) -> Outcome {
        let children = self.processes();
        self.dev.signal(signal);
        let outcome = self.dev.finish();
        until("the children of `drover dev` to end", || children.values().all(|&pid| has_ended(pid)));
        outcome
    }

    /// After [`Cluster::end`], starts it again on the same data.
    #[track_caller]
    pub fn start_again(&mut self) {
        self.dev = self.shape.spawn();
        self.until_up();
    }

    #[track_caller]
    fn until_up(&mut self) {
        self.dev.until_said("The cluster is up");
    }

    fn files(&self, directory: &str, extension: &str) -> BTreeMap<String, PathBuf> {
        let paths = fs::read_dir(self.data().join(directory)).into_iter().flatten().flatten().map(|entry| entry.path());
        let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
        wanted.map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), path)).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- drover dev\n{}", self.dev.output());
            for (name, path) in self.files("logs", "log") {
                let log = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
                let lines = Vec::from_iter(log.lines());
                eprintln!("---- {name}\n{}", lines[lines.len().saturating_sub(LOG_LINES)..].join("\n"));
            }
        }
        self.dev.end();
    }
}

/// Whether a process has let go of its files and ports, which is when its last thread has gone.
fn has_ended(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.is_empty() || (status.contains("State:\tZ") && status.contains("Threads:\t1\n"))
}
