//! Services and their checks.

use drover_model::Span;
use drover_model::job::{CheckKind, Group, Provider, Service, ServiceCheck, Task};

use super::{reference, required};
use crate::place::Place;
use crate::problem::quoted;

const MAX_SERVICE_NAME: usize = 63;

/// The services of the task, or without one, of the group.
pub(super) fn services(group: &Group, task: Option<&Task>, place: &Place) {
    let services = task.map_or(&group.services, |task| &task.services);
    for (service, place) in services.iter().zip(place.each("service")) {
        name(service, &place);
        references(group, task, &place);
        for (each, place) in service.checks.iter().zip(place.each("check")) {
            check(service, each, &place);
            references(group, task, &place);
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

fn name(service: &Service, place: &Place) {
    let name = &service.name;
    let is_host_name = name.len() <= MAX_SERVICE_NAME
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && name.trim_matches('-') == name;
    if !is_host_name && !name.contains("${") {
        let rule = format!("at most {MAX_SERVICE_NAME} letters, digits and inner dashes");
        place.error("name", format!("name {} must be fit for DNS: {rule}", quoted(name)));
    }
}

fn check(service: &Service, check: &ServiceCheck, place: &Place) {
    required(place, &["type"]);
    place.require(check.interval >= Span::seconds(1), "interval", "interval must be at least 1s");
    place.require(check.timeout >= Span::seconds(1), "timeout", "timeout must be at least 1s");
    match check.kind {
        CheckKind::Script => required(place, &["command"]),
        CheckKind::Http => required(place, &["path"]),
        CheckKind::Tcp | CheckKind::Grpc => {}
    }
    let has_port = check.port.is_some() || service.port.is_some() || check.kind == CheckKind::Script;
    place.require(has_port, "port", "neither this check nor its service has a port");
    let is_built_in = matches!(check.kind, CheckKind::Tcp | CheckKind::Http);
    place.require(is_built_in || service.provider == Provider::Consul, "type", "this type needs provider \"consul\"");
}
