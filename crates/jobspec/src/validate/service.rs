//! Services and their checks.

use drover_model::job::{AddressMode, CheckKind, Group, Service, ServiceCheck, Task};
use drover_model::{Span, codec};

use super::{at_most, reference, required};
use crate::limits::{MAX_CHECKS_PER_GROUP, MAX_SERVICE_BYTES_PER_GROUP, MAX_SERVICES_PER_GROUP};
use crate::place::Place;
use crate::problem::quoted;

/// What a group and its tasks announce is stored with each allocation.
pub(super) fn limits(group: &Group, place: &Place) {
    at_most(place, "service", group.all_services().count(), MAX_SERVICES_PER_GROUP);
    let checks = group.all_services().map(|service| service.checks.len()).sum::<usize>();
    if checks > MAX_CHECKS_PER_GROUP {
        place.error("service", format!("the group has {checks} checks, and the limit is {MAX_CHECKS_PER_GROUP}"));
    }
    let announced = |service: &Service| {
        let Service { name, port, address, tags, canary_tags, meta, canary_meta, checks, .. } = service;
        let checks = Vec::from_iter(checks.iter().map(|check| &check.name));
        codec::encode(&(name, port, address, tags, canary_tags, meta, canary_meta, checks)).len()
    };
    if group.all_services().map(announced).sum::<usize>() > MAX_SERVICE_BYTES_PER_GROUP {
        let limit = MAX_SERVICE_BYTES_PER_GROUP >> 10;
        place.error(
            "service",
            format!("the names, tags and meta of the group's services pass the limit of {limit} KiB"),
        );
    }
}

/// The services of the task, or without one, of the group.
pub(super) fn services(group: &Group, task: Option<&Task>, place: &Place) {
    let services = task.map_or(&group.services, |task| &task.services);
    for (service, place) in services.iter().zip(place.each("service")) {
        if !Service::is_fit_name(&service.name) && !service.name.contains("${") {
            place.error("name", format!("name {} must be {}", quoted(&service.name), Service::NAME_RULE));
        }
        let is_located_once = service.address.is_none() || service.address_mode == AddressMode::Auto;
        place.require(is_located_once, "address", "address can be given only with address_mode \"auto\"");
        references(group, task, &place);
        for (each, place) in service.checks.iter().zip(place.each("check")) {
            check(service, each, &place);
            references(group, task, &place);
            let has_task = task.is_some() || each.task.is_some() || service.task.is_some() || group.tasks.len() == 1;
            place.require(has_task || each.kind != CheckKind::Script, "task", "a script check must name its task");
        }
    }
}

/// The ports that the task, or without one the group, can name.
pub(super) fn labels<'a>(group: &'a Group, task: Option<&'a Task>) -> impl Iterator<Item = &'a str> + Clone {
    let networks = group.networks.iter().chain(task.into_iter().flat_map(|task| &task.resources.networks));
    networks.flat_map(|network| &network.ports).map(|port| port.label.as_str())
}

fn references(group: &Group, task: Option<&Task>, place: &Place) {
    if place.text("port").is_some_and(|port| port.parse::<u16>().is_err() && !port.contains("${")) {
        reference(place, "port", labels(group, task));
    }
    reference(place, "task", group.tasks.iter().map(|task| task.name.as_str()));
}

fn check(service: &Service, check: &ServiceCheck, place: &Place) {
    required(place, &["type"]);
    place.require(check.interval >= Span::seconds(1), "interval", "interval must be at least 1s");
    place.require(check.timeout >= Span::seconds(1), "timeout", "timeout must be at least 1s");
    match check.kind {
        CheckKind::Script => required(place, &["command"]),
        CheckKind::Http => http(check, place),
        CheckKind::Tcp | CheckKind::Grpc => {}
    }
    let has_port = check.port.is_some() || service.port.is_some() || check.kind == CheckKind::Script;
    place.require(has_port, "port", "neither this check nor its service has a port");
    let is_status = is_one_of(&check.initial_status, |status| ["passing", "warning", "critical"].contains(&status));
    place.require(is_status, "initial_status", "initial_status must be \"passing\", \"warning\" or \"critical\"");
}

fn http(check: &ServiceCheck, place: &Place) {
    required(place, &["path"]);
    let is_path = is_one_of(&check.path, |path| !path.starts_with("http://") && !path.starts_with("https://"));
    place.require(is_path, "path", "path must be a path, not a whole URL");
    let is_web = |protocol: &str| ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(protocol));
    let is_web = is_one_of(&check.protocol, |protocol| is_web(protocol) || protocol.contains("${"));
    place.require(is_web, "protocol", "protocol must be \"http\" or \"https\"");
    let is_word = |word: &str| {
        word.contains("${") || word.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
    };
    place.require(is_one_of(&check.method, is_word), "method", "method must be one word, such as \"HEAD\"");
    let is_header = |(name, values): (&String, &Vec<String>)| {
        !name.is_empty() && is_word(name) && !values.iter().any(|value| value.contains(['\r', '\n', '\0']))
    };
    place.require(
        check.header.iter().all(is_header),
        "header",
        "a header has a name of one word, and values of one line",
    );
}

/// Or else it is not given.
fn is_one_of(text: &Option<String>, is_good: impl Fn(&str) -> bool) -> bool {
    text.as_deref().is_none_or(|text| text.is_empty() || is_good(text))
}
