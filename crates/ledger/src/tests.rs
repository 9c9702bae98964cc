//! The ledger's contract with its callers. The simulator tests the promises.

mod catalogue;
mod limits;
mod requests;
mod scans;
mod waiting;

use std::sync::Arc;

use drover_model::job::{Group, Task};
use drover_model::{
    AllocReport, Command, DriverHealth, Effect, Epoch, EvalStatus, GroupPlan, Index, Job, JobKey, LeaderCommand,
    NodeCommand, NodeId, NodeInfo, OperatorCommand, Placement, Plan, PlanResult, Progress, Refusal, Reply, RequestId,
    Resources, Retention, Span, Timestamp, Unplaced,
};
use uuid::Uuid;

use crate::{Ledger, Order, RECEIPT_WINDOW};

const NODE: NodeId = NodeId::MAX;

/// One node with room for two allocations of `web`.
struct Bench {
    ledger: Ledger,
    now: Timestamp,
}

fn web(count: u32) -> OperatorCommand {
    let mut task = Task { name: "main".into(), driver: "raw_exec".into(), ..Task::default() };
    task.resources.cpu_mhz = 500;
    let group = Group { name: "a".into(), count, tasks: vec![task], ..Group::default() };
    OperatorCommand::RegisterJob {
        job: Arc::new(Job { id: "web".into(), groups: vec![group], ..Job::default() }),
        expect: None,
        terms: Default::default(),
    }
}

fn registration(id: NodeId, after: Index) -> NodeCommand {
    let info = NodeInfo {
        drivers: [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into(),
        total: Resources { cpu_mhz: 1000, memory_mb: 4096, disk_mb: 4096 },
        ..NodeInfo::bare(id, "node".into())
    };
    NodeCommand::Register { info: Arc::new(info), reports: Vec::new(), after }
}

fn key() -> JobKey {
    JobKey::new("default", "web")
}

impl Bench {
    fn new(count: u32) -> Self {
        let mut bench = Self { ledger: Ledger::default(), now: Timestamp::from_unix_seconds(1_000_000) };
        bench.send(LeaderCommand::Bootstrap(Epoch::MAX)).unwrap();
        bench.send(registration(NODE, Index(0))).unwrap();
        bench.send(web(count)).unwrap();
        bench
    }

    fn send_as(&mut self, request: u128, digest: u64, command: impl Into<Command>) -> Reply {
        let (request, command) = (RequestId(Uuid::from_u128(request)), command.into());
        let findings = self.ledger.vet(&command, self.now).unwrap();
        self.ledger.apply(Order { request, digest, command, findings }, self.now).reply
    }

    fn send(&mut self, command: impl Into<Command>) -> Result<Effect, Refusal> {
        self.send_as(1000 + u128::from(self.ledger.index().0), 0, command).result
    }

    /// A plan, as of now, that places these indexes on the node.
    fn plan(&self, indexes: &[u32]) -> Plan {
        let job = self.ledger.job_named(&key()).unwrap();
        let place = indexes
            .iter()
            .map(|&index| Placement { index, node: NODE, ports: Vec::new(), hardware: None, displaces: Vec::new() })
            .collect();
        let groups = vec![GroupPlan { group: "a".into(), place, ..GroupPlan::default() }];
        let eval = job.evals.iter().next().unwrap();
        Plan { eval, job: job.incarnation, revision: job.revision, seen: self.ledger.index(), groups }
    }

    fn submit(&mut self, plan: Plan) -> PlanResult {
        let Ok(Effect::Plan(result)) = self.send(Command::Plan(plan)) else { panic!("a plan has a result") };
        result
    }

    /// How many allocations there are, and the open evaluations.
    fn state(&self) -> (usize, Vec<EvalStatus>) {
        let evals = self.ledger.job_named(&key()).unwrap().evals.iter();
        (self.ledger.tables.allocs.len(), evals.map(|id| self.ledger.eval(id).unwrap().status).collect())
    }

    fn sweep_until_done(&mut self, retention: Retention) {
        while let Some(command) = self.ledger.due(self.now, retention).pop() {
            self.send(command).unwrap();
        }
    }
}

#[test]
fn a_node_reads_variables_only_for_its_own_tasks_and_in_their_namespace() {
    use drover_model::{Query, TaskRef, VariableKey};
    let mut bench = Bench::new(1);
    bench.submit(bench.plan(&[0]));
    let alloc = bench.ledger.assignments(NODE).allocs[0].id;
    // Until it is replaced, it runs the tasks of its own version.
    let mut renamed = Job::clone(bench.ledger.current_spec(bench.ledger.alloc(alloc).unwrap().slot.job).unwrap());
    renamed.groups[0].tasks[0].name = "absent".into();
    bench.send(OperatorCommand::RegisterJob { job: renamed.into(), expect: None, terms: Default::default() }).unwrap();
    let admitted = |node, task: Option<&str>, namespace| {
        let reader = task.map(|task| TaskRef { alloc, task: task.into() });
        bench
            .ledger
            .admit_node_read(node, &Query::Variable { key: VariableKey::new(namespace, "nomad/jobs"), reader })
            .is_ok()
    };
    assert!(admitted(NODE, Some("main"), "default"));
    assert!(!admitted(NODE, Some("main"), "other"));
    assert!(!admitted(NODE, Some("absent"), "default"));
    assert!(!admitted(NODE, None, "default"));
    assert!(!admitted(NodeId::MIN, Some("main"), "default"));
}

#[test]
fn a_plan_applies_once_and_only_to_the_revision_that_it_saw() {
    let mut bench = Bench::new(1);
    let early = bench.plan(&[0]);
    bench.send(web(2)).unwrap();
    assert_eq!(bench.submit(early), PlanResult::Stale);
    let half = bench.plan(&[0]);
    assert_eq!([half.clone(), half].map(|plan| bench.submit(plan)), [PlanResult::Unfinished, PlanResult::Stale]);
    assert_eq!(bench.state(), (1, vec![EvalStatus::Pending]));
    assert_eq!(bench.submit(bench.plan(&[1])), PlanResult::Settled);
    assert_eq!(bench.state(), (2, vec![]));
}

#[test]
fn the_part_of_a_plan_that_fits_is_taken_and_the_rest_is_left_blocked_with_the_ledgers_count() {
    let mut bench = Bench::new(4);
    assert_eq!(bench.submit(bench.plan(&[0, 1, 2])), PlanResult::Partial { refused: 1 });
    assert_eq!(bench.state(), (2, vec![EvalStatus::Pending]));
    let mut excuse = bench.plan(&[]);
    excuse.groups[0].unplaced = Some(Unplaced { count: 99, ..Unplaced::default() });
    assert_eq!(bench.submit(excuse), PlanResult::Settled);
    assert_eq!(bench.state(), (2, vec![EvalStatus::Blocked]));
    assert_eq!(bench.ledger.eval(bench.plan(&[]).eval).unwrap().unplaced[0].count, 2);
}

#[test]
fn an_evaluation_outlasts_a_plan_that_missed_the_latest_trigger() {
    let mut bench = Bench::new(1);
    let plan = bench.plan(&[0]);
    bench.send(OperatorCommand::EvaluateJob { job: key(), force_reschedule: false }).unwrap();
    assert_eq!(bench.submit(plan), PlanResult::Unfinished);
    assert_eq!(bench.state(), (1, vec![EvalStatus::Pending]));
}

#[test]
fn a_request_is_remembered_for_its_window_and_its_id_is_good_for_nothing_else() {
    let mut bench = Bench::new(1);
    let first = bench.send_as(1, 7, web(2));
    bench.send(web(3)).unwrap();
    assert_eq!(bench.send_as(1, 7, web(2)), first);
    assert!(matches!(bench.send_as(1, 8, web(4)).result, Err(Refusal::Conflict(_))));
    assert_eq!(bench.ledger.job_named(&key()).unwrap().version.number, 2);

    bench.now = bench.now + RECEIPT_WINDOW + Span::minutes(1);
    bench.sweep_until_done(Retention::default());
    assert!(matches!(bench.send_as(1, 7, web(2)).result, Ok(Effect::Job { version: 3, .. })));
}

#[test]
fn check_and_set_names_the_current_version() {
    let mut bench = Bench::new(1);
    let actual = bench.ledger.job_named(&key()).unwrap().version.index;
    let OperatorCommand::RegisterJob { job, .. } = web(2) else { unreachable!() };
    let mut expecting = |index| {
        bench.send(OperatorCommand::RegisterJob { job: job.clone(), expect: Some(index), terms: Default::default() })
    };
    assert_eq!(expecting(Index(0)), Err(Refusal::JobChanged { expected: Index(0), actual }));
    assert!(expecting(actual).is_ok());
    assert!(expecting(actual).is_err());
}

#[test]
fn a_late_registration_is_refused_even_after_a_purge() {
    let mut bench = Bench::new(1);
    let late = registration(NODE, Index(0));
    assert_eq!(bench.send(late.clone()), Err(Refusal::Overtaken));
    bench.send(OperatorCommand::PurgeNode(NODE)).unwrap();
    assert_eq!(bench.send(late), Err(Refusal::Overtaken));
    assert_eq!(bench.send(registration(NODE, bench.ledger.index())), Ok(Effect::Done));
}

#[test]
fn a_node_reports_only_its_own_allocations() {
    let mut bench = Bench::new(1);
    bench.submit(bench.plan(&[0]));
    bench.send(registration(NodeId::MIN, Index(0))).unwrap();
    let id = *bench.ledger.tables.allocs.keys().next().unwrap();
    let reports = vec![AllocReport { id, sequence: 1, progress: Progress::Halted, services: None, tasks: Vec::new() }];
    assert!(matches!(bench.send(NodeCommand::Report { node: NodeId::MIN, reports }), Err(Refusal::Forbidden(_))));
    assert!(bench.ledger.alloc(id).unwrap().is_live());
}

#[test]
fn finished_work_goes_by_age_or_by_count_oldest_first() {
    let mut bench = Bench::new(0);
    bench.submit(bench.plan(&[]));
    for _ in 0..9 {
        bench.now = bench.now + Span::minutes(1);
        bench.send(OperatorCommand::EvaluateJob { job: key(), force_reschedule: false }).unwrap();
    }
    let ages = |bench: &Bench| {
        let ages = bench.ledger.tables.evals.values().map(|eval| bench.now.since(eval.stamp.modified_at));
        (bench.ledger.tables.evals.len(), ages.max())
    };
    bench.sweep_until_done(Retention { count: 6, ..Retention::default() });
    assert_eq!(ages(&bench), (6, Some(Span::minutes(5))));
    bench.sweep_until_done(Retention { age: Span::seconds(150), ..Retention::default() });
    assert_eq!(ages(&bench), (3, Some(Span::minutes(2))));
}

#[test]
fn the_ledgers_time_does_not_follow_a_clock_backwards() {
    let mut bench = Bench::new(1);
    let latest = bench.now;
    bench.now = latest - Span::hours(1);
    bench.send(web(2)).unwrap();
    assert_eq!(bench.ledger.job_named(&key()).unwrap().version.submitted_at, latest);
}
