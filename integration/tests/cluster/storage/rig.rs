//! Services that a test starts one by one, on directories of its own choosing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use drover_integration::harness::{Api, Drover, Port, Process, needs, until, until_some};
use drover_link::{LinkError, ReadOptions, StateLink};
use drover_model::{Excerpt, OperatorCommand, Query, Role};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::drover;

const SERVICES: [&str; 6] = ["state", "broker", "scheduler", "gateway", "history-service", "client"];

/// An address for one of each service.
pub struct Rig {
    /// The gateway.
    pub api: Api,
    ports: [Port; SERVICES.len()],
}

impl Rig {
    pub fn new() -> Self {
        let ports = SERVICES.map(|_| Port::claim());
        Self { api: Api::new(&format!("127.0.0.1:{}", ports[3].number)), ports }
    }

    pub fn address(&self, service: &str) -> String {
        format!("127.0.0.1:{}", self.ports[SERVICES.iter().position(|it| *it == service).unwrap()].number)
    }

    pub fn cli(&self) -> Drover {
        drover().env("DROVER_ADDR", self.api.url()).env("DROVER_TOKEN", self.api.token().unwrap_or_default())
    }

    /// Runs a service under `wrapper` until it listens. If it ends instead, the error is all that it said.
    pub fn try_start(&self, wrapper: &[String], service: &str, flags: &[&str]) -> Result<Process, String> {
        let binary = drover().command(&[]).get_program().to_str().unwrap().to_owned();
        let words = Vec::from_iter(wrapper.iter().map(String::as_str).chain([binary.as_str(), service]));
        let mut process = Drover::new(words[0])
            .env("DROVER_LISTEN", self.address(service))
            .env("DROVER_STATE", self.address("state"))
            .env("DROVER_BROKER", self.address("broker"))
            .env("DROVER_HISTORY", self.address("history-service"))
            .env("DROVER_FOUNDING_DELAY", "0s")
            .env("DROVER_HEARTBEAT_TTL", "1h")
            .env("DROVER_COLLECT_BELOW_DISK", 0)
            .env("DROVER_MIN_FREE_DISK", 0)
            .env("DROVER_RAW_EXEC", true)
            .env("DROVER_NO_EXEC", true)
            .env("DROVER_NO_DOCKER", true)
            .spawn(&[&words[1..], flags].concat());
        until(&format!("{service} to start"), || process.output().contains("listening on") || !process.is_running());
        if process.is_running() { Ok(process) } else { Err(refusal(&mut process)) }
    }

    #[track_caller]
    pub fn start(&self, service: &str, flags: &[&str]) -> Process {
        self.try_start(&[], service, flags).unwrap_or_else(|said| panic!("{service} did not start:\n{said}"))
    }

    /// It has seen no earlier process, so it has no wait to sit out.
    pub fn link(&self) -> StateLink {
        StateLink::new([self.address("state")], Role::Gateway).with_patience(Duration::from_millis(500))
    }

    /// Calls the replica until it answers or ends.
    pub fn ask<T>(&self, replica: &mut Process, call: impl AsyncFn() -> Result<T, LinkError>) -> Result<T, String> {
        until_some("the replica to answer or end", || match self.api.block_on(call()) {
            Ok(answer) => Some(Ok(answer)),
            Err(_) => (!replica.is_running()).then(|| Err(refusal(replica))),
        })
    }

    pub fn read(&self, replica: &mut Process, query: &Query) -> Result<Excerpt, String> {
        let link = self.link();
        self.ask(replica, async || link.read(query.clone(), ReadOptions::default()).await)
    }

    /// Makes the namespace `nN`, with a description that does not compress.
    pub fn write(&self, replica: &mut Process, n: usize) -> Result<(), String> {
        let description = String::from_iter((0..7).map(|_| uuid::Uuid::new_v4().to_string()));
        let command =
            OperatorCommand::PutNamespace { name: format!("n{n}").into(), description, meta: BTreeMap::new() };
        let (link, request) = (self.link(), drover_serve::new_request_id());
        let reply = self.ask(replica, async || link.propose(request, command.clone().into()).await)?;
        reply.result.map(drop).map_err(|refusal| refusal.to_string())
    }

    /// How many of those there are, which must be all from the first on.
    pub fn written(&self, replica: &mut Process) -> Result<usize, String> {
        let namespaces = self.read(replica, &Query::Namespaces { prefix: "n".into() })?.namespaces;
        let has = |n| namespaces.iter().any(|namespace| namespace.name == format!("n{n}"));
        (0..namespaces.len()).all(has).then_some(namespaces.len()).ok_or_else(|| format!("a gap in {namespaces:?}"))
    }
}

/// What a process said before it gave up, which it must do without a panic.
pub fn refusal(process: &mut Process) -> String {
    process.finish().exited(1).stderr
}

pub fn kill(process: &mut Process) {
    process.signal(Signal::KILL);
    process.finish();
}

pub fn data_dir(path: &Path) -> String {
    format!("--data-dir={}", path.display())
}

/// A client's data directory, whose tasks are ended with this value. The client must have gone by then.
pub struct Tasks(pub PathBuf);

impl Drop for Tasks {
    fn drop(&mut self) {
        drover().run(&["client", "--halt", &data_dir(&self.0)]);
    }
}

/// A small file system of its own.
pub struct SmallDisk(TempDir);

impl SmallDisk {
    /// `None`, after a loud notice, without root.
    pub fn mount() -> Option<Self> {
        let disk = needs::root().then(|| TempDir::with_prefix("drover-full-").unwrap())?;
        let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", "size=2m", "tmpfs"]).arg(disk.path()).status();
        assert!(mounted.unwrap().success());
        Some(Self(disk))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn leave_free(&self, pages: u64) {
        let space = rustix::fs::statvfs(self.path()).unwrap();
        let ballast = File::create(self.path().join("ballast")).unwrap();
        let bytes = (space.f_bavail - pages) * space.f_bsize;
        rustix::fs::fallocate(ballast, rustix::fs::FallocateFlags::empty(), 0, bytes).unwrap();
    }

    pub fn make_room(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.path(), rustix::mount::UnmountFlags::DETACH);
    }
}
