//! The records of an answer. None may be cached: the node's own copy follows the catalogue.

use std::collections::BTreeSet;
use std::net::IpAddr;

use drover_model::Listing;
use hickory_server::proto::op::{Query, ResponseCode};
use hickory_server::proto::rr::rdata::{CNAME, SOA, SRV};
use hickory_server::proto::rr::{Name, RData, Record, RecordType};

use super::name::Zone;

const TTL: u32 = 0;
/// Of more instances, each answer has a random choice. This many SRV records always fit in a message over TCP.
const MAX_INSTANCES: usize = 200;

#[derive(Debug, Default)]
pub struct Answer {
    pub code: ResponseCode,
    pub records: Vec<Record>,
    /// With no records, it tells resolvers not to remember that either.
    pub soa: Option<Record>,
    pub additional: Vec<Record>,
}

impl Answer {
    pub fn error(code: ResponseCode) -> Self {
        Self { code, ..Self::default() }
    }

    pub fn empty(zone: Zone, code: ResponseCode) -> Self {
        let soa = Name::from_labels([zone.label()]).ok().map(|apex| {
            let soa = SOA::new(apex.clone(), apex.clone(), 1, 3600, 600, 86_400, TTL);
            Record::from_rdata(apex, TTL, RData::SOA(soa))
        });
        Self { code, soa, ..Self::default() }
    }

    pub fn of_address(query: &Query, zone: Zone, ip: IpAddr) -> Self {
        Self::of(zone, addresses(query, [ip]), Vec::new())
    }

    pub fn of_service<'a>(query: &Query, zone: Zone, listings: impl Iterator<Item = &'a Listing>) -> Self {
        let places = BTreeSet::from_iter(listings.map(|listing| (&*listing.service.address, listing.service.port)));
        let mut places = Vec::from_iter(places);
        if places.is_empty() {
            return Self::empty(zone, ResponseCode::NXDomain);
        }
        // Many callers take the first record, so the order is what spreads their load.
        fastrand::shuffle(&mut places);
        places.truncate(MAX_INSTANCES);
        let mut seen = BTreeSet::new();
        let ips = Vec::from_iter(places.iter().filter_map(|(host, _)| host.parse().ok()).filter(|&ip| seen.insert(ip)));
        let record = |data| Record::from_rdata(query.name().clone(), TTL, data);
        if query.query_type() == RecordType::SRV {
            let srv = |&(host, port)| Some(record(RData::SRV(SRV::new(1, 1, port, target(zone, host)?))));
            let glue = |&ip| Some(Record::from_rdata(zone.name_of(ip)?, TTL, address(ip)));
            Self::of(zone, places.iter().filter_map(srv).collect(), ips.iter().filter_map(glue).collect())
        } else if ips.is_empty() {
            let alias = places.iter().find_map(|(host, _)| target(zone, host));
            Self::of(zone, Vec::from_iter(alias.map(|host| record(RData::CNAME(CNAME(host))))), Vec::new())
        } else {
            Self::of(zone, addresses(query, ips), Vec::new())
        }
    }

    fn of(zone: Zone, records: Vec<Record>, additional: Vec<Record>) -> Self {
        if records.is_empty() {
            return Self::empty(zone, ResponseCode::NoError);
        }
        Self { code: ResponseCode::NoError, records, soa: None, additional }
    }
}

/// Those of the family that the query asks for.
fn addresses(query: &Query, ips: impl IntoIterator<Item = IpAddr>) -> Vec<Record> {
    let is_asked = |data: &RData| [data.record_type(), RecordType::ANY].contains(&query.query_type());
    let asked = ips.into_iter().map(address).filter(is_asked);
    asked.map(|data| Record::from_rdata(query.name().clone(), TTL, data)).collect()
}

fn address(ip: IpAddr) -> RData {
    match ip {
        IpAddr::V4(ip) => RData::A(ip.into()),
        IpAddr::V6(ip) => RData::AAAA(ip.into()),
    }
}

fn target(zone: Zone, host: &str) -> Option<Name> {
    match host.parse() {
        Ok(ip) => zone.name_of(ip),
        Err(_) => Name::from_ascii(format!("{}.", host.trim_end_matches('.'))).ok(),
    }
}
