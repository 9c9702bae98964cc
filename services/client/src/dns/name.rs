//! What a name asks for. The forms are Consul's, so that names in existing jobs keep their meaning.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use drover_model::{DEFAULT_NAMESPACE, Listing};
use hickory_server::proto::rr::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Drover,
    Consul,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Question {
    pub zone: Zone,
    pub subject: Subject,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Subject {
    /// `[TAG.]NAME.service[.NAMESPACE.ns][.DATACENTER[.dc]]`, or with `_NAME._TAG` in front as RFC 2782 has it.
    Service(Filter),
    /// `HEX.addr`, which is what SRV records point at.
    Address(IpAddr),
    /// It has no records, though names below it may.
    Nothing,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub name: String,
    pub tag: Option<String>,
    pub namespace: Option<String>,
    pub datacenter: Option<String>,
}

impl Zone {
    pub fn label(self) -> &'static str {
        match self {
            Self::Drover => "drover",
            Self::Consul => "consul",
        }
    }

    /// The name that stands for `ip`.
    pub fn name_of(self, ip: IpAddr) -> Option<Name> {
        let hex = match ip {
            IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
            IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
        };
        Name::from_ascii(format!("{hex}.addr.{}.", self.label())).ok()
    }
}

impl Question {
    /// `None` if it is in neither zone.
    pub fn parse(name: &Name) -> Option<Self> {
        let labels = Vec::from_iter(name.iter().map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()));
        let labels = Vec::from_iter(labels.iter().map(String::as_str));
        let (top, labels) = labels.split_last()?;
        let zone = [Zone::Drover, Zone::Consul].into_iter().find(|zone| zone.label() == *top)?;
        let subject = match labels {
            [hex, "addr"] => address(hex).map(Subject::Address),
            _ => Filter::parse(labels, zone).map(Subject::Service),
        };
        Some(Self { zone, subject: subject.unwrap_or(Subject::Nothing) })
    }
}

fn address(hex: &str) -> Option<IpAddr> {
    match hex.len() {
        8 => u32::from_str_radix(hex, 16).ok().map(|bits| Ipv4Addr::from_bits(bits).into()),
        32 => u128::from_str_radix(hex, 16).ok().map(|bits| Ipv6Addr::from_bits(bits).into()),
        _ => None,
    }
}

impl Filter {
    fn parse(labels: &[&str], zone: Zone) -> Option<Self> {
        let (front, namespace, datacenter) = match labels {
            [front @ .., "service"] => (front, None, None),
            [front @ .., "service", namespace, "ns"] => (front, Some(*namespace), None),
            [front @ .., "service", namespace, "ns", datacenter, "dc"] => (front, Some(*namespace), Some(*datacenter)),
            [front @ .., "service", datacenter] | [front @ .., "service", datacenter, "dc"] => {
                (front, None, Some(*datacenter))
            }
            _ => return None,
        };
        let (name, tag) = match front {
            [name, "_tcp" | "_udp"] => (name.strip_prefix('_')?, None),
            [name, tag] if tag.starts_with('_') => (name.strip_prefix('_')?, Some(tag[1..].to_owned())),
            [name] => (*name, None),
            [tag @ .., name] => (*name, Some(tag.join("."))),
            [] => return None,
        };
        // Consul has one set of names for jobs of every namespace.
        let namespace = namespace.or((zone == Zone::Drover).then_some(DEFAULT_NAMESPACE));
        Some(Self {
            name: name.into(),
            tag,
            namespace: namespace.map(Into::into),
            datacenter: datacenter.map(Into::into),
        })
    }

    /// For an instance that has the name.
    pub fn admits(&self, Listing { service, job, datacenter, .. }: &Listing) -> bool {
        service.is_healthy()
            && self.namespace.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&job.namespace))
            && self.datacenter.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(datacenter))
            && self.tag.as_ref().is_none_or(|only| service.tags.iter().any(|tag| only.eq_ignore_ascii_case(tag)))
    }
}
