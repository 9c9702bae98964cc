//! The client's one loop: gather news, let the lifecycle decide, store the decisions, and carry them out.

mod attempts;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use drover_link::{Backoff, StateLink};
use drover_model::{AllocId, NodeInfo, Role};
use drover_serve::{DataDir, now};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use prometheus::Registry;
use tokio::sync::{mpsc, watch};

use crate::dir::Dir;
use crate::disk::Disks;
use crate::driver::Drivers;
use crate::facts::Facts;
use crate::janitor::{self, Chore};
use crate::journal::{Header, Journal};
use crate::lifecycle::{Effect, Entry, Event, Node, Start};
use crate::machine::Gauge;
use crate::meta::Meta;
use crate::metrics::Metrics;
use crate::network::{self, Networks};
use crate::resident::{Host, Residents};
use crate::supervisor::Supervisors;
use crate::tunnel::Tunnels;
use crate::uplink::{Heard, Uplink, sleep_until};
use crate::workshop::Workshop;
use crate::{Args, certificate, disk_space, environment, fingerprint};
use attempts::Attempts;
pub use attempts::stop_order;

pub const ALLOCS_DIR: &str = "alloc";
/// The most news that shares one write to the journal.
const MAX_BATCH: usize = 1024;

pub struct Engine {
    _data_dir: DataDir,
    node: Node,
    journal: Journal,
    uplink: Uplink,
    /// Nothing is sent until the cluster is known to be of the right region.
    region_check: Option<BoxFuture<'static, Result<()>>>,
    events: mpsc::Receiver<Event>,
    facts: watch::Receiver<Arc<NodeInfo>>,
    residents: Residents,
    workshop: Arc<Workshop>,
    attempts: Attempts,
    tunnels: Tunnels,
    chores: mpsc::Sender<Chore>,
    /// What was decided at the start, and is already stored.
    first_effects: Vec<Effect>,
    metrics: Arc<Metrics>,
}

impl Engine {
    /// Picks up from whatever the data directory holds. It blocks.
    pub fn open(args: &Args, registry: &Registry) -> Result<Self> {
        let data_dir = DataDir::lock(&args.data_dir)?;
        let root = data_dir.path();
        ensure!(root.to_str().is_some(), "the data directory's path must be UTF-8, since tasks are told it");
        let unusable = || format!("can't use the data directory {}", root.display());
        let supervisors = Supervisors::open(root).with_context(unusable)?;
        supervisors.warm_up().context("can't start the launcher of supervisors")?;

        let boot = fingerprint::boot_id().context("can't identify this boot of the machine")?;
        let fresh = || anyhow::Ok((Header { node: certificate::new_node(root)?, boot: boot.clone() }, Vec::new()));
        let (header, entries) = Journal::read(root)?.map_or_else(fresh, Ok)?;
        let facts = Facts::new(fingerprint::node_info(args, header.node, root)?);
        let meta = Meta::open(root, &facts)?;
        let (rebooted, keep_finished) = (header.boot != boot, args.keep_finished.into());
        let mut node = Node::resume(entries, Start { now: now(), seed: fastrand::u64(..), rebooted, keep_finished });
        let mut first_effects = node.ready(now()).effects;
        // It makes the directory of allocations, which the journal's sync of the data directory must cover.
        first_effects.extend(strays(root, &node).with_context(unusable)?.into_iter().map(Effect::Discard));
        let journal = Journal::create(root, Header { boot, ..header }, &node.compact())?;

        supervisors.release_all_but(node.attempts().map(|(attempt, _)| attempt)).with_context(unusable)?;
        let info = facts.now();
        tracing::info!("node {} is {}, with {} allocations to pick up", info.name, info.id, node.live_allocations());

        let (allocs, metrics) = (root.join(ALLOCS_DIR), Arc::new(Metrics::new(registry)));
        let link = StateLink::new(&args.replicas.state, Role::Node(info.id));
        let (sender, events) = mpsc::channel(MAX_BATCH);
        let host = Arc::new(Host {
            networks: Arc::new(Networks::new(&args.network, root, &facts)),
            drivers: Drivers::new(args, &facts)?,
            facts,
            region: args.region.clone(),
            allocs: allocs.clone(),
            supervisors: supervisors.clone(),
            inherited: environment::inheritable(environment::own()),
            events: sender,
        });
        crate::cgroup::sweep();
        tokio::spawn(disk_space::watch(args.disk_space, host.clone()));
        network::sweep(&host, |id| node.view(id).is_some());
        let residents = Residents::new(host.clone());
        let disks = Arc::new(Disks::new(residents.clone(), link.clone()));
        let workshop = Arc::new(Workshop::new(args, &host, &link, disks.clone())?);
        workshop.sweep(|id| node.view(id).is_some())?;
        let mut facts = host.facts.watch();
        let info = facts.borrow_and_update().clone();
        Ok(Self {
            node,
            journal,
            tunnels: Tunnels::new(residents.clone(), disks, meta),
            uplink: Uplink::new(&link, info),
            region_check: Some(check_region(link, args.region.clone()).boxed()),
            chores: janitor::start(supervisors, allocs)?,
            attempts: Attempts::new(host.clone(), workshop.clone(), metrics.clone()),
            residents,
            workshop,
            events,
            facts,
            first_effects,
            metrics,
            _data_dir: data_dir,
        })
    }

    pub fn residents(&self) -> Residents {
        self.residents.clone()
    }

    /// It may be dropped at any moment, which is no worse than a crash. Tasks run on either way.
    pub async fn run(mut self) -> Result<Infallible> {
        let mut effects = std::mem::take(&mut self.first_effects);
        self.publish(self.node.allocations());
        self.workshop.open();
        loop {
            for effect in effects {
                self.perform(effect).await;
            }
            self.tunnels.open();
            self.metrics.allocations.set(self.node.live_allocations() as i64);

            self.take_in().await?;
            for _ in 1..MAX_BATCH {
                let Some(taken) = self.take_news().now_or_never() else { break };
                taken?;
            }
            let ready = self.node.ready(now());
            let changed: Vec<_> = ready.entries.iter().filter_map(Entry::allocation).collect();
            self = self.store(ready.entries).await?;
            self.publish(changed);
            effects = ready.effects;
        }
    }

    fn publish(&self, changed: impl IntoIterator<Item = AllocId>) {
        for id in changed {
            if let Some(resident) = self.residents.update(id, self.node.view(id)) {
                self.workshop.accompany(&resident);
            }
        }
    }

    async fn take_in(&mut self) -> Result<()> {
        let wake = self.node.next_wake();
        tokio::select! {
            biased;
            taken = self.take_news() => taken,
            () = sleep_until(wake) => Ok(()),
        }
    }

    async fn take_news(&mut self) -> Result<()> {
        let heard = async {
            if let Some(check) = &mut self.region_check {
                check.await?;
                self.region_check = None;
            }
            anyhow::Ok(self.uplink.next().await)
        };
        tokio::select! {
            Some(mut event) = self.events.recv() => {
                crate::conceal::event(&mut event, &self.residents);
                self.node.handle(event, now());
            }
            Ok(()) = self.facts.changed() => {
                self.uplink.describe(self.facts.borrow_and_update().clone());
                self.node.handle(Event::Redescribed, now());
            }
            heard = heard => match heard? {
                Heard::Event(event) => self.node.handle(event, now()),
                Heard::Summons(summons) => self.tunnels.hear(summons),
                Heard::Unfit(why) => bail!("the cluster refuses this node: {why}"),
            },
        }
        Ok(())
    }

    /// A client that can't store its decisions must not act on them, so an error ends it.
    async fn store(mut self, entries: Vec<Entry>) -> Result<Self> {
        if entries.is_empty() {
            return Ok(self);
        }
        let _timer = self.metrics.journal_seconds.start_timer();
        // The lock on the data directory goes along, and so is held until the write is over.
        let stored = tokio::task::spawn_blocking(move || {
            if self.journal.wants_compaction() {
                self.journal.replace(&self.node.compact()).map(|()| self)
            } else {
                self.journal.append(&entries).map(|()| self)
            }
        });
        stored.await?
    }

    async fn perform(&mut self, effect: Effect) {
        let chore = match effect {
            Effect::Run(launch) => {
                let resident = self.residents.get(launch.attempt.alloc).expect("an allocation with an attempt is live");
                return self.attempts.run(resident, launch);
            }
            Effect::Signal(attempt, signal) => return self.attempts.signal(attempt, signal),
            Effect::Dismantle(id) => {
                tokio::spawn(dismantle(self.workshop.clone(), self.residents.host.events.clone(), id));
                return;
            }
            Effect::Adopt(attempt) => return self.attempts.adopt(attempt),
            Effect::Stop(attempt, kill) => return self.attempts.stop(attempt, &kill),
            Effect::Register(message) => return self.uplink.register(message),
            Effect::Report(message) => return self.uplink.report(message),
            Effect::Attend => {
                tracing::info!("registered with the cluster");
                self.uplink.stay_alive(Some(Gauge::default()));
                return self.uplink.attend();
            }
            Effect::Release(attempt) => {
                self.attempts.forget(attempt);
                Chore::Release(attempt)
            }
            Effect::Discard(id) => Chore::Discard(id),
        };
        // The janitor lasts as long as this sender.
        let _ = self.chores.send(chore).await;
    }
}

async fn dismantle(workshop: Arc<Workshop>, events: mpsc::Sender<Event>, id: AllocId) {
    let mut backoff = Backoff::default();
    while let Err(error) = workshop.dismantle(id).await {
        tracing::warn!("can't take down the network of allocation {id} yet: {error:#}");
        backoff.wait().await;
    }
    let _ = events.send(Event::Dismantled(id)).await;
}

/// The allocations that have a directory and no record, since a crash came between the two removals.
fn strays(data_dir: &Path, node: &Node) -> io::Result<Vec<AllocId>> {
    // Tasks of other users pass through it, and can't list it.
    let names = Dir::open(data_dir)?.make_child(ALLOCS_DIR, 0o711)?.names()?;
    let known: BTreeSet<_> = node.allocations().collect();
    Ok(names.iter().filter_map(|name| name.split('.').next()?.parse().ok()).filter(|id| !known.contains(id)).collect())
}

async fn check_region(link: StateLink, own: String) -> Result<()> {
    let theirs = Backoff::until_done(|| link.members()).await.region;
    ensure!(theirs == own, "this client is of region {own:?}, and the state service is of region {theirs:?}");
    Ok(())
}
