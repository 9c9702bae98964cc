//! What is issued, and what is accepted at start and at a reload.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_model::Role;
use tempfile::TempDir;

use super::authority::{Applicant, Authority, NodeKey, check_host, check_region};
use super::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

struct Site {
    root: TempDir,
    authority: Authority,
}

impl Site {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { authority: Authority::create(&root.path().join("authority")).unwrap(), root }
    }

    fn issue(&self, role: Role, region: &str) -> PathBuf {
        let (directory, identity) = (self.root.path().join(role.to_string()), Identity { role, region: region.into() });
        self.authority.issue(&directory, &identity, &["example.test".into(), "::1".into()], DAY).unwrap();
        directory
    }
}

fn open(directory: &Path, role: &str) -> Result<Arc<Tls>, String> {
    Tls::open(directory, Holder::Service(role.into())).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_service_starts_only_with_a_trusted_certificate_of_its_own_role() {
    let site = Site::new();
    let broker = site.issue(Role::Broker, "eu");
    assert_eq!(open(&broker, "broker").unwrap().region, "eu");
    assert_eq!(open(&broker, "state").err().unwrap(), "the certificate is for broker.eu.drover, not for a state");

    let ca = fs::read_to_string(broker.join(file::CA)).unwrap();
    fs::write(broker.join(file::CA), format!("\u{feff}{}", ca.replace('\n', "\r\n"))).unwrap();
    open(&broker, "broker").unwrap();
    fs::copy(Site::new().root.path().join("authority/ca.pem"), broker.join(file::CA)).unwrap();
    assert!(open(&broker, "broker").err().unwrap().contains("does not vouch for"));
}

#[test]
fn a_reload_takes_a_renewal_and_outlasts_bad_files() {
    let site = Site::new();
    let directory = site.issue(Role::Gateway, "eu");
    let tls = open(&directory, "gateway").unwrap();
    let names = || {
        let chain = pem::Pem::read(&directory.join(file::CERT)).unwrap().certificates().unwrap();
        pem::Leaf::parse(&chain[0]).map(|leaf| (leaf.names, leaf.addresses)).unwrap()
    };
    let (first, named) = (tls.expiry(), names());
    site.authority.renew(&directory, DAY * 2).unwrap();
    tls.reload().unwrap();
    let second = tls.expiry();
    assert!(second > first);
    assert_eq!(names(), named);

    fs::copy(site.issue(Role::Broker, "eu").join(file::KEY), directory.join(file::KEY)).unwrap();
    assert!(tls.reload().unwrap_err().to_string().starts_with("can't use"));
    site.issue(Role::Gateway, "us");
    assert!(tls.reload().unwrap_err().to_string().contains("region \"us\""));
    assert_eq!(tls.expiry(), second);
}

#[test]
fn a_regions_issuer_vouches_for_its_own_nodes_and_for_nothing_else() {
    let site = Site::new();
    let state = site.issue(Role::State, "eu");
    let (issuer, data) = (Authority::of_nodes(&state).unwrap(), tempfile::tempdir().unwrap());
    let key = NodeKey::create(data.path()).unwrap();
    let applicant = Applicant::from_request(&key.signing_request().unwrap()).unwrap();
    assert_eq!(applicant.node(), NodeKey::read(data.path()).unwrap().node());
    let is_accepted = |region: &str| {
        fs::write(data.path().join(file::NODE_CERT), issuer.certify_node(&applicant, region, DAY).unwrap()).unwrap();
        let holder = Holder::Node { data_dir: data.path().into(), region: region.into() };
        Tls::open(&state, holder).unwrap().expiry().is_some()
    };
    assert!(is_accepted("eu") && !is_accepted("us"));

    let gateway = data.path().join("gateway");
    site.authority.introduce(&gateway).unwrap();
    issuer.issue(&gateway, &Identity { role: Role::Gateway, region: "eu".into() }, &[], DAY).unwrap();
    let chain = [gateway.join(file::CERT), state.join(file::ISSUER)].map(|path| fs::read_to_string(path).unwrap());
    fs::write(gateway.join(file::CERT), chain.concat()).unwrap();
    assert!(open(&gateway, "gateway").err().unwrap().contains("NameConstraintViolation"));

    let mut altered = key.signing_request().unwrap();
    *altered.last_mut().unwrap() ^= 1;
    assert!(Applicant::from_request(&altered).is_err());
}

#[test]
fn no_host_or_region_can_pass_for_a_role() {
    assert!(["gateway", "*.example.test", "10.0.0.1", "::1"].iter().all(|host| check_host(host).is_ok()));
    assert!(["state.eu.drover", "*.eu.DROVER", "a b", ""].iter().all(|host| check_host(host).is_err()));
    assert!(["global", "us-east-1"].iter().all(|region| check_region(region).is_ok()));
    assert!(["node.eu", "EU", "", "-a"].iter().all(|region| check_region(region).is_err()));
}
