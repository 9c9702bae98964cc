//! Mutual TLS between services.
//!
//! A certificate says what its holder is by one DNS name: see [`Identity`]. A process has one set of credentials, which
//! its listener and every connection that it dials share, and which it reads again whenever the files change.

mod accept;
pub mod authority;
mod connect;
mod credentials;
mod identity;
mod pem;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use drover_model::Timestamp;
use prometheus::{IntCounter, IntGaugeVec, Opts, Registry};
use tokio::sync::watch;

pub(crate) use self::accept::Accepted;
pub use self::connect::{Trust, channel};
pub use self::credentials::Holder;
use self::credentials::{Contents, Credentials};
pub use self::identity::{Identity, server_name};
use crate::register;

/// The files of a service's directory.
pub mod file {
    /// The authorities that it trusts.
    pub const CA: &str = "ca.pem";
    /// Its own certificate, then any intermediate ones.
    pub const CERT: &str = "cert.pem";
    pub const KEY: &str = "key.pem";
    /// With these, the state service signs nodes' certificates.
    pub const ISSUER: &str = "issuer.pem";
    pub const ISSUER_KEY: &str = "issuer-key.pem";
    /// Optional: what users are shown in place of its own.
    pub const PUBLIC_CERT: &str = "public-cert.pem";
    pub const PUBLIC_KEY: &str = "public-key.pem";
    /// In the authority's own directory.
    pub const CA_KEY: &str = "ca-key.pem";
    /// In a node's data directory.
    pub const NODE_CERT: &str = "node-cert.pem";
    pub const NODE_KEY: &str = "node-key.pem";
}

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

static CURRENT: OnceLock<Arc<Tls>> = OnceLock::new();

/// This process's credentials, unless it runs without TLS.
pub fn current() -> Option<&'static Arc<Tls>> {
    CURRENT.get()
}

pub struct Tls {
    /// It can't change while the process runs.
    pub region: String,
    directory: PathBuf,
    holder: Holder,
    credentials: watch::Sender<Arc<Credentials>>,
}

impl Tls {
    pub(crate) fn open(directory: &Path, holder: Holder) -> Result<Arc<Self>> {
        let credentials = Credentials::new(Contents::read(directory, &holder)?, &holder)?;
        let (region, credentials) = (credentials.region.clone(), watch::Sender::new(Arc::new(credentials)));
        Ok(Arc::new(Self { region, directory: directory.to_owned(), holder, credentials }))
    }

    pub(crate) fn make_current(self: &Arc<Self>) {
        CURRENT.get_or_init(|| self.clone());
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// When this process's certificate ends, or the first of those that vouch for it. A node may have none yet.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.credentials().own.as_ref().map(|own| own.expiry)
    }

    /// Takes up the files if they have changed. If they are unusable, what was read before stays in use.
    pub fn reload(&self) -> Result<()> {
        let contents = Contents::read(&self.directory, &self.holder)?;
        if contents != self.credentials().contents {
            let credentials = Credentials::new(contents, &self.holder)?;
            let (old, new) = (&self.region, &credentials.region);
            anyhow::ensure!(old == new, "the certificate is for region {new:?}, and this process is of {old:?}");
            self.credentials.send_replace(Arc::new(credentials));
            tracing::info!("the certificates have changed, and are in use");
        }
        Ok(())
    }

    fn credentials(&self) -> Arc<Credentials> {
        self.credentials.borrow().clone()
    }

    /// Files are polled, since the ways in which they get replaced, such as a swapped mount or link, defeat inotify.
    pub(crate) fn keep_fresh(self: Arc<Self>, registry: &Registry) -> impl Future<Output = ()> + use<> {
        let expiry = Opts::new("drover_tls_expiry_timestamp_seconds", "When a certificate in use expires");
        let expiry = register(registry, IntGaugeVec::new(expiry, &["certificate"]));
        let failures = IntCounter::new("drover_tls_reload_failures_total", "Times that the files were unusable");
        let failures = register(registry, failures);
        async move {
            let (mut changes, mut last_failure) = (self.credentials.subscribe(), None);
            changes.mark_changed();
            loop {
                if tokio::time::timeout(RELOAD_INTERVAL, changes.changed()).await.is_ok() {
                    expiry.reset();
                    for (label, end) in self.credentials().expiries() {
                        expiry.with_label_values(&[label]).set(end.unix_seconds().cast_signed());
                    }
                    continue;
                }
                let failure = self.reload().err().map(|error| format!("{error:#}"));
                failures.inc_by(failure.is_some().into());
                if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                    tracing::warn!("the earlier certificates stay in use: {failure}");
                }
                last_failure = failure;
            }
        }
    }
}
