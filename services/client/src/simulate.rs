//! Nodes that speak the real protocol, through the real lifecycle, and run nothing.

use std::sync::Arc;

use anyhow::Result;
use drover_link::StateLink;
use drover_model::{DriverHealth, NodeId, NodeInfo, Resources, Role};
use drover_serve::now;
use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::lifecycle::{Effect, End, Entry, Event, Exit, Node, Observation, Start, Status};
use crate::uplink::{Heard, Uplink, sleep_until};

const NODES_PER_CONNECTION: u32 = 1000;
/// So that a large fleet does not arrive as one burst.
const MAX_JOINING: u32 = 256;
const DISK_MB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Fleet {
    /// How many nodes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub count: u32,

    /// The CPU of each
    #[arg(long, value_name = "MHZ", default_value = "4000")]
    pub cpu: u64,

    /// The memory of each, in MiB
    #[arg(long, value_name = "MB", default_value = "4096")]
    pub memory: u64,

    /// Nodes take turns in meta.rack = r0, r1, ...
    #[arg(long, value_name = "R", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    pub racks: u32,

    /// Only stay alive, and leave the work that is placed pending
    #[arg(long)]
    pub idle: bool,
}

/// Runs until it is dropped. It fails only if the state service can't be reached at first.
pub async fn run(state_addresses: Vec<String>, fleet: Fleet) -> Result<()> {
    let joining = Arc::new(Semaphore::new(MAX_JOINING as usize));
    let mut nodes = JoinSet::new();
    for first in (0..fleet.count).step_by(NODES_PER_CONNECTION as usize) {
        let link = StateLink::new(&state_addresses, Role::Node(NodeId::MIN));
        link.members().await?;
        for number in first..fleet.count.min(first + NODES_PER_CONNECTION) {
            let turn = joining.clone().acquire_owned().await?;
            nodes.spawn(Phantom::new(&link, fleet, number, turn).run());
        }
    }
    nodes.join_all().await;
    Ok(())
}

struct Phantom {
    node: Node,
    uplink: Uplink,
    idle: bool,
    /// Given up once it has registered.
    turn: Option<OwnedSemaphorePermit>,
}

impl Phantom {
    fn new(link: &StateLink, fleet: Fleet, number: u32, turn: OwnedSemaphorePermit) -> Self {
        let start = Start { now: now(), seed: fastrand::u64(..), rebooted: false, keep_finished: 0 };
        let uplink = Uplink::new(link, Arc::new(node_info(fleet, number)));
        Self { node: Node::resume([], start), uplink, idle: fleet.idle, turn: Some(turn) }
    }

    async fn run(mut self) {
        loop {
            self.advance();
            let mut heard = tokio::select! {
                heard = self.uplink.next() => Some(heard),
                () = sleep_until(self.node.next_wake()) => None,
            };
            // It has no logs, so a summons goes unanswered.
            while let Some(Heard::Event(event)) = heard {
                self.node.handle(event, now());
                heard = self.uplink.next().now_or_never();
            }
        }
    }

    /// Its tasks start and stop at once, which calls for further decisions.
    fn advance(&mut self) {
        loop {
            let ready = self.node.ready(now());
            // Nothing is stored, but compacting is also what lets go of specifications.
            if ready.entries.iter().any(|entry| matches!(entry, Entry::Forgotten(_))) {
                self.node.compact();
            }
            if ready.effects.is_empty() {
                return;
            }
            ready.effects.into_iter().for_each(|effect| self.perform(effect));
        }
    }

    fn perform(&mut self, effect: Effect) {
        let now = now();
        match effect {
            Effect::Run(launch) => self.node.handle(Event::Observed(launch.attempt, Observation::Started(now)), now),
            Effect::Stop(attempt, _) => {
                let (status, signalled_at) = (Status::Code(0), Some(now));
                let exit = Exit { started_at: now, signalled_at, exited_at: now, status, out_of_memory: false };
                self.node.handle(Event::Observed(attempt, Observation::Ended(End::Exited(exit))), now);
            }
            Effect::Register(message) => self.uplink.register(message),
            Effect::Report(message) => self.uplink.report(message),
            Effect::Attend => {
                self.turn = None;
                self.uplink.stay_alive();
                if !self.idle {
                    self.uplink.attend();
                }
            }
            Effect::Dismantle(id) => self.node.handle(Event::Dismantled(id), now),
            Effect::Adopt(_) | Effect::Signal(..) | Effect::Release(_) | Effect::Discard(_) => {}
        }
    }
}

fn node_info(fleet: Fleet, number: u32) -> NodeInfo {
    let name = format!("sim-{}", number + 1);
    let attributes = [("kernel.name", "linux"), ("driver.raw_exec", "1"), ("unique.hostname", &name)];
    NodeInfo {
        attributes: attributes.map(|(key, value)| (key.into(), value.into())).into(),
        meta: [("rack".into(), format!("r{}", number % fleet.racks.max(1)))].into(),
        drivers: [("raw_exec".into(), DriverHealth { healthy: true, description: "simulated".into() })].into(),
        total: Resources { cpu_mhz: fleet.cpu, memory_mb: fleet.memory, disk_mb: DISK_MB },
        ..NodeInfo::bare(NodeId(Uuid::new_v4()), name.as_str().into())
    }
}
