//! The options of the drivers that come with Nomad. Those of other drivers can't be checked.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::setting;

pub(crate) struct Driver {
    pub name: &'static str,
    pub required: Option<&'static str>,
    /// Separated by white space.
    options: &'static str,
}

pub(crate) static DRIVERS: [Driver; 5] = [
    Driver {
        name: "raw_exec",
        required: Some("command"),
        options: "command args work_dir cgroup_v1_override cgroup_v2_override oom_score_adj denied_envvars",
    },
    Driver {
        name: "exec",
        required: Some("command"),
        options: "command args work_dir pid_mode ipc_mode cap_add cap_drop",
    },
    Driver {
        name: "docker",
        required: Some("image"),
        options: "image advertise_ipv6_address args auth auth_soft_fail cap_add cap_drop cgroupns command
            container_exists_attempts cpu_cfs_period cpu_hard_limit cpuset_cpus devices dns_options dns_search_domains
            dns_servers entrypoint extra_hosts force_pull group_add healthchecks hostname image_pull_timeout init
            interactive ipc_mode ipv4_address ipv6_address isolation labels load logging mac_address memory_hard_limit
            mount mounts network_aliases network_mode oom_score_adj pid_mode pids_limit port_map ports privileged
            readonly_rootfs runtime security_opt shm_size storage_opt sysctl tty ulimit userns_mode uts_mode
            volume_driver volumes work_dir",
    },
    Driver {
        name: "java",
        required: None,
        options: "class class_path jar_path jvm_options args work_dir pid_mode ipc_mode cap_add cap_drop",
    },
    Driver {
        name: "qemu",
        required: Some("image_path"),
        options: "image_path drive_interface accelerator graceful_shutdown guest_agent port_map args",
    },
];

/// The drivers that Nomad has, built in or as well-known plugins, and Drover does not.
pub(crate) const FOREIGN: &str = "java qemu rkt podman exec2 virt nomad-driver-virt containerd-driver nspawn lxc
    singularity firecracker-task-driver jail-task-driver pot iis win_iis ecs";

pub(crate) fn is_foreign(name: &str) -> bool {
    FOREIGN.split_ascii_whitespace().any(|foreign| foreign == name)
}

impl Driver {
    pub fn named(name: &str) -> Option<&'static Self> {
        DRIVERS.iter().find(|driver| driver.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        DRIVERS.iter().map(|driver| driver.name)
    }

    pub fn options(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.options.split_ascii_whitespace()
    }
}

/// Drops null options, and makes text of a command line's numbers and booleans, so that a driver need not.
pub(crate) fn normalize(driver: &str, config: &mut BTreeMap<String, Value>) {
    if Driver::named(driver).is_none() {
        return;
    }
    config.retain(|_, value| !value.is_null());
    for (option, value) in config {
        let words = match (option.as_str(), value) {
            ("args", Value::Array(args)) => args.as_mut_slice(),
            ("command", command) => std::slice::from_mut(command),
            _ => continue,
        };
        for word in words {
            *word = setting::text(word.take()).map_or_else(|collection| collection, Value::String);
        }
    }
}
