use drover_model::{Announcement, Registry, ServiceInstance};

use super::*;

/// One service of the group, and one of each task.
fn announcement() -> Request {
    let instance = |task: Option<&str>| ServiceInstance {
        id: task.unwrap_or("group").into(),
        name: "web".into(),
        task: task.map(Into::into),
        registry: Registry::Catalogue,
        address: "10.0.0.1".into(),
        port: 80,
        tags: Vec::new(),
        meta: BTreeMap::new(),
        checks: Vec::new(),
    };
    let instances = [None, Some("t0"), Some("t1")].map(instance).into();
    Request::Announce(Some(Arc::new(Announcement { spec: SpecId(1), instances })))
}

fn reported(bench: &Bench) -> Vec<&str> {
    bench.ledger[&id(1)].services.iter().flat_map(|it| &it.instances).map(|instance| &*instance.id).collect()
}

#[test]
fn services_outlast_a_crash_of_the_client_and_are_reported_only_when_they_change() {
    let mut bench = Bench::running(JobKind::Service, cast(&["main", "main"]));
    bench.ask(announcement());
    let sequence = bench.ledger[&id(1)].sequence;
    bench.crash(at(0), false);
    bench.ask(announcement());
    assert_eq!((reported(&bench), bench.ledger[&id(1)].sequence), (vec!["group", "t0", "t1"], sequence));
}

#[test]
fn a_service_is_withdrawn_before_its_task_is_signalled_and_a_late_announcement_does_not_bring_it_back() {
    let slow = Group { shutdown_delay: Span::seconds(9), ..group(2, policy(1, RestartMode::Fail)) };
    let mut bench = Bench::running(JobKind::Service, slow);
    bench.ask(announcement());
    bench.exit(0, 1);
    assert_eq!(reported(&bench), ["group", "t1"]);
    bench.take();
    bench.drain();
    bench.ask(announcement());
    assert!(bench.orders().is_empty() && reported(&bench).is_empty());
}
