//! The client's settings.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use drover_serve::{Common, StateAddresses};

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub replicas: StateAddresses,

    #[command(flatten)]
    pub consul: crate::consul::Args,

    #[command(flatten)]
    pub vault: crate::vault::Args,

    #[command(flatten)]
    pub joining: crate::certificate::Joining,

    #[command(flatten)]
    pub dns: crate::dns::Args,

    /// Where the node's identity, its records and its tasks' directories are kept
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,

    /// The node's name [default: the host name]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,

    /// The datacenter that jobs know this node to be in
    #[arg(long, value_name = "NAME", default_value = "dc1", value_parser = NonEmptyStringValueParser::new())]
    pub datacenter: String,

    /// The node joins only a cluster of this region
    #[arg(long, value_name = "NAME", default_value = "global")]
    pub region: String,

    /// A label that constraints see as ${node.class}
    #[arg(long, value_name = "CLASS")]
    pub node_class: Option<String>,

    /// The node pool that it is in, which is made if there is none. Only that pool's jobs, and those of "all", run here
    #[arg(long, value_name = "NAME", default_value = drover_model::DEFAULT_POOL, value_parser = node_pool)]
    pub node_pool: String,

    /// A label that constraints see as ${meta.KEY}. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub meta: Vec<(String, String)>,

    /// Where tasks' ports can be reached [default: this machine's address on the way to the state service]
    #[arg(long, value_name = "IP")]
    pub advertise_ip: Option<IpAddr>,

    /// The CPU that the node has [default: its cores times their frequency]
    #[arg(long, value_name = "MHZ", value_parser = clap::value_parser!(u64).range(1..))]
    pub cpu: Option<u64>,

    /// The memory that the node has, in MiB [default: all of the machine's]
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u64).range(1..))]
    pub memory: Option<u64>,

    /// The disk that the node has, in MiB [default: what is free under the data directory]
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u64).range(1..))]
    pub disk: Option<u64>,

    /// CPU that is kept for the machine itself
    #[arg(long, value_name = "MHZ", default_value = "0")]
    pub reserved_cpu: u64,

    /// Memory that is kept for the machine itself, in MiB
    #[arg(long, value_name = "MB", default_value = "0")]
    pub reserved_memory: u64,

    /// Disk that is kept for the machine itself, in MiB
    #[arg(long, value_name = "MB", default_value = "0")]
    pub reserved_disk: u64,

    /// Ports that are never given to tasks
    #[arg(long, value_name = "PORT|FIRST-LAST,...", value_delimiter = ',', value_parser = port_range)]
    pub reserved_ports: Vec<RangeInclusive<u16>>,

    /// Where dynamic ports are picked from
    #[arg(long, value_name = "FIRST-LAST", default_value = "20000-32000", value_parser = port_range)]
    pub dynamic_ports: RangeInclusive<u16>,

    #[command(flatten)]
    pub hardware: crate::hardware::HardwareArgs,

    #[command(flatten)]
    pub network: crate::network::Args,

    #[command(flatten)]
    pub artifacts: crate::artifact::Limits,

    #[command(flatten)]
    pub raw_exec: crate::driver::RawExecArgs,

    #[command(flatten)]
    pub exec: crate::driver::ExecArgs,

    #[command(flatten)]
    pub volumes: crate::volumes::VolumeArgs,

    /// Run no client, but end the tasks that a stopped one has left running in the data directory
    #[arg(long)]
    pub halt: bool,

    /// How many finished allocations keep their directories, logs included
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u16).range(..=10_000))]
    pub keep_finished: u16,

    #[command(flatten)]
    pub disk_space: crate::disk_space::DiskArgs,

    #[command(flatten)]
    pub docker: crate::driver::docker::Settings,
}

fn node_pool(name: &str) -> Result<String, String> {
    drover_model::NodePool::check_joinable(name).map(|()| name.into())
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("expected KEY=VALUE"),
    }
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a port from 1 to 65535, or FIRST-LAST with the lower one first"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_single_or_ranges() {
        assert_eq!((port_range("22"), port_range("80 - 90")), (Ok(22..=22), Ok(80..=90)));
        for bad in ["", "0-5", "9-8", "1-65536", "a", "1-2-3"] {
            assert!(port_range(bad).is_err(), "{bad}");
        }
    }
}
