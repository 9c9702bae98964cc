//! Groups, and their ports and volumes.

use std::collections::BTreeSet;

use drover_model::job::{Group, Hook, Job, Lifecycle, Scaling};
use drover_model::{Name, Span};

use super::{
    at_most, distinct, environment, name, only_for_scheduled_kinds, placement, policy, required, service, task,
};
use crate::bind::{self, refuse_choice};
use crate::limits::{MAX_PORTS_PER_GROUP, MAX_TASKS_PER_GROUP};
use crate::place::Place;

const MIN_DISK_MB: u64 = 10;

pub(super) fn group(job: &Job, group: &Group, place: &Place) {
    name(place, "name", &group.name);
    count(job, group, place);
    environment(place, "meta", &group.meta);
    placement::rules(place, &group.constraints, &group.affinities, &group.spreads);
    only_for_scheduled_kinds(place, job.kind);
    policies(job, group, place);
    if group.ephemeral_disk.size_mb < MIN_DISK_MB {
        place.one("ephemeral_disk").error("size", format!("size must be at least {MIN_DISK_MB} MiB"));
    }
    if group.ephemeral_disk.migrate && group.migrate.start_first {
        let why = "a disk can't migrate with start_first, since the old allocation still writes to it";
        place.one("ephemeral_disk").error("migrate", why);
    }
    distinct(place, "volume", "name");
    place.each("volume").for_each(|place| required(&place, &["source"]));

    // Consul Connect brings the task of a gateway.
    let is_gateway =
        group.services.iter().flat_map(|service| &service.connect).any(|connect| connect.0.get("Gateway").is_some());
    place.require(!group.tasks.is_empty() || is_gateway, "task", "a group needs at least one task");
    if at_most(place, "task", group.tasks.len(), MAX_TASKS_PER_GROUP)
        && at_most(place, "port", group.ports().count(), MAX_PORTS_PER_GROUP)
    {
        ports(place);
        service::limits(group, place);
        service::services(group, None, place);
        distinct(place, "task", "name");
        parts(group, place);
        group.tasks.iter().zip(place.each("task")).for_each(|(each, place)| task::task(group, each, &place));
    }
}

fn parts(group: &Group, place: &Place) {
    let leaders = group.tasks.iter().filter(|task| task.leader).count();
    place.require(leaders <= 1, "task", "only one task can be the leader");
    let has_main = group.tasks.is_empty() || group.tasks.iter().any(|task| task.lifecycle.is_none());
    place.require(has_main, "task", "a group needs a main task, which is one with no lifecycle block");
    for (task, place) in group.tasks.iter().zip(place.each("task")) {
        if let Some(Lifecycle { hook: Hook::Poststop, sidecar }) = task.lifecycle {
            place.require(!task.leader, "leader", "a poststop task can't be the leader, since it runs last");
            place.one("lifecycle").require(!sidecar, "sidecar", "a poststop task has nothing left to run beside");
        }
    }
}

fn count(job: &Job, group: &Group, place: &Place) {
    let count = group.count;
    if let Err(problem) = job.check_count(count) {
        place.error("count", problem);
    }
    if let Some(Scaling { min, max, .. }) = group.scaling {
        let scaling = place.one("scaling");
        if let Some(kind) = scaling.text("type").filter(|kind| *kind != "horizontal") {
            refuse_choice(&scaling, "type", kind, &["horizontal"]);
        }
        if !scaling.has("max") {
            required(&scaling, &["max"]);
        } else if min > max && scaling.has("min") {
            scaling.error("min", format!("min ({min}) is above max ({max})"));
        } else if !(min..=max).contains(&count) {
            place.error("count", format!("count {count} is outside the scaling limits, {} to {max}", min.min(max)));
        }
    }
}

fn policies(job: &Job, group: &Group, place: &Place) {
    policy::restart(&group.restart, &place.one("restart"));
    policy::reschedule(&group.reschedule, &place.one_or_inherited("reschedule"));
    policy::migrate(&group.migrate, &place.one_or_inherited("migrate"));
    policy::disconnect(group, place);
    if let Some(update) = group.update.filter(|update| update.max_parallel > 0) {
        let place = place.one_or_inherited("update");
        if job.kind.runs_to_completion() {
            place.reject(format!("update does not apply to a {} job", job.kind.name()));
        } else {
            policy::update(&update, &place);
            let why = "a system job can't have canaries, since a node runs only one of its allocations";
            place.require(update.canary == 0 || !job.kind.is_per_node(), "canary", why);
        }
    }
    if let Some(limit) = group.max_run_duration {
        place.require(limit > Span::ZERO, "max_run_duration", "max_run_duration must be more than 0s");
        let applies = job.kind.runs_to_completion();
        place.require(applies, "max_run_duration", "max_run_duration applies only to batch and sysbatch jobs");
    }
}

/// Tasks may share a label with each other, but not with their group. No two ports may share a number.
fn ports(place: &Place) {
    let (mut labels, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    networks(place, &mut labels, &mut numbers);
    for task in place.each("task") {
        let resources = task.one("resources");
        if resources.has("network") {
            networks(&resources, &mut labels.clone(), &mut numbers);
        }
    }
}

fn networks(owner: &Place, labels: &mut BTreeSet<Name>, numbers: &mut BTreeSet<(String, u16)>) {
    for network in owner.each("network") {
        if let Some(mode) = network.text("mode").filter(|mode| !mode.starts_with("cni/"))
            && !matches!(mode, "host" | "bridge" | "none")
        {
            refuse_choice(&network, "mode", mode, &["host", "bridge", "none", "cni/NAME"]);
        }
        for port in network.each("DynamicPorts") {
            port.require(!port.has("static"), "static", "a port with a Value belongs in ReservedPorts");
        }
        for port in network.each("port") {
            let label = port.text("label").unwrap_or_default();
            name(&port, "label", label);
            let is_plain = label.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'));
            port.require(is_plain, "label", "a label can have only letters, digits, \"_\", \"-\" and \".\"");
            port.require(labels.insert(label.into()), "label", "another port has the same label");
            if let Some(number) = bind::get::<u16>(&port, "static").filter(|&number| number > 0) {
                let address = port.text("host_network").unwrap_or("default").to_owned();
                port.require(numbers.insert((address, number)), "static", "another port has the same number");
            }
        }
    }
}
