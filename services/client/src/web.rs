//! The client's way to HTTP servers. Nothing is built until a job needs it.

use std::error::Error;
use std::sync::{Arc, OnceLock};

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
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
