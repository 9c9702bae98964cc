//! What the operator says about Docker, and so what a job may ask of it.

use std::path::PathBuf;

use drover_dockerspec::{Capability, MountSource, Options, Propagation};

use crate::cgroup::Limits;
use crate::lifecycle::StartError;

/// Docker's own, without `net_raw`, with which a container could pose as its neighbours.
const DEFAULT_CAPABILITIES: &str =
    "audit_write,chown,dac_override,fowner,fsetid,kill,mknod,net_bind_service,setfcap,setgid,setpcap,setuid,sys_chroot";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "docker")]
pub struct Settings {
    /// Run no containers, even if there is an engine
    #[arg(long)]
    pub no_docker: bool,

    /// Where the engine listens
    #[arg(long, value_name = "PATH", default_value = "/var/run/docker.sock")]
    pub docker_socket: String,

    /// A file like ~/.docker/config.json, with credentials for tasks that bring none
    #[arg(long, value_name = "FILE")]
    pub docker_config: Option<PathBuf>,

    /// Let jobs use privileged mode, devices, the host's namespaces, security options and other runtimes
    #[arg(long)]
    pub docker_allow_privileged: bool,

    /// Let jobs mount any path of this machine, and named volumes
    #[arg(long)]
    pub docker_allow_volumes: bool,

    /// The capabilities that jobs may add to the default ones, or `all`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = capability)]
    pub docker_allow_caps: Vec<Capability>,

    /// The most processes and threads in a container whose job sets no `pids_limit`. 0 for any
    #[arg(long, value_name = "N", default_value_t = Limits::USUAL_PROCESSES, value_parser = Limits::processes_parser(0))]
    pub docker_pids_limit: u32,

    /// How long an image that this node fetched is kept after its last use
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub docker_keep_images: humantime::Duration,
}

impl Settings {
    /// Refuses what would give a job the machine. Where a path leads is judged as it is opened.
    pub(super) fn permit(&self, options: &Options) -> Result<(), StartError> {
        if let Some(what) = privilege(options).filter(|_| !self.docker_allow_privileged) {
            return Err(needs(what, "--docker-allow-privileged"));
        }
        if let Some(what) = foreign_volume(options).filter(|_| !self.docker_allow_volumes) {
            return Err(needs(what, "--docker-allow-volumes"));
        }
        let refused = options.cap_add.iter().find(|&&capability| !self.allows(capability));
        match refused.filter(|_| !options.privileged).map(|capability| capability.name().to_lowercase()) {
            Some(name) => Err(needs(&format!("the capability {name}"), &format!("--docker-allow-caps={name}"))),
            None => Ok(()),
        }
    }

    fn allows(&self, capability: Capability) -> bool {
        let mut allowed = default_capabilities().chain(self.docker_allow_caps.iter().copied());
        allowed.any(|allowed| allowed == capability || allowed == Capability::ALL)
    }
}

pub(super) fn needs(what: &str, flag: &str) -> StartError {
    StartError::permanent(format!("{what} is not allowed on this node: its client would need {flag}"))
}

pub(super) fn default_capabilities() -> impl Iterator<Item = Capability> {
    DEFAULT_CAPABILITIES.split(',').filter_map(Capability::named)
}

fn privilege(options: &Options) -> Option<&'static str> {
    let is_other_than =
        |value: &Option<String>, safe: &[&str]| value.as_deref().is_some_and(|value| !safe.contains(&value));
    let only_confines = |option: &String| option.split([':', '=']).next() == Some("no-new-privileges");
    let reaches_the_host = |source: &MountSource| match source {
        MountSource::Short { propagation, .. } | MountSource::Bind { propagation, .. } => {
            matches!(propagation, Some(Propagation::Shared | Propagation::RShared))
        }
        MountSource::Volume { .. } | MountSource::Tmpfs { .. } => false,
    };
    let asked = [
        ("privileged", options.privileged),
        ("devices", !options.devices.is_empty()),
        ("pid_mode", options.pid_mode.is_some()),
        ("ipc_mode", is_other_than(&options.ipc_mode, &["none", "private", "shareable"])),
        ("uts_mode", options.uts_mode.is_some()),
        ("userns_mode", options.userns_mode.is_some()),
        ("cgroupns", is_other_than(&options.cgroupns, &["private"])),
        ("runtime", is_other_than(&options.runtime, &["runc"])),
        ("security_opt", !options.security_opt.iter().all(only_confines)),
        (
            "another container's network",
            options.network_mode.as_ref().is_some_and(|mode| mode.starts_with("container:")),
        ),
        ("a mount with shared propagation", options.mounts.iter().any(|mount| reaches_the_host(&mount.source))),
    ];
    asked.into_iter().find_map(|(what, is_asked)| is_asked.then_some(what))
}

/// A named volume may be another job's, and a volume's driver can be told to mount any path.
fn foreign_volume(options: &Options) -> Option<&'static str> {
    let by_mount = options.mounts.iter().find_map(|mount| match &mount.source {
        MountSource::Volume { name: Some(_), .. } => Some("a named volume"),
        MountSource::Volume { options, .. } if options.driver.is_some() || !options.driver_options.is_empty() => {
            Some("a volume's driver_config")
        }
        _ => None,
    });
    by_mount.or(options.volume_driver.as_ref().map(|_| "volume_driver"))
}

fn capability(name: &str) -> Result<Capability, &'static str> {
    Capability::named(name).ok_or("expected a capability such as net_admin, or all")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::tests::{options, settings};

    #[test]
    fn each_way_to_the_machine_takes_its_own_flag() {
        let flags = ["--docker-allow-privileged", "--docker-allow-volumes", "--docker-allow-caps=sys_admin"];
        let local = json!({"driver_config": {"options": {"o": "bind", "device": "/"}}});
        for (config, needed) in [
            (json!({"privileged": true, "cap_add": ["sys_admin"]}), 0),
            (json!({"devices": [{"host_path": "/dev/null"}]}), 0),
            (json!({"pid_mode": "host"}), 0),
            (json!({"ipc_mode": "container:other"}), 0),
            (json!({"uts_mode": "host"}), 0),
            (json!({"userns_mode": "host"}), 0),
            (json!({"cgroupns": "host"}), 0),
            (json!({"runtime": "other"}), 0),
            (json!({"security_opt": ["no-new-privileges", "seccomp=unconfined"]}), 0),
            (json!({"network_mode": "container:other"}), 0),
            (json!({"volumes": ["local:/a:rshared"]}), 0),
            (json!({"mount": {"source": "data", "target": "/a"}}), 1),
            (json!({"mount": {"target": "/a", "volume_options": local}}), 1),
            (json!({"volume_driver": "local"}), 1),
            (json!({"cap_add": ["chown", "SYS_ADMIN"]}), 2),
        ] {
            let options = options(config.clone());
            assert_eq!(settings(&[flags[needed]]).permit(&options), Ok(()), "{config}");
            let others = Vec::from_iter(flags.into_iter().filter(|&flag| flag != flags[needed]));
            assert!(settings(&others).permit(&options).unwrap_err().message.ends_with(flags[needed]), "{config}");
        }
        assert!(settings(&flags).permit(&options(json!({"cap_add": ["all"]}))).is_err());
        let harmless =
            json!({"network_mode": "host", "security_opt": ["no-new-privileges:true"], "mount": {"target": "/a"}});
        assert_eq!(settings(&[]).permit(&options(harmless)), Ok(()));
    }
}
