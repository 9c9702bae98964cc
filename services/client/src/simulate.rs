//! Nodes that speak the real protocol, through the real lifecycle, and run nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use drover_link::StateLink;
use drover_model::{DriverHealth, NodeId, NodeInfo, Resources, Role, Span, Timestamp};
use drover_serve::now;
use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::lifecycle::{AttemptId, Effect, End, Entry, Event, Exit, Node, Observation, Start, Status};
use crate::uplink::{Heard, Uplink, sleep_until};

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

    /// How many nodes share their connections to the replicas. Real ones share none
    #[arg(long, value_name = "N", default_value = "1000", value_parser = clap::value_parser!(u16).range(1..))]
    pub sharing: u16,

    /// Only stay alive, and leave the work that is placed pending
    #[arg(long)]
    pub idle: bool,

    /// Have every task exit with 0 this long after it starts [default: they run until they are stopped]
    #[arg(long, value_name = "DURATION", conflicts_with = "idle")]
    pub finish_after: Option<humantime::Duration>,
}

/// Runs until it is dropped. It fails only if the state service can't be reached at first.
pub async fn run(state_addresses: Vec<String>, fleet: Fleet) -> Result<()> {
    let joining = Arc::new(Semaphore::new(MAX_JOINING as usize));
    let mut nodes = JoinSet::new();
    for first in (0..fleet.count).step_by(fleet.sharing.into()) {
        let link = StateLink::new(&state_addresses, Role::Node(NodeId::MIN));
        link.members().await?;
        for number in first..fleet.count.min(first + u32::from(fleet.sharing)) {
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
    fleet: Fleet,
    /// The tasks that are to exit by themselves, with their starts, oldest first.
    finishing: VecDeque<(Timestamp, AttemptId)>,
    /// Given up once it has registered.
    turn: Option<OwnedSemaphorePermit>,
}

impl Phantom {
    fn new(link: &StateLink, fleet: Fleet, number: u32, turn: OwnedSemaphorePermit) -> Self {
        let start = Start { now: now(), seed: fastrand::u64(..), rebooted: false, keep_finished: 0 };
        let uplink = Uplink::new(link, Arc::new(node_info(fleet, number)));
        Self { node: Node::resume([], start), uplink, fleet, finishing: VecDeque::new(), turn: Some(turn) }
    }

    async fn run(mut self) {
        loop {
            self.advance();
            let wake = self.node.next_wake().into_iter().chain(self.next_exit()).min();
            let mut heard = tokio::select! {
                heard = self.uplink.next() => Some(heard),
                () = sleep_until(wake) => None,
            };
            // It has no logs, so a summons goes unanswered.
            while let Some(Heard::Event(event)) = heard {
                self.node.handle(event, now());
                heard = self.uplink.next().now_or_never();
            }
        }
    }

    fn next_exit(&self) -> Option<Timestamp> {
        Some(self.finishing.front()?.0 + Span::from(*self.fleet.finish_after?))
    }

    fn exit(&mut self, attempt: AttemptId, started_at: Timestamp, signalled_at: Option<Timestamp>) {
        let exit = Exit { started_at, signalled_at, exited_at: now(), status: Status::Code(0), out_of_memory: false };
        self.node.handle(Event::Observed(attempt, Observation::Ended(End::Exited(exit))), now());
    }

    /// Its tasks start and stop at once, which calls for further decisions.
    fn advance(&mut self) {
        loop {
            while self.next_exit().is_some_and(|due| due <= now())
                && let Some((started_at, attempt)) = self.finishing.pop_front()
            {
                self.exit(attempt, started_at, None);
            }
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
            Effect::Run(launch) => {
                self.finishing.extend(self.fleet.finish_after.map(|_| (now, launch.attempt)));
                self.node.handle(Event::Observed(launch.attempt, Observation::Started(now)), now);
            }
            Effect::Stop(attempt, _) => self.exit(attempt, now, Some(now)),
            Effect::Register(message) => self.uplink.register(message),
            Effect::Report(message) => self.uplink.report(message),
            Effect::Attend => {
                self.turn = None;
                self.uplink.stay_alive(None);
                if !self.fleet.idle {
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
