//! What only a leader knows: which nodes are alive and connected, how busy they are, and when its timers must next wake.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_ledger::{Applied, Ledger, Liveness, LivenessSettings};
use drover_model::{
    AllocId, Change, LeaderCommand, Load, Loads, NodeId, NodeStatus, Record, Retention, Span, Timestamp,
};
use drover_proto::internal::{AttendResponse, HeartbeatResponse, Summons};
use futures_util::Stream;
use prometheus::IntGauge;
use tokio::sync::Notify;

use super::attendants::Attendants;
use super::relays::Relays;

const LIVENESS_CHECKS_PER_INTERVAL: u64 = 5;
/// The timers wake at least this often, so a step of the wall clock delays nothing for longer.
const LONGEST_SLEEP: Span = Span::seconds(1);
const SHORTEST_SLEEP: Span = Span::millis(1);

pub struct Fleet {
    /// Wakes the timers when a command has brought something forward.
    pub alarm: Arc<Notify>,
    pub relays: Relays,
    pub loads: Loads,
    settings: LivenessSettings,
    retention: Retention,
    began: Instant,
    liveness: Liveness,
    next_check: Timestamp,
    /// By the wall clock, while the timers sleep.
    sleeping_until: Option<Timestamp>,
    attendants: Attendants,
    /// What has yet to be sent to the nodes.
    reassigned: BTreeSet<(NodeId, AllocId)>,
    evicting: BTreeSet<NodeId>,
}

impl Fleet {
    pub fn new(ledger: &Ledger, settings: LivenessSettings, retention: Retention, attending: IntGauge) -> Self {
        let ready = ledger.nodes().filter(|node| node.status == NodeStatus::Ready).map(|node| node.id());
        Self {
            alarm: Arc::default(),
            relays: Relays::default(),
            loads: Loads::new(),
            settings,
            retention,
            began: Instant::now(),
            liveness: Liveness::new(settings, ready, Timestamp::default()),
            next_check: Timestamp::default(),
            sleeping_until: None,
            attendants: Attendants::new(attending),
            reassigned: BTreeSet::new(),
            evicting: BTreeSet::new(),
        }
    }

    /// For a ledger that has replaced the one that it was made with. Every node has a full period to come back.
    pub(super) fn start_over(self, ledger: &Ledger) -> Self {
        self.alarm.notify_one();
        let fresh = Self::new(ledger, self.settings, self.retention, self.attendants.count.clone());
        Self { alarm: self.alarm, relays: self.relays, ..fresh }
    }

    /// How long this replica has led.
    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// A clock that does not step.
    fn steady_time(&self) -> Timestamp {
        Timestamp::default() + self.age().into()
    }

    pub fn heartbeat(&mut self, ledger: &Ledger, node: NodeId, load: Option<Load>) -> HeartbeatResponse {
        let ready = ledger.node(node).is_some_and(|node| node.status == NodeStatus::Ready)
            && self.liveness.is_in_time(node, self.steady_time());
        self.loads.extend(load.filter(|_| ready).map(|load| (node, load)));
        HeartbeatResponse { interval_ms: Duration::from(self.settings.interval).as_millis() as u64, register: !ready }
    }

    pub fn attend(&mut self, ledger: &Ledger, node: NodeId) -> impl Stream<Item = AttendResponse> + use<> {
        self.attendants.add(node, ledger.assignments(node))
    }

    /// Says whether the node is connected.
    pub fn summon(&mut self, node: NodeId, summons: Summons) -> bool {
        self.attendants.summon(node, &summons)
    }

    /// What the timers should propose now, and how long they may sleep if that is nothing.
    pub fn duties(&mut self, ledger: &Ledger, now: Timestamp) -> (Vec<LeaderCommand>, Duration) {
        let mut commands = ledger.due(now, self.retention);
        let steady = self.steady_time();
        if steady >= self.next_check {
            let period = Span(self.settings.interval.0 / LIVENESS_CHECKS_PER_INTERVAL).min(LONGEST_SLEEP);
            self.next_check = steady + period;
            self.attendants.tidy();
            let silent = self.liveness.silent(steady);
            commands.extend((!silent.is_empty()).then_some(LeaderCommand::MarkSilent(silent)));
        }
        let until_due = ledger.next_due(self.retention).map_or(LONGEST_SLEEP, |due| due.since(now));
        let sleep = until_due.min(self.next_check.since(steady)).max(SHORTEST_SLEEP);
        self.sleeping_until = commands.is_empty().then_some(now + sleep);
        (commands, sleep.into())
    }

    pub(super) fn note(&mut self, applied: &Applied) {
        for change in &applied.commit.changes {
            match change {
                Change::Remove(Record::Node(node)) => self.forget(node.id()),
                Change::Put(Record::Node(node)) if node.status != NodeStatus::Ready => self.forget(node.id()),
                Change::Put(Record::Node(node)) if node.registered == applied.commit.index => {
                    self.liveness.registered(node.id(), self.steady_time());
                }
                Change::Put(Record::Node(node)) if node.evicted_strays().next().is_some() => {
                    self.evicting.insert(node.id());
                }
                _ => {}
            }
        }
        self.reassigned.extend(applied.reassigned.iter().filter(|&&(node, _)| self.attendants.has(node)));
    }

    fn forget(&mut self, node: NodeId) {
        self.liveness.forget(node);
        self.loads.remove(&node);
    }

    pub(super) fn spread_news(&mut self, ledger: &Ledger) {
        let reassigned = Vec::from_iter(std::mem::take(&mut self.reassigned));
        for of_one_node in reassigned.chunk_by(|a, b| a.0 == b.0) {
            let assignments = ledger.assignments_of(of_one_node.iter().map(|&(_, alloc)| alloc));
            if !assignments.allocs.is_empty() {
                self.attendants.assign(of_one_node[0].0, assignments);
            }
        }
        for node in std::mem::take(&mut self.evicting) {
            self.attendants.assign(node, ledger.assignments(node));
        }
        let sooner =
            |until: &mut Timestamp| ledger.next_due(self.retention).is_some_and(|due| due + SHORTEST_SLEEP < *until);
        if self.sleeping_until.take_if(sooner).is_some() {
            self.alarm.notify_one();
        }
    }
}
