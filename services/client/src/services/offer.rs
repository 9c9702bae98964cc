//! A `service` block with every reference filled in and every address known. No I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use drover_model::job::{AddressMode, CheckKind, Provider, Service, ServiceCheck};
use drover_model::{AllocId, CheckStatus, Name, Registry, ServiceInstance, Span};

use super::health::Rules;
use super::probe::{Http, Probe, Target, Tls};
use crate::driver::TaskAddress;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// With no results yet.
    pub instance: ServiceInstance,
    pub checks: Vec<Check>,
    pub enable_tag_override: bool,
    pub tagged_addresses: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub probe: Probe,
    pub interval: Span,
    pub timeout: Span,
    pub rules: Rules,
    /// The task that `check_restart` restarts. Without one, all that run.
    pub task: Option<Name>,
}

/// Where a group, or one of its tasks, has been placed.
pub struct Site<'a> {
    pub alloc: AllocId,
    pub group: &'a str,
    /// Whose services these are, if not the group's.
    pub task: Option<&'a Name>,
    /// The group's task, if it has no other.
    pub only_task: Option<&'a Name>,
    pub canary: bool,
    pub has_consul: bool,
    pub node: IpAddr,
    /// In the group's own network, if it has one.
    pub alloc_ip: Option<IpAddr>,
    pub driver: Option<TaskAddress>,
    pub ports: BTreeMap<&'a str, SitePort>,
    pub fill: &'a dyn Fn(&str) -> Result<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct SitePort {
    pub host_ip: IpAddr,
    pub on_host: u16,
    pub inside: u16,
}

impl Site<'_> {
    /// `Err` says what is wrong with the service.
    pub fn offer(&self, service: &Service) -> Result<Offer, String> {
        let name = self.text(&service.name)?;
        if !Service::is_fit_name(&name) {
            return Err(format!("its name is {name:?} here, which is not {}", Service::NAME_RULE));
        }
        let (port, address) = (self.optional(&service.port)?, self.optional(&service.address)?);
        let at = self.locate(service.address_mode, port.as_deref(), address.as_deref())?;
        let tags = if self.canary && !service.canary_tags.is_empty() { &service.canary_tags } else { &service.tags };
        let meta = if self.canary && !service.canary_meta.is_empty() { &service.canary_meta } else { &service.meta };
        let owner = self.task.map_or_else(|| format!("group-{}", self.group), Name::to_string);
        let id = format!("_drover-{}-{owner}-{name}-{}", self.alloc, port.as_deref().unwrap_or_default());
        let in_consul = self.has_consul && service.provider == Provider::Consul;
        let instance = ServiceInstance {
            // It stands in the paths of Consul's API and of ours.
            id: id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-"),
            name: name.into(),
            task: self.task.cloned(),
            registry: if in_consul { Registry::Consul } else { Registry::Catalogue },
            address: at.host,
            port: at.port,
            tags: self.all(tags)?,
            meta: self.map(meta)?,
            checks: Vec::new(),
        };
        let checks = service.checks.iter().map(|check| self.check(service, check, address.as_deref()));
        let (checks, tagged_addresses) = (checks.collect::<Result<_, _>>()?, self.map(&service.tagged_addresses)?);
        Ok(Offer { instance, checks, enable_tag_override: service.enable_tag_override, tagged_addresses })
    }

    fn check(&self, service: &Service, check: &ServiceCheck, address: Option<&str>) -> Result<Check, String> {
        let task = check.task.as_ref().or(service.task.as_ref()).map(Name::from).or(self.task.cloned());
        let target = || {
            let port = self.optional(if check.port.is_some() { &check.port } else { &service.port })?;
            // The node can always reach its own side of a port. A number has no such side.
            let by_number = address.is_some() || port.as_ref().is_some_and(|port| port.parse::<u16>().is_ok());
            let mode = check.address_mode.unwrap_or(if by_number { service.address_mode } else { AddressMode::Host });
            self.locate(mode, port.as_deref(), address)
        };
        let tls = |wanted: bool| {
            let server_name = self.optional(&check.tls_server_name)?;
            Ok::<_, String>(wanted.then_some(Tls { server_name, verify: !check.tls_skip_verify }))
        };
        let probe = match check.kind {
            CheckKind::Tcp => Probe::Tcp(target()?),
            CheckKind::Http => {
                let protocol = self.optional(&check.protocol)?.unwrap_or_default();
                Probe::Http(Box::new(self.http(check, target()?, tls(protocol.eq_ignore_ascii_case("https"))?)?))
            }
            CheckKind::Grpc => Probe::Grpc {
                target: target()?,
                tls: tls(check.grpc_use_tls)?,
                service: self.optional(&check.grpc_service)?.unwrap_or_default(),
            },
            CheckKind::Script => Probe::Script {
                task: task.clone().or(self.only_task.cloned()).ok_or("a script check names no task")?,
                command: self.all(check.command.iter().chain(&check.args))?,
            },
        };
        let rules = Rules {
            name: self.text(&check.name)?,
            on_update: check.on_update.unwrap_or(service.on_update),
            initial: match check.initial_status.as_deref() {
                Some("passing") => CheckStatus::Passing,
                Some("warning") => CheckStatus::Warning,
                Some("critical") => CheckStatus::Critical,
                _ => CheckStatus::Pending,
            },
            success_before_passing: check.success_before_passing,
            failures_before_critical: check.failures_before_critical,
            restart: check.check_restart.or(service.check_restart),
        };
        Ok(Check { probe, interval: check.interval, timeout: check.timeout, rules, task })
    }

    fn http(&self, check: &ServiceCheck, target: Target, tls: Option<Tls>) -> Result<Http, String> {
        let rooted = |path: &str| format!("/{}", path.strip_prefix('/').unwrap_or(path));
        let written = check.path.as_deref().unwrap_or_default();
        let headers = check.header.iter().map(|(name, values)| Ok((self.text(name)?, self.all(values)?)));
        Ok(Http {
            target,
            tls,
            method: self.optional(&check.method)?.map_or_else(|| "GET".into(), |method| method.to_ascii_uppercase()),
            path: rooted(&self.text(written)?),
            shown_path: rooted(written),
            headers: headers.collect::<Result<_, String>>()?,
            body: self.optional(&check.body)?.unwrap_or_default(),
        })
    }

    fn locate(&self, mode: AddressMode, port: Option<&str>, address: Option<&str>) -> Result<Target, String> {
        let inner_ip = match mode {
            AddressMode::Host => None,
            AddressMode::Auto => self.driver.filter(|driver| driver.preferred && address.is_none()).map(|it| it.ip),
            AddressMode::Driver => self.driver.map(|driver| driver.ip).or(self.alloc_ip),
            AddressMode::Alloc => self.alloc_ip,
        };
        let (ip, port) = match port.map(|port| (port, self.ports.get(port))) {
            None => (inner_ip.unwrap_or(self.node), 0),
            Some((_, Some(port))) => inner_ip.map_or((port.host_ip, port.on_host), |ip| (ip, port.inside)),
            Some((port, None)) => {
                (inner_ip.unwrap_or(self.node), port.parse().map_err(|_| format!("there is no port {port:?}"))?)
            }
        };
        let host = address.filter(|_| mode == AddressMode::Auto).map_or_else(|| ip.to_string(), str::to_owned);
        Ok(Target { host, port })
    }

    fn text(&self, text: &str) -> Result<String, String> {
        if text.contains("${") { (self.fill)(text) } else { Ok(text.to_owned()) }
    }

    fn optional(&self, text: &Option<String>) -> Result<Option<String>, String> {
        Ok(text.as_deref().map(|text| self.text(text)).transpose()?.filter(|text| !text.is_empty()))
    }

    fn all<'t>(&self, texts: impl IntoIterator<Item = &'t String>) -> Result<Vec<String>, String> {
        texts.into_iter().map(|text| self.text(text)).collect()
    }

    fn map(&self, map: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
        map.iter().map(|(key, value)| Ok((self.text(key)?, self.text(value)?))).collect()
    }
}

impl Check {
    /// Of all that it does. If a later build prints it differently, the check only starts afresh.
    pub fn digest(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(format!("{self:?}").as_bytes()) as u32
    }
}
