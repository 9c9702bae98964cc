//! Whether a running allocation can take on a new version of its job.
//!
//! Every struct is taken apart in full, so that a new field does not compile until it has been classified. The ledger
//! calls this as it applies commands: changing an answer for jobs that can be stored today changes what `apply` does.

use super::{Group, Job, Opaque, Service, Task};

/// Why an allocation of `group` must be replaced to go from `old` to `new`, in the job file's words. `None` means that
/// it can be updated in place.
pub fn replacement_cause(old: &Job, new: &Job, group: &str) -> Option<&'static str> {
    let Job {
        id: _,
        name: _,
        namespace: _,
        region: _,
        kind: _,
        priority: _,
        datacenters: _,
        constraints: _,
        periodic: _,
        parameterized: _,
        groups: _,
        node_pool: _,
        all_at_once: _,
        affinities: _,
        spreads: _,
        update: _,
        multiregion: _,
        ui: _,
        meta,
    } = old;
    match (old.group(group), new.group(group)) {
        _ if *meta != new.meta => Some("meta"),
        (Some(old), Some(new)) => group_cause(old, new),
        _ => Some("group"),
    }
}

fn group_cause(old: &Group, new: &Group) -> Option<&'static str> {
    let Group {
        name: _,
        count: _,
        dense_indexes: _,
        constraints: _,
        reschedule: _,
        migrate: _,
        disconnect: _,
        max_run_duration: _,
        restart: _,
        update: _,
        scaling: _,
        affinities: _,
        spreads: _,
        shutdown_delay: _,
        services,
        volumes,
        consul,
        meta,
        networks,
        ephemeral_disk,
        tasks,
    } = old;
    let own = first_changed([
        ("meta", *meta != new.meta),
        ("network", *networks != new.networks),
        ("ephemeral_disk", *ephemeral_disk != new.ephemeral_disk),
        ("volume", *volumes != new.volumes),
        ("consul", *consul != new.consul),
        ("connect", !connects(services).eq(connects(&new.services))),
        ("task", tasks.len() != new.tasks.len()),
        // Port numbers are stored by position, so tasks that ask for their own can't change places.
        ("network", !old.ports().map(|ask| ask.port).eq(new.ports().map(|ask| ask.port))),
    ]);
    own.or_else(|| tasks.iter().find_map(|old| new.task(&old.name).map_or(Some("task"), |new| task_cause(old, new))))
}

fn task_cause(old: &Task, new: &Task) -> Option<&'static str> {
    let Task {
        name: _,
        constraints: _,
        restart: _,
        kill_signal: _,
        kill_timeout: _,
        leader: _,
        shutdown_delay: _,
        affinities: _,
        services: _,
        actions: _,
        scaling: _,
        driver,
        config,
        user,
        env,
        meta,
        resources,
        logs,
        dispatch_payload_file,
        lifecycle,
        templates,
        artifacts,
        volume_mounts,
        vault,
        consul,
        identities,
        kind,
        csi_plugin,
    } = old;
    first_changed([
        ("driver", *driver != new.driver),
        ("config", *config != new.config),
        ("user", *user != new.user),
        ("env", *env != new.env),
        ("meta", *meta != new.meta),
        ("resources", *resources != new.resources),
        ("logs", *logs != new.logs),
        ("dispatch_payload", *dispatch_payload_file != new.dispatch_payload_file),
        ("lifecycle", *lifecycle != new.lifecycle),
        ("template", *templates != new.templates),
        ("artifact", *artifacts != new.artifacts),
        ("volume_mount", *volume_mounts != new.volume_mounts),
        ("vault", *vault != new.vault),
        ("consul", *consul != new.consul),
        ("identity", *identities != new.identities),
        ("kind", *kind != new.kind),
        ("csi_plugin", *csi_plugin != new.csi_plugin),
    ])
}

/// A service is announced again in place, but its proxy starts with the allocation.
fn connects(services: &[Service]) -> impl Iterator<Item = &Opaque> {
    services.iter().filter_map(|service| service.connect.as_ref())
}

fn first_changed<const N: usize>(fields: [(&'static str, bool); N]) -> Option<&'static str> {
    fields.into_iter().find_map(|(name, changed)| changed.then_some(name))
}
