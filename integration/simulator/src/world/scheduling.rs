//! The broker and the schedulers.

use drover_broker::core::{Lease, LeaseQueue, Tracker};
use drover_ledger::Ledger;
use drover_model::{Command, Commit, Effect, Feed, Index, PlanResult, Reply, Span};
use drover_planner::Planner;

use super::{Alarm, World};

const LEASE_TIME: Span = Span::seconds(3);
const SCHEDULER_PATIENCE: Span = Span::seconds(4);
const PLANS_PER_LEASE: u32 = 3;

pub(super) struct Scheduling {
    tracker: Tracker,
    queue: LeaseQueue,
    /// How much of the log the broker has read.
    read: usize,
    alarm: Alarm,
    schedulers: Vec<Scheduler>,
    rounds: u64,
}

#[derive(Default)]
struct Scheduler {
    cache: Ledger,
    planner: Planner,
    /// The round whose replies it waits for.
    awaits: Option<u64>,
}

#[derive(Clone)]
struct Round {
    scheduler: usize,
    number: u64,
    leases: Vec<Lease>,
    seen: Index,
    plans_left: u32,
}

impl Scheduling {
    pub fn new(schedulers: usize) -> Self {
        Self {
            tracker: Tracker::default(),
            queue: LeaseQueue::new(LEASE_TIME),
            read: 0,
            alarm: Alarm::default(),
            schedulers: std::iter::repeat_with(Scheduler::default).take(schedulers).collect(),
            rounds: 0,
        }
    }
}

impl World {
    /// Lets the broker read the log as far as it now reaches.
    pub(super) fn publish(&mut self) {
        let (end, lag) = (self.state.log.len(), self.lag(self.weather.stale));
        self.after(lag, move |world| {
            let Scheduling { tracker, read, .. } = &mut world.scheduling;
            for Commit { index, changes } in world.state.log.get(*read..end).unwrap_or_default() {
                changes.iter().filter(|c| Feed::Queue.carries(c)).for_each(|change| tracker.observe(*index, change));
            }
            *read = end.max(*read);
            world.dispatch();
        });
    }

    pub fn wipe_broker(&mut self) {
        let ledger = &self.state.ledger;
        let mut tracker = Tracker::default();
        let records = ledger.freeze().records().chain(ledger.rooms()).collect::<Vec<_>>();
        records.iter().filter(|c| Feed::Queue.carries(c)).for_each(|change| tracker.observe(ledger.index(), change));
        let scheduling = &mut self.scheduling;
        (scheduling.tracker, scheduling.queue) = (tracker, LeaseQueue::new(LEASE_TIME));
        scheduling.read = self.state.log.len();
        self.dispatch();
    }

    /// It vanishes without a word, so its leases must run out. Another starts from a snapshot.
    pub fn kill_a_scheduler(&mut self) {
        self.checker.disturbed_until(self.now + LEASE_TIME);
        let mut cache = Ledger::mirroring(self.state.ledger.cursor());
        self.state
            .ledger
            .freeze()
            .records()
            .filter_map(|c| Feed::Planning.share_of(&c))
            .for_each(|c| cache.restore(&c));
        let victim = self.rng.usize(..self.scheduling.schedulers.len());
        self.scheduling.schedulers[victim] = Scheduler { cache, ..Scheduler::default() };
        self.dispatch();
    }

    /// Every scheduler is busy with something else for this long.
    pub fn hold_plans(&mut self, time: Span) {
        self.checker.disturbed_until(self.now + time);
        self.scheduling.rounds += 1;
        let number = self.scheduling.rounds;
        self.scheduling.schedulers.iter_mut().for_each(|scheduler| scheduler.awaits = Some(number));
        self.after(time, move |world| {
            world.scheduling.schedulers.iter_mut().for_each(|it| _ = it.awaits.take_if(|awaited| *awaited == number));
            world.dispatch();
        });
    }

    fn dispatch(&mut self) {
        let Scheduling { tracker, queue, .. } = &mut self.scheduling;
        tracker.edits(self.now).into_iter().for_each(|edit| queue.edit(edit));
        let mut is_any_idle = false;
        for scheduler in 0..self.scheduling.schedulers.len() {
            while self.scheduling.schedulers[scheduler].awaits.is_none() {
                let leases = self.scheduling.queue.lease(self.rng.usize(1..=4), self.now);
                let Some(needed) = leases.iter().map(|lease| lease.index).max() else {
                    is_any_idle = true;
                    break;
                };
                self.plan(scheduler, leases, needed, PLANS_PER_LEASE);
            }
        }
        let Scheduling { tracker, queue, alarm, .. } = &mut self.scheduling;
        let due =
            queue.next_due().filter(|_| is_any_idle).map_or(tracker.next_due(), |due| due.min(tracker.next_due()));
        if alarm.set(due) {
            self.after(due.since(self.now), |world| {
                if world.scheduling.alarm.rings(world.now) {
                    world.dispatch();
                }
            });
        }
    }

    fn plan(&mut self, scheduler: usize, leases: Vec<Lease>, needed: Index, plans_left: u32) {
        self.catch_up(scheduler, needed);
        let Scheduling { schedulers, queue, rounds, .. } = &mut self.scheduling;
        let Scheduler { cache, planner, awaits } = &mut schedulers[scheduler];
        let seen = cache.index();
        let mut round = planner.round(cache, self.now, self.rng.u64(..));
        let mut planned = Vec::new();
        for lease in leases {
            match round.plan(lease.job) {
                Some(plan) => planned.push((lease, plan)),
                None => queue.release(lease.release(Some(seen)), self.now),
            }
        }
        if planned.is_empty() {
            return;
        }
        *rounds += 1;
        let number = *awaits.insert(*rounds);
        let (leases, plans): (_, Vec<_>) = planned.into_iter().unzip();
        let round = Round { scheduler, number, leases, seen, plans_left: plans_left - 1 };
        let commands = plans.into_iter().map(|plan| Command::Plan(self.perhaps_spoil(plan))).collect();
        let answered = round.clone();
        let call = self.call(commands, move |world, replies| world.conclude(&answered, replies));
        self.propose(call);
        self.after(SCHEDULER_PATIENCE, move |world| world.conclude(&round, &[]));
    }

    /// A stale cache may not even reach what its lease asks for.
    fn catch_up(&mut self, scheduler: usize, needed: Index) {
        let (has, all) = (self.scheduling.schedulers[scheduler].cache.index().0 as usize, self.state.log.len());
        let least = if self.one_in(5) { has } else { has.max(needed.0 as usize) };
        let end = if self.weather.stale { self.rng.usize(least..=all) } else { all };
        for Commit { index, changes } in &self.state.log[has..end] {
            let changes = changes.iter().filter_map(|change| Feed::Planning.share_of(change)).collect();
            self.scheduling.schedulers[scheduler].cache.replay(&Commit { index: *index, changes });
        }
    }

    /// With no replies, the scheduler has given up waiting for them.
    fn conclude(&mut self, round: &Round, replies: &[Reply]) {
        let Scheduling { schedulers, queue, .. } = &mut self.scheduling;
        if schedulers[round.scheduler].awaits.take_if(|number| *number == round.number).is_none() {
            return;
        }
        let mut again = Vec::new();
        for (position, lease) in round.leases.iter().enumerate() {
            match replies.get(position).map(|reply| reply.result == Ok(Effect::Plan(PlanResult::Settled))) {
                Some(false) if round.plans_left > 0 => again.push(*lease),
                answer => queue.release(lease.release(answer.map(|_| round.seen)), self.now),
            }
        }
        if let Some(last) = replies.last().filter(|_| !again.is_empty()) {
            self.plan(round.scheduler, again, last.cursor.index, round.plans_left);
        }
        self.dispatch();
    }
}
