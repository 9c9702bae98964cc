use drover_model::job::OnUpdate;
use drover_model::{CheckResult, CheckStatus, JobKey, Listing, Registry, ServiceInstance};
use hickory_server::proto::op::Query;
use hickory_server::proto::rr::{Name, RecordType};

use super::*;

fn listing(namespace: &str, datacenter: &str, address: &str, port: u16, tag: &str, status: CheckStatus) -> Listing {
    let (name, output, since) = (String::new(), String::new(), Default::default());
    let check = CheckResult { name, on_update: OnUpdate::Ignore, status, since, output, http_status: None };
    let service = ServiceInstance {
        id: String::new(),
        name: "web".into(),
        task: None,
        registry: Registry::Catalogue,
        address: address.into(),
        port,
        tags: vec![tag.into()],
        meta: Default::default(),
        checks: vec![check],
    };
    Listing {
        service,
        job: JobKey::new(namespace, "job"),
        alloc: Default::default(),
        node: Default::default(),
        node_name: "node".into(),
        node_address: [10, 0, 0, 0].into(),
        datacenter: datacenter.into(),
        created: Default::default(),
        modified: Default::default(),
    }
}

/// The records' data in order, or else the code.
fn ask(name: &str, kind: RecordType) -> String {
    let listings = [
        listing("default", "dc1", "10.0.0.1", 81, "v1.2", CheckStatus::Passing),
        listing("default", "dc1", "10.0.0.1", 82, "Live", CheckStatus::Warning),
        listing("default", "dc2", "fd00::1", 83, "six", CheckStatus::Passing),
        listing("default", "dc1", "10.0.0.4", 84, "failing", CheckStatus::Critical),
        listing("default", "dc1", "10.0.0.5", 85, "new", CheckStatus::Pending),
        listing("Team", "dc1", "10.0.0.6", 86, "", CheckStatus::Passing),
        listing("away", "dc1", "db.example.com", 87, "", CheckStatus::Passing),
    ];
    let query = Query::query(Name::from_ascii(name).unwrap(), kind);
    let Some(Question { zone, subject }) = Question::parse(query.name()) else { return "not ours".into() };
    let answer = match subject {
        Subject::Service(filter) => {
            assert_eq!(filter.name, "web");
            Answer::of_service(&query, zone, listings.iter().filter(|listing| filter.admits(listing)))
        }
        Subject::Address(ip) => Answer::of_address(&query, zone, ip),
        Subject::Nothing => return "nothing".into(),
    };
    assert_eq!(answer.soa.is_some(), answer.records.is_empty());
    let mut data = Vec::from_iter(answer.records.iter().chain(&answer.additional).map(|it| it.data.to_string()));
    data.sort();
    if data.is_empty() { format!("{:?}", answer.code) } else { data.join(", ") }
}

#[test]
fn a_name_picks_healthy_instances_by_tag_namespace_and_datacenter() {
    use RecordType::{A, AAAA, SRV};
    for (name, kind, wanted) in [
        ("WEB.service.drover.", A, "10.0.0.1"),
        ("web.service.drover.", AAAA, "fd00::1"),
        ("web.service.consul.", A, "10.0.0.1, 10.0.0.6"),
        ("web.service.team.ns.drover.", A, "10.0.0.6"),
        ("web.service.team.ns.dc2.dc.drover.", A, "NXDomain"),
        ("web.service.dc2.consul.", A, "NoError"),
        ("failing.web.service.drover.", A, "NXDomain"),
        ("new.web.service.drover.", A, "NXDomain"),
        ("v1.2.web.service.drover.", SRV, "1 1 81 0a000001.addr.drover., 10.0.0.1"),
        ("_web._live.service.consul.", SRV, "1 1 82 0a000001.addr.consul., 10.0.0.1"),
        ("_web._tcp.service.dc2.drover.", SRV, "1 1 83 fd000000000000000000000000000001.addr.drover., fd00::1"),
        ("web.service.away.ns.drover.", A, "db.example.com."),
        ("web.service.away.ns.drover.", SRV, "1 1 87 db.example.com."),
        ("0a000001.addr.drover.", A, "10.0.0.1"),
        ("fd000000000000000000000000000001.addr.drover.", AAAA, "fd00::1"),
        ("xyz.addr.drover.", A, "nothing"),
        ("service.drover.", A, "nothing"),
        ("web.service.example.com.", A, "not ours"),
        (".", A, "not ours"),
    ] {
        assert_eq!(ask(name, kind), wanted, "{kind} {name}");
    }
}

#[test]
fn no_mangled_name_causes_a_panic() {
    let names = ["_web._v1.service.team.ns.dc1.dc.drover", "a.b.web.service.dc1.consul", "7f000001.addr.drover"];
    drover_fuzz::texts(&names, 5000, |name| {
        Name::from_labels(name.split('.').map(str::as_bytes)).is_ok_and(|name| Question::parse(&name).is_some())
    });
}

#[test]
fn an_answer_has_at_most_two_hundred_instances() {
    let all = Vec::from_iter(
        (0..250).map(|n| listing("default", "dc1", &format!("10.0.0.{n}"), 80, "", CheckStatus::Passing)),
    );
    let query = Query::query(Name::from_ascii("web.service.drover.").unwrap(), RecordType::A);
    assert_eq!(Answer::of_service(&query, Zone::Drover, all.iter()).records.len(), 200);
}
