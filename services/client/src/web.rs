//! The client's way to HTTP servers. Nothing is built until a job needs it.

use std::error::Error;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Url};
use rustls::crypto::{CryptoProvider, ring};

/// It follows no redirect and has no timeout: each caller decides those.
pub fn client() -> Result<&'static Client, String> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let client = builder().build().map_err(explain)?;
    Ok(CLIENT.get_or_init(|| client))
}

/// For a client with settings of its own.
pub fn builder() -> ClientBuilder {
    // It fails only if a provider is there already.
    let _ = CryptoProvider::install_default(Arc::unwrap_or_clone(crypto()));
    Client::builder().user_agent(concat!("drover/", env!("CARGO_PKG_VERSION"))).redirect(Policy::none())
}

/// For Consul or Vault at `address`, with the operator's files of PEM. `identity` is a certificate and its key.
pub fn builder_for(
    address: &Url,
    ca: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> anyhow::Result<ClientBuilder> {
    let mut http = builder().no_proxy();
    if address.scheme() == "http" {
        if let Some(path) = ca.or(identity.map(|(cert, _)| cert)) {
            tracing::warn!("{} is not used, since the address that it is for is not https://", path.display());
        }
        // The system's authorities take memory, and need not exist.
        http = http.tls_certs_only([]);
    }
    if let Some(path) = ca {
        let authorities = Certificate::from_pem_bundle(read(path)?.as_bytes()).ok().filter(|all| !all.is_empty());
        http = http.tls_certs_only(authorities.with_context(|| format!("{} holds no certificate", path.display()))?);
    }
    if let Some((cert, key)) = identity {
        let identity = Identity::from_pem(format!("{}\n{}", read(cert)?, read(key)?).as_bytes());
        http = http.identity(identity.with_context(|| format!("can't use {} with {}", cert.display(), key.display()))?);
    }
    Ok(http)
}

pub fn address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected https://HOST:PORT or http://HOST:PORT")
}

/// A file of the operator's, without any byte order mark.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is a far smaller build")]
pub fn crypto() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// The body of an answer from Consul or Vault.
pub async fn json(mut response: reqwest::Response) -> Result<serde_json::Value, String> {
    const MAX_BYTES: usize = 16 << 20;

    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(format!("the answer is longer than the limit of {} MiB", MAX_BYTES >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|_| "the answer is not JSON".to_owned())
}

/// The root cause. It leaves out the URL, which may hold credentials.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().unwrap_or(&error).to_string()
}

/// A stand-in for a server, on loopback.
#[cfg(test)]
pub async fn serve(routes: axum::Router) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_answer_past_the_limit_is_refused() {
        let of_length = async |length: usize| {
            json(axum::http::Response::new(format!("\"{}\"", "a".repeat(length - 2))).into()).await
        };
        assert!(of_length(16 << 20).await.is_ok());
        assert_eq!(of_length((16 << 20) + 1).await.unwrap_err(), "the answer is longer than the limit of 16 MiB");
    }
}
