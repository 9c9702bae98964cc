use drover_model::job::{JobKind, Parameterized};
use drover_model::{
    Condition, DispatchInput, JobsFound, JobsSought, Kin, Load, NodeStanding, Query, Scan, Scanned, Sought, Trouble,
};

use super::*;

impl Bench {
    pub fn scan(&self, of: Sought, text: &str, skip: u32, size: u32) -> drover_model::Excerpt {
        self.ledger.read(&Query::Scan(Box::new(Scan { of, text: text.into(), skip, size, now: self.now })))
    }

    fn jobs(&self, sought: JobsSought, text: &str, skip: u32, size: u32) -> (Vec<String>, JobsFound) {
        let Scanned::Jobs(found) = *self.scan(Sought::Jobs(sought), text, skip, size).scanned.unwrap() else {
            panic!()
        };
        (found.page.iter().map(|it| self.ledger.job(it.job).unwrap().key.id.to_string()).collect(), found)
    }

    fn all_jobs(&self, kin: Kin) -> (Vec<String>, JobsFound) {
        self.jobs(JobsSought { kin, ..JobsSought::default() }, "", 0, 10)
    }

    fn stop(&mut self, id: &str, purge: bool) {
        let job = JobKey::new("default", id);
        self.send(OperatorCommand::StopJob { job, purge, no_shutdown_delay: false, eval_priority: None }).unwrap();
    }
}

#[test]
fn jobs_come_troubled_first_in_pages_that_miss_none() {
    let mut bench = Bench::new(1);
    for id in ["d", "Api", "c", "blocked", "a"] {
        bench.send(waiting::edited(id, |_| ())).unwrap();
    }
    bench.block("blocked", Unplaced::default());
    bench.stop("a", false);
    let page = |skip| bench.jobs(JobsSought::default(), "", skip, 2).0;
    assert_eq!([0, 2, 4, 6, 99].map(page).concat(), ["blocked", "Api", "c", "d", "web", "a"]);

    let (names, found) =
        bench.jobs(JobsSought { condition: Some(Condition::Active), ..JobsSought::default() }, "a", 0, 9);
    assert_eq!(names, ["Api"]);
    assert_eq!(found.conditions, [(Condition::Active, 1), (Condition::Ended, 1)].into());
    assert_eq!((found.queue.blocked, found.queue.ready_since), (1, Some(bench.now)));

    let elsewhere = JobsSought { namespaces: Some(vec!["other".into()]), ..JobsSought::default() };
    assert_eq!(bench.jobs(elsewhere, "", 0, 9).1, JobsFound::default());
}

#[test]
fn a_parent_stands_for_its_children_until_it_has_gone() {
    let mut bench = Bench::new(1);
    let parent = |job: &mut Job| (job.kind, job.parameterized) = (JobKind::Batch, Some(Parameterized::default()));
    bench.send(waiting::edited("parent", parent)).unwrap();
    for _ in 0..2 {
        let job = JobKey::new("default", "parent");
        bench.send(OperatorCommand::Dispatch { job, input: DispatchInput::default() }).unwrap();
    }
    let children = bench.all_jobs(Kin::ChildrenOf("parent".into())).0;
    bench.block(&children[1], Unplaced::default());

    let (names, found) = bench.all_jobs(Kin::Elders);
    assert_eq!(names, ["parent", "web"]);
    assert_eq!((found.page[0].trouble, found.page[0].troubled_children), (Some(Trouble::Unplaced), 1));
    assert_eq!(bench.all_jobs(Kin::All).0.len(), 4);

    bench.stop("parent", true);
    assert_eq!(bench.all_jobs(Kin::Elders).0, [children[1].as_str(), children[0].as_str(), "web"]);
}

#[test]
fn work_that_stays_pending_becomes_a_trouble_with_time_alone() {
    let mut bench = Bench::new(1);
    bench.submit(bench.plan(&[0]));
    assert_eq!(bench.all_jobs(Kin::All).1.page[0].trouble, None);
    bench.now = bench.now + Span::minutes(2);
    assert_eq!(bench.all_jobs(Kin::All).1.page[0].trouble, Some(Trouble::SlowToStart));
}

#[test]
fn the_fleets_totals_agree_with_the_ledgers_own_usage() {
    let mut bench = Bench::new(1);
    bench.submit(bench.plan(&[0]));
    let other = NodeId(Uuid::from_u128(7));
    bench.send(registration(other, Index(0))).unwrap();
    bench.send(OperatorCommand::SetEligible { node: other, eligible: false }).unwrap();

    let excerpt = bench.scan(Sought::Nodes(None), "", 0, 10);
    assert_eq!(Vec::from_iter(excerpt.nodes.iter().map(|node| node.id())), [other, NODE]);
    let Scanned::Nodes(found) = *excerpt.scanned.unwrap() else { panic!() };
    assert_eq!(found.standings, [(NodeStanding::Ineligible, 1), (NodeStanding::Ready, 1)].into());
    assert_eq!((found.capacity.cpu_mhz, found.allocated), (1000, bench.ledger.usage(NODE).resources));
    assert_eq!((found.fullness[5], found.fullness.iter().sum::<u64>()), (1, 1));
    assert_eq!(Vec::from_iter(found.tenants[&NODE].listed.iter().map(|it| &it.job)), [&key()]);

    let loads = [(NODE, Load { cpu: 0.25, memory: 7.0 }), (other, Load { cpu: f64::NAN, memory: 0.5 })].into();
    let all = Scan { of: Sought::Nodes(None), text: String::new(), skip: 0, size: 10, now: bench.now };
    let Scanned::Nodes(found) = *bench.ledger.freeze().scan(&all, &loads).scanned.unwrap() else { panic!() };
    let amounts = |cpu_mhz, memory_mb| Resources { cpu_mhz, memory_mb, disk_mb: 0 };
    assert_eq!((found.measured, found.used, found.used_by[&other]), (1, amounts(250, 4096), amounts(0, 2048)));

    assert_eq!(bench.scan(Sought::Nodes(Some(NodeStanding::Ready)), "dc", 0, 10).nodes.len(), 1);
    assert_eq!(bench.scan(Sought::Nodes(None), "ffff", 0, 10).nodes.len(), 1);
    assert_eq!(bench.scan(Sought::Nodes(None), "rack", 0, 10).nodes.len(), 0);
}
