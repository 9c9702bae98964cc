//! Certificates and keys as files hold them.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use drover_model::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::extensions::GeneralName;

use crate::files::read_small;

/// A file's text, and its path for messages.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Pem {
    pub path: String,
    pub text: String,
}

impl Pem {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_small(path)?;
        Ok(Self { path: path.display().to_string(), text: text.replace('\u{feff}', "") })
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let found = CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>();
        found.ok().filter(|found| !found.is_empty()).with_context(|| format!("{} holds no certificate", self.path))
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>> {
        let key = PrivateKeyDer::from_pem_slice(self.text.as_bytes());
        key.ok().with_context(|| format!("{} holds no private key", self.path))
    }

    pub fn key_pair(&self) -> Result<rcgen::KeyPair> {
        rcgen::KeyPair::try_from(&self.key()?).map_err(|error| anyhow!("can't use the key in {}: {error}", self.path))
    }
}

/// What is wanted of one certificate.
pub(super) struct Leaf {
    pub names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub expiry: Timestamp,
}

impl Leaf {
    pub fn parse(der: &CertificateDer) -> Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok().context("a certificate is malformed")?;
        let seconds = parsed.validity().not_after.timestamp().try_into().unwrap_or(0);
        let expiry = Timestamp::from_unix_seconds(seconds);
        let mut leaf = Self { names: Vec::new(), addresses: Vec::new(), expiry };
        for name in parsed.subject_alternative_name()?.iter().flat_map(|names| &names.value.general_names) {
            match *name {
                GeneralName::DNSName(name) => leaf.names.push(name.to_owned()),
                GeneralName::IPAddress(bytes) => {
                    leaf.addresses.extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
                    leaf.addresses.extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                }
                _ => {}
            }
        }
        Ok(leaf)
    }
}

/// When the first of them ends.
pub(super) fn expiry(certificates: &[CertificateDer]) -> Result<Timestamp> {
    let ends = certificates.iter().map(|der| Ok(Leaf::parse(der)?.expiry)).collect::<Result<Vec<_>>>()?;
    ends.into_iter().min().context("there is no certificate")
}
