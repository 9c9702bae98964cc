//! What the machine is, under the attribute names that Nomad's jobs constrain on. Nothing is sent over the network.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::num::NonZeroUsize;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use drover_model::{NodeId, NodeInfo, Resources};

use crate::{Args, signals};

/// For processors that don't say, as is common on ARM servers.
const ASSUMED_MHZ: u64 = 1000;

/// It differs after every reboot.
pub fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

pub fn node_info(args: &Args, id: NodeId, data_dir: &Path) -> Result<NodeInfo> {
    let mut facts = Attributes::default();
    let hostname = facts.system();
    let address = facts.network(args)?;
    let total = Resources {
        cpu_mhz: facts.cpu(args.cpu),
        memory_mb: args.memory.unwrap_or(facts.memory()),
        disk_mb: args.disk.unwrap_or(facts.storage(data_dir)?),
    };
    let reserved =
        Resources { cpu_mhz: args.reserved_cpu, memory_mb: args.reserved_memory, disk_mb: args.reserved_disk };
    if let Some(short) = total.short_of(reserved) {
        let (name, unit) = (short.name(), short.unit());
        bail!("--reserved-{name} is {} {unit}, and the node has only {}", reserved.get(short), total.get(short));
    }
    let usable = crate::hardware::usable_cores().context("can't tell which cores the client may run on")?;
    let core_mhz = (total.cpu_mhz / core_count()).max(1);
    let cores = args.hardware.cores(usable)?;
    facts.set("cpu.reservablecores", cores.len());
    Ok(NodeInfo {
        datacenter: args.datacenter.as_str().into(),
        class: args.node_class.as_deref().unwrap_or_default().into(),
        pool: args.node_pool.as_str().into(),
        address,
        host_networks: BTreeMap::new(),
        network_modes: BTreeMap::new(),
        attributes: facts.0,
        meta: args.meta.iter().cloned().collect(),
        host_volumes: args.volumes.offered()?,
        total,
        reserved,
        reserved_ports: args.reserved_ports.iter().cloned().flatten().collect(),
        cores,
        core_mhz,
        devices: args.hardware.devices()?,
        dynamic_ports: args.dynamic_ports.clone(),
        ..NodeInfo::bare(id, args.name.as_ref().unwrap_or(&hostname).into())
    })
}

#[derive(Default)]
struct Attributes(BTreeMap<String, String>);

impl Attributes {
    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    fn set_if_known(&mut self, name: &str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| (name.into(), value.to_string())));
    }

    /// Returns the host name.
    fn system(&mut self) -> String {
        let kernel = rustix::system::uname();
        self.set("kernel.name", kernel.sysname().to_string_lossy().to_lowercase());
        self.set("kernel.version", kernel.release().to_string_lossy());
        self.set("kernel.arch", kernel.machine().to_string_lossy());
        let release = text_of("/etc/os-release");
        self.set_if_known("os.name", field(&release, "ID", '='));
        self.set_if_known("os.version", field(&release, "VERSION_ID", '='));
        self.set("os.signals", signals::names());
        self.set("nomad.service_discovery", true);
        self.set("drover.version", env!("CARGO_PKG_VERSION"));
        let hostname = kernel.nodename().to_string_lossy().into_owned();
        self.set("unique.hostname", &hostname);
        hostname
    }

    /// Returns the total, in MHz.
    fn cpu(&mut self, given: Option<u64>) -> u64 {
        let info = text_of("/proc/cpuinfo");
        let cores = core_count();
        // The figure in cpuinfo moves with the load, where the processor can scale.
        let top_khz = text_of("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").trim().parse::<u64>().ok();
        let mhz =
            top_khz.map(|khz| khz / 1000).or_else(|| field(&info, "cpu MHz", ':')?.split('.').next()?.parse().ok());
        let total = given.unwrap_or(cores * mhz.unwrap_or(ASSUMED_MHZ));
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "x86" => "386",
            "aarch64" => "arm64",
            other => other,
        };
        self.set("cpu.arch", arch);
        self.set("cpu.numcores", cores);
        self.set("cpu.totalcompute", total);
        self.set_if_known("cpu.frequency", mhz);
        self.set_if_known("cpu.modelname", field(&info, "model name", ':'));
        total
    }

    /// Returns the total, in MiB.
    fn memory(&mut self) -> u64 {
        let info = rustix::system::sysinfo();
        let bytes = u128::from(info.totalram) * u128::from(info.mem_unit);
        self.set("memory.totalbytes", bytes);
        (bytes >> 20) as u64
    }

    /// Returns what is free, in MiB.
    fn storage(&mut self, data_dir: &Path) -> Result<u64> {
        let volume = rustix::fs::statvfs(data_dir).context("can't measure the data directory's file system")?;
        let free = volume.f_bavail * volume.f_frsize;
        self.set("unique.storage.bytestotal", volume.f_blocks * volume.f_frsize);
        self.set("unique.storage.bytesfree", free);
        self.set_if_known("unique.storage.volume", device_of(&text_of("/proc/self/mounts"), data_dir));
        Ok(free >> 20)
    }

    fn network(&mut self, args: &Args) -> Result<IpAddr> {
        let address = args.advertise_ip.or_else(|| args.replicas.state.iter().find_map(|state| address_towards(state)));
        let address = address.with_context(|| {
            format!(
                "there is no route to {}, so this node's address is unknown: pass --advertise-ip",
                args.replicas.state.join(" or ")
            )
        })?;
        self.set("unique.network.ip-address", address);
        Ok(address)
    }
}

fn core_count() -> u64 {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u64
}

/// Connecting a datagram socket only consults the routing table.
fn address_towards(peer: &str) -> Option<IpAddr> {
    peer.to_socket_addrs().ok()?.find_map(|peer| {
        let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
    })
}

/// A file that is missing only leaves its attributes out.
fn text_of(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(separator));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches(['"', '\'']))
}

fn device_of<'a>(mounts: &'a str, path: &Path) -> Option<&'a str> {
    let mounts = mounts.lines().filter_map(|line| Some((line.split(' ').next()?, line.split(' ').nth(1)?)));
    mounts.filter(|(_, point)| path.starts_with(point)).max_by_key(|(_, point)| point.len()).map(|(device, _)| device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_files_are_read_by_whole_names() {
        let release = "VERSION_ID=\"12\"\nID_LIKE=other\nID=debian\n";
        assert_eq!((field(release, "ID", '='), field(release, "VERSION_ID", '=')), (Some("debian"), Some("12")));
        let mounts = "/dev/a / ext4 rw 0 0\n/dev/b /var ext4 rw 0 0\n/dev/c /var/li ext4 rw 0 0\n";
        assert_eq!(device_of(mounts, Path::new("/var/lib/drover")), Some("/dev/b"));
    }
}
