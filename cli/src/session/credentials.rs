//! How the gateway proves itself to the user, and the user to the gateway.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use drover_serve::tls::{self, Trust};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{ConnectError, Request, Status};

use super::setting;

const PING_INTERVAL: Duration = Duration::from_secs(10);

/// A channel whose every call carries the user's token, and names the region that it is for.
pub type Line = InterceptedService<Channel, Bearer>;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Credentials {
    /// The secret of an ACL token [default: $DROVER_TOKEN or $NOMAD_TOKEN]
    #[arg(long, value_name = "SECRET")]
    pub token: Option<String>,
    /// The authority of an https:// gateway [default: $DROVER_CACERT, $NOMAD_CACERT or the system's]
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Option<String>,
    /// A directory of authorities, without -ca-cert [default: $DROVER_CAPATH or $NOMAD_CAPATH]
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    pub ca_path: Option<String>,
    /// The name that the gateway must prove [default: $DROVER_TLS_SERVER_NAME, $NOMAD_TLS_SERVER_NAME or its host]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Trust any gateway [default: $DROVER_SKIP_VERIFY or $NOMAD_SKIP_VERIFY]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, hide_short_help = true)]
    #[arg(default_missing_value = "true")]
    pub tls_skip_verify: Option<bool>,
    /// A certificate for a proxy that asks for one [default: $DROVER_CLIENT_CERT or $NOMAD_CLIENT_CERT]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub client_cert: Option<String>,
    /// Its key [default: $DROVER_CLIENT_KEY or $NOMAD_CLIENT_KEY]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub client_key: Option<String>,
}

#[derive(Clone)]
pub struct Bearer {
    token: Option<AsciiMetadataValue>,
    region: Option<AsciiMetadataValue>,
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in [("authorization", &self.token), ("drover-region", &self.region)] {
            if let Some(value) = value {
                request.metadata_mut().insert(name, value.clone());
            }
        }
        Ok(request)
    }
}

impl Credentials {
    pub fn open(&self, address: &str, region: Option<&str>) -> Result<Line> {
        if let Some(flag) = self.tls_flag().filter(|_| !address.starts_with("https://")) {
            bail!("-{flag} needs an address with https://, and this is {address}");
        }
        let name = setting(self.tls_server_name.as_deref(), "TLS_SERVER_NAME");
        let channel = open_channel(address, || self.trust(), name.as_deref())?;
        let token = setting(self.token.as_deref(), "TOKEN").filter(|token| !token.trim().is_empty());
        let header = token.map(|token| AsciiMetadataValue::try_from(format!("Bearer {}", token.trim())));
        let mut header = header.transpose().ok().context("the token holds characters that no token has")?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));
        let region = region.map(AsciiMetadataValue::try_from).transpose().ok().context("no region has such a name")?;
        Ok(InterceptedService::new(channel, Bearer { token: header, region }))
    }

    /// One that was given, if any. Variables don't count, since they are often set for every cluster.
    fn tls_flag(&self) -> Option<&'static str> {
        let flags = [
            ("ca-cert", self.ca_cert.is_some()),
            ("ca-path", self.ca_path.is_some()),
            ("tls-server-name", self.tls_server_name.is_some()),
            ("tls-skip-verify", self.tls_skip_verify == Some(true)),
            ("client-cert", self.client_cert.is_some()),
            ("client-key", self.client_key.is_some()),
        ];
        flags.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    fn trust(&self) -> Result<Trust> {
        let path = |flag: &Option<String>, name| setting(flag.as_deref(), name).map(PathBuf::from);
        let authorities = match (path(&self.ca_cert, "CACERT"), path(&self.ca_path, "CAPATH")) {
            (Some(file), _) => vec![file],
            (None, Some(directory)) => {
                let entries = directory.read_dir().with_context(|| format!("can't read {}", directory.display()))?;
                let files = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()));
                anyhow::ensure!(!files.is_empty(), "{} holds no certificate", directory.display());
                files
            }
            (None, None) => Vec::new(),
        };
        let own = match (path(&self.client_cert, "CLIENT_CERT"), path(&self.client_key, "CLIENT_KEY")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("-client-cert and -client-key go together"),
        };
        let flag = self.tls_skip_verify.map(|skip| skip.to_string());
        let skip_verify = match setting(flag.as_deref(), "SKIP_VERIFY").as_deref() {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => true,
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") | None => false,
            Some(other) => bail!("SKIP_VERIFY must be true or false, not {other:?}"),
        };
        Ok(Trust { authorities, skip_verify, own })
    }
}

/// Why a first call failed, with advice where TLS is the likely cause.
pub fn why_not(address: &str, status: &Status) -> String {
    let cause = super::root_cause(status);
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
    let broke_off = status.source().is_some() && !causes.any(|cause| cause.is::<ConnectError>());
    let advice = match cause.to_lowercase() {
        said if said.contains("unknownissuer") => "name the cluster's authority with -ca-cert or DROVER_CACERT",
        said if said.contains("corrupt message") => "if it has no TLS, use http://",
        _ if broke_off && !address.starts_with("https") => "if it has TLS, use https://",
        _ => return cause,
    };
    format!("{cause}; {advice}")
}

/// It connects on first use. `trust` and `name` count only for `https://`.
pub fn open_channel(address: &str, trust: impl FnOnce() -> Result<Trust>, name: Option<&str>) -> Result<Channel> {
    let (scheme, host) = address.split_once("://").unwrap_or(("http", address));
    let endpoint = Endpoint::from_shared(format!("http://{host}"));
    let endpoint = endpoint.ok().with_context(|| format!("{address:?} is not an address like http://HOST:PORT"))?;
    // Without pings, a watch on a gateway that has vanished would wait for ever.
    let endpoint = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    match scheme {
        "http" => Ok(endpoint.connect_lazy()),
        "https" => {
            let (config, name) = (trust()?.config()?, name.or(endpoint.uri().host()).unwrap_or_default().to_owned());
            tls::channel(endpoint, &name, move || Ok(config.clone()))
        }
        _ => bail!("can't use the address {address}: Drover does not speak {scheme}, only http and https"),
    }
}
