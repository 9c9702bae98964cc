use drover_model::job::{Constraint, JobKind, Network, Operator, Parameterized, Port};
use drover_model::{Absence, Backlog, Circumstances, DispatchInput, Lack, PortHolder, Query};

use super::*;

pub fn edited(id: &str, edit: impl FnOnce(&mut Job)) -> OperatorCommand {
    let OperatorCommand::RegisterJob { job, .. } = web(1) else { unreachable!() };
    let mut job = Job { id: id.into(), ..Job::clone(&job) };
    edit(&mut job);
    OperatorCommand::RegisterJob { job: Arc::new(job), expect: None, terms: Default::default() }
}

impl Bench {
    pub fn plan_for(&mut self, id: &str, steps: GroupPlan) {
        let job = self.ledger.job_named(&JobKey::new("default", id)).unwrap();
        let (eval, groups) = (job.evals.iter().next().unwrap(), vec![GroupPlan { group: "a".into(), ..steps }]);
        let plan = Plan { eval, job: job.incarnation, revision: job.revision, seen: self.ledger.index(), groups };
        assert_eq!(self.submit(plan), PlanResult::Settled);
    }

    pub fn block(&mut self, id: &str, unplaced: Unplaced) {
        self.plan_for(id, GroupPlan { unplaced: Some(unplaced), ..GroupPlan::default() });
    }

    fn backlog(&self) -> Backlog {
        *self.ledger.read(&Query::Backlog { namespace: None }).backlog.unwrap()
    }

    fn circumstances(&self, id: &str) -> Circumstances {
        *self.ledger.read(&Query::Why(JobKey::new("default", id))).circumstances.unwrap()
    }
}

#[test]
fn the_backlog_has_a_line_for_each_shape_and_follows_what_is_placed_or_stopped() {
    let lines = |bench: &Bench| Vec::from_iter(bench.backlog().lines.iter().map(|line| (line.allocations, line.jobs)));
    let mut bench = Bench::new(3);
    bench.block("web", Unplaced { shape: 1, ..Unplaced::default() });
    for (id, shape, common_shape) in [("like", 1, None), ("like-but-distinct", 7, Some(1)), ("unlike", 2, None)] {
        bench.send(edited(id, |_| ())).unwrap();
        bench.block(id, Unplaced { shape, common_shape, ..Unplaced::default() });
    }
    assert_eq!(lines(&bench), [(5, 3), (1, 1)]);

    bench.plan_for("like", bench.plan(&[0]).groups.remove(0));
    let job = JobKey::new("default", "unlike");
    bench.send(OperatorCommand::StopJob { job, purge: true, no_shutdown_delay: false, eval_priority: None }).unwrap();
    assert_eq!(lines(&bench), [(4, 2)]);
    assert_eq!(bench.ledger.read(&Query::Backlog { namespace: Some("other".into()) }).backlog.unwrap().lines, []);
}

#[test]
fn a_plan_that_missed_the_end_of_a_rival_under_distinct_property_blocks_nothing() {
    let mut bench = Bench::new(0);
    let attribute = "${node.datacenter}".into();
    let one_each = Constraint { attribute, operator: Operator::DistinctProperty, value: "1".into() };
    let edit = |job: &mut Job| (job.kind, job.constraints, job.groups[0].count) = (JobKind::Batch, vec![one_each], 2);
    bench.send(edited("work", edit)).unwrap();
    let job = |bench: &Bench| bench.ledger.job_named(&JobKey::new("default", "work")).unwrap().clone();
    let plan_with = |bench: &Bench, steps| {
        let (job, seen) = (job(bench), bench.ledger.index());
        let eval = job.evals.pending.unwrap();
        Plan { eval, job: job.incarnation, revision: job.revision, seen, groups: vec![steps] }
    };
    let first = plan_with(&bench, bench.plan(&[0]).groups.remove(0));
    assert_eq!(bench.submit(first), PlanResult::Unfinished);

    let blocking = GroupPlan { group: "a".into(), unplaced: Some(Unplaced::default()), ..GroupPlan::default() };
    let stale = plan_with(&bench, blocking);
    let id = bench.ledger.assignments(NODE).allocs[0].id;
    let report = AllocReport { id, sequence: 1, progress: Progress::Succeeded, services: None, tasks: Vec::new() };
    bench.send(NodeCommand::Report { node: NODE, reports: vec![report] }).unwrap();
    assert_eq!(bench.submit(stale), PlanResult::Unfinished);
    assert_eq!(job(&bench).evals.blocked, None);
}

#[test]
fn a_blocked_job_is_told_who_has_its_port_and_which_nodes_are_out_of_service() {
    let mut bench = Bench::new(0);
    let port = Port { label: "http".into(), fixed: Some(80), ..Port::default() };
    let network = Network { ports: vec![port], ..Network::default() };
    for id in ["first", "second"] {
        bench.send(edited(id, |job| job.groups[0].networks = vec![network.clone()])).unwrap();
    }
    let mut steps = bench.plan(&[0]).groups.remove(0);
    steps.place[0].ports = vec![80];
    bench.plan_for("first", steps);
    let exhausted = [(Lack::StaticPort { label: "http".into(), port: 80 }, 1)].into();
    bench.block("second", Unplaced { exhausted, ..Unplaced::default() });
    bench.send(registration(NodeId::MIN, Index(0))).unwrap();
    bench.send(OperatorCommand::SetEligible { node: NodeId::MIN, eligible: false }).unwrap();

    let found = bench.circumstances("second");
    let (job, id) = (JobKey::new("default", "first"), bench.ledger.assignments(NODE).allocs[0].id);
    assert_eq!(
        Vec::from_iter(found.taken_ports.iter().map(|it| &it.holder)),
        [&PortHolder::Alloc { job, id, leaving: false }]
    );
    assert_eq!((found.absent_nodes, found.last_planned), ([(Absence::Ineligible, 1)].into(), bench.now));
}

#[test]
fn a_held_child_knows_its_place_and_a_parent_samples_only_those_that_were_let_start() {
    let mut bench = Bench::new(0);
    let one_at_a_time = Parameterized { max_concurrent: Some(1), ..Parameterized::default() };
    bench.send(edited("jobs", |job| job.parameterized = Some(one_at_a_time))).unwrap();
    let children = [(); 4].map(|()| {
        let dispatch =
            OperatorCommand::Dispatch { job: JobKey::new("default", "jobs"), input: DispatchInput::default() };
        let Ok(Effect::Job { key, .. }) = bench.send(dispatch) else { panic!("a dispatch makes a job") };
        key.id
    });
    let last = bench.circumstances(&children[3]).family;
    assert_eq!((last.active, last.held, last.ahead), (1, 3, 2));
    assert_eq!(bench.circumstances("jobs").family.sample, children[..1]);
}
