//! A bench on which a node is driven by hand, and crashed at will.

mod cluster;
mod groups;
mod requests;
mod restarts;
mod seeded;
mod services;
mod stopping;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use drover_model::job::{Group, Hook, JobKind, Lifecycle, Network, RestartMode, RestartPolicy, Task};
use drover_model::{
    AllocId, AllocReport, Assignment, Assignments, Cursor, Epoch, Failure, Index, Job, JobKey, Progress, Span, Spec,
    SpecId, StopReason, Timestamp, codec,
};
use uuid::Uuid;

use super::*;

const EPOCH: Epoch = Epoch(Uuid::from_u128(1));
const KEEP_FINISHED: usize = 2;

fn id(number: u128) -> AllocId {
    AllocId(Uuid::from_u128(number))
}

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_unix_seconds(seconds)
}

/// So many restarts a minute, four seconds apart.
fn policy(attempts: u32, mode: RestartMode) -> RestartPolicy {
    RestartPolicy { attempts, mode, interval: Span::minutes(1), delay: Span::seconds(4), render_templates: false }
}

fn group(tasks: usize, restart: RestartPolicy) -> Group {
    let tasks = (0..tasks).map(|n| Task { name: format!("t{n}").into(), restart, ..Task::default() });
    Group { name: "g".into(), tasks: tasks.collect(), ..Group::default() }
}

/// Tasks that are not restarted, each named for its part: `main`, `leader`, `prestart`, `poststart-sidecar`...
fn cast(parts: &[&str]) -> Group {
    let mut group = group(parts.len(), policy(0, RestartMode::Fail));
    for (task, part) in group.tasks.iter_mut().zip(parts) {
        let hooks = [("prestart", Hook::Prestart), ("poststart", Hook::Poststart), ("poststop", Hook::Poststop)];
        let hook = hooks.into_iter().find(|(name, _)| part.starts_with(name));
        task.lifecycle = hook.map(|(_, hook)| Lifecycle { hook, sidecar: part.ends_with("sidecar") });
        task.leader = *part == "leader";
    }
    group
}

fn bridged(group: Group) -> Group {
    Group { networks: vec![Network { mode: Some("bridge".into()), ..Network::default() }], ..group }
}

fn spec(number: u64, kind: JobKind, group: Group) -> Arc<Spec> {
    Arc::new(Spec { id: SpecId(number), job: Arc::new(Job { kind, groups: vec![group], ..Job::default() }) })
}

fn assignment(alloc: u128, spec: &Spec, stop: Option<StopReason>) -> Assignment {
    let job = JobKey::new("default", "job");
    Assignment {
        id: id(alloc),
        job,
        child: None,
        group: "g".into(),
        index: 0,
        spec: spec.id,
        ports: Vec::new(),
        hardware: None,
        stop,
        no_shutdown_delay: false,
        canary: false,
        restart: None,
        predecessors: Vec::new(),
    }
}

fn exit(started_at: Timestamp, exited_at: Timestamp, code: i32) -> Exit {
    Exit { started_at, signalled_at: None, exited_at, status: Status::Code(code), out_of_memory: false }
}

struct Bench {
    node: Node,
    disk: Vec<u8>,
    now: Timestamp,
    seed: u64,
    cursor: Cursor,
    /// Whether messages are committed as soon as they are sent.
    connected: bool,
    ledger: BTreeMap<AllocId, AllocReport>,
    effects: Vec<Effect>,
    /// The latest attempt of each task that was run, and when.
    runs: BTreeMap<(AllocId, usize), (AttemptId, Timestamp)>,
}

impl Bench {
    fn new() -> Self {
        let start = Start { now: at(0), seed: 0, rebooted: false, keep_finished: KEEP_FINISHED };
        let mut bench = Self {
            node: Node::resume([], start),
            disk: codec::encode(&Vec::<Entry>::new()).into(),
            now: at(0),
            seed: 0,
            cursor: Cursor { epoch: EPOCH, index: Index(0) },
            connected: true,
            ledger: BTreeMap::new(),
            effects: Vec::new(),
            runs: BTreeMap::new(),
        };
        bench.step();
        bench.take();
        bench
    }

    /// With allocation 1 of this group running.
    fn running(kind: JobKind, group: Group) -> Self {
        let (mut bench, tasks) = (Self::new(), group.tasks.len());
        bench.assign(1, &spec(1, kind, group), None);
        (0..tasks).for_each(|task| bench.observe(task, Observation::Started(at(0))));
        bench.take();
        bench
    }

    /// With allocation 1 of this group assigned, and nothing started.
    fn assigned(kind: JobKind, group: Group) -> Self {
        let mut bench = Self::new();
        bench.assign(1, &spec(1, kind, group), None);
        bench
    }

    fn start(&mut self, task: usize) {
        self.observe(task, Observation::Started(self.now));
    }

    fn ask(&mut self, request: Request) {
        self.handle(Event::Asked(id(1), request));
    }

    fn drain(&mut self) {
        let View { assignment, spec, .. } = self.node.view(id(1)).unwrap();
        let set = self.set(false, vec![Assignment { stop: Some(StopReason::Drained), ..assignment }], &spec);
        self.handle(set);
    }

    fn step(&mut self) {
        let ready = self.node.ready(self.now);
        let stored = codec::decode::<Vec<Entry>>(&self.disk).unwrap();
        self.disk = codec::encode(&[stored, ready.entries].concat()).into();
        for effect in ready.effects {
            self.effects.push(effect.clone());
            match effect {
                Effect::Run(Launch { attempt, .. }) => {
                    self.runs.insert((attempt.alloc, attempt.task), (attempt, self.now));
                }
                Effect::Register(message) | Effect::Report(message) if self.connected => self.commit(message),
                _ => {}
            }
        }
    }

    fn commit(&mut self, message: Message) {
        self.ledger.extend(message.reports.into_iter().map(|report| (report.id, report)));
        self.cursor.index = self.cursor.index.next();
        self.handle(Event::Committed(message.id, self.cursor));
    }

    fn handle(&mut self, event: Event) {
        self.node.handle(event, self.now);
        self.step();
    }

    fn set(&mut self, complete: bool, allocs: Vec<Assignment>, spec: &Arc<Spec>) -> Event {
        self.cursor.index = self.cursor.index.next();
        Event::Assigned(Assignments {
            cursor: self.cursor,
            complete,
            allocs,
            specs: vec![spec.clone()],
            evicted: vec![],
        })
    }

    fn assign(&mut self, alloc: u128, spec: &Arc<Spec>, stop: Option<StopReason>) {
        let set = self.set(false, vec![assignment(alloc, spec, stop)], spec);
        self.handle(set);
    }

    fn attempt(&self, task: usize) -> AttemptId {
        self.runs[&(id(1), task)].0
    }

    fn observe(&mut self, task: usize, seen: Observation) {
        self.handle(Event::Observed(self.attempt(task), seen));
    }

    fn end(&mut self, task: usize, exit: Exit) {
        self.observe(task, Observation::Ended(End::Exited(exit)));
    }

    /// The task of allocation 1 exits now, by itself.
    fn exit(&mut self, task: usize, code: i32) {
        self.end(task, exit(self.runs[&(id(1), task)].1, self.now, code));
    }

    fn exit_signalled(&mut self, task: usize) {
        self.end(task, Exit { signalled_at: Some(self.now), ..exit(at(0), self.now, 0) });
    }

    fn wait_until(&mut self, end: Timestamp) {
        while let Some(wake) = self.node.next_wake().filter(|&wake| wake <= end) {
            self.now = self.now.max(wake);
            self.step();
        }
        self.now = end;
    }

    /// The client dies now, and comes back at `back_at`.
    fn crash(&mut self, back_at: Timestamp, rebooted: bool) {
        (self.now, self.seed) = (back_at, self.seed + 1);
        let start = Start { now: self.now, seed: self.seed, rebooted, keep_finished: KEEP_FINISHED };
        self.node = Node::resume(codec::decode::<Vec<Entry>>(&self.disk).unwrap(), start);
        self.step();
    }

    fn take(&mut self) -> Vec<Effect> {
        mem::take(&mut self.effects)
    }

    /// What has been asked of processes since the last call, as `verb alloc.task.attempt`.
    fn orders(&mut self) -> Vec<String> {
        let order = |effect| match effect {
            Effect::Run(launch) => Some(("run", launch.attempt)),
            Effect::Adopt(attempt) => Some(("adopt", attempt)),
            Effect::Stop(attempt, _) => Some(("stop", attempt)),
            Effect::Signal(attempt, _) => Some(("signal", attempt)),
            _ => None,
        };
        let orders = self.take().into_iter().filter_map(order);
        orders.map(|(verb, it)| format!("{verb} {}.{}.{}", it.alloc.0.as_u128(), it.task, it.number)).collect()
    }

    /// Of allocation 1, as the ledger has it.
    fn progress(&self) -> Progress {
        self.ledger[&id(1)].progress
    }

    fn events(&self, task: usize) -> Vec<&'static str> {
        self.ledger[&id(1)].tasks[task].events.iter().map(|event| event.kind.title()).collect()
    }
}

const NOTHING: [&str; 0] = [];
