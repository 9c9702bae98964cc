//! One reading of a process's files, checked and ready for handshakes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use drover_model::{Role, Timestamp};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoClientAuth, NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::pem::{self, Leaf, Pem};
use super::{Identity, file};

pub(super) const HTTP2: &[u8] = b"h2";

/// Whose credentials they are.
#[derive(Clone, Debug)]
pub enum Holder {
    /// Its certificate is beside the authority's, and names this role and the region.
    Service(String),
    /// It gets a certificate by joining, and keeps it in its data directory.
    Node { data_dir: PathBuf, region: String },
}

#[derive(PartialEq, Eq)]
pub(super) struct Contents {
    ca: Pem,
    own: Option<Pair>,
    public: Option<Pair>,
}

#[derive(PartialEq, Eq)]
struct Pair {
    chain: Pem,
    key: Pem,
}

pub(super) struct Credentials {
    pub contents: Contents,
    pub region: String,
    pub verifier: Arc<dyn ClientCertVerifier>,
    /// For the call with which a node joins.
    pub anonymous: Arc<ClientConfig>,
    pub own: Option<Own>,
    ca_expiry: Timestamp,
    public_expiry: Option<Timestamp>,
}

pub(super) struct Own {
    pub expiry: Timestamp,
    pub client: Arc<ClientConfig>,
    /// Asks the caller for a certificate.
    pub for_services: Arc<ServerConfig>,
    /// Asks for none, so that no browser troubles its user.
    pub for_users: Arc<ServerConfig>,
}

impl Contents {
    pub fn read(directory: &Path, holder: &Holder) -> Result<Self> {
        let pair = |directory: &Path, chain, key| {
            anyhow::Ok(Pair { chain: Pem::read(&directory.join(chain))?, key: Pem::read(&directory.join(key))? })
        };
        let optional = |directory: &Path, chain, key| {
            directory.join(chain).exists().then(|| pair(directory, chain, key)).transpose()
        };
        Ok(Self {
            ca: Pem::read(&directory.join(file::CA))?,
            own: match holder {
                Holder::Service(_) => Some(pair(directory, file::CERT, file::KEY)?),
                Holder::Node { data_dir, .. } => optional(data_dir, file::NODE_CERT, file::NODE_KEY)?,
            },
            public: optional(directory, file::PUBLIC_CERT, file::PUBLIC_KEY)?,
        })
    }
}

impl Pair {
    fn certified(&self) -> Result<Arc<CertifiedKey>> {
        let certified = CertifiedKey::from_der(self.chain.certificates()?, self.key.key()?, &provider());
        let unusable = |error| anyhow!("can't use {} with {}: {error}", self.key.path, self.chain.path);
        certified.map(Arc::new).map_err(unusable)
    }

    /// It is better told here than as a failed handshake on every other machine.
    fn checked(&self, verifier: &dyn ClientCertVerifier, ca: &Pem) -> Result<(Identity, Arc<CertifiedKey>)> {
        let (certified, path) = (self.certified()?, &self.chain.path);
        verify(verifier, &certified.cert).map_err(|error| anyhow!("{} does not vouch for {path}: {error}", ca.path))?;
        let identity = Identity::of(&Leaf::parse(&certified.cert[0])?).with_context(|| format!("can't use {path}"))?;
        Ok((identity, certified))
    }
}

impl Credentials {
    pub fn new(contents: Contents, holder: &Holder) -> Result<Self> {
        let authorities = contents.ca.certificates()?;
        let roots = Arc::new(roots(&contents.ca)?);
        // Whether a call needs a certificate is decided for each call.
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
        let verifier = verifier.allow_unauthenticated().build()?;
        let own = contents.own.as_ref().map(|pair| pair.checked(&*verifier, &contents.ca));
        let (region, own) = match holder {
            Holder::Service(role) => {
                let (identity, certified) = own.context("there is no certificate")??;
                ensure!(identity.role.to_string() == *role, "the certificate is for {identity}, not for a {role}");
                (identity.region, Some(certified))
            }
            // It must run on with one that has expired, to look after its tasks while it asks for another.
            Holder::Node { region, .. } => {
                let fits = |identity: &Identity| matches!(identity.role, Role::Node(_)) && identity.region == *region;
                (region.clone(), own.and_then(Result::ok).filter(|(identity, _)| fits(identity)).map(|own| own.1))
            }
        };
        let public = contents.public.as_ref().map(Pair::certified).transpose()?;
        let client = || {
            let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            anyhow::Ok(builder.with_root_certificates(roots.clone()))
        };
        let own = own.map(|own| {
            let resolver = Arc::new(SingleCertAndKey::from(own.clone()));
            anyhow::Ok(Own {
                expiry: pem::expiry(&own.cert)?,
                client: for_grpc(client()?.with_client_cert_resolver(resolver)),
                for_services: server(verifier.clone(), own.clone())?,
                for_users: server(Arc::new(NoClientAuth), public.clone().unwrap_or(own))?,
            })
        });
        Ok(Self {
            own: own.transpose()?,
            anonymous: for_grpc(client()?.with_no_client_auth()),
            ca_expiry: pem::expiry(&authorities)?,
            public_expiry: public.map(|public| pem::expiry(&public.cert)).transpose()?,
            contents,
            region,
            verifier,
        })
    }

    pub fn expiries(&self) -> impl Iterator<Item = (&'static str, Timestamp)> + use<> {
        let own = self.own.as_ref().map(|own| own.expiry);
        let all = [("own", own), ("ca", Some(self.ca_expiry)), ("public", self.public_expiry)];
        all.into_iter().filter_map(|(label, end)| Some((label, end?)))
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is a far smaller build")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn roots(bundle: &Pem) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in bundle.certificates()? {
        roots.add(certificate).map_err(|error| anyhow!("can't use {}: {error}", bundle.path))?;
    }
    Ok(roots)
}

pub(super) fn verify(verifier: &dyn ClientCertVerifier, chain: &[CertificateDer]) -> Result<(), rustls::Error> {
    let (leaf, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
    verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).map(drop)
}

pub(super) fn for_grpc(mut config: ClientConfig) -> Arc<ClientConfig> {
    config.alpn_protocols = vec![HTTP2.into()];
    Arc::new(config)
}

fn server(verifier: Arc<dyn ClientCertVerifier>, own: Arc<CertifiedKey>) -> Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let resolver = Arc::new(SingleCertAndKey::from(own));
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(resolver);
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
    // A resumed session is not verified again.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}
