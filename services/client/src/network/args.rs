//! The node's network settings.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "network")]
pub struct Args {
    /// Another address of this machine, for ports that ask for it by `host_network`. May be repeated
    #[arg(long, value_name = "NAME=IP", value_parser = host_network)]
    pub host_network: Vec<(String, IpAddr)>,

    /// Where the CNI plugins are looked for
    #[arg(long, value_name = "DIR:...", value_delimiter = ':')]
    #[arg(default_value = "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni")]
    pub cni_path: Vec<PathBuf>,

    /// The networks that jobs can ask for as cni/NAME
    #[arg(long, value_name = "DIR", default_value = "/opt/cni/config")]
    pub cni_config_dir: PathBuf,

    /// The bridge that allocations in bridge mode are joined to. Nodes on one machine share it
    #[arg(long, value_name = "NAME", default_value = "drover0", value_parser = interface)]
    pub bridge_name: String,

    /// Where allocations in bridge mode get their addresses
    #[arg(long, value_name = "CIDR", default_value = "172.26.80.0/20", value_parser = subnet)]
    pub bridge_subnet: String,
}

fn host_network(text: &str) -> Result<(String, IpAddr), &'static str> {
    match text.split_once('=').map(|(name, address)| (name, address.parse())) {
        Some(("default", _)) => Err("the default network's address is set with --advertise-ip"),
        Some((name, Ok(address))) if !name.is_empty() => Ok((name.into(), address)),
        _ => Err("expected NAME=IP"),
    }
}

fn interface(text: &str) -> Result<String, &'static str> {
    let is_plain =
        text.starts_with(char::is_alphabetic) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    (is_plain && text.len() <= 15)
        .then(|| text.into())
        .ok_or("expected a letter, then up to 14 letters, digits or \"-\"")
}

fn subnet(text: &str) -> Result<String, &'static str> {
    match text.split_once('/').map(|(first, bits)| (first.parse::<Ipv4Addr>(), bits.parse::<u32>())) {
        Some((Ok(first), Ok(bits @ 8..=30))) if first.to_bits() << bits == 0 => Ok(format!("{first}/{bits}")),
        _ => Err("expected the first address of an IPv4 network and /8 to /30, such as 172.26.80.0/20"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_checked_before_any_plugin_sees_them() {
        assert!(subnet("10.1.0.0/16").is_ok() && interface("br-2").is_ok() && host_network("vpn=fd00::1").is_ok());
        assert!(["10.1.0.1/16", "10.0.0.0/32", "10.0.0.0", "fd00::/64"].iter().all(|bad| subnet(bad).is_err()));
        assert!(["", "-x", "a/b", "a234567890123456"].iter().all(|bad| interface(bad).is_err()));
        assert!(["vpn", "=10.0.0.1", "vpn=eth0", "default=10.0.0.1"].iter().all(|bad| host_network(bad).is_err()));
    }
}
