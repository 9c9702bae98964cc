//! What the engine is asked to create, apart from networking and mounts.

use std::collections::{BTreeSet, HashMap};

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig, ResourcesUlimits,
};
use drover_dockerspec::{Capability, Logging, Options};
use drover_model::job::{Task, TaskResources};
use drover_model::{Grant, NodeInfo};

use super::api::{ALLOC_LABEL, ATTEMPT_LABEL, NODE_LABEL};
use super::settings::default_capabilities;
use super::{unless_empty, unordered};
use crate::lifecycle::{AttemptId, View};

/// The kernel's ranges.
const SHARES: (u64, u64) = (2, 262_144);
const MIN_QUOTA_MICROS: u64 = 1000;
const DEFAULT_PERIOD_MICROS: i64 = 100_000;

pub(super) struct Blueprint<'a> {
    pub options: &'a Options,
    pub task: &'a Task,
    pub view: &'a View,
    pub node: &'a NodeInfo,
    pub attempt: AttemptId,
    pub devices: &'a BTreeSet<String>,
    /// For a job that sets none.
    pub pids_limit: u32,
}

impl Blueprint<'_> {
    /// The supervisor adds the environment.
    pub fn body(&self) -> ContainerCreateBody {
        let options = self.options;
        let no_checks = || HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() };
        ContainerCreateBody {
            image: Some(options.image.to_string()),
            entrypoint: unless_empty(&options.entrypoint),
            cmd: unless_empty(&Vec::from_iter(options.command.iter().chain(&options.args).cloned())),
            working_dir: options.work_dir.clone(),
            user: self.task.user.clone(),
            tty: Some(options.tty),
            open_stdin: Some(options.interactive),
            labels: Some(self.labels()),
            healthcheck: options.healthchecks_disabled.then(no_checks),
            host_config: Some(self.host_config()),
            ..Default::default()
        }
    }

    fn labels(&self) -> HashMap<String, String> {
        let assignment = &self.view.assignment;
        let own = [
            (NODE_LABEL, self.node.id.to_string()),
            (ALLOC_LABEL, assignment.id.to_string()),
            (ATTEMPT_LABEL, self.attempt.to_string()),
            ("drover.namespace", assignment.job.namespace.to_string()),
            ("drover.job", assignment.job.id.to_string()),
            ("drover.group", assignment.group.to_string()),
            ("drover.task", self.task.name.to_string()),
        ];
        self.options.labels.clone().into_iter().chain(own.map(|(key, value)| (key.into(), value))).collect()
    }

    fn host_config(&self) -> HostConfig {
        let options = self.options;
        let devices = options.devices.iter().cloned().map(|device| DeviceMapping {
            path_on_host: Some(device.host_path),
            path_in_container: Some(device.container_path),
            cgroup_permissions: Some(device.permissions),
        });
        let granted = self.devices.iter().map(|path| DeviceMapping {
            path_on_host: Some(path.clone()),
            path_in_container: Some(path.clone()),
            cgroup_permissions: Some("rw".into()),
        });
        let assignment = &self.view.assignment;
        let cores = assignment.grant(&self.task.name).and_then(Grant::core_list);
        let resources = TaskResources { cpu_mhz: assignment.cpu_mhz(self.task), ..self.task.resources.clone() };
        let ulimits = options.ulimit.iter().map(|(name, limit)| ResourcesUlimits {
            name: Some(name.clone()),
            soft: Some(limit.soft),
            hard: Some(limit.hard),
        });
        let (cap_add, cap_drop) = capabilities(options);
        HostConfig {
            privileged: Some(options.privileged),
            cap_add: unless_empty(&cap_add),
            cap_drop: unless_empty(&cap_drop),
            devices: Some(devices.chain(granted).collect()),
            cpuset_cpus: cores.or_else(|| options.cpuset_cpus.clone()),
            security_opt: unless_empty(&options.security_opt),
            runtime: options.runtime.clone(),
            pid_mode: options.pid_mode.clone(),
            ipc_mode: options.ipc_mode.clone(),
            uts_mode: options.uts_mode.clone(),
            userns_mode: options.userns_mode.clone(),
            cgroupns_mode: options.cgroupns.as_ref().and_then(|mode| mode.parse().ok()),
            init: options.init.then_some(true),
            group_add: unless_empty(&options.group_add),
            log_config: Some(logging(&options.logging, self.task.logs.disabled)),
            readonly_rootfs: Some(options.readonly_rootfs),
            storage_opt: unordered(&options.storage_opt),
            shm_size: (options.shm_size > 0).then_some(options.shm_size),
            sysctls: unordered(&options.sysctl),
            ulimits: Some(ulimits.collect()),
            pids_limit: [options.pids_limit, self.pids_limit.into()].into_iter().find(|&limit| limit > 0),
            ..limits(options, &resources, self.node)
        }
    }
}

pub(super) fn limits(options: &Options, resources: &TaskResources, node: &NodeInfo) -> HostConfig {
    let bytes = |mebibytes: u64| i64::try_from(mebibytes.saturating_mul(1 << 20)).ok();
    let most =
        resources.memory_mb.max(resources.memory_max_mb.unwrap_or(0)).max(options.memory_hard_limit.unsigned_abs());
    let period = if options.cpu_cfs_period > 0 { options.cpu_cfs_period } else { DEFAULT_PERIOD_MICROS };
    let cores: u64 = node.attributes.get("cpu.numcores").and_then(|cores| cores.parse().ok()).unwrap_or(1);
    let quota =
        resources.cpu_mhz.saturating_mul(cores).saturating_mul(period.unsigned_abs()) / node.total.cpu_mhz.max(1);
    HostConfig {
        memory: bytes(most),
        // It counts memory and swap together, so this leaves no swap.
        memory_swap: bytes(most),
        memory_reservation: bytes(resources.memory_mb).filter(|_| most > resources.memory_mb),
        cpu_shares: resources.cpu_mhz.clamp(SHARES.0, SHARES.1).try_into().ok(),
        cpu_period: options.cpu_hard_limit.then_some(period),
        cpu_quota: quota.max(MIN_QUOTA_MICROS).try_into().ok().filter(|_| options.cpu_hard_limit),
        oom_score_adj: Some(options.oom_score_adj),
        ..Default::default()
    }
}

/// What to add and to drop. The engine's own defaults are dropped, so that the list is the same on every engine.
pub(super) fn capabilities(options: &Options) -> (Vec<String>, Vec<String>) {
    let names = |list: &[Capability]| list.iter().map(|capability| capability.name().to_owned()).collect();
    if options.cap_add.contains(&Capability::ALL) {
        return (names(&[Capability::ALL]), names(&options.cap_drop));
    }
    let is_dropped =
        |capability: &Capability| options.cap_drop.iter().any(|it| [*capability, Capability::ALL].contains(it));
    let kept = default_capabilities().filter(|capability| !is_dropped(capability));
    (names(&Vec::from_iter(kept.chain(options.cap_add.iter().copied()))), names(&[Capability::ALL]))
}

/// The task's own logs do not depend on this. By default, the engine keeps just enough for `docker logs`.
fn logging(logging: &Logging, disabled: bool) -> HostConfigLogConfig {
    let (driver, config) = match (logging.driver.as_deref(), unordered(&logging.config)) {
        (None, None) if disabled => ("none", None),
        (None, None) => {
            ("json-file", Some([("max-file", "2"), ("max-size", "2m")].map(|(k, v)| (k.into(), v.into())).into()))
        }
        (driver, config) => (driver.unwrap_or("json-file"), config),
    };
    HostConfigLogConfig { typ: Some(driver.into()), config }
}
