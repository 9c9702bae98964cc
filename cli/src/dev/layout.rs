//! Which processes make up a local cluster, and what each is told.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::Path;

use super::{Args, client_flag, secure};

/// A cluster listens on its HTTP port and on some of this many above it.
pub const PORTS_ABOVE: u16 = 499;
pub const MAX_SCHEDULERS: u16 = 32;
pub const MAX_NODES: u16 = 100;
/// In the data directory.
pub const KEYRING: &str = "keyring";

// How far above the HTTP port each kind of process starts.
const STATE_OFFSET: u16 = 1;
const BROKER_OFFSET: u16 = 10;
const SCHEDULER_OFFSET: u16 = 20;
const HISTORY_OFFSET: u16 = 60;
const NODE_OFFSET: u16 = 100;
const DNS_OFFSET: u16 = 300;

/// What the nodes share out among them, since they are on one host.
const DYNAMIC_PORTS: RangeInclusive<u16> = 20_000..=31_999;

/// One child of `drover dev`.
pub struct Member {
    pub name: String,
    pub address: SocketAddr,
    pub arguments: Vec<OsString>,
}

impl Member {
    fn new(subcommand: &str, name: String, port: u16) -> Self {
        let address = loopback(port);
        Self { name, address, arguments: vec![subcommand.into()] }.with("listen", address.to_string())
    }

    fn with(mut self, flag: &str, value: impl Into<OsString>) -> Self {
        let mut word = OsString::from(format!("--{flag}="));
        word.push(value.into());
        self.arguments.push(word);
        self
    }

    fn secured(mut self, flags: secure::Flags, data: &Path) -> Self {
        let subcommand = self.arguments[0].to_string_lossy().into_owned();
        if flags.tls {
            self = self.with("tls-dir", secure::tls_dir(data, subcommand.trim_end_matches("-service")));
        }
        if flags.acl && subcommand == "gateway" {
            self.arguments.push("--acl".into());
        }
        if flags.tls && subcommand == "client" {
            self = self.with("join-token-file", secure::join_token_file(data));
        }
        self
    }

    fn with_some(self, flag: &str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |member, value| member.with(flag, value.to_string()))
    }
}

pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Where the node at this position answers DNS.
pub fn dns(args: &Args, node: u16) -> SocketAddr {
    loopback(args.port + DNS_OFFSET + node)
}

pub fn node_names(args: &Args) -> impl Iterator<Item = String> {
    (0..args.nodes).map(|n| name("node", n))
}

/// Every process, with those that others wait for first.
pub fn members(args: &Args, data: &Path) -> Vec<Member> {
    let replicas = (0..args.replicas).map(|n| (name("state", n), args.port + STATE_OFFSET + n));
    let peers = replicas.clone().map(|(name, port)| format!("{name}={}", loopback(port))).collect::<Vec<_>>().join(",");
    let state = replicas.clone().map(|(_, port)| loopback(port).to_string()).collect::<Vec<_>>().join(",");
    let follower = |subcommand, name, port| Member::new(subcommand, name, port).with("state", &state);
    let brokers = (0..args.stores.brokers).map(|n| (name("broker", n), args.port + BROKER_OFFSET + n));
    let broker = brokers.clone().map(|(_, port)| loopback(port).to_string()).collect::<Vec<_>>().join(",");
    let history = follower("history-service", name("history", 0), args.port + HISTORY_OFFSET)
        .with("data-dir", data.join(name("history", 0)))
        .with_some("database", args.stores.database.as_ref());

    let mut members = Vec::from_iter(replicas.map(|(name, port)| {
        let replica = Member::new("state", name.clone(), port).with("data-dir", data.join(&name));
        // A directory of `drover dev` holds all of its replicas, so an empty one is a new cluster.
        let replica = replica.with("keyring", data.join(KEYRING)).with("founding-delay", "0s");
        replica.with("name", name).with("region", &args.region).with("peers", &peers)
    }));
    members.extend(
        brokers.map(|(name, port)| follower("broker", name, port).with_some("redis", args.stores.redis.as_ref())),
    );
    members.push(
        follower("gateway", name("gateway", 0), args.port)
            .with("region", &args.region)
            .with_some("join-region", Some(args.federation.join_region.join(",")).filter(|urls| !urls.is_empty()))
            .with_some("join-region-token-file", args.federation.join_region_token_file.as_deref().map(Path::display))
            .with("history", history.address.to_string()),
    );
    members.push(history);
    members.extend((0..args.schedulers).map(|n| {
        follower("scheduler", name("scheduler", n), args.port + SCHEDULER_OFFSET + n).with("broker", &broker)
    }));
    let cores = drover_client::usable_cores().unwrap_or_default();
    members.extend((0..).zip(node_names(args)).map(|(n, name)| {
        let ports = dynamic_ports(args.port, n, args.nodes);
        let mut node = follower("client", name.clone(), args.port + NODE_OFFSET + n)
            .with("data-dir", data.join(&name))
            .with("name", name)
            .with("datacenter", "dc1")
            .with("dns-listen", dns(args, n).to_string())
            .with("region", &args.region)
            .with("dynamic-ports", format!("{}-{}", ports.start(), ports.end()))
            .with("reservable-cores", share_of_cores(&cores, n, args.nodes))
            .with_some("cpu", args.node_cpu)
            .with_some("memory", args.node_memory);
        node.arguments.push("--raw-exec".into());
        client_flag::apply(&args.client_flag, &node.name, &mut node.arguments);
        node
    }));
    members.into_iter().map(|member| member.secured(args.security, data)).collect()
}

/// The nodes are on one host, so each core is dealt to one of them. With more nodes than cores, some get none.
fn share_of_cores(cores: &[u16], node: u16, nodes: u16) -> String {
    let own = Vec::from_iter(cores.iter().skip(node.into()).step_by(nodes.into()).map(u16::to_string));
    if own.is_empty() { "none".to_owned() } else { own.join(",") }
}

fn name(kind: &str, position: u16) -> String {
    format!("{kind}-{}", position + 1)
}

/// An equal share of the longest run of [`DYNAMIC_PORTS`] on which the cluster itself does not listen.
fn dynamic_ports(http_port: u16, position: u16, nodes: u16) -> RangeInclusive<u16> {
    let (start, end) = (*DYNAMIC_PORTS.start(), DYNAMIC_PORTS.end() + 1);
    let below = start..http_port.clamp(start, end);
    let above = (http_port + PORTS_ABOVE).clamp(start - 1, end - 1) + 1..end;
    let free = if below.len() > above.len() { below } else { above };
    let share = (free.end - free.start) / nodes;
    let first = free.start + position * share;
    first..=first + share - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dynamic_ports_meet_neither_each_other_nor_the_clusters_own() {
        for http_port in [1, 4646, 19_600, 20_000, 26_000, 31_900, u16::MAX - PORTS_ABOVE] {
            for nodes in [1, 3, MAX_NODES] {
                let mut taken = std::collections::BTreeSet::from_iter(http_port..=http_port + PORTS_ABOVE);
                for position in 0..nodes {
                    let mut ports = dynamic_ports(http_port, position, nodes);
                    assert!(ports.len() >= 50, "{ports:?}");
                    assert!(ports.all(|port| DYNAMIC_PORTS.contains(&port) && taken.insert(port)), "{http_port}");
                }
            }
        }
    }
}
