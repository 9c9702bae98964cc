//! Gives a group the network that it asks for: a namespace of its own that CNI plugins set up, and its DNS settings.
//!
//! All that is known of one is in `DATA/network/ALLOC`, so a client that restarts has nothing to pick up.

mod args;
mod attachment;
mod cni;
mod modes;
mod names;
mod namespace;
mod site;

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use drover_model::AllocId;
use drover_model::job::{Dns, Network};
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::environment::{self, Variables};
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::resident::{Host, Resident, Supplier};
pub use args::Args;
pub use attachment::{Attachment, Holder};
use cni::{Chain, Mapping, Protocol};
pub use names::resolv_conf;
use site::{Claim, Design, Site};

const NETWORKS_DIR: &str = "network";
/// Plugins mostly wait for each other's hold on the firewall.
const MAX_AT_ONCE: usize = 8;
/// Plugins that run side by side can trip over each other in making the chains that they share.
const TRIES: usize = 3;

pub struct Networks {
    root: PathBuf,
    args: Args,
    modes: BTreeMap<String, Chain>,
    turns: Arc<Semaphore>,
}

/// A group's `network` block, interpolated.
struct Wish {
    mode: Option<String>,
    hostname: Option<String>,
    dns: Option<Dns>,
    mappings: Vec<Mapping>,
}

impl Networks {
    /// It has the node say what it can offer.
    pub fn new(args: &Args, data_dir: &Path, facts: &Facts) -> Self {
        let modes = modes::discover(args);
        let offered = modes.iter().map(|(mode, chain)| (mode.clone(), modes::health(mode, chain, args)));
        facts.amend(|info| {
            info.network_modes = offered.collect();
            info.host_networks = args.host_network.iter().cloned().collect();
        });
        let turns = Arc::new(Semaphore::new(MAX_AT_ONCE));
        Self { root: data_dir.join(NETWORKS_DIR), args: args.clone(), modes, turns }
    }

    /// The allocation's network as it stands now.
    pub fn find(&self, alloc: AllocId) -> Result<Attachment> {
        Site::new(&self.root, alloc).attachment()
    }

    /// The allocation's own address, while its network stands.
    pub fn address(&self, alloc: AllocId) -> Option<IpAddr> {
        self.find(alloc).ok()?.address
    }

    /// Makes sure that the group's network stands, for a task that is about to start. It may be dropped at any moment.
    pub async fn attach(&self, resident: &Resident) -> Result<Attachment, StartError> {
        match resident.now().group().own_network() {
            // Boxed, or every task's future would have room for it.
            Some(network) => Box::pin(self.attach_own(resident, network)).await,
            None => Ok(Attachment::default()),
        }
    }

    async fn attach_own(&self, resident: &Resident, network: &Network) -> Result<Attachment, StartError> {
        let view = resident.now();
        let failed = |error| StartError::passing(format!("can't set up the group's network: {error:#}")).in_setup();
        let wish = Wish::of(network, resident)?;
        names::check(wish.hostname.as_deref(), wish.dns.as_ref())
            .map_err(|error| StartError { permanent: true, ..failed(error) })?;

        let turn = self.turns.clone().acquire_owned().await;
        let claim = Site::new(&self.root, resident.id).claim().await.map_err(failed)?;
        let mut holder = None;
        for task in view.group().tasks.iter().filter(|_| wish.mode.is_some()) {
            if holder.is_none() {
                let driver = resident.host.drivers.get(&task.driver)?;
                holder = driver.hold_network(resident.id, wish.hostname.as_deref()).await?;
            }
        }
        // Plugins are never cut short. If nobody waits for them, the claim keeps what comes next waiting.
        let networks = resident.host.networks.clone();
        let building = tokio::spawn(async move { (networks.furnish(claim, wish, holder).await, turn).0 });
        // It fails only as the runtime shuts down, which is no fault of the task's.
        let Ok(built) = building.await else { return std::future::pending().await };
        let attachment = built.map_err(failed)?;
        supply(resident, &attachment);
        Ok(attachment)
    }

    async fn furnish(&self, claim: Claim, wish: Wish, holder: Option<Holder>) -> Result<Attachment> {
        let Wish { mode, hostname, dns, mappings } = wish;
        if let Some(mode) = mode {
            if !claim.stands(holder.as_ref())? {
                let chain = self.modes.get(&mode).with_context(|| format!("this node has no network {mode}"))?.clone();
                let health = modes::health(&mode, &chain, &self.args);
                ensure!(health.healthy, health.description);
                let can_map = mode != modes::BRIDGE || mappings.iter().all(|mapping| mapping.host_ip.is_ipv4());
                ensure!(can_map, "the bridge has only IPv4, and a port is on an IPv6 address of the node");
                let (search, container) = (self.args.cni_path.clone(), holder.as_ref().map(|it| it.container.clone()));
                let design = Design { chain, search, mappings, hostname, holder: container };
                let mut tries = 1..TRIES;
                while let Err(error) = claim.build(&design, holder.as_ref()).await {
                    tries.next().ok_or(error)?;
                }
            }
            if mode == modes::BRIDGE {
                modes::let_connections_in(&self.args).await?;
            }
            let Attachment { hostname, address, .. } = claim.site.attachment()?;
            claim.write(site::HOSTS, names::hosts(hostname.as_deref(), address)).await?;
        }
        claim.write(site::RESOLV_CONF, names::resolv_conf(&dns.unwrap_or_default(), &names::inherited())).await?;
        claim.site.attachment()
    }

    /// Undoes whatever there is of it.
    pub async fn detach(&self, alloc: AllocId) -> Result<()> {
        take_down(Site::new(&self.root, alloc), &self.args.cni_path, &self.turns).await
    }
}

impl Wish {
    fn of(network: &Network, resident: &Resident) -> Result<Self, StartError> {
        let (view, node) = (resident.now(), resident.host.facts.now());
        // Whichever task comes first must give the same answer, so it sees what the group's first task does.
        let task = view.group().tasks.first().map_or("", |first| first.name.as_str());
        let env = resident.resolve(task, None)?.env;
        let fill = |text: &String| resident.interpolate(task, text, &env);
        let fill_all = |texts: &[String]| texts.iter().map(fill).collect::<Result<Vec<_>, _>>();
        let dns = network.dns.as_ref().map(|Dns { servers, searches, options }| {
            Ok(Dns { servers: fill_all(servers)?, searches: fill_all(searches)?, options: fill_all(options)? })
        });
        let mappings = view.group().ports().zip(&view.assignment.ports).flat_map(|(ask, &host_port)| {
            let (host_ip, container_port) = (node.address_of(ask.port), ask.port.to.unwrap_or(host_port));
            [Protocol::Tcp, Protocol::Udp].map(|protocol| Mapping { host_ip, host_port, container_port, protocol })
        });
        Ok(Self {
            mode: network.mode.clone(),
            hostname: network.hostname.as_ref().map(fill).transpose()?,
            dns: dns.transpose()?,
            mappings: mappings.collect(),
        })
    }
}

/// Tells the allocation's tasks their own side of each port.
pub fn supply(resident: &Resident, attachment: &Attachment) {
    let Some(address) = attachment.address else { return };
    let (view, mut variables) = (resident.now(), Variables::new());
    for (ask, &host_port) in view.group().ports().zip(&view.assignment.ports).filter(|(ask, _)| ask.task.is_none()) {
        let own = SocketAddr::new(address, ask.port.to.unwrap_or(host_port)).to_string();
        for (kind, value) in [("IP", address.to_string()), ("ADDR", own), ("INTERFACE", cni::INTERFACE.into())] {
            environment::set(&mut variables, format!("NOMAD_ALLOC_{kind}_{}", ask.port.label), value);
        }
    }
    view.group().tasks.iter().for_each(|task| resident.supply(&task.name, Supplier::Network, variables.clone()));
}

/// Takes down the networks of allocations that the client has no record of, as after the loss of its journal.
pub fn sweep(host: &Arc<Host>, is_known: impl Fn(AllocId) -> bool) {
    for alloc in sites(&host.networks.root).filter(|&alloc| !is_known(alloc)) {
        let host = host.clone();
        tokio::spawn(async move {
            if let Err(error) = host.networks.detach(alloc).await {
                tracing::warn!("can't take down the network that allocation {alloc} left: {error:#}");
            }
        });
    }
}

/// For a node whose client is not running, and whose tasks have ended.
pub async fn take_down_all(data_dir: &Path) -> Result<()> {
    let (root, turns) = (data_dir.join(NETWORKS_DIR), Semaphore::new(MAX_AT_ONCE));
    join_all(sites(&root).map(|alloc| take_down(Site::new(&root, alloc), &[], &turns))).await.into_iter().collect()
}

async fn take_down(site: Site, search: &[PathBuf], turns: &Semaphore) -> Result<()> {
    if !site.exists() {
        return Ok(());
    }
    let _turn = turns.acquire().await;
    site.claim().await?.demolish(search).await
}

fn sites(root: &Path) -> impl Iterator<Item = AllocId> {
    fs::read_dir(root).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
