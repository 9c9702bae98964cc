//! The processes of a cluster, each on its own host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::network::{Host, Network};
use super::{Settings, leftovers, patiently};
use crate::harness::docker::Image;
use crate::harness::{Drover, Postgres, Redis, Relay};

pub const NODES: u8 = 4;
/// In MiB.
pub const NODE_MEMORY: u32 = 2048;
pub const GATEWAYS: [Host; 2] = [Host::Gateway(1), Host::Gateway(2)];
const BROKERS: [Host; 2] = [Host::Broker(1), Host::Broker(2)];

/// Short, so that a fault of a few seconds is enough to lose a node or a lease, and to need a snapshot to catch up.
const REPLICA_FLAGS: [&str; 6] = [
    "--election-timeout=1s",
    "--heartbeat-interval=1s",
    "--heartbeat-ttl=6s",
    "--mass-silence-pace=2s",
    "--snapshot-after=2000",
    // Nothing is collected, so that the whole run can be judged at its end.
    "--retention-age=1000h",
];

pub fn hosts(replicas: u8) -> impl Iterator<Item = Host> {
    let others = [Host::Scheduler(1), Host::Scheduler(2), Host::History, Host::Redis, Host::Postgres];
    (1..=replicas).map(Host::Replica).chain((1..=NODES).map(Host::Node)).chain(GATEWAYS).chain(BROKERS).chain(others)
}

pub struct Site<'a> {
    pub network: &'a Network,
    pub directory: &'a Path,
    pub drover: &'a Drover,
    pub image: &'a Image,
    pub redis: Redis,
    pub postgres: Postgres,
    pub docker: Relay,
    /// Replicas that are no longer founders.
    pub joiners: BTreeSet<Host>,
    running: BTreeMap<Host, Child>,
}

impl<'a> Site<'a> {
    /// Only the stores are running. `None` if one is not installed.
    pub fn new(settings: &'a Settings, network: &'a Network, image: &'a Image) -> Option<Self> {
        let Settings { drover, directory, .. } = settings;
        let redis = network.of(Host::Redis).enter(|| Redis::at(Host::Redis.ip()))?;
        let postgres = network.of(Host::Postgres).enter(|| Postgres::at(Host::Postgres.ip()))?;
        let docker = Relay::at(&directory.join("docker.sock"));
        fs::create_dir(directory.join("logs")).unwrap();
        drover.ok(&["keyring", "add", directory.join("keyring").to_str().unwrap()]);
        let (joiners, running) = Default::default();
        Some(Self { network, directory, drover, image, redis, postgres, docker, joiners, running })
    }

    /// The hosts that run Drover.
    pub fn services(&self) -> Vec<Host> {
        self.network.hosts().filter(|host| !matches!(host, Host::Redis | Host::Postgres)).collect()
    }

    pub fn replicas(&self) -> Vec<Host> {
        self.network.hosts().filter(|host| matches!(host, Host::Replica(_))).collect()
    }

    pub fn data(&self, host: Host) -> PathBuf {
        self.directory.join(host.to_string())
    }

    fn log(&self, host: Host) -> PathBuf {
        self.directory.join(format!("logs/{host}.log"))
    }

    fn arguments(&self, host: Host) -> Vec<String> {
        let list = |hosts: &[Host], show: fn(&Host) -> String| Vec::from_iter(hosts.iter().map(show)).join(",");
        let addresses = |hosts: &[Host]| list(hosts, |host| host.address().to_string());
        let (top, data) = (self.directory.display(), format!("--data-dir={}", self.data(host).display()));
        let (name, state) = (format!("--name={host}"), format!("--state={}", addresses(&self.replicas())));
        let mut words = match host {
            Host::Replica(_) => {
                let peers = list(&self.replicas(), |host| format!("{host}={}", host.address()));
                let origin = if self.joiners.contains(&host) { "--join".into() } else { format!("--peers={peers}") };
                let own = ["state".into(), name, data, origin, format!("--keyring={top}/keyring")];
                own.into_iter().chain(REPLICA_FLAGS.map(String::from)).collect()
            }
            Host::Gateway(_) => vec!["gateway".into(), state, format!("--history={}", Host::History.address())],
            Host::Broker(_) => {
                vec!["broker".into(), state, format!("--redis={}", self.redis.url()), "--lease-time=3s".into()]
            }
            Host::Scheduler(_) => vec!["scheduler".into(), state, format!("--broker={}", addresses(&BROKERS))],
            Host::History => vec!["history-service".into(), state, format!("--database={}", self.postgres.url())],
            Host::Node(_) => {
                let own = [format!("--memory={NODE_MEMORY}"), format!("--host-volume=record={top}/record")];
                // So few ports that each is given out again soon.
                let plain = ["--raw-exec", "--cpu=4000", "--keep-finished=20", "--dynamic-ports=20000-20031"];
                let first = ["client".into(), state, name, data, format!("--docker-socket={top}/docker.sock")];
                first.into_iter().chain(own).chain(plain.map(String::from)).collect()
            }
            Host::Redis | Host::Postgres => unreachable!("{host} runs no Drover"),
        };
        words.extend([format!("--listen={}", host.address()), "--allow-insecure".into()]);
        words
    }

    /// It does nothing if the service runs.
    pub fn start(&mut self, host: Host) {
        if self.running.contains_key(&host) {
            return;
        }
        let log = File::options().create(true).append(true).open(self.log(host)).unwrap();
        let mut command = self.drover.command(&[]);
        command.args(self.arguments(host)).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.running.insert(host, self.network.of(host).enter(|| command.spawn()).unwrap());
    }

    /// Says whether the service was running.
    pub fn signal(&self, host: Host, signal: Signal) -> bool {
        self.running.get(&host).is_some_and(|child| kill_process(Pid::from_child(child), signal).is_ok())
    }

    /// Sends SIGKILL to all before it waits for any. Says whether any was running.
    pub fn kill(&mut self, hosts: &[Host]) -> bool {
        let killed = hosts.iter().filter(|&&host| self.signal(host, Signal::KILL)).count();
        for mut child in hosts.iter().filter_map(|host| self.running.remove(host)) {
            child.wait().unwrap();
        }
        killed > 0
    }

    /// Starts again the services that have ended by themselves, and says how each did.
    pub fn revive_crashed(&mut self) -> Vec<String> {
        let ended = self.running.iter_mut().filter_map(|(&host, child)| Some((host, child.try_wait().unwrap()?)));
        let mut crashes = Vec::new();
        for (host, status) in Vec::from_iter(ended) {
            let log = fs::read_to_string(self.log(host)).unwrap_or_default();
            crashes.push(format!("{host} ended by itself ({status}): {}", log.lines().last().unwrap_or_default()));
            self.running.remove(&host);
            self.start(host);
        }
        crashes
    }

    /// Asks every service to stop, which each must do cleanly.
    pub fn stop(&mut self) -> Result<()> {
        self.services().into_iter().for_each(|host| _ = self.signal(host, Signal::TERM));
        for (host, child) in &mut self.running {
            let status = patiently(|| child.try_wait()?.with_context(|| format!("{host} does not stop")))?;
            ensure!(status.success(), "{host} was asked to stop, and ended with {status}");
        }
        self.running.clear();
        Ok(())
    }

    /// A panic need not end a process: it may have been in a supervisor, or in one task of a debug build.
    pub fn panics(&self) -> Vec<String> {
        let of = |host| {
            let log = String::from_utf8_lossy(&fs::read(self.log(host)).unwrap_or_default()).into_owned();
            let lines = log.lines().filter(|line| line.contains("panicked at"));
            Vec::from_iter(lines.map(|line| format!("{host}: {line}")))
        };
        self.services().into_iter().flat_map(of).collect()
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let services = self.services();
        // A child that has been waited for has given up its ID.
        self.running.retain(|_, child| child.try_wait().is_ok_and(|status| status.is_none()));
        self.kill(&services);
        self.docker.mend();
        for node in (1..=NODES).map(Host::Node) {
            let mut halt = self.drover.command(&[]);
            halt.args(self.arguments(node)).arg("--halt");
            let _ = self.network.of(node).enter(|| halt.output());
        }
        leftovers::remove(self);
    }
}
