use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use clap::Parser;
use drover_link::{ReadOptions, StateLink};
use drover_model::{Command, Cursor, Excerpt, OperatorCommand, Query, Role};
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_proto::internal::{ReadRequest, WatchLeaderRequest};
use drover_serve::{Service, call, new_request_id};
use prometheus::Registry;
use tempfile::TempDir;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use crate::Args;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Parser)]
struct Program {
    #[command(flatten)]
    args: Args,
}

pub struct TestCluster {
    pub addresses: Vec<String>,
    pub flags: Vec<String>,
    running: Vec<Option<Running>>,
    pub directory: TempDir,
}

struct Running {
    thread: JoinHandle<anyhow::Result<()>>,
    /// The one that answers callers, then Raft's.
    runtimes: [Handle; 2],
    registry: Registry,
    shutdown: CancellationToken,
    kill: CancellationToken,
}

impl TestCluster {
    pub fn start(replicas: usize, flags: &[&str]) -> Self {
        let mut cluster = Self::new(replicas, flags);
        (0..replicas).for_each(|n| cluster.launch(n));
        cluster
    }

    /// With no replica running yet.
    pub fn new(replicas: usize, flags: &[&str]) -> Self {
        // On an address of its own, nothing else takes a replica's port while it is down.
        let [a, b, c, ..] = uuid::Uuid::new_v4().into_bytes();
        Self {
            addresses: (0..replicas).map(|n| format!("127.{}.{b}.{}:{}", a | 1, c % 254 + 1, 6000 + n)).collect(),
            flags: flags.iter().map(ToString::to_string).collect(),
            running: (0..replicas).map(|_| None).collect(),
            directory: tempfile::tempdir().unwrap(),
        }
    }

    pub fn launch(&mut self, n: usize) {
        let peers = self.addresses.iter().enumerate().map(|(n, address)| format!("--peers=state-{n}={address}"));
        let own = [
            format!("--name=state-{n}"),
            format!("--listen={}", self.addresses[n]),
            format!("--data-dir={}/{n}", self.directory.path().display()),
            "--founding-delay=0s".to_owned(),
        ];
        let args =
            Program::parse_from(["state".into()].into_iter().chain(own).chain(peers).chain(self.flags.clone())).args;
        let service = Service::bind(&args.common, 0).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let raft = crate::raft_runtime().unwrap();
        let kill = CancellationToken::new();
        self.running[n] = Some(Running {
            runtimes: [runtime.handle().clone(), raft.handle().clone()],
            registry: service.registry.clone(),
            shutdown: service.shutdown.clone(),
            kill: kill.clone(),
            thread: std::thread::spawn(move || {
                let serving = crate::replica::serve(&args, service, raft.handle());
                runtime.block_on(kill.run_until_cancelled(serving)).unwrap_or(Ok(()))
            }),
        });
    }

    /// With no goodbye to anyone.
    pub fn kill(&mut self, n: usize) {
        self.running[n].as_ref().unwrap().kill.cancel();
        self.outcome(n).unwrap();
    }

    pub fn wipe(&self, n: usize) {
        std::fs::remove_dir_all(self.directory.path().join(n.to_string())).unwrap();
    }

    /// Waits until the cluster can spare any one replica.
    pub async fn all_may_vote(&self) {
        for n in 0..self.addresses.len() {
            eventually(async || self.read_at(n, true).await.ok()).await;
            let marker = self.directory.path().join(format!("{n}/catching-up"));
            eventually(async || (!marker.exists()).then_some(())).await;
        }
    }

    /// As on SIGTERM.
    pub fn stop(&mut self, n: usize) {
        self.running[n].as_ref().unwrap().shutdown.cancel();
        self.outcome(n).unwrap();
    }

    /// Waits for the replica to end.
    pub fn outcome(&mut self, n: usize) -> anyhow::Result<()> {
        self.running[n].take().unwrap().thread.join().unwrap()
    }

    /// As on SIGSTOP, until the result is dropped.
    pub fn freeze(&self, n: usize) -> [mpsc::Sender<()>; 2] {
        self.running[n].as_ref().unwrap().runtimes.each_ref().map(occupy)
    }

    /// As if callers had given the replica no end of work, until the result is dropped.
    pub fn swamp(&self, n: usize) -> mpsc::Sender<()> {
        occupy(&self.running[n].as_ref().unwrap().runtimes[0])
    }

    pub fn link(&self, role: Role) -> StateLink {
        StateLink::new(self.addresses.clone(), role).with_patience(PATIENCE)
    }

    /// For calls to one replica, with no resending.
    pub fn client(&self, n: usize) -> StateServiceClient<Channel> {
        StateServiceClient::new(drover_serve::dial(&self.addresses[n], Role::State).unwrap())
    }

    pub fn metric(&self, n: usize, name: &str) -> f64 {
        let families = self.running[n].as_ref().unwrap().registry.gather();
        let metric = &families.iter().find(|family| family.name() == name).unwrap().get_metric()[0];
        metric.get_gauge().get_value() + metric.get_counter().get_value()
    }

    /// Waits for one of the replicas that run to say that it leads.
    pub async fn leader(&self) -> usize {
        let leads = async |n| {
            let mut words =
                self.client(n).watch_leader(call(Role::Gateway, WatchLeaderRequest {})).await.ok()?.into_inner();
            words.message().await.ok()??.members[n].leader.then_some(n)
        };
        eventually(async || {
            let asked = (0..self.addresses.len()).map(leads);
            futures_util::future::join_all(asked).await.into_iter().flatten().next()
        })
        .await
    }

    /// What one replica says the namespaces are.
    pub async fn read_at(&self, n: usize, stale: bool) -> Result<Excerpt, tonic::Status> {
        let request = ReadRequest { query: drover_model::codec::encode(&namespaces()), stale, ..Default::default() };
        let piece = self.client(n).read(call(Role::Gateway, request)).await?.into_inner().message().await?;
        drover_serve::wire::decode(&piece.unwrap().piece)
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        for running in self.running.drain(..).flatten() {
            running.kill.cancel();
            drop(running.thread.join());
        }
    }
}

fn occupy(runtime: &Handle) -> mpsc::Sender<()> {
    let ((occupied, is_occupied), (release, released)) = (mpsc::channel(), mpsc::channel());
    runtime.spawn(async move { (occupied.send(()), released.recv()) });
    is_occupied.recv().unwrap();
    release
}

/// A call to the first of three replicas, as from another.
pub fn from_peer<T>(message: T) -> tonic::Request<T> {
    let mut request = call(Role::State, message);
    let addressee = "state-0 of state-0,state-1,state-2 in region global";
    request.metadata_mut().insert("drover-addressee", addressee.parse().unwrap());
    request
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it took too long")
}

pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}

pub fn namespaces() -> Query {
    Query::Namespaces { prefix: "n".into() }
}

pub fn put_namespace(n: usize) -> Command {
    OperatorCommand::PutNamespace { name: format!("n{n}").into(), description: String::new(), meta: BTreeMap::new() }
        .into()
}

pub fn register_job(id: &str, payload_bytes: usize) -> Command {
    let task = serde_json::json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}});
    let job = serde_json::json!({"Job": {
        "ID": id,
        "Datacenters": ["dc1"],
        "Meta": {"padding": "x".repeat(payload_bytes)},
        "TaskGroups": [{"Name": "g", "Tasks": [task]}],
    }});
    let defaults = drover_jobspec::Defaults { namespace: "default".into(), region: "global".into() };
    let job = drover_jobspec::Document::from_json(job).decode(&defaults).unwrap();
    OperatorCommand::RegisterJob { job: Arc::new(job), expect: None, terms: Default::default() }.into()
}

/// Has a command applied, and returns where it stands.
pub async fn write(link: &StateLink, command: Command) -> Cursor {
    let reply = link.propose(new_request_id(), command).await.unwrap();
    reply.result.unwrap();
    reply.cursor
}

pub async fn count_namespaces(link: &StateLink) -> usize {
    link.read(namespaces(), ReadOptions::default()).await.unwrap().namespaces.len()
}
