//! One replica: its start, its changes of role, and its end.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use drover_ledger::LivenessSettings;
use drover_model::{Epoch, Retention};
use drover_proto::internal::{raft_service_server, state_service_server};
use drover_serve::{DataDir, Service};
use futures_util::FutureExt;
use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use prometheus::Registry;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::cluster::{Cluster, Roster};
use crate::keyring::Keyring;
use crate::leader::{self, Leadership, not_leader};
use crate::machine::{ChangeLog, Keeper, Machine};
use crate::metrics::{self, Metrics};
use crate::raft::{self, Franchise, LogStore, Network, Raft, Snapshots, StateMachine};
use crate::{Args, api, blocking, founding, upkeep};

pub struct Replica {
    pub cluster: Cluster,
    pub raft: Raft,
    pub log: LogStore,
    pub network: Network,
    pub keeper: Keeper,
    pub keyring: Arc<Keyring>,
    pub changes: Arc<ChangeLog>,
    pub view: watch::Sender<View>,
    /// Cancelled when streams and long polls must end.
    pub stopped: CancellationToken,
    pub election_timeout: Duration,
    pub node_certificate_lifetime: Duration,
    pub liveness: LivenessSettings,
    pub retention: Retention,
    pub metrics: Metrics,
    pub snapshots: Arc<Snapshots>,
    /// Held for a change of the replicas, or a restore.
    pub upkeep: Mutex<()>,
    pub franchise: Arc<Franchise>,
    snapshot_wanted: Arc<Notify>,
    /// Whether it has applied again all that it may have shown before it was restarted.
    recovered: AtomicBool,
    health: HealthReporter,
}

/// Who leads, as far as this replica knows. It names itself only once it is ready to serve.
#[derive(Clone, Default)]
pub struct View {
    pub term: u64,
    pub leader: Option<u64>,
    pub leadership: Option<Arc<Leadership>>,
}

pub async fn serve(args: &Args, mut service: Service, raft_runtime: &Handle) -> Result<()> {
    args.check()?;
    let cluster = Cluster::new(args, service.address)?;
    let max_requests = args.common.max_requests.get() as usize;
    let directory = DataDir::lock(&args.data_dir)?;
    cluster.claim(directory.path())?;
    founding::check_undisputed(directory.path())?;
    let (args, path) = (args.clone(), directory.path().to_owned());
    let opening = Replica::open(args, cluster, path, service.registry.clone(), service.health.clone());
    let replica = Arc::new(raft_runtime.spawn(opening).await??);

    let Replica { raft, log, franchise, snapshots, cluster, stopped, .. } = &*replica;
    let identity = cluster.identity(&cluster.own);
    let peers =
        raft::raft_service(raft.clone(), log.clone(), franchise.clone(), snapshots.clone(), identity, stopped.clone());
    // Otherwise a flood of callers could crowd out the leader's heartbeats.
    service.exempt = Routes::new(InterceptedService::new(peers, api::from_replica));
    service.unmetered = &["/drover.internal.v1.StateService/Restore"];
    service.listed = vec![state_service_server::SERVICE_NAME, raft_service_server::SERVICE_NAME];
    let router = Routes::new(api::service(replica.clone(), max_requests)).into_axum_router();
    let keeper = replica.keeper.clone();
    service.on_scrape(move |registry| crate::census::show(keeper.clone(), registry));
    let shutdown = service.shutdown.clone();
    let life = async {
        let _stop = stopped.drop_guard_ref();
        let result = tokio::select! {
            error = replica.follow_roles() => Err(error),
            () = franchise.disputed.cancelled() => Err(founding::give_up(directory.path())),
            never = replica.chores() => match never {},
            () = shutdown.cancelled().then(|()| replica.hand_over()) => Ok(()),
        };
        replica.step_down(View::default()).await;
        raft.shutdown().await?;
        result
    };
    let (lived, served) = tokio::join!(life, service.serve_until(router, stopped.cancelled()));
    lived.and(served)
}

impl Replica {
    /// The tasks of Raft, its log and its connections stay on the runtime that runs this.
    async fn open(
        args: Args,
        cluster: Cluster,
        directory: PathBuf,
        registry: Registry,
        health: HealthReporter,
    ) -> Result<Self> {
        let metrics = Metrics::new(&registry);
        let keyring = Arc::new(args.keyring.as_deref().map(Keyring::read).transpose()?.unwrap_or_default());
        let log = LogStore::open(&directory, metrics.fsync_seconds.clone())?;
        let path = directory.clone();
        let (snapshots, restored) = blocking(move || Snapshots::open(&path)).await?;
        let (applied, ledger) = restored.unwrap_or_default();
        log.follow_on_from(applied.last_log_id, &snapshots.path()).await?;

        let machine = Machine::new(ledger, args.change_buffer, args.snapshot_after, metrics.clone());
        let (changes, snapshot_wanted) = (machine.changes.clone(), machine.snapshot_wanted.clone());
        let network = Network::new(&cluster, snapshot_wanted.clone());
        let (keeper, snapshots) = (Keeper::start(machine)?, Arc::new(snapshots));
        let franchise = Franchise::open(&directory, &cluster, log.clone(), network.clone(), &args)?;
        let state =
            StateMachine { keeper: keeper.clone(), snapshots: snapshots.clone(), applied, metrics: metrics.clone() };
        let raft = Raft::new(cluster.own_id, raft::config(&args)?, network.clone(), log.clone(), state).await;
        let raft = raft.map_err(|error| anyhow!("can't start from {}: {error}", directory.display()))?;
        metrics::register_raft(&registry, &raft, log.clone());
        Ok(Self {
            cluster,
            raft,
            log,
            network,
            keeper,
            keyring,
            changes,
            view: watch::Sender::default(),
            stopped: CancellationToken::new(),
            election_timeout: args.election_timeout,
            node_certificate_lifetime: *args.node_certificate_lifetime,
            liveness: args.liveness(),
            retention: args.retention(),
            metrics,
            franchise: Arc::new(franchise),
            snapshots,
            upkeep: Mutex::new(()),
            snapshot_wanted,
            recovered: AtomicBool::new(false),
            health,
        })
    }

    pub fn leadership(&self) -> Result<Arc<Leadership>, Status> {
        self.view.borrow().leadership.clone().ok_or_else(not_leader)
    }

    /// As the end of the log has them, committed or not.
    pub fn roster(&self) -> Roster {
        let stored = self.raft.server_metrics().borrow_watched().membership_config.clone();
        self.cluster.roster(stored.membership())
    }

    /// Whether the ledger may be shown as it is, however stale.
    pub fn check_recovered(&self) -> Result<(), Status> {
        let recovered = self.recovered.load(Ordering::Relaxed) && self.changes.tip().borrow().epoch != Epoch::MIN;
        if recovered { Ok(()) } else { self.leadership().map(drop) }
    }

    /// Returns once a read would be linearizable, or with `stale`, may be made at all.
    pub async fn ready_to_read(&self, stale: bool) -> Result<(), Status> {
        if stale { self.check_recovered() } else { self.leadership()?.quorum.confirm().await }
    }

    pub async fn publish(&self, view: View) {
        if let Some(leader) = view.leader.and_then(|id| self.roster().peers.remove(&id)) {
            tracing::info!("{} leads in term {}", leader.name, view.term);
        }
        let status = if view.leader.is_some() { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.view.send_replace(view);
        self.health.set_service_status("", status).await;
    }

    async fn step_down(&self, view: View) {
        self.publish(view).await;
        self.keeper.with(|machine| machine.fleet = None).await;
    }

    /// Returns only if Raft halts, with the reason.
    async fn follow_roles(&self) -> anyhow::Error {
        let mut roles = self.raft.server_metrics();
        let role = |roles: &openraft::metrics::RaftServerMetrics<_>| {
            let vote: raft::Vote = roles.vote;
            (vote.leader_id.term, roles.current_leader)
        };
        loop {
            let (term, leader) = role(&roles.borrow_watched());
            let leads = leader == Some(self.cluster.own_id);
            self.step_down(View { term, leader: leader.filter(|_| !leads), leadership: None }).await;
            let changed = tokio::select! {
                changed = roles.wait_until(|roles| role(roles) != (term, leader)) => changed,
                never = leader::lead(self, term), if leads => match never {},
            };
            if changed.is_err() {
                let reason = self.raft.metrics().borrow_watched().running_state.clone().err();
                return anyhow!("this replica has halted: {}", reason.map_or(String::new(), |why| why.to_string()));
            }
        }
    }

    /// A halted Raft fails these, and [`Self::follow_roles`] reports it.
    async fn chores(&self) -> Infallible {
        let snapshots = async {
            loop {
                self.snapshot_wanted.notified().await;
                let _ = self.raft.trigger().snapshot().await;
            }
        };
        tokio::join!(snapshots, self.join(), self.recover(), self.announce_members()).0
    }

    /// Those who watch for the leader are told of the replicas too, which is how they learn of new ones.
    async fn announce_members(&self) {
        let mut roles = self.raft.server_metrics();
        loop {
            let known = *roles.borrow_watched().membership_config.log_id();
            self.view.send_modify(|_| {});
            if roles.wait_until(|roles| *roles.membership_config.log_id() != known).await.is_err() {
                return;
            }
        }
    }

    async fn recover(&self) {
        let mut progress = self.raft.metrics();
        let logged = self.log.last_index();
        // The end of the log may be replaced by a shorter one.
        let caught_up = progress.wait_until(|raft| raft.last_applied.index() >= logged.min(raft.last_log_index));
        self.recovered.store(caught_up.await.is_ok(), Ordering::Relaxed);
    }

    /// Spares the cluster an election timeout.
    async fn hand_over(&self) {
        if self.leadership().is_ok() {
            let _ = timeout(self.election_timeout * 2, upkeep::hand_over(self, None, self.election_timeout)).await;
        }
    }
}
