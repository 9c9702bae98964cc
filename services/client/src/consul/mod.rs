//! The way to this node's Consul agent. There is no default address, so nothing is contacted unless it is named.

mod fingerprint;
mod registrar;
mod registration;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use crate::web;
pub use registrar::{Claim, Registrar};
pub use registration::Registration;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How much of Consul's own explanation an error repeats.
const MAX_REASON_CHARS: usize = 200;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "consul")]
pub struct Args {
    /// This node's Consul agent, for services whose provider is consul and for templates [default: none]
    #[arg(long, value_name = "URL", value_parser = address)]
    consul_address: Option<Url>,

    /// A file that holds the token to give Consul
    #[arg(long, value_name = "FILE", requires = "consul_address")]
    consul_token_file: Option<PathBuf>,

    /// The authorities to trust for Consul, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "consul_address")]
    consul_ca_file: Option<PathBuf>,

    /// The certificate to show Consul, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["consul_address", "consul_key_file"])]
    consul_cert_file: Option<PathBuf>,

    /// That certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "consul_cert_file")]
    consul_key_file: Option<PathBuf>,
}

pub struct Consul {
    http: reqwest::Client,
    address: Url,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConsulError {
    #[error("Consul does not answer: {0}")]
    Unreachable(String),
    #[error("Consul answered {status}: {reason}")]
    Refused { status: u16, reason: String },
}

impl From<reqwest::Error> for ConsulError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(web::explain(error))
    }
}

impl Consul {
    /// `None` unless the node has been told of an agent. It reads files, and sends nothing.
    pub fn new(args: &Args) -> Result<Option<Arc<Self>>> {
        let Some(address) = args.consul_address.clone() else { return Ok(None) };
        let identity = args.consul_cert_file.as_deref().zip(args.consul_key_file.as_deref());
        let mut http = web::builder_for(&address, args.consul_ca_file.as_deref(), identity)?.timeout(TIMEOUT);
        if let Some(path) = &args.consul_token_file {
            let token = HeaderValue::from_str(web::read(path)?.trim());
            let mut token = token.with_context(|| format!("{} must hold one token", path.display()))?;
            token.set_sensitive(true);
            http = http.default_headers(HeaderMap::from_iter([("x-consul-token".try_into()?, token)]));
        }
        Ok(Some(Arc::new(Self { http: http.build().context("can't use the settings for Consul")?, address })))
    }

    /// A call under `/v1`. Each of `segments` is escaped.
    pub fn request<'a>(&self, method: Method, segments: impl IntoIterator<Item = &'a str>) -> RequestBuilder {
        let mut url = self.address.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        self.http.request(method, url)
    }
}

/// That something is not found is an answer, and no error.
pub async fn send(request: RequestBuilder) -> Result<Response, ConsulError> {
    let mut response = request.send().await?;
    let status = response.status();
    if status.is_success() || status == StatusCode::NOT_FOUND {
        return Ok(response);
    }
    let start = response.chunk().await?.unwrap_or_default();
    let reason = String::from_utf8_lossy(&start).trim().chars().take(MAX_REASON_CHARS).collect();
    Err(ConsulError::Refused { status: status.as_u16(), reason })
}

/// Consul's own tools take an address without a scheme.
fn address(text: &str) -> Result<Url, &'static str> {
    if text.contains("://") { crate::web::address(text) } else { crate::web::address(&format!("http://{text}")) }
}
