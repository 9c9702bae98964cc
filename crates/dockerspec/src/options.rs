//! A task's `config` block.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use serde_json::Value;

use crate::read::{
    Fault, Read, blocks, checked, duration, fields, flag, list, map, number, parsed, some_text, text, unknown,
};
use crate::{Capability, Device, Image, Mount, mounts};

/// The fields have the options' names. A number that is zero was not set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub image: Image,
    pub load: Option<String>,
    pub force_pull: bool,
    pub image_pull_timeout: Option<Duration>,
    pub auth: Auth,
    pub auth_soft_fail: bool,

    pub entrypoint: Vec<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub work_dir: Option<String>,
    pub init: bool,
    pub interactive: bool,
    pub tty: bool,
    pub group_add: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub logging: Logging,
    pub healthchecks_disabled: bool,

    pub network_mode: Option<String>,
    pub ports: Vec<String>,
    pub port_map: BTreeMap<String, u16>,
    pub hostname: Option<String>,
    pub network_aliases: Vec<String>,
    pub ipv4_address: Option<String>,
    pub ipv6_address: Option<String>,
    pub dns_servers: Vec<IpAddr>,
    pub dns_search_domains: Vec<String>,
    pub dns_options: Vec<String>,
    pub extra_hosts: Vec<String>,

    /// Those of `mount`, `mounts` and `volumes`.
    pub mounts: Vec<Mount>,
    pub volume_driver: Option<String>,
    pub readonly_rootfs: bool,
    pub storage_opt: BTreeMap<String, String>,
    pub shm_size: i64,

    pub cpu_hard_limit: bool,
    pub cpu_cfs_period: i64,
    pub cpuset_cpus: Option<String>,
    pub memory_hard_limit: i64,
    pub pids_limit: i64,
    pub oom_score_adj: i64,
    pub ulimit: BTreeMap<String, Ulimit>,
    pub sysctl: BTreeMap<String, String>,

    pub privileged: bool,
    pub cap_add: Vec<Capability>,
    pub cap_drop: Vec<Capability>,
    pub devices: Vec<Device>,
    pub security_opt: Vec<String>,
    pub runtime: Option<String>,
    pub pid_mode: Option<String>,
    pub ipc_mode: Option<String>,
    pub uts_mode: Option<String>,
    pub userns_mode: Option<String>,
    pub cgroupns: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Auth {
    pub username: Option<String>,
    pub password: Option<String>,
    pub email: Option<String>,
    pub server_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Logging {
    pub driver: Option<String>,
    pub config: BTreeMap<String, String>,
}

/// -1 is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ulimit {
    pub soft: i64,
    pub hard: i64,
}

impl Options {
    /// Labels that start so say whose a container is.
    pub const OWN_LABELS: &str = "drover.";
    /// Options that Nomad has and Drover doesn't.
    pub const UNSUPPORTED: [&str; 4] =
        ["advertise_ipv6_address", "container_exists_attempts", "isolation", "mac_address"];

    pub fn read(config: &BTreeMap<String, Value>) -> Result<Self, Fault> {
        let mut options = Self::default();
        for (option, value) in config.iter().filter(|(_, value)| !value.is_null()) {
            options.set(option, value)?;
            if !Self::is_supported(option, value) {
                return Err(Fault::new("is not supported").within(option));
            }
        }
        if options.image == Image::default() {
            return Err(Fault::new("is missing").within("image"));
        }
        Ok(options)
    }

    /// Any option is supported for as long as it asks for nothing.
    pub fn is_supported(option: &str, value: &Value) -> bool {
        !Self::UNSUPPORTED.contains(&option) || value == "" || flag(value) == Ok(false)
    }

    pub fn set(&mut self, option: &str, value: &Value) -> Result<(), Fault> {
        self.assign(option, value).map_err(|fault| fault.within(option))
    }

    fn assign(&mut self, option: &str, value: &Value) -> Read<()> {
        match option {
            "image" => self.image = parsed(value, "an image's name, such as \"redis:7\"", Image::parse)?,
            "load" => self.load = some_text(value)?,
            "force_pull" => self.force_pull = flag(value)?,
            "image_pull_timeout" => self.image_pull_timeout = (value != "").then(|| duration(value)).transpose()?,
            "auth" => self.auth = auth(value)?,
            "auth_soft_fail" => self.auth_soft_fail = flag(value)?,

            "entrypoint" => self.entrypoint = list(value, text)?,
            "command" => self.command = some_text(value)?,
            "args" => self.args = list(value, text)?,
            "work_dir" => self.work_dir = checked(value, "an absolute path", |path| path.starts_with('/'))?,
            "init" => self.init = flag(value)?,
            "interactive" => self.interactive = flag(value)?,
            "tty" => self.tty = flag(value)?,
            "group_add" => self.group_add = list(value, text)?,
            "labels" => self.labels = labels(value)?,
            "logging" => self.logging = logging(value)?,
            "healthchecks" => self.healthchecks_disabled = healthchecks(value)?,

            "network_mode" => self.network_mode = some_text(value)?,
            "ports" => self.ports = list(value, text)?,
            "port_map" => self.port_map = map(value, |port| Ok(number(port, 1..=u16::MAX.into())? as u16))?,
            "hostname" => self.hostname = some_text(value)?,
            "network_aliases" => self.network_aliases = list(value, text)?,
            "ipv4_address" => {
                self.ipv4_address = checked(value, "an IPv4 address", |ip| ip.parse::<Ipv4Addr>().is_ok())?
            }
            "ipv6_address" => {
                self.ipv6_address = checked(value, "an IPv6 address", |ip| ip.parse::<Ipv6Addr>().is_ok())?
            }
            "dns_servers" => {
                self.dns_servers = list(value, |ip| parsed(ip, "made of IP addresses", |ip| ip.parse().ok()))?
            }
            "dns_search_domains" => self.dns_search_domains = list(value, text)?,
            "dns_options" => self.dns_options = list(value, text)?,
            "extra_hosts" => self.extra_hosts = list(value, extra_host)?,

            "mount" | "mounts" => self.mounts.extend(blocks(value, mounts::mount)?),
            "volumes" => self.mounts.extend(list(value, mounts::short)?),
            "volume_driver" => self.volume_driver = some_text(value)?,
            "readonly_rootfs" => self.readonly_rootfs = flag(value)?,
            "storage_opt" => self.storage_opt = map(value, text)?,
            "shm_size" => self.shm_size = number(value, 0..=i64::MAX)?,

            "cpu_hard_limit" => self.cpu_hard_limit = flag(value)?,
            "cpu_cfs_period" => self.cpu_cfs_period = number(value, 0..=1_000_000)?,
            "cpuset_cpus" => self.cpuset_cpus = some_text(value)?,
            "memory_hard_limit" => self.memory_hard_limit = number(value, 0..=u32::MAX.into())?,
            "pids_limit" => self.pids_limit = number(value, 0..=u32::MAX.into())?,
            "oom_score_adj" => self.oom_score_adj = number(value, 0..=1000)?,
            "ulimit" => self.ulimit = map(value, |limit| parsed(limit, "\"LIMIT\" or \"SOFT:HARD\"", Ulimit::parse))?,
            "sysctl" => self.sysctl = map(value, text)?,

            "privileged" => self.privileged = flag(value)?,
            "cap_add" => self.cap_add = list(value, capability)?,
            "cap_drop" => self.cap_drop = list(value, capability)?,
            "devices" => self.devices = blocks(value, mounts::device)?,
            "security_opt" => self.security_opt = list(value, text)?,
            "runtime" => self.runtime = some_text(value)?,
            "pid_mode" => self.pid_mode = some_text(value)?,
            "ipc_mode" => self.ipc_mode = some_text(value)?,
            "uts_mode" => self.uts_mode = checked(value, "host", |mode| mode == "host")?,
            "userns_mode" => self.userns_mode = checked(value, "host", |mode| mode == "host")?,
            "cgroupns" => self.cgroupns = checked(value, "host or private", |mode| matches!(mode, "host" | "private"))?,
            _ if Self::UNSUPPORTED.contains(&option) => {}
            _ => return Err(Fault::new("is not an option")),
        }
        Ok(())
    }
}

fn auth(value: &Value) -> Read<Auth> {
    let mut auth = Auth::default();
    fields(value, |name, value| {
        *match name {
            "username" => &mut auth.username,
            "password" => &mut auth.password,
            "email" => &mut auth.email,
            "server_address" => &mut auth.server_address,
            _ => return Err(unknown("username, password, email and server_address")),
        } = some_text(value)?;
        Ok(())
    })?;
    Ok(auth)
}

fn labels(value: &Value) -> Read<BTreeMap<String, String>> {
    let labels = map(value, text)?;
    if labels.keys().any(|key| key.starts_with(Options::OWN_LABELS)) {
        return Err(Fault::new(format!("can't start with {:?}: those are the node's", Options::OWN_LABELS)));
    }
    Ok(labels)
}

fn logging(value: &Value) -> Read<Logging> {
    let mut logging = Logging::default();
    fields(value, |name, value| {
        match name {
            "type" | "driver" => logging.driver = some_text(value)?.or(logging.driver.take()),
            "config" => logging.config = map(value, text)?,
            _ => return Err(unknown("type and config")),
        }
        Ok(())
    })?;
    Ok(logging)
}

fn healthchecks(value: &Value) -> Read<bool> {
    let mut disabled = false;
    fields(value, |name, value| match name {
        "disable" => flag(value).map(|disable| disabled = disable),
        _ => Err(Fault::new("is not an option: there is only disable")),
    })?;
    Ok(disabled)
}

fn extra_host(value: &Value) -> Read<String> {
    parsed(value, "made of \"NAME:IP\"", |entry| {
        let (name, address) = entry.split_once(':')?;
        let is_name = !name.is_empty() && !name.contains(char::is_control);
        (is_name && (address == "host-gateway" || address.parse::<IpAddr>().is_ok())).then(|| entry.into())
    })
}

fn capability(value: &Value) -> Read<Capability> {
    parsed(value, "made of capabilities, such as \"net_admin\"", Capability::named)
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth").field("username", &self.username).finish_non_exhaustive()
    }
}

impl Ulimit {
    fn parse(text: &str) -> Option<Self> {
        let (soft, hard) = text.split_once(':').unwrap_or((text, text));
        let limit = |text: &str| text.parse().ok().filter(|&limit| limit >= -1);
        Some(Self { soft: limit(soft)?, hard: limit(hard)? })
    }
}
