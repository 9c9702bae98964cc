//! A machine's client: its disk, its connection, and its crashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use drover_client::lifecycle::{AttemptId, Effect, Entry, Event, MessageId, Node, Start};
use drover_ledger::LivenessSettings;
use drover_model::{AllocId, Assignments, NodeCommand, NodeId, NodeInfo, Refusal, Span, Timestamp};

use super::processes::Attempt;
use super::{Alarm, World};
use crate::recipe;

const REDIAL: Span = Span::millis(500);
/// Few, so that forgetting is exercised.
const FINISHED_KEPT: usize = 2;

pub struct Machine {
    pub info: Arc<NodeInfo>,
    pub is_connected: bool,
    pub(super) attempts: BTreeMap<AttemptId, Attempt>,
    client: Option<Node>,
    disk: Vec<Entry>,
    has_rebooted: bool,
    /// It crashes between its next write and the effects that depend on it, and stays down this long.
    doom: Option<Span>,
    stream: Stream,
    alarm: Alarm,
}

/// The stream of assignments. It keeps its order, and what it carried when it broke is lost.
#[derive(Default)]
struct Stream {
    is_wanted: bool,
    is_open: bool,
    generation: u64,
    busy_until: Timestamp,
}

impl Stream {
    fn close(&mut self) {
        self.is_open = false;
        self.generation += 1;
    }
}

impl World {
    pub fn add_machine(&mut self, name: &str, settings: &str) -> Result<()> {
        let info = Arc::new(recipe::node(NodeId(self.uuid()), name, settings)?);
        self.machines.push(Machine {
            info,
            is_connected: true,
            attempts: BTreeMap::new(),
            client: None,
            disk: Vec::new(),
            has_rebooted: false,
            doom: None,
            stream: Stream::default(),
            alarm: Alarm::default(),
        });
        let machine = self.machines.len() - 1;
        if machine == 0 {
            self.watch_liveness();
        }
        self.start_client(machine);
        self.after(LivenessSettings::default().interval, move |world| world.beat(machine));
        Ok(())
    }

    pub fn start_client(&mut self, machine: usize) {
        let (now, seed, it) = (self.now, self.rng.u64(..), &mut self.machines[machine]);
        it.doom = None;
        if it.client.is_none() {
            let start =
                Start { now, seed, rebooted: std::mem::take(&mut it.has_rebooted), keep_finished: FINISHED_KEPT };
            it.disk = it.client.insert(Node::resume(it.disk.drain(..), start)).compact();
            self.drive(machine);
        }
    }

    /// Its tasks run on.
    pub fn kill_client(&mut self, machine: usize) {
        let it = &mut self.machines[machine];
        (it.client, it.stream.is_wanted) = (None, false);
        it.stream.close();
    }

    pub fn crash_client_mid_step(&mut self, machine: usize, downtime: Span) {
        self.machines[machine].doom = Some(downtime);
    }

    pub fn power_off(&mut self, machine: usize) {
        self.kill_client(machine);
        self.machines[machine].has_rebooted = true;
        self.lose_processes(machine);
    }

    pub fn set_connected(&mut self, machine: usize, is_connected: bool) {
        self.machines[machine].is_connected = is_connected;
        self.break_stream(machine);
    }

    pub(super) fn tell(&mut self, machine: usize, event: Event) {
        if let Some(client) = &mut self.machines[machine].client {
            client.handle(event, self.now);
            self.drive(machine);
        }
    }

    fn drive(&mut self, machine: usize) {
        let it = &mut self.machines[machine];
        let Some(client) = &mut it.client else { return };
        let mut ready = client.ready(self.now);
        it.disk.append(&mut ready.entries);
        if let Some(wake) = client.next_wake().filter(|&wake| it.alarm.set(wake)) {
            self.after(wake.since(self.now), move |world| {
                if world.machines[machine].alarm.rings(world.now) {
                    world.drive(machine);
                }
            });
        }
        let doom = self.machines[machine].doom.take_if(|_| !ready.effects.is_empty());
        if doom.is_some() {
            ready.effects.truncate(self.rng.usize(..=ready.effects.len()));
        }
        ready.effects.into_iter().for_each(|effect| self.carry_out(machine, effect));
        if let Some(downtime) = doom {
            self.kill_client(machine);
            self.after(downtime, move |world| world.start_client(machine));
        }
    }

    fn carry_out(&mut self, machine: usize, effect: Effect) {
        let info = self.machines[machine].info.clone();
        match effect {
            Effect::Run(launch) => self.run_attempt(machine, launch),
            Effect::Adopt(attempt) => self.adopt_attempt(machine, attempt),
            Effect::Stop(attempt, kill) => self.stop_attempt(machine, attempt, &kill),
            Effect::Release(attempt) => self.machines[machine].attempts.retain(|id, _| *id != attempt),
            Effect::Discard(_) | Effect::Signal(..) => {}
            Effect::Dismantle(alloc) => self.send(move |world| world.receive_at(machine, Event::Dismantled(alloc))),
            Effect::Register(message) => {
                self.machines[machine].stream.is_wanted = false;
                self.machines[machine].stream.close();
                let command = NodeCommand::Register { info, reports: message.reports, after: message.after };
                self.say(machine, message.id, command);
            }
            Effect::Report(message) => {
                self.say(machine, message.id, NodeCommand::Report { node: info.id, reports: message.reports });
            }
            Effect::Attend => {
                self.machines[machine].stream.is_wanted = true;
                self.attend(machine);
            }
        }
    }

    fn say(&mut self, machine: usize, message: MessageId, command: NodeCommand) {
        let call = self.call(vec![command.into()], move |world, replies| {
            let event = match replies[0].result {
                Ok(_) => Event::Committed(message, replies[0].cursor),
                Err(Refusal::Overtaken) => Event::Overtaken(message, replies[0].cursor.index),
                Err(_) => Event::Refused(message),
            };
            world.receive_at(machine, event);
        });
        if self.machines[machine].is_connected {
            self.propose(call);
        }
    }

    fn receive_at(&mut self, machine: usize, event: Event) {
        if self.machines[machine].is_connected {
            self.tell(machine, event);
        }
    }

    fn beat(&mut self, machine: usize) {
        let (interval, it) = (LivenessSettings::default().interval, &self.machines[machine]);
        if it.is_connected && it.client.is_some() {
            let node = it.info.id;
            self.send(move |world| {
                if world.state.is_up {
                    let register = world.hear(node);
                    world.send(move |world| world.receive_at(machine, Event::Heartbeat { register, interval }));
                }
            });
        }
        self.after(interval, move |world| world.beat(machine));
    }

    fn attend(&mut self, machine: usize) {
        let it = &mut self.machines[machine];
        if !it.stream.is_wanted || it.stream.is_open {
            return;
        }
        if it.is_connected && self.state.is_up {
            it.stream.is_open = true;
            let all = self.state.ledger.assignments(it.info.id);
            self.stream_to(machine, all);
        } else {
            self.after(REDIAL, move |world| world.attend(machine));
        }
    }

    pub(super) fn break_streams(&mut self) {
        (0..self.machines.len()).for_each(|machine| self.break_stream(machine));
    }

    fn break_stream(&mut self, machine: usize) {
        if self.machines[machine].stream.is_open {
            self.machines[machine].stream.close();
            self.attend(machine);
        }
    }

    pub(super) fn push_assignments(&mut self, reassigned: &[(NodeId, AllocId)]) {
        for machine in 0..self.machines.len() {
            let it = &self.machines[machine];
            let mut own = reassigned.iter().filter(|(node, _)| *node == it.info.id).map(|&(_, alloc)| alloc).peekable();
            if it.stream.is_open && own.peek().is_some() {
                let changed = self.state.ledger.assignments_of(own);
                self.stream_to(machine, changed);
            }
        }
    }

    fn stream_to(&mut self, machine: usize, assignments: Assignments) {
        let lag = self.lag(self.weather.lossy);
        let stream = &mut self.machines[machine].stream;
        stream.busy_until = stream.busy_until.max(self.now + lag);
        let (generation, wait) = (stream.generation, stream.busy_until.since(self.now));
        if self.weather.lossy && self.one_in(5) {
            // As from a deposed leader whose stream was still open.
            let (late, old) = (wait + self.millis(1..=20_000), assignments.clone());
            self.after(late, move |world| world.receive_at(machine, Event::Assigned(old)));
        }
        self.after(wait, move |world| {
            if world.machines[machine].stream.generation == generation {
                world.tell(machine, Event::Assigned(assignments));
            }
        });
    }
}
