//! From a `service` block to what is announced and probed.

use std::collections::BTreeMap;

use drover_model::job::{AddressMode, CheckKind, CheckRestart, Provider, Service, ServiceCheck};
use drover_model::{AllocId, Registry};

use super::offer::{Offer, Site, SitePort};
use super::probe::Probe;
use crate::driver::TaskAddress;

fn fill(text: &str) -> Result<String, String> {
    Ok(text.replace("${x}", "filled").replace("${bad}", "a b").replace("${label}", "http"))
}

/// The port `http` is 10.0.0.2:25000 on the host, and 80 inside.
fn site() -> Site<'static> {
    Site {
        alloc: AllocId::MIN,
        group: "front end",
        task: None,
        only_task: None,
        canary: false,
        has_consul: false,
        node: [10, 0, 0, 1].into(),
        alloc_ip: Some([172, 26, 0, 2].into()),
        driver: None,
        ports: [("http", SitePort { host_ip: [10, 0, 0, 2].into(), on_host: 25_000, inside: 80 })].into(),
        fill: &fill,
    }
}

fn service(port: &str, address_mode: AddressMode) -> Service {
    let checks = vec![ServiceCheck::default()];
    Service { name: "web".into(), port: Some(port.into()), address_mode, checks, ..Service::default() }
}

/// Where it is announced, and where it is checked.
fn places(site: &Site, service: &Service) -> String {
    let Offer { instance, checks, .. } = site.offer(service).unwrap();
    let Probe::Tcp(target) = &checks[0].probe else { panic!("a TCP check") };
    format!("{}:{} {target}", instance.address, instance.port)
}

#[test]
fn the_address_follows_the_mode_and_a_check_keeps_to_the_hosts_side_of_a_label() {
    use AddressMode::{Alloc, Auto, Driver, Host};
    let in_docker = |preferred| Site { driver: Some(TaskAddress { ip: [172, 17, 0, 9].into(), preferred }), ..site() };
    for (site, port, mode, wanted) in [
        (site(), "http", Auto, "10.0.0.2:25000 10.0.0.2:25000"),
        (site(), "${label}", Host, "10.0.0.2:25000 10.0.0.2:25000"),
        (site(), "8080", Auto, "10.0.0.1:8080 10.0.0.1:8080"),
        (site(), "http", Alloc, "172.26.0.2:80 10.0.0.2:25000"),
        (site(), "8080", Alloc, "172.26.0.2:8080 172.26.0.2:8080"),
        (site(), "http", Driver, "172.26.0.2:80 10.0.0.2:25000"),
        (Site { alloc_ip: None, ..site() }, "http", Alloc, "10.0.0.2:25000 10.0.0.2:25000"),
        (in_docker(false), "http", Auto, "10.0.0.2:25000 10.0.0.2:25000"),
        (in_docker(true), "http", Auto, "172.17.0.9:80 10.0.0.2:25000"),
        (in_docker(false), "6379", Driver, "172.17.0.9:6379 172.17.0.9:6379"),
    ] {
        assert_eq!(places(&site, &service(port, mode)), wanted, "{port} {mode:?}");
    }
    let elsewhere = Service { address: Some("${x}.example.com".into()), ..service("http", Auto) };
    assert_eq!(places(&site(), &elsewhere), "filled.example.com:25000 filled.example.com:25000");
    let mut inside = service("http", Auto);
    inside.checks[0].address_mode = Some(Alloc);
    assert_eq!(places(&site(), &inside), "10.0.0.2:25000 172.26.0.2:80");
}

#[test]
fn a_canary_has_its_own_tags_and_meta_where_the_job_gives_any() {
    let service = Service {
        tags: vec!["live-${x}".into()],
        canary_tags: vec!["canary".into()],
        meta: [("from".into(), "${x}".into())].into(),
        ..service("http", AddressMode::Auto)
    };
    let [live, canary] = [false, true].map(|canary| Site { canary, ..site() }.offer(&service).unwrap().instance);
    assert_eq!((live.tags, canary.tags), (vec!["live-filled".to_owned()], vec!["canary".to_owned()]));
    assert_eq!(canary.meta, BTreeMap::from([("from".into(), "filled".into())]));
    assert_eq!(live.id, format!("_drover-{}-group-front-end-web-http", AllocId::MIN));
    assert_eq!(canary.id, live.id);
}

#[test]
fn a_service_goes_to_consul_only_if_it_asks_to_and_there_is_one() {
    let registry = |has_consul, provider| {
        let service = Service { provider, ..service("http", AddressMode::Auto) };
        Site { has_consul, ..site() }.offer(&service).unwrap().instance.registry
    };
    assert_eq!(registry(true, Provider::Consul), Registry::Consul);
    assert_eq!([registry(true, Provider::Nomad), registry(false, Provider::Consul)], [Registry::Catalogue; 2]);
}

#[test]
fn a_check_takes_from_its_service_what_it_does_not_say() {
    let restart = |limit| Some(CheckRestart { limit, ..CheckRestart::default() });
    let script = ServiceCheck { kind: CheckKind::Script, command: Some("${x}".into()), ..ServiceCheck::default() };
    let own = ServiceCheck { task: Some("b".into()), check_restart: restart(2), ..script.clone() };
    let service = Service {
        task: Some("a".into()),
        check_restart: restart(1),
        checks: vec![script, own],
        ..service("", AddressMode::Auto)
    };
    let checks = site().offer(&service).unwrap().checks;
    for (check, (task, limit)) in checks.into_iter().zip([("a", 1), ("b", 2)]) {
        assert_eq!(check.probe, Probe::Script { task: task.into(), command: vec!["filled".into()] });
        assert_eq!((check.task.as_deref(), check.rules.restart), (Some(task), restart(limit)));
    }
}

#[test]
fn a_reference_that_spoils_a_service_is_named() {
    let bad_name = Service { name: "${bad}".into(), ..service("http", AddressMode::Auto) };
    assert!(site().offer(&bad_name).unwrap_err().starts_with(r#"its name is "a b" here"#));
    assert_eq!(site().offer(&service("${x}", AddressMode::Auto)).unwrap_err(), r#"there is no port "filled""#);
}
