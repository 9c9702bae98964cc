//! A ledger with two nodes, and a scribe's steps one at a time.

use std::sync::Arc;

use drover_ledger::{Findings, Header, Ledger, Order};
use drover_model::job::{Group, JobKind, Parameterized, Task};
use drover_model::*;
use uuid::Uuid;

use crate::Store;

pub const ROOMY: u64 = 1 << 30;
pub const NODES: [NodeId; 2] = [NodeId(Uuid::from_u128(0xaa << 120)), NodeId(Uuid::from_u128(0xbb << 120))];

pub struct Bench {
    pub ledger: Ledger,
    pub now: Timestamp,
}

pub fn key(id: &str) -> JobKey {
    JobKey::new("default", id)
}

/// A batch job that is not tried again.
pub fn batch(id: &str) -> Job {
    let task = Task { name: "main".into(), driver: "raw_exec".into(), ..Task::default() };
    let mut group = Group { name: "work".into(), count: 1, tasks: vec![task], ..Group::default() };
    (group.reschedule.attempts, group.reschedule.unlimited) = (0, false);
    Job { id: id.into(), kind: JobKind::Batch, groups: vec![group], ..Job::default() }
}

pub fn events(numbers: impl IntoIterator<Item = u64>) -> Vec<TaskEvent> {
    let event = |n| TaskEvent { time: Timestamp(n / 2), kind: TaskEventKind::Started, message: format!("event {n}") };
    numbers.into_iter().map(event).collect()
}

impl Bench {
    pub fn new() -> Self {
        let mut bench = Self { ledger: Ledger::default(), now: Timestamp::from_unix_seconds(1_000_000) };
        bench.send(LeaderCommand::Bootstrap(Epoch(Uuid::new_v4()))).unwrap();
        for (id, name) in NODES.into_iter().zip(["north", "south"]) {
            let info = NodeInfo {
                drivers: [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into(),
                total: Resources { cpu_mhz: 1 << 20, memory_mb: 1 << 20, disk_mb: 1 << 20 },
                ..NodeInfo::bare(id, name.into())
            };
            bench.send(NodeCommand::Register { info: Arc::new(info), reports: Vec::new(), after: Index(0) }).unwrap();
        }
        bench
    }

    pub fn send_as(&mut self, actor: &str, command: impl Into<Command>) -> Result<Effect, Refusal> {
        let command = command.into();
        let findings = Findings { actor: actor.to_owned(), ..self.ledger.vet(&command, self.now).unwrap() };
        let order = Order { request: RequestId(Uuid::new_v4()), digest: 0, command, findings };
        self.ledger.apply(order, self.now).reply.result
    }

    pub fn send(&mut self, command: impl Into<Command>) -> Result<Effect, Refusal> {
        self.send_as("", command)
    }

    pub fn register(&mut self, job: Job) {
        self.send(OperatorCommand::RegisterJob { job: Arc::new(job), expect: None, terms: Default::default() })
            .unwrap();
    }

    pub fn register_parent(&mut self, id: &str) {
        self.register(Job { parameterized: Some(Parameterized::default()), ..batch(id) });
    }

    pub fn dispatch(&mut self, parent: &str) -> JobKey {
        let input = DispatchInput { payload: "a secret payload".into(), ..DispatchInput::default() };
        let Ok(Effect::Job { key, .. }) = self.send(OperatorCommand::Dispatch { job: key(parent), input }) else {
            panic!("{parent} was not dispatched")
        };
        key
    }

    pub fn place(&mut self, key: &JobKey, node: NodeId) -> AllocId {
        let job = self.ledger.job_named(key).unwrap().clone();
        let place = vec![Placement { index: 0, node, ports: Vec::new(), hardware: None, displaces: Vec::new() }];
        let groups = vec![GroupPlan { group: "work".into(), place, ..GroupPlan::default() }];
        let (eval, seen) = (job.evals.iter().next().unwrap(), self.ledger.index());
        self.send(Command::Plan(Plan { eval, job: job.incarnation, revision: job.revision, seen, groups })).unwrap();
        self.ledger.unreleased(job.incarnation).next().unwrap().id
    }

    pub fn report(&mut self, id: AllocId, progress: Progress, events: Vec<TaskEvent>) {
        let task = TaskState {
            name: "main".into(),
            phase: TaskPhase::Dead,
            failed: false,
            restarts: 0,
            last_restart: None,
            started_at: None,
            finished_at: None,
            events,
        };
        let alloc = self.ledger.alloc(id).unwrap();
        let report = AllocReport { id, sequence: alloc.reported + 1, progress, tasks: vec![task], services: None };
        self.send(NodeCommand::Report { node: alloc.node, reports: vec![report] }).unwrap();
    }

    pub fn finish(&mut self, key: &JobKey, node: NodeId, progress: Progress) -> AllocId {
        let alloc = self.place(key, node);
        self.report(alloc, progress, events(0..2));
        alloc
    }

    pub fn run_children(&mut self, parent: &str, count: usize) {
        for _ in 0..count {
            let child = self.dispatch(parent);
            self.finish(&child, NODES[0], Progress::Succeeded);
        }
    }

    pub fn outbox(&self, weight: u64) -> Excerpt {
        self.ledger.read(&Query::Outbox { weight })
    }

    pub fn acknowledge(&mut self, batch: &Excerpt, capacity: u64) {
        let index = batch.chronicles.last().map_or(Index(0), |last| last.cursor.index);
        let through = Cursor { epoch: batch.epoch, index };
        self.send(Command::History(Acknowledgement { through, capacity })).unwrap();
    }

    pub async fn drain(&mut self, store: &Store) {
        let batch = self.outbox(u64::MAX);
        write(store, &batch).await;
        self.acknowledge(&batch, ROOMY);
        assert_eq!(self.ledger.outbox_weight(), 0);
    }

    /// As if from a backup that was taken now.
    pub fn restored(&self) -> Self {
        let frozen = self.ledger.freeze();
        let cursor = Cursor { epoch: Epoch(Uuid::new_v4()), ..self.ledger.cursor() };
        let mut ledger = Ledger::restoring(Header { cursor, ..frozen.header() });
        frozen.records().for_each(|record| ledger.restore(&record));
        Self { ledger, now: self.now + Span::minutes(1) }
    }
}

/// How many rows that made.
pub async fn write(store: &Store, batch: &Excerpt) -> u64 {
    store.record(&batch.chronicles, &batch.referenced.specs).await.unwrap().values().sum()
}

pub async fn ask(store: &Store, inquiry: Inquiry) -> Archived {
    store.answer(&inquiry).await.unwrap()
}

/// Jobs and allocations.
pub async fn totals(store: &Store, sieve: Sieve) -> (u64, u64) {
    let found = ask(store, Inquiry::Totals(sieve)).await;
    (found.job_totals.values().sum(), found.alloc_totals.values().sum())
}

pub async fn deeds(store: &Store, sieve: Sieve) -> Vec<Deed> {
    let found = ask(store, Inquiry::Deeds { sieve, actor: None, leaf: Leaf::default() }).await;
    found.deeds.into_iter().map(|entry| entry.deed).collect()
}
