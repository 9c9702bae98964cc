//! The job and its groups.

use drover_model::job::{
    Affinity, Constraint, Consul, DelayFunction, Disconnect, Dns, EphemeralDisk, Group, HealthCheck, Job, JobKind,
    Link, Migrate, Network, Operator, Parameterized, PayloadRule, Periodic, Port, Reconcile, ReschedulePolicy,
    RestartMode, RestartPolicy, Scaling, Spread, SpreadTarget, Task, Ui, Update, Volume, VolumeKind,
};

use super::task::complete_services;
use super::{Record, fill, get, put};
use crate::place::Place;
use crate::setting::Setting;
use crate::tree::Block;

record!(Job {
    id, name, namespace, region, kind: "type", priority, datacenters, node_pool, all_at_once, meta,
    constraints: "constraint", affinities: "affinity", spreads: "spread", periodic, parameterized, update, multiregion,
    ui,
} and { groups } by decode_job, encode_job);

fn decode_job(job: &mut Job, place: &Place) {
    if job.name.is_empty() {
        job.name = job.id.to_string();
    }
    job.node_pool.take_if(|pool| pool == "default");

    let mut inherited = Group {
        restart: RestartPolicy::default_for(job.kind),
        reschedule: ReschedulePolicy::default_for(job.kind),
        update: job.update,
        ..Group::default()
    };
    fill(place, "reschedule", &mut inherited.reschedule);
    fill(place, "migrate", &mut inherited.migrate);
    for place in place.each("group") {
        let group = job.groups.push_mut(inherited.clone());
        group.decode(&place);
        complete_services(&job.name, group);
    }
}

fn encode_job(job: &Job, block: &mut Block) {
    put(block, "node_pool", &job.node_pool.clone().unwrap_or_else(|| "default".into()));
    put(block, "group", &job.groups);
    // Nomad refuses these blocks on jobs to which they can't apply, so they are not given back either.
    if let Some(Setting::Blocks(groups)) = block.entries.last_mut().map(|entry| &mut entry.value) {
        for group in groups {
            group.entries.retain(|entry| match entry.field.word {
                "migrate" => job.kind == JobKind::Service,
                "reschedule" => matches!(job.kind, JobKind::Service | JobKind::Batch),
                _ => true,
            });
        }
    }
}

record!(Group {
    name, count, dense_indexes, meta, constraints: "constraint", affinities: "affinity", spreads: "spread",
    networks: "network", ephemeral_disk, restart, reschedule, migrate, update, max_run_duration, shutdown_delay,
    scaling, services: "service", volumes: "volume", consul,
} and { disconnect, tasks } by decode_group, encode_group);

fn decode_group(group: &mut Group, place: &Place) {
    let disconnect = &mut group.disconnect;
    disconnect.lost_after = get(place, "max_client_disconnect");
    disconnect.stop_on_client_after = get(place, "stop_after_client_disconnect");
    disconnect.replace = get(place, "prevent_reschedule_on_lost") != Some(true);
    fill(place, "disconnect", disconnect);
    disconnect.lost_after.take_if(|span| span.0 == 0);
    disconnect.stop_on_client_after.take_if(|span| span.0 == 0);

    if let Some(scaling) = &mut group.scaling {
        match (place.has("count"), place.one("scaling").has("min")) {
            (false, true) => group.count = scaling.min,
            (_, false) => scaling.min = group.count,
            (true, true) => {}
        }
    }
    group.consul.take_if(|consul| consul.namespace.is_none());
    group.volumes.sort_by(|a, b| a.name.cmp(&b.name));

    // Before groups had an ephemeral disk, each task asked for its share.
    let mut task_disks = 0u64;
    for place in place.each("task") {
        group.tasks.push_mut(Task { restart: group.restart, ..Task::default() }).decode(&place);
        task_disks = task_disks.saturating_add(get(&place.one("resources"), "disk").unwrap_or(0));
    }
    group.ephemeral_disk.size_mb = group.ephemeral_disk.size_mb.max(task_disks);
}

fn encode_group(group: &Group, block: &mut Block) {
    if group.disconnect != Disconnect::default() {
        put(block, "disconnect", &group.disconnect);
    }
    put(block, "task", &group.tasks);
}

record!(Constraint { attribute, operator, value });

impl Record for Affinity {
    fn decode(&mut self, place: &Place) {
        self.rule.decode(place);
        fill(place, "weight", &mut self.weight);
    }

    fn encode(&self, block: &mut Block) {
        let Self { rule, weight } = self;
        rule.encode(block);
        put(block, "weight", weight);
    }
}

record!(Periodic { enabled, crons, time_zone, prohibit_overlap } and {} by decode_periodic, encode_periodic);

fn decode_periodic(periodic: &mut Periodic, place: &Place) {
    periodic.crons.extend(place.text("cron").map(str::to_owned));
}

/// A lone expression is written in the field that every client knows.
fn encode_periodic(periodic: &Periodic, block: &mut Block) {
    block.set("SpecType", block.at, Setting::Free("cron".into()));
    if let [cron] = periodic.crons.as_slice() {
        block.take("crons");
        put(block, "cron", cron);
    }
}

record!(Network { hostname, mode, ports: "port", dns } and {} by decode_network, encode_network);

fn decode_network(network: &mut Network, _: &Place) {
    network.mode.take_if(|mode| mode == "host");
    network.ports.sort_by_key(|port| port.fixed.is_none());
}

fn encode_network(network: &Network, block: &mut Block) {
    put(block, "mode", &network.mode.clone().unwrap_or_else(|| "host".into()));
}

impl Record for Port {
    fn decode(&mut self, place: &Place) {
        fill(place, "label", &mut self.label);
        fill(place, "static", &mut self.fixed);
        // -1 asks for the same number as on the host, which is what no mapping gives.
        if !matches!(place.entry("to").map(|entry| &entry.value), Some(Setting::Number(-1))) {
            fill(place, "to", &mut self.to);
        }
        self.host_network = place.text("host_network").filter(|name| *name != "default").map(str::to_owned);
    }

    fn encode(&self, block: &mut Block) {
        let Self { label, fixed, to, host_network } = self;
        put(block, "label", label);
        put(block, "static", fixed);
        put(block, "to", to);
        put(block, "host_network", &host_network.clone().unwrap_or_else(|| "default".into()));
    }
}

impl Record for Scaling {
    fn decode(&mut self, place: &Place) {
        fill(place, "min", &mut self.min);
        fill(place, "max", &mut self.max);
        fill(place, "enabled", &mut self.enabled);
        fill(place, "policy", &mut self.policy);
    }

    fn encode(&self, block: &mut Block) {
        let Self { min, max, enabled, policy } = self;
        put(block, "min", min);
        put(block, "max", max);
        put(block, "enabled", enabled);
        put(block, "policy", policy);
        put(block, "type", &"horizontal".to_owned());
    }
}

record!(Spread { attribute, weight, targets: "target" });
record!(SpreadTarget { value, percent });
record!(Parameterized { payload, meta_required, meta_optional, max_concurrent });
record!(Update {
    max_parallel,
    stagger,
    health_check,
    min_healthy_time,
    healthy_deadline,
    progress_deadline,
    canary,
    auto_revert,
    auto_promote,
});
record!(Migrate { max_parallel, health_check, min_healthy_time, healthy_deadline, start_first });
record!(RestartPolicy { attempts, interval, delay, mode, render_templates });
record!(ReschedulePolicy { attempts, interval, unlimited, delay, delay_function, max_delay });
record!(Disconnect { lost_after, replace, reconcile, stop_on_client_after });
record!(EphemeralDisk { size_mb: "size", sticky, migrate });
record!(Dns { servers, searches, options });
record!(Volume { name, kind: "type", source, read_only, per_alloc, access_mode, attachment_mode, mount_options });
record!(Consul { namespace });
record!(Ui { description, links: "link" });
record!(Link { label, url });

choice!(JobKind { Service = "service", Batch = "batch", System = "system", Sysbatch = "sysbatch" });
choice!(PayloadRule { Optional = "optional", Required = "required", Forbidden = "forbidden" });
choice!(HealthCheck { Checks = "checks", TaskStates = "task_states", Manual = "manual" });
choice!(RestartMode { Delay = "delay", Fail = "fail" });
choice!(DelayFunction { Constant = "constant", Exponential = "exponential", Fibonacci = "fibonacci" });
choice!(VolumeKind { Host = "host", Csi = "csi" });
choice!(Reconcile {
    BestScore = "best_score",
    KeepOriginal = "keep_original",
    KeepReplacement = "keep_replacement",
    LongestRunning = "longest_running",
});
choice!(Operator {
    Equal = "=" | "==" | "is",
    NotEqual = "!=" | "not",
    Less = "<",
    LessOrEqual = "<=",
    Greater = ">",
    GreaterOrEqual = ">=",
    Regexp = "regexp",
    Version = "version",
    Semver = "semver",
    SetContains = "set_contains" | "set_contains_all",
    SetContainsAny = "set_contains_any",
    IsSet = "is_set",
    IsNotSet = "is_not_set",
    DistinctHosts = "distinct_hosts",
    DistinctProperty = "distinct_property",
});
