//! Making certificates.
//!
//! The root authority's key stays with the operator. The state service gets an *issuer* under it, which a name
//! constraint keeps to the nodes of its own region. A node's ID is the hash of its key, so no token and no request can
//! get a certificate for an ID whose key the caller does not hold.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use drover_model::{NodeId, Role, Timestamp};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType, GeneralSubtree,
    IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, PublicKey, PublicKeyData, SerialNumber,
};
use ring::digest::{SHA256, digest};
use rustls::pki_types::ServerName;
use uuid::Uuid;

use super::identity::SUFFIX;
use super::pem::{self, Leaf, Pem};
use super::{Identity, file, server_name};
use crate::write_file;

const ROOT_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// A certificate starts this long ago, for machines whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;

/// A certificate that can sign others, with its key.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// Makes a new root in `directory`.
    pub fn create(directory: &Path) -> Result<Self> {
        make_directory(directory, 0o700)?;
        let key = KeyPair::generate()?;
        // Two roots that are trusted side by side are told apart by name.
        let name = format!("Drover authority {}", &Uuid::new_v4().simple().to_string()[..8]);
        let certificate = signer(&name, 1, ROOT_LIFETIME).self_signed(&key)?;
        write_file(&directory.join(file::CA_KEY), &key.serialize_pem(), PRIVATE)?;
        write_file(&directory.join(file::CA), &certificate.pem(), PUBLIC)?;
        Self::root(directory)
    }

    pub fn root(directory: &Path) -> Result<Self> {
        Self::read(&directory.join(file::CA), &directory.join(file::CA_KEY))
    }

    /// The issuer in a state service's directory.
    pub fn of_nodes(directory: &Path) -> Result<Self> {
        Self::read(&directory.join(file::ISSUER), &directory.join(file::ISSUER_KEY))
    }

    fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let (certificate, key) = (Pem::read(certificate)?, Pem::read(key)?);
        let (der, pair) = (certificate.certificates()?.remove(0), key.key_pair()?);
        let fits = x509_parser::parse_x509_certificate(&der)
            .is_ok_and(|(_, parsed)| *parsed.public_key().subject_public_key.data == *pair.der_bytes());
        ensure!(fits, "{} is not the key of {}", key.path, certificate.path);
        Ok(Self { issuer: Issuer::from_ca_cert_der(&der, pair)?, certificate: certificate.text })
    }

    /// Makes `directory` trust this authority, unless it has a bundle of its own.
    pub fn introduce(&self, directory: &Path) -> Result<()> {
        make_directory(directory, 0o755)?;
        let path = directory.join(file::CA);
        if path.exists() { Ok(()) } else { write_file(&path, &self.certificate, PUBLIC) }
    }

    /// Gives a service's `directory` a new key and certificate. `hosts` are what users call it.
    pub fn issue(&self, directory: &Path, identity: &Identity, hosts: &[String], lifetime: Duration) -> Result<()> {
        check_region(&identity.region)?;
        hosts.iter().try_for_each(|host| check_host(host))?;
        self.introduce(directory)?;
        write_file(&directory.join(file::KEY), &KeyPair::generate()?.serialize_pem(), PRIVATE)?;
        if identity.role == Role::State {
            write_file(&directory.join(file::ISSUER_KEY), &KeyPair::generate()?.serialize_pem(), PRIVATE)?;
        }
        self.certify(directory, identity, hosts, lifetime)
    }

    /// Replaces the certificate in `directory` with one for the same key and names.
    pub fn renew(&self, directory: &Path, lifetime: Duration) -> Result<Identity> {
        let (identity, hosts) = names(directory)?;
        self.certify(directory, &identity, &hosts, lifetime).map(|()| identity)
    }

    fn certify(&self, directory: &Path, identity: &Identity, hosts: &[String], lifetime: Duration) -> Result<()> {
        let key = |name| Pem::read(&directory.join(name))?.key_pair();
        if identity.role == Role::State {
            let mut issuer = signer(&format!("Drover nodes of {}", identity.region), 0, lifetime);
            let nodes = GeneralSubtree::DnsName(server_name(Role::Node(NodeId::MIN), &identity.region));
            // A kind of name that is not mentioned would be unconstrained.
            let any_address = ["0.0.0.0/0", "::/0"].iter().filter_map(|range| range.parse().ok());
            issuer.name_constraints = Some(NameConstraints {
                permitted_subtrees: vec![nodes],
                excluded_subtrees: any_address.map(GeneralSubtree::IpAddress).collect(),
            });
            let issuer = issuer.signed_by(&key(file::ISSUER_KEY)?, &self.issuer)?;
            write_file(&directory.join(file::ISSUER), &issuer.pem(), PUBLIC)?;
        }
        let certificate = holder(identity, hosts, lifetime)?.signed_by(&key(file::KEY)?, &self.issuer)?;
        write_file(&directory.join(file::CERT), &certificate.pem(), PUBLIC)
    }

    /// The node's certificate and then this one, as PEM.
    pub fn certify_node(&self, applicant: &Applicant, region: &str, lifetime: Duration) -> Result<String> {
        let identity = Identity { role: Role::Node(applicant.node()), region: region.to_owned() };
        let params = holder(&identity, &[server_name(identity.role, region)], lifetime)?;
        Ok(params.signed_by(&applicant.0, &self.issuer)?.pem() + &self.certificate)
    }
}

/// Whom the certificate in a service's directory is for, and what users may call it.
pub fn names(directory: &Path) -> Result<(Identity, Vec<String>)> {
    let pem = Pem::read(&directory.join(file::CERT))?;
    let leaf = Leaf::parse(&pem.certificates()?[0])?;
    let identity = Identity::of(&leaf).with_context(|| format!("can't use {}", pem.path))?;
    let names = leaf.names.into_iter().filter(|name| !name.ends_with(SUFFIX));
    Ok((identity, names.chain(leaf.addresses.iter().map(ToString::to_string)).collect()))
}

/// When the certificate in a service's directory ends.
pub fn expiry(directory: &Path) -> Result<Timestamp> {
    pem::expiry(&Pem::read(&directory.join(file::CERT))?.certificates()?)
}

/// A node that has shown that it holds a key.
pub struct Applicant(PublicKey);

impl Applicant {
    /// Of a PKCS #10 request, only the key counts.
    pub fn from_request(der: &[u8]) -> Result<Self> {
        let request = CertificateSigningRequestParams::from_der(&der.into());
        Ok(Self(request.map_err(|error| anyhow!("the signing request is no good: {error}"))?.public_key))
    }

    pub fn node(&self) -> NodeId {
        node_of(&self.0)
    }
}

/// The key in a node's data directory.
pub struct NodeKey(KeyPair);

impl NodeKey {
    /// Replaces any earlier key, and so makes the node a new one.
    pub fn create(data_dir: &Path) -> Result<Self> {
        let key = KeyPair::generate()?;
        write_file(&data_dir.join(file::NODE_KEY), &key.serialize_pem(), PRIVATE)?;
        Ok(Self(key))
    }

    pub fn read(data_dir: &Path) -> Result<Self> {
        Pem::read(&data_dir.join(file::NODE_KEY))?.key_pair().map(Self)
    }

    pub fn node(&self) -> NodeId {
        node_of(&self.0)
    }

    pub fn signing_request(&self) -> Result<Vec<u8>> {
        Ok(CertificateParams::default().serialize_request(&self.0)?.der().to_vec())
    }
}

/// Nodes keep their IDs for ever, so this must never change.
fn node_of(key: &impl PublicKeyData) -> NodeId {
    let hash = digest(&SHA256, key.der_bytes());
    let bytes = hash.as_ref().first_chunk().expect("a SHA-256 has 32 bytes");
    NodeId(uuid::Builder::from_random_bytes(*bytes).into_uuid())
}

/// It is one label of a DNS name, and names are compared without regard to case.
pub fn check_region(region: &str) -> Result<()> {
    let plain = region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    let fits = plain && ServerName::try_from(server_name(Role::State, region)).is_ok();
    ensure!(fits, "with TLS a region is at most 63 small letters, digits, underscores and inner dashes: {region:?}");
    Ok(())
}

pub fn check_host(host: &str) -> Result<()> {
    let is_name = ServerName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_ok();
    ensure!(is_name, "{host:?} is neither a host name nor an IP address");
    ensure!(!host.to_lowercase().trim_end_matches('.').ends_with(SUFFIX), "names in {SUFFIX} are kept for roles");
    Ok(())
}

fn make_directory(path: &Path, mode: u32) -> Result<()> {
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let made = made.and_then(|()| DirBuilder::new().recursive(true).mode(mode).create(path));
    made.with_context(|| format!("can't make {}", path.display()))
}

fn holder(identity: &Identity, hosts: &[String], lifetime: Duration) -> Result<CertificateParams> {
    let mut params = named(&format!("Drover {}", identity.role), lifetime);
    params.subject_alt_names = CertificateParams::new([&[identity.to_string()], hosts].concat())?.subject_alt_names;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ServerAuth, ClientAuth];
    Ok(params)
}

fn signer(name: &str, levels_below: u8, lifetime: Duration) -> CertificateParams {
    let mut params = named(name, lifetime);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(levels_below));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn named(name: &str, lifetime: Duration) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(crate::now().unix_seconds());
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime.min(ROOT_LIFETIME));
    // The default follows from the key, and would be the same for a renewal.
    params.serial_number = Some(SerialNumber::from_slice(Uuid::new_v4().as_bytes()));
    params.use_authority_key_identifier_extension = true;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
