//! Random work on a fake machine, with crashes at any point and news that is late, repeated or lost.

use fastrand::Rng;

use super::*;

const SEEDS: u64 = 150;
const STEPS: usize = 150;

struct World {
    rng: Rng,
    now: Timestamp,
    node: Node,
    disk: Vec<Entry>,
    specs: Vec<Arc<Spec>>,
    index: Index,
    assigned: BTreeMap<AllocId, Assignment>,
    ledger: BTreeMap<AllocId, AllocReport>,
    sent: BTreeMap<(AllocId, u64), AllocReport>,
    processes: BTreeMap<AttemptId, Process>,
    /// On their way to the node, in any order.
    news: Vec<Event>,
    faults: bool,
    /// Groups have hooks, delays and networks, and are asked to restart.
    ensembles: bool,
}

fn ensemble(rng: &mut Rng, restart: RestartPolicy) -> Group {
    let extras = ["leader", "prestart", "prestart-sidecar", "poststart", "poststart-sidecar", "poststop"];
    let parts: Vec<_> = extras.into_iter().filter(|_| rng.u8(..3) == 0).chain(["main"]).collect();
    let mut group = if rng.bool() { bridged(cast(&parts)) } else { cast(&parts) };
    group.shutdown_delay = Span::seconds(rng.u64(..3));
    for task in &mut group.tasks {
        (task.restart, task.shutdown_delay) = (restart, Span::seconds(rng.u64(..3)));
    }
    group
}

struct Process {
    started_at: Timestamp,
    exit: Option<Exit>,
    followed: bool,
    released: bool,
}

fn is_success(exit: Exit) -> bool {
    exit.status == Status::Code(0) && exit.signalled_at.is_none()
}

impl World {
    fn new(seed: u64, ensembles: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let specs = (0..3).map(|number| {
            let restart = policy(rng.u32(0..3), if rng.bool() { RestartMode::Fail } else { RestartMode::Delay });
            let max_run_duration = (rng.u8(..4) == 0).then_some(Span::seconds(20));
            let mut group = Group { max_run_duration, ..group(rng.usize(1..3), restart) };
            if ensembles {
                group = Group { max_run_duration, ..ensemble(&mut rng, restart) };
            }
            spec(number, if rng.bool() { JobKind::Batch } else { JobKind::Service }, group)
        });
        Self {
            specs: specs.collect(),
            node: Node::resume([], Start { now: at(0), seed, rebooted: false, keep_finished: 0 }),
            rng,
            now: at(0),
            disk: Vec::new(),
            index: Index(0),
            assigned: BTreeMap::new(),
            ledger: BTreeMap::new(),
            sent: BTreeMap::new(),
            processes: BTreeMap::new(),
            news: Vec::new(),
            faults: true,
            ensembles,
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.faults && self.rng.u32(..odds) == 0
    }

    fn disturb(&mut self, step: usize) {
        match self.rng.u8(..12) {
            0 => {
                let new = assignment(step as u128, &self.specs[self.rng.usize(..3)], None);
                self.assigned.insert(new.id, new);
                self.send_assignments();
            }
            1 if self.one_in(2) => {
                self.rng
                    .choice(self.assigned.values_mut())
                    .into_iter()
                    .for_each(|it| it.stop = Some(StopReason::Drained));
                self.send_assignments();
            }
            2..=4 => {
                let running = self.processes.iter().filter(|(_, process)| process.exit.is_none());
                if let Some(attempt) = self.rng.choice(running.map(|(&attempt, _)| attempt).collect::<Vec<_>>()) {
                    let code = self.rng.i32(0..2);
                    self.end(attempt, code, None);
                }
            }
            5..=7 => self.now = self.now + Span::millis(self.rng.u64(..6000)),
            8 if self.one_in(4) => self.news.push(Event::Heartbeat { register: true, interval: Span::seconds(5) }),
            9 if self.ensembles => {
                let (tasks, why) = (Tasks::Running, String::new());
                let request = match self.rng.u8(..7) {
                    0 => Request::Abort { task: "t0".into(), why },
                    1 | 2 => Request::StartOver { why },
                    3 | 4 => Request::Restart { tasks, blame: Blame::None, why },
                    _ => Request::Restart { tasks, blame: Blame::Unhealthy, why },
                };
                self.news.extend(self.rng.choice(self.assigned.keys()).map(|&alloc| Event::Asked(alloc, request)));
            }
            _ => {}
        }
    }

    fn cursor(&mut self) -> Cursor {
        self.index = self.index.next();
        Cursor { epoch: EPOCH, index: self.index }
    }

    fn send_assignments(&mut self) {
        let (cursor, allocs) = (self.cursor(), self.assigned.values().cloned().collect());
        self.news.push(Event::Assigned(Assignments {
            cursor,
            complete: true,
            allocs,
            specs: self.specs.clone(),
            evicted: vec![],
        }));
    }

    fn end(&mut self, attempt: AttemptId, code: i32, signalled_at: Option<Timestamp>) {
        let process = self.processes.get_mut(&attempt).unwrap();
        let exit = *process.exit.get_or_insert(Exit { signalled_at, ..exit(process.started_at, self.now, code) });
        self.news.extend(process.followed.then_some(Event::Observed(attempt, Observation::Ended(End::Exited(exit)))));
    }

    fn step(&mut self) {
        while !self.news.is_empty() && !self.one_in(3) {
            let event = self.news.swap_remove(self.rng.usize(..self.news.len()));
            if self.one_in(5) {
                self.news.push(event.clone());
            }
            if matches!(event, Event::Observed(..) | Event::Dismantled(_)) || !self.one_in(8) {
                self.node.handle(event, self.now);
            }
        }
        let ready = self.node.ready(self.now);
        assert!(self.node.next_wake().is_none_or(|wake| wake > self.now), "it would spin");
        if self.one_in(40) {
            return self.crash();
        }
        self.disk.extend(ready.entries);
        if self.one_in(20) {
            self.disk = self.node.compact();
        }
        for effect in ready.effects {
            if self.one_in(40) {
                return self.crash();
            }
            self.perform(effect);
        }
    }

    fn crash(&mut self) {
        self.news.retain(|event| !matches!(event, Event::Observed(..)));
        self.processes.values_mut().for_each(|process| process.followed = false);
        let start = Start { now: self.now, seed: self.rng.u64(..), rebooted: false, keep_finished: 0 };
        self.node = Node::resume(self.disk.clone(), start);
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Run(launch) => {
                if !self.processes.contains_key(&launch.attempt) {
                    self.check_start(&launch);
                    let process = Process { started_at: self.now, exit: None, followed: true, released: false };
                    self.processes.insert(launch.attempt, process);
                }
                self.follow(launch.attempt);
            }
            Effect::Adopt(attempt) => self.follow(attempt),
            Effect::Stop(attempt, _) if self.processes.contains_key(&attempt) => {
                self.follow(attempt);
                self.end(attempt, 0, Some(self.now));
            }
            Effect::Stop(attempt, _) => self.news.push(Event::Observed(attempt, Observation::Ended(End::Cancelled))),
            Effect::Release(attempt) => self.processes.get_mut(&attempt).into_iter().for_each(|it| it.released = true),
            Effect::Discard(alloc) => assert!(self.ledger[&alloc].progress.has_ended()),
            Effect::Register(message) | Effect::Report(message) => self.receive(message),
            Effect::Attend => self.send_assignments(),
            Effect::Signal(..) => {}
            Effect::Dismantle(alloc) => self.news.push(Event::Dismantled(alloc)),
        }
    }

    fn follow(&mut self, attempt: AttemptId) {
        let process = self.processes.get_mut(&attempt).unwrap();
        assert!(!process.released, "{attempt} was asked for after its record had gone");
        process.followed = true;
        let seen =
            process.exit.map_or(Observation::Started(process.started_at), |it| Observation::Ended(End::Exited(it)));
        self.news.push(Event::Observed(attempt, seen));
    }

    fn check_start(&self, Launch { attempt, spec, .. }: &Launch) {
        let ended = |report: &AllocReport| report.id == attempt.alloc && report.progress.has_ended();
        assert!(!self.sent.values().any(ended), "{attempt} started after its allocation's end");
        if self.ensembles {
            return self.check_order(*attempt, &spec.job.groups[0]);
        }
        let policy = spec.job.groups[0].tasks[0].restart;
        if let Some(previous) = self.processes.get(&AttemptId { number: attempt.number - 1, ..*attempt }) {
            let exit = previous.exit.expect("the attempt before has ended");
            assert!(self.now >= exit.exited_at + policy.delay && exit.signalled_at.is_none());
            assert!(exit.status != Status::Code(0) || spec.job.kind == JobKind::Service, "finished work ran again");
        }
        // Any stretch of one interval overlaps at most two of those in which restarts are counted.
        let recent = |(other, process): &(&AttemptId, &Process)| {
            (other.alloc, other.task) == (attempt.alloc, attempt.task)
                && self.now < process.started_at + policy.interval
        };
        assert!(self.processes.iter().filter(recent).count() < 2 * (policy.attempts as usize + 1));
    }

    fn check_order(&self, attempt: AttemptId, group: &Group) {
        let hook = |task: usize| group.tasks[task].lifecycle.map(|it| (it.hook, it.sidecar));
        let runs = |task| self.processes.iter().filter(move |(it, _)| (it.alloc, it.task) == (attempt.alloc, task));
        for other in 0..group.tasks.len() {
            let latest = runs(other).next_back().map(|(_, process)| process.exit);
            match (hook(attempt.task), hook(other)) {
                _ if other == attempt.task => assert_ne!(latest, Some(None), "{attempt} runs twice"),
                (Some((Hook::Poststop, _)), _) => assert_ne!(latest, Some(None), "{attempt} came too early"),
                (_, Some((Hook::Poststop, _))) => assert_eq!(latest, None, "{attempt} came after a poststop task"),
                (None, Some((Hook::Prestart, false))) => {
                    assert!(latest.flatten().is_some_and(is_success), "{attempt} came before its prestart task's end");
                }
                (None, Some((Hook::Prestart, true))) | (Some((Hook::Poststart, _)), None) => assert!(latest.is_some()),
                _ => {}
            }
        }
    }

    fn receive(&mut self, message: Message) {
        for report in &message.reports {
            let earlier = self.sent.entry((report.id, report.sequence)).or_insert_with(|| report.clone());
            assert_eq!(earlier, report, "a sequence number was used twice");
            self.check_report(report);
        }
        if self.one_in(8) {
            return;
        }
        for report in message.reports {
            let known = self.ledger.get(&report.id).map_or(0, |known| known.sequence);
            assert!(report.sequence >= known, "a sequence number went back");
            if report.progress.has_ended() {
                self.assigned.remove(&report.id);
            }
            self.ledger.insert(report.id, report);
        }
        let cursor = self.cursor();
        self.news.push(Event::Committed(message.id, cursor));
    }

    fn check_report(&self, report: &AllocReport) {
        let own = || self.processes.iter().filter(|(attempt, _)| attempt.alloc == report.id);
        if report.progress.has_ended() {
            assert!(own().all(|(_, process)| process.exit.is_some()), "an allocation ended with a process left");
        }
        if report.progress == Progress::Succeeded {
            let finished = own().filter(|(_, process)| process.exit.is_some_and(is_success)).count();
            assert!(if self.ensembles { finished > 0 } else { finished == report.tasks.len() });
        }
    }

    /// With no more faults and everything told to stop, the ledger hears of every end, and the node is left idle.
    fn converge(&mut self) {
        self.faults = false;
        self.assigned.values_mut().for_each(|assignment| assignment.stop = Some(StopReason::JobStopped));
        // A poststop task that does not exit is stopped after an hour.
        let (rounds, pause) = if self.ensembles { (24, Span::minutes(10)) } else { (8, Span::seconds(5)) };
        for _ in 0..rounds {
            self.send_assignments();
            self.step();
            self.now = self.now + pause;
        }
        assert_eq!((self.assigned.len(), self.node.allocations().count(), self.node.next_wake()), (0, 0, None));
    }
}

#[test]
fn the_promises_hold_under_crashes_and_a_bad_network() {
    let mut restarts = 0;
    for (seed, ensembles) in (0..SEEDS).flat_map(|seed| [(seed, false), (seed, true)]) {
        println!("seed {seed}, ensembles {ensembles}");
        let mut world = World::new(seed, ensembles);
        for step in 0..STEPS {
            world.disturb(step);
            world.step();
        }
        world.converge();
        restarts += world.processes.keys().filter(|attempt| attempt.number > 1).count();
    }
    assert!(restarts > SEEDS as usize, "the runs hardly exercise restarts: {restarts}");
}
