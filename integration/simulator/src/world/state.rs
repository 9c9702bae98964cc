//! The state service, with Raft reduced to what callers can see of it: commands are vetted, wait a moment, and apply
//! in order, unless a change of leader loses them first.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::ensure;
use drover_ledger::{Findings, Ledger, Liveness, LivenessSettings, Order};
use drover_model::codec::Wire;
use drover_model::{
    Change, Command, Commit, Epoch, LeaderCommand, NodeId, NodeStatus, OperatorCommand, Record, Reply, RequestId,
    Retention, Span, Timestamp,
};

use super::{Alarm, World};

const LIVENESS_CHECK: Span = Span::seconds(1);
const OPERATOR_PATIENCE: Span = Span::seconds(2);
const OPERATOR_TRIES: u32 = 5;

pub struct State {
    pub ledger: Ledger,
    pub retention: Retention,
    /// Every command that was applied, for the fuzzer to start from.
    #[cfg(test)]
    pub history: Vec<(Order, Timestamp)>,
    /// Every commit, the first at position zero.
    pub(super) log: Vec<Commit>,
    pub(super) is_up: bool,
    /// A replica that has not been restored since `ledger` last was. The two must stay alike.
    twin: Option<Ledger>,
    uncommitted: VecDeque<Vetted>,
    /// How far the leader's clock is ahead, and behind.
    skew: (Span, Span),
    liveness: Liveness,
    duties: Alarm,
}

/// Commands that travel together, and what is done with their replies.
#[derive(Clone)]
pub(super) struct Call {
    pub commands: Vec<(RequestId, Command)>,
    pub answer: Option<Answer>,
}

type Answer = Rc<dyn Fn(&mut World, &[Reply])>;

struct Vetted {
    call: Call,
    findings: Vec<Findings>,
    time: Timestamp,
}

impl State {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            ledger: Ledger::default(),
            retention: Retention::default(),
            #[cfg(test)]
            history: Vec::new(),
            log: Vec::new(),
            is_up: true,
            twin: None,
            uncommitted: VecDeque::new(),
            skew: Default::default(),
            liveness: Liveness::new(LivenessSettings::default(), [], now),
            duties: Alarm::default(),
        }
    }
}

impl World {
    pub(super) fn bootstrap(&mut self) {
        let epoch = Epoch(self.uuid());
        self.lead(LeaderCommand::Bootstrap(epoch));
        self.commit();
    }

    /// Sends an operator's command, and sends it again under the same ID until it is answered.
    pub fn operate(&mut self, command: OperatorCommand) {
        let answered = Rc::new(std::cell::Cell::new(false));
        let heard = answered.clone();
        let call = self.call(vec![command.into()], move |world, replies| {
            if !heard.replace(true) {
                world.narrator.answer(world.now, &replies[0]);
            }
        });
        for tries in 0..OPERATOR_TRIES {
            let (call, answered) = (call.clone(), answered.clone());
            self.after(OPERATOR_PATIENCE.times(tries.into()), move |world| {
                if !answered.get() {
                    world.propose(call);
                }
            });
        }
    }

    pub(super) fn call(&mut self, commands: Vec<Command>, answer: impl Fn(&mut World, &[Reply]) + 'static) -> Call {
        let commands = commands.into_iter().map(|command| (RequestId(self.uuid()), command)).collect();
        Call { commands, answer: Some(Rc::new(answer)) }
    }

    pub(super) fn propose(&mut self, call: Call) {
        self.send(move |world| world.receive(call));
    }

    fn lead(&mut self, command: LeaderCommand) {
        let call = Call { commands: vec![(RequestId(self.uuid()), command.into())], answer: None };
        // The real service drops a deposed leader's timers by term. Here they get through, to show that it needn't.
        if self.weather.lossy && self.one_in(4) {
            let (late, call) = (self.millis(0..=10_000), call.clone());
            self.after(late, |world| world.receive(call));
        }
        self.receive(call);
    }

    fn receive(&mut self, call: Call) {
        if !self.state.is_up {
            return;
        }
        let time = self.leader_time();
        let vetted = call.commands.iter().map(|(_, command)| self.state.ledger.vet(command, time));
        let findings = match vetted.collect() {
            Ok(findings) => findings,
            Err(refusal) => return self.judge(Err(anyhow::anyhow!("a command broke a limit: {refusal}"))),
        };
        // A plan whose rules are slow to try is overtaken, and its findings grow old.
        let has_plan = call.commands.iter().any(|(_, command)| matches!(command, Command::Plan(_)));
        if has_plan && self.weather.stale && self.one_in(8) {
            let trying = self.millis(0..=5000);
            return self.after(trying, |world| world.append(call, findings));
        }
        self.append(call, findings);
    }

    fn append(&mut self, call: Call, findings: Vec<Findings>) {
        if !self.state.is_up {
            return;
        }
        let time = self.leader_time();
        self.state.uncommitted.push_back(Vetted { call, findings, time });
        let delay = if self.weather.stale { self.millis(1..=200) } else { Span::millis(1) };
        self.after(delay, World::commit);
    }

    fn commit(&mut self) {
        let Some(Vetted { call, findings, time }) = self.state.uncommitted.pop_front() else { return };
        let orders = call.commands.into_iter().zip(findings);
        let orders = orders.map(|((request, command), findings)| Order { request, digest: 0, command, findings });
        let replies: Vec<_> = orders.map(|order| self.apply(order, time)).collect();
        if let Some(answer) = call.answer {
            self.send(move |world| answer(world, &replies));
        }
        self.publish();
        self.set_duties();
    }

    fn apply(&mut self, order: Order, time: Timestamp) -> Reply {
        #[cfg(test)]
        self.state.history.push((order.clone(), time));
        let applied = self.state.ledger.apply(order.clone(), time);
        if let Some(twin) = self.state.twin.as_mut().map(|twin| twin.apply(order.clone(), time)) {
            let is_alike = twin.commit == applied.commit && twin.reply == applied.reply;
            self.judge(if is_alike { Ok(()) } else { Err(anyhow::anyhow!("a restored replica went its own way")) });
        }
        self.narrator.commit(self.now, &order.command, &applied);
        if self.failure.is_none() {
            self.failure = self.checker.committed(&order, &applied, &self.state.ledger, self.now).err();
        }
        for change in &applied.commit.changes {
            match change {
                Change::Put(Record::Node(node))
                    if node.status == NodeStatus::Ready && node.registered == applied.commit.index =>
                {
                    self.state.liveness.registered(node.id(), self.now);
                }
                Change::Put(Record::Node(node)) if node.status == NodeStatus::Ready => {}
                Change::Put(Record::Node(node)) | Change::Remove(Record::Node(node)) => {
                    self.state.liveness.forget(node.id())
                }
                _ => {}
            }
        }
        self.push_assignments(&applied.reassigned);
        self.state.log.push(applied.commit);
        applied.reply
    }

    fn leader_time(&self) -> Timestamp {
        self.now + self.state.skew.0 - self.state.skew.1
    }

    fn set_duties(&mut self) {
        let Some(due) = self.state.ledger.next_due(self.state.retention) else { return };
        let wait = if due <= self.state.ledger.time() { Span::ZERO } else { due.since(self.leader_time()) };
        if self.state.duties.set(self.now + wait) {
            self.after(wait, World::do_duties);
        }
    }

    fn do_duties(&mut self) {
        // The next commit sets the alarm again.
        if self.state.duties.rings(self.now) && self.state.is_up && self.state.uncommitted.is_empty() {
            let due = self.state.ledger.due(self.leader_time(), self.state.retention);
            if due.is_empty() {
                self.set_duties();
            }
            due.into_iter().for_each(|command| self.lead(command));
        }
    }

    /// Says whether the node must register.
    pub(super) fn hear(&mut self, node: NodeId) -> bool {
        let is_ready = self.state.ledger.node(node).is_some_and(|node| node.status == NodeStatus::Ready);
        !(is_ready && self.state.liveness.is_in_time(node, self.now))
    }

    pub(super) fn watch_liveness(&mut self) {
        let silent = if self.state.is_up { self.state.liveness.silent(self.now) } else { Vec::new() };
        if !silent.is_empty() {
            self.lead(LeaderCommand::MarkSilent(silent));
        }
        let verdict = self.checker.time_passed(self.now);
        self.judge(verdict);
        self.after(LIVENESS_CHECK, World::watch_liveness);
    }

    /// The leader is lost, with some of what it had not committed. Its successor takes over after `outage`.
    pub fn lose_leader(&mut self, outage: Span) {
        self.checker.disturbed_until(self.now + outage);
        let kept = self.rng.usize(..=self.state.uncommitted.len());
        self.state.uncommitted.truncate(kept);
        self.state.is_up = false;
        self.break_streams();
        self.after(outage, |world| {
            let ready = world.state.ledger.nodes().filter(|node| node.status == NodeStatus::Ready);
            world.state.liveness = Liveness::new(LivenessSettings::default(), ready.map(|node| node.id()), world.now);
            world.state.is_up = true;
            world.set_duties();
        });
    }

    pub fn step_leader_clock(&mut self, ahead: Span, behind: Span) {
        self.checker.disturbed_until(self.now + ahead + behind);
        self.state.skew = (ahead, behind);
        self.set_duties();
    }

    /// The leader is replaced by a replica that was restored from an encoded snapshot.
    pub fn restore_from_snapshot(&mut self) {
        let frozen = self.state.ledger.freeze();
        let records: Vec<_> = frozen.records().collect();
        let mut restored = Ledger::restoring(frozen.header());
        let verdict = (|| {
            Vec::<Change>::decode(&records.encode())?.iter().for_each(|record| restored.restore(record));
            ensure!(restored.freeze().records().eq(records), "a snapshot does not hold what the ledger did");
            Ok(())
        })();
        self.judge(verdict);
        let replaced = std::mem::replace(&mut self.state.ledger, restored);
        self.state.twin.get_or_insert(replaced);
    }
}
