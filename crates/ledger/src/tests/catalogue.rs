use drover_model::job::{OnUpdate, Service, ServiceCheck};
use drover_model::{
    AllocId, Announcement, CheckResult, CheckStatus, Listing, Query, Registry, Role, ServiceInstance, choose,
};

use super::*;

fn instance(id: &str, name: &str) -> ServiceInstance {
    ServiceInstance {
        id: id.into(),
        name: name.into(),
        task: None,
        registry: Registry::Catalogue,
        address: "10.0.0.1".into(),
        port: 80,
        tags: vec![format!("of-{id}")],
        meta: Default::default(),
        checks: Vec::new(),
    }
}

fn service(name: &str) -> Query {
    Query::Service { namespace: Some("default".into()), name: name.into() }
}

impl Bench {
    /// Two running allocations, which offer `db` as `a` and as `b`.
    fn offering() -> (Self, [AllocId; 2]) {
        let mut bench = Self::new(2);
        bench.submit(bench.plan(&[0, 1]));
        let ids: [AllocId; 2] = Vec::from_iter(bench.ledger.tables.allocs.keys().copied()).try_into().unwrap();
        bench.announce(ids[0], vec![instance("a", "db")]);
        bench.announce(ids[1], vec![instance("b", "DB")]);
        (bench, ids)
    }

    fn announce(&mut self, id: AllocId, instances: Vec<ServiceInstance>) {
        let services = Some(Arc::new(Announcement { spec: self.ledger.alloc(id).unwrap().spec, instances }));
        let sequence = self.ledger.index().0;
        let reports = vec![AllocReport { id, sequence, progress: Progress::Running, services, tasks: Vec::new() }];
        self.send(NodeCommand::Report { node: NODE, reports }).unwrap();
    }

    fn listed(&self, name: &str) -> Vec<String> {
        self.ledger.read(&service(name)).instances.into_iter().map(|listing| listing.service.id).collect()
    }
}

#[test]
fn instances_are_found_by_name_in_any_case_and_only_in_their_namespace() {
    let (mut bench, [first, _]) = Bench::offering();
    let elsewhere = ServiceInstance { registry: Registry::Consul, ..instance("c", "db") };
    bench.announce(first, vec![instance("a", "db"), elsewhere]);
    assert_eq!(bench.listed("dB"), ["a", "b"]);
    assert_eq!(bench.ledger.read(&Query::Service { namespace: Some("other".into()), name: "db".into() }).instances, []);
    let [summary] = &bench.ledger.read(&Query::Services { namespace: None }).services[..] else {
        panic!("one service")
    };
    assert_eq!((summary.instances, summary.healthy, summary.tags.len()), (2, 2, 2));
    assert!(Role::Node(NODE).may_read(&service("db")) && !Role::Node(NODE).may_read(&Query::Alloc(first)));
}

#[test]
fn an_instance_goes_with_the_request_to_stop_or_with_its_node_whatever_the_node_says() {
    let (mut bench, [first, second]) = Bench::offering();
    bench.send(OperatorCommand::StopAlloc { alloc: first, no_shutdown_delay: false }).unwrap();
    bench.announce(first, vec![instance("a", "db")]);
    assert_eq!(bench.listed("db"), ["b"]);
    bench.send(LeaderCommand::MarkSilent(vec![NODE])).unwrap();
    bench.announce(second, vec![instance("b", "db")]);
    assert_eq!(bench.listed("db"), [""; 0]);
    assert_eq!(bench.ledger.read(&Query::Services { namespace: None }).services, []);
}

#[test]
fn a_reader_is_woken_by_its_own_service_alone_and_by_the_last_instance_going() {
    let (mut bench, [first, second]) = Bench::offering();
    let seen = bench.ledger.changed_at(&service("db"));
    bench.announce(first, vec![instance("a", "db")]);
    assert_eq!(bench.ledger.changed_at(&service("db")), seen);
    bench.announce(first, vec![instance("a", "cache")]);
    let seen = bench.ledger.changed_at(&service("db"));
    assert_eq!(seen, bench.ledger.index());
    bench.announce(first, Vec::new());
    assert_eq!(bench.ledger.changed_at(&service("db")), seen);
    bench.announce(second, Vec::new());
    assert_eq!(bench.ledger.changed_at(&service("db")), bench.ledger.index());
}

#[test]
fn a_delisted_instance_stays_out_until_its_node_has_withdrawn_it() {
    let (mut bench, [first, _]) = Bench::offering();
    let delist = OperatorCommand::Delist { namespace: "default".into(), service: "db".into(), instance: "a".into() };
    bench.send(delist.clone()).unwrap();
    assert!(matches!(bench.send(delist), Err(Refusal::NotFound(_))));
    bench.announce(first, vec![instance("a", "db")]);
    assert_eq!(bench.listed("db"), ["b"]);
    bench.announce(first, Vec::new());
    bench.announce(first, vec![instance("a", "db")]);
    assert_eq!(bench.listed("db"), ["a", "b"]);
}

#[test]
fn a_drain_waits_until_every_check_of_the_other_allocation_has_passed_for_long_enough() {
    let mut bench = Bench::new(0);
    let OperatorCommand::RegisterJob { mut job, expect, .. } = web(2) else { unreachable!() };
    let checked = Service { checks: vec![ServiceCheck::default()], ..Service::default() };
    Arc::make_mut(&mut job).groups[0].services = vec![checked.clone(), checked];
    let min_healthy_time = job.groups[0].migrate.min_healthy_time;
    bench.send(OperatorCommand::RegisterJob { job, expect, terms: Default::default() }).unwrap();
    bench.submit(bench.plan(&[0, 1]));
    let ids = Vec::from_iter(bench.ledger.tables.allocs.keys().copied());
    let with = |status| {
        let (name, output, since) = (String::new(), String::new(), Timestamp::default());
        let check = CheckResult { name, on_update: OnUpdate::RequireHealthy, status, since, output, http_status: None };
        ServiceInstance { checks: vec![check], ..instance("a", "db") }
    };
    let [passing, warning] = [CheckStatus::Passing, CheckStatus::Warning].map(with);
    bench.announce(ids[0], vec![passing.clone(); 2]);
    bench.announce(ids[1], Vec::new());
    bench
        .send(OperatorCommand::Drain { node: NODE, deadline: None, ignore_system: false, meta: Default::default() })
        .unwrap();

    let mut stopped_after = |instances| {
        bench.announce(ids[1], instances);
        let at_once = bench.ledger.tables.allocs.values().filter(|alloc| alloc.stop.is_some()).count();
        bench.now = bench.now + min_healthy_time;
        bench.sweep_until_done(Retention::default());
        (at_once, bench.ledger.tables.allocs.values().filter(|alloc| alloc.stop.is_some()).count())
    };
    assert_eq!(stopped_after(vec![passing.clone()]), (0, 0));
    assert_eq!(stopped_after(vec![passing.clone(), warning]), (0, 0));
    assert_eq!(stopped_after(vec![passing; 2]), (0, 1));
}

#[test]
fn a_key_keeps_its_choice_while_other_instances_go() {
    let (mut bench, [first, _]) = Bench::offering();
    bench.announce(first, (0..9).map(|n| instance(&n.to_string(), "db")).collect());
    let all = bench.ledger.read(&service("db")).instances;
    let chosen = |mut listings: Vec<Listing>, key: u32| {
        choose(&mut listings, 1, &key.to_string());
        listings.remove(0).service.id
    };
    let choices = Vec::from_iter((0..200).map(|key| chosen(all.clone(), key)));
    assert!(all.iter().all(|listing| choices.contains(&listing.service.id)));
    for (key, choice) in (0..).zip(choices).filter(|(_, choice)| choice != "0") {
        assert_eq!(chosen(all[1..].to_vec(), key), choice);
    }
}
