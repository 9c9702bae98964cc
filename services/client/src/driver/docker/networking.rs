//! A container's network: its own, with published ports, or one that it joins.

use std::net::SocketAddr;
use std::path::PathBuf;

use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, NetworkingConfig, PortBinding, PortMap,
};
use drover_dockerspec::Options;
use drover_model::NodeInfo;
use drover_model::job::{Dns, Task};

use super::unless_empty;
use crate::lifecycle::{StartError, View};
use crate::network::Attachment;

pub(super) struct Networking<'a> {
    options: &'a Options,
    group: &'a Attachment,
    /// The container whose network it joins, unless it names a `network_mode` of its own.
    holder: Option<&'a str>,
    /// By label: the node's side, and the container's.
    ports: Vec<(&'a str, SocketAddr, u16)>,
}

/// A file in `/etc` that is not left to the engine: the lines of `base`, and then `more`.
pub(super) struct EtcFile {
    pub name: &'static str,
    pub base: Option<PathBuf>,
    pub more: String,
}

impl<'a> Networking<'a> {
    pub fn new(
        options: &'a Options,
        task: &Task,
        view: &'a View,
        node: &NodeInfo,
        group: &'a Attachment,
    ) -> Result<Self, StartError> {
        // All of a task's own ports are published, and of the group's those that it names.
        let published = view.group().ports().zip(&view.assignment.ports).filter_map(|(ask, &outside)| {
            let label = ask.port.label.as_str();
            let is_named = options.ports.iter().any(|named| named == label) || options.port_map.contains_key(label);
            let inside = options.port_map.get(label).copied().or(ask.port.to).unwrap_or(outside);
            let port = (label, SocketAddr::new(node.address_of(ask.port), outside), inside);
            ask.task.map_or(is_named, |owner| owner.name == task.name).then_some(port)
        });
        let holder = group.holder.as_deref().filter(|_| options.network_mode.is_none());
        let networking = Self { options, group, holder, ports: published.collect() };
        if let Some(label) = options.ports.iter().find(|label| !networking.has_port(label)) {
            return Err(StartError::permanent(format!("ports names {label:?}, and the group has no such port")));
        }
        let own_identity = [
            ("hostname", options.hostname.is_some()),
            ("network_aliases", !options.network_aliases.is_empty()),
            ("ipv4_address", options.ipv4_address.is_some()),
            ("ipv6_address", options.ipv6_address.is_some()),
            ("host-gateway", options.extra_hosts.iter().any(|host| host.ends_with(":host-gateway"))),
        ];
        match own_identity.into_iter().find(|&(_, is_set)| is_set && holder.is_some()) {
            Some((option, _)) => {
                Err(StartError::permanent(format!("a task that shares its group's network can't have {option}")))
            }
            None => Ok(networking),
        }
    }

    /// Old files have entries in `port_map` that name no port. They run, and are told.
    pub fn unmapped(&self) -> Option<String> {
        let labels = Vec::from_iter(self.options.port_map.keys().filter(|label| !self.has_port(label)));
        (!labels.is_empty()).then(|| format!("Not publishing {labels:?} of port_map: there are no such ports"))
    }

    /// The engine writes these only for a container with a network of its own, and knows nothing of the group's `dns`.
    pub fn files(&self) -> Vec<EtcFile> {
        let Options { dns_servers, dns_search_domains, dns_options, extra_hosts, .. } = self.options;
        let mut files = Vec::new();
        let mut add = |name, base: Option<PathBuf>, more: String| {
            files.extend((base.is_some() || !more.is_empty()).then_some(EtcFile { name, base, more }));
        };
        let has_own_dns = !(dns_servers.is_empty() && dns_search_domains.is_empty() && dns_options.is_empty());
        if self.holder.is_some() {
            let hosts = extra_hosts.iter().filter_map(|host| host.split_once(':'));
            add(
                "hosts",
                self.group.hosts.clone(),
                hosts.map(|(name, ip)| format!("{ip} {name}\n")).collect::<Vec<_>>().concat(),
            );
        }
        if !has_own_dns {
            add("resolv.conf", self.group.resolv_conf.clone(), String::new());
        } else if self.holder.is_some() {
            let servers = dns_servers.iter().map(ToString::to_string).collect();
            let (searches, options) = (dns_search_domains.clone(), dns_options.clone());
            let text = crate::network::resolv_conf(&Dns { servers, searches, options }, &Dns::default());
            let servers = self.group.resolv_conf.clone().unwrap_or_else(|| "/etc/resolv.conf".into());
            add("resolv.conf", dns_servers.is_empty().then_some(servers), text);
        }
        files
    }

    pub fn apply(&self, body: &mut ContainerCreateBody) {
        let (options, host) = (self.options, body.host_config.get_or_insert_default());
        if let Some(holder) = self.holder {
            host.network_mode = Some(format!("container:{holder}"));
            return;
        }
        body.hostname.clone_from(&options.hostname);
        host.network_mode.clone_from(&options.network_mode);
        host.dns = unless_empty(&Vec::from_iter(options.dns_servers.iter().map(ToString::to_string)));
        host.dns_search = unless_empty(&options.dns_search_domains);
        host.dns_options = unless_empty(&options.dns_options);
        host.extra_hosts = unless_empty(&options.extra_hosts);

        let mode = options.network_mode.as_deref().unwrap_or("default");
        let (ipv4_address, ipv6_address) = (options.ipv4_address.clone(), options.ipv6_address.clone());
        let is_fixed = ipv4_address.is_some() || ipv6_address.is_some();
        let endpoint = EndpointSettings {
            aliases: unless_empty(&options.network_aliases),
            ipam_config: is_fixed.then_some(EndpointIpamConfig { ipv4_address, ipv6_address, link_local_ips: None }),
            ..Default::default()
        };
        if endpoint != EndpointSettings::default() {
            body.networking_config =
                Some(NetworkingConfig { endpoints_config: Some([(mode.into(), endpoint)].into()) });
        }
        if matches!(mode, "host" | "none") || mode.starts_with("container:") {
            return;
        }
        let mut bindings = PortMap::new();
        for (_, outside, inside) in &self.ports {
            for protocol in ["tcp", "udp"] {
                let binding = PortBinding {
                    host_ip: Some(outside.ip().to_string()),
                    host_port: Some(outside.port().to_string()),
                };
                bindings.entry(format!("{inside}/{protocol}")).or_default().get_or_insert_default().push(binding);
            }
        }
        body.exposed_ports = unless_empty(&Vec::from_iter(bindings.keys().cloned()));
        host.port_bindings = Some(bindings);
    }

    fn has_port(&self, label: &str) -> bool {
        self.ports.iter().any(|&(known, ..)| known == label)
    }
}
