//! Tasks and services.

use drover_model::job::{
    Action, AddressMode, Artifact, ArtifactMode, ChangeMode, ChangeScript, CheckKind, CheckRestart, Device, Group,
    Hook, Identity, Lifecycle, Logs, OnUpdate, Propagation, Provider, Service, ServiceCheck, Task, TaskResources,
    Template, Vault, VolumeMount, Wait,
};

use super::{get, put};
use crate::drivers;
use crate::place::Place;
use crate::problem::quoted;
use crate::schema::DISPATCH_PAYLOAD;
use crate::tree::Block;

record!(Task {
    name, driver, config, user, env, meta, constraints: "constraint", affinities: "affinity", resources, restart, logs,
    kill_signal, kill_timeout, lifecycle, leader, shutdown_delay, services: "service", templates: "template",
    artifacts: "artifact", volume_mounts: "volume_mount", vault, consul, identities: "identity", actions: "action",
    kind, csi_plugin, scaling,
} and { dispatch_payload_file } by decode_task, encode_task);

fn decode_task(task: &mut Task, place: &Place) {
    task.dispatch_payload_file = get(&place.one("dispatch_payload"), "file");
    task.consul.take_if(|consul| consul.namespace.is_none());
    // Later versions of Nomad give every task one that asks for nothing.
    task.identities.retain(|identity| {
        identity.env || identity.file || identity.name.as_ref().is_some_and(|name| name != "default")
    });
    if let Some(signal) = &mut task.kill_signal {
        signal.make_ascii_uppercase();
    }
    if task.resources.cores.is_some() && !place.one("resources").has("cpu") {
        task.resources.cpu_mhz = 0;
    }
    drivers::normalize(&task.driver, &mut task.config);
}

fn encode_task(task: &Task, block: &mut Block) {
    if let Some(file) = &task.dispatch_payload_file {
        let mut payload = Block::new(&DISPATCH_PAYLOAD, block.at);
        put(&mut payload, "file", file);
        block.push("dispatch_payload", payload);
    }
}

/// Names the services and checks that have no name, and fills in the placeholders of those that do.
pub(super) fn complete_services(job: &str, group: &mut Group) {
    const MAX_COMPLETED_NAME: usize = 512;

    let complete = |service: &mut Service, task: Option<&str>| {
        let base = [job, &group.name].into_iter().chain(task).collect::<Vec<_>>().join("-");
        if service.name.is_empty() {
            service.name.clone_from(&base);
        }
        let placeholders =
            [("${JOB}", job), ("${TASKGROUP}", &group.name), ("${TASK}", task.unwrap_or("group")), ("${BASE}", &base)];
        for (placeholder, text) in placeholders {
            // Longer names are refused later, and must not be multiplied first.
            if text.len().max(service.name.len()) <= MAX_COMPLETED_NAME {
                service.name = service.name.replace(placeholder, text);
            }
        }
        for check in service.checks.iter_mut().filter(|check| check.name.is_empty()) {
            check.name = format!("service: {} check", quoted(&service.name));
        }
    };

    group.services.iter_mut().for_each(|service| complete(service, None));
    for task in &mut group.tasks {
        task.services.iter_mut().for_each(|service| complete(service, Some(&task.name)));
    }
}

record!(TaskResources {
    cpu_mhz: "cpu",
    cores,
    memory_mb: "memory",
    memory_max_mb: "memory_max",
    networks: "network",
    devices: "device",
});
record!(Device { name, count, constraints: "constraint", affinities: "affinity" });
record!(Logs { max_files, max_file_size_mb: "max_file_size", disabled });
record!(Lifecycle { hook, sidecar });
record!(Template {
    source,
    data,
    destination,
    change_mode,
    change_signal,
    change_script,
    once,
    splay,
    wait,
    perms,
    uid,
    gid,
    left_delimiter,
    right_delimiter,
    env,
    error_on_missing_key,
});
record!(ChangeScript { command, args, timeout, fail_on_error });
record!(Wait { min, max });
record!(Artifact { source, destination, mode, options, headers });
record!(VolumeMount { volume, destination, read_only, propagation_mode });
record!(Vault { policies, role, namespace, env, disable_file, change_mode, change_signal });
record!(Identity { name, audience: "aud", env, file, filepath, ttl, change_mode, change_signal });
record!(Action { name, command, args });
record!(Service {
    name,
    provider,
    port,
    address,
    address_mode,
    task,
    tags,
    canary_tags,
    enable_tag_override,
    meta,
    canary_meta,
    tagged_addresses,
    on_update,
    checks: "check",
    check_restart,
    identity,
    connect,
});
record!(ServiceCheck {
    name,
    kind: "type",
    interval,
    timeout,
    port,
    address_mode,
    task,
    on_update,
    command,
    args,
    protocol,
    method,
    path,
    header,
    body,
    expose,
    tls_server_name,
    tls_skip_verify,
    grpc_service,
    grpc_use_tls,
    initial_status,
    success_before_passing,
    failures_before_critical,
    check_restart,
});
record!(CheckRestart { limit, grace, ignore_warnings });

choice!(Hook { Prestart = "prestart", Poststart = "poststart", Poststop = "poststop" });
choice!(ChangeMode { Noop = "noop", Restart = "restart", Signal = "signal", Script = "script" });
choice!(ArtifactMode { Any = "any", File = "file", Dir = "dir" });
choice!(Propagation { Private = "private", HostToTask = "host-to-task", Bidirectional = "bidirectional" });
choice!(Provider { Consul = "consul", Nomad = "nomad" });
choice!(AddressMode { Auto = "auto", Host = "host", Driver = "driver", Alloc = "alloc" });
choice!(OnUpdate { RequireHealthy = "require_healthy", IgnoreWarnings = "ignore_warnings", Ignore = "ignore" });
choice!(CheckKind { Tcp = "tcp" | "TCP", Http = "http" | "HTTP", Grpc = "grpc" | "GRPC", Script = "script" });
