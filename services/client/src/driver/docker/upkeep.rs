//! What is done between tasks: following the engine's health, and removing what this node no longer needs of it.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bollard::errors::Error;
use bollard::models::{ContainerSummary, IpamConfig};
use drover_model::NodeId;

use super::api::{self, ALLOC_LABEL, ATTEMPT_LABEL};
use super::scratch::Scratch;
use super::{Docker, HOME};
use crate::supervisor;
use crate::threads::{block_on, on_own_thread};

const NAME: &str = "docker";
const ATTRIBUTES: &str = "driver.docker.";
const LOOK_EVERY: Duration = Duration::from_secs(3);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// An engine that is busy is not down, but the node does not wait long for it to start.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn start(driver: &Arc<Docker>) -> io::Result<()> {
    if driver.settings.no_docker {
        driver.facts.set_driver(NAME, Err("disabled by --no-docker".into()));
        return Ok(());
    }
    // A thread of its own, since the caller's has a runtime.
    let healthy = on_own_thread(|| block_on(driver.look(FIRST_PATIENCE)))?;
    tokio::spawn(driver.clone().keep_up(healthy));
    Ok(())
}

impl Docker {
    async fn keep_up(self: Arc<Self>, mut healthy: bool) {
        let mut swept_at = None::<Instant>;
        loop {
            let pause = SWEEP_EVERY.min(self.settings.docker_keep_images.into());
            if healthy && swept_at.is_none_or(|at| at.elapsed() >= pause) && is_used(&self.data_dir) {
                swept_at = Some(Instant::now());
                if let Err(error) = self.tidy().await {
                    tracing::warn!("can't clear up in Docker, and will try again: {}", api::explain(&error));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
            // The full question costs the engine several processes.
            let ping = async { api::connect(&self.settings.docker_socket)?.with_timeout(PATIENCE).ping().await };
            if !healthy || ping.await.is_err() {
                let was_healthy = std::mem::replace(&mut healthy, self.look(PATIENCE).await);
                if healthy != was_healthy {
                    tracing::info!("docker is {}", self.facts.now().drivers[NAME].description);
                }
            }
        }
    }

    /// Says in the node's facts how the engine is, and returns whether it can be used.
    async fn look(&self, patience: Duration) -> bool {
        let socket = &self.settings.docker_socket;
        let asked = async {
            let docker = api::connect(socket)?.with_timeout(patience);
            let (info, bridge) = tokio::join!(docker.info(), docker.inspect_network("bridge", None));
            Ok::<_, Error>((info?, bridge.ok()))
        };
        let (info, bridge) = match asked.await {
            Ok((info, _)) if info.memory_limit == Some(false) => {
                self.facts.set_driver(NAME, Err("unusable: the kernel does not let its engine limit memory".into()));
                return false;
            }
            Ok(answers) => answers,
            Err(error) => {
                self.facts.set_driver(NAME, Err(format!("not reachable at {socket}: {}", api::explain(&error))));
                return false;
            }
        };
        let version = info.server_version.unwrap_or_default();
        let mut runtimes = Vec::from_iter(info.runtimes.unwrap_or_default().into_keys());
        runtimes.sort();
        let attributes = [
            ("version", Some(version.clone())),
            ("os_type", info.os_type),
            ("runtimes", Some(runtimes.join(","))),
            ("bridge_ip", bridge.and_then(|bridge| bridge.ipam?.config?.into_iter().find_map(gateway))),
            ("privileged.enabled", self.settings.docker_allow_privileged.then(|| "true".into())),
            ("volumes.enabled", self.settings.docker_allow_volumes.then(|| "true".into())),
        ];
        self.facts.amend(|node| {
            node.attributes.retain(|name, _| !name.starts_with(ATTRIBUTES));
            let known =
                attributes.into_iter().filter_map(|(name, value)| Some((format!("{ATTRIBUTES}{name}"), value?)));
            node.attributes.extend(known);
        });
        self.facts.set_driver(NAME, Ok(format!("running, at version {version}")));
        true
    }

    async fn tidy(&self) -> Result<(), Error> {
        let docker = api::connect(&self.settings.docker_socket)?;
        for container in api::containers(&docker, Some(self.facts.now().id)).await? {
            if let Some(id) = container.id.as_ref().filter(|_| self.is_orphan(&container)) {
                match api::remove(&docker, id).await {
                    Ok(()) => tracing::info!("removed container {id}, which no task needs"),
                    Err(error) => tracing::warn!("can't remove container {id}: {}", api::explain(&error)),
                }
            }
        }
        remove_scratch(&self.data_dir, |attempt| supervisor::is_forgotten(&self.data_dir, attempt));
        self.inventory.collect(&docker, self.settings.docker_keep_images.into()).await
    }

    /// An attempt's files are made before its container and outlast it, as an allocation's directory does its holder.
    fn is_orphan(&self, container: &ContainerSummary) -> bool {
        let label = |name| container.labels.as_ref()?.get(name);
        match (label(ATTEMPT_LABEL), label(ALLOC_LABEL)) {
            (Some(attempt), _) => supervisor::is_forgotten(&self.data_dir, attempt),
            (None, Some(alloc)) => {
                matches!(self.data_dir.join(crate::engine::ALLOCS_DIR).join(alloc).try_exists(), Ok(false))
            }
            (None, None) => false,
        }
    }
}

/// An engine that made its bridge during this run does not say, and has taken the first address.
fn gateway(addresses: IpamConfig) -> Option<String> {
    addresses.gateway.or_else(|| {
        let network: Ipv4Addr = addresses.subnet?.split_once('/')?.0.parse().ok()?;
        Some(Ipv4Addr::from_bits(network.to_bits() | 1).to_string())
    })
}

/// It names the engine's socket. A node without it has never made anything there.
fn mark(data_dir: &Path) -> PathBuf {
    data_dir.join(HOME).join("socket")
}

pub(super) fn is_used(data_dir: &Path) -> bool {
    mark(data_dir).exists()
}

pub(super) async fn mark_used(data_dir: &Path, socket: &str) -> io::Result<()> {
    if tokio::fs::read_to_string(mark(data_dir)).await.is_ok_and(|marked| marked == socket) {
        return Ok(());
    }
    tokio::fs::create_dir_all(data_dir.join(HOME)).await?;
    tokio::fs::write(mark(data_dir), socket).await
}

/// For a node whose client is not running, and whose tasks have been stopped.
pub async fn remove_containers(data_dir: &Path, node: NodeId) -> Result<()> {
    let socket = match std::fs::read_to_string(mark(data_dir)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        socket => socket?,
    };
    remove_scratch(data_dir, |_| true);
    let removed = async {
        let docker = api::connect(&socket)?;
        for id in api::containers(&docker, Some(node)).await?.into_iter().filter_map(|container| container.id) {
            api::remove(&docker, &id).await?;
        }
        Ok(())
    };
    removed.await.map_err(|error| anyhow!("can't remove the containers of node {node}: {}", api::explain(&error)))
}

fn remove_scratch(data_dir: &Path, is_over: impl Fn(&str) -> bool) {
    for attempt in Scratch::owners(data_dir).into_iter().filter(|attempt| is_over(attempt)) {
        if let Err(error) = Scratch::of(data_dir, &attempt).remove() {
            tracing::warn!("can't remove what attempt {attempt} mounted: {error}");
        }
    }
}
