//! Calls to Vault. No redirect is followed, so a token goes nowhere but to the address that the operator gave.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Method, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Args;
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(60);
/// How much of Vault's own explanation an error repeats.
const MAX_REASON_CHARS: usize = 200;

pub struct Api {
    http: reqwest::Client,
    pub address: Url,
}

/// It has no `Debug`, so that it can't be logged.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub secret: String,
    pub namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    /// It is away, sealed or overloaded.
    #[error("Vault is not available: {0}")]
    Unavailable(String),
    #[error("Vault answered {}: {reason}", status.as_u16())]
    Refused { status: StatusCode, reason: String },
}

impl VaultError {
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::FORBIDDEN, .. })
    }
}

impl Api {
    pub fn new(args: &Args, address: Url) -> Result<Self> {
        let mut http = web::builder().no_proxy().timeout(TIMEOUT);
        if let Some(path) = &args.vault_ca_file {
            let pem = std::fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
            let authorities = Certificate::from_pem_bundle(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem));
            let authorities = authorities.ok().filter(|all| !all.is_empty());
            http =
                http.tls_certs_only(authorities.with_context(|| format!("{} holds no certificate", path.display()))?);
        } else if address.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build().context("can't use the settings for Vault")?, address })
    }

    /// `Null` if there is nothing at `path`, or nothing to say.
    pub async fn get(&self, token: &Token, path: &str) -> Result<Value, VaultError> {
        self.call(token, Method::GET, path, None).await
    }

    pub async fn put(&self, token: &Token, path: &str, body: &Value) -> Result<Value, VaultError> {
        self.call(token, Method::PUT, path, Some(body)).await
    }

    async fn call(&self, token: &Token, method: Method, path: &str, body: Option<&Value>) -> Result<Value, VaultError> {
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.address.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path.split('/'));
        }
        url.set_query(query);
        let mut request = self.http.request(method, url);
        if let Ok(mut secret) = HeaderValue::from_str(&token.secret) {
            secret.set_sensitive(true);
            request = request.header("x-vault-token", secret);
        }
        request = token.namespace.iter().fold(request, |request, name| request.header("x-vault-namespace", name));
        request = body.into_iter().fold(request, reqwest::RequestBuilder::json);

        let response = request.send().await.map_err(|error| VaultError::Unavailable(web::explain(error)))?;
        let (status, answer) = (response.status(), web::json(response).await);
        match status {
            StatusCode::NO_CONTENT => Ok(Value::Null),
            StatusCode::NOT_FOUND if body.is_none() => Ok(Value::Null),
            _ if status.is_success() => answer.map_err(VaultError::Unavailable),
            _ => {
                let reason = reason(&answer.unwrap_or_default(), body);
                let passes = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                Err(if passes { VaultError::Unavailable(reason) } else { VaultError::Refused { status, reason } })
            }
        }
    }
}

/// On one line, and without the text that was sent, which may be secret.
fn reason(answer: &Value, sent: Option<&Value>) -> String {
    let reason = answer["errors"][0].as_str().unwrap_or("it gave no reason");
    let sent = sent.and_then(Value::as_object).into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_str);
    let reason = sent.filter(|text| text.len() > 3).fold(reason.to_owned(), |reason, text| reason.replace(text, "..."));
    let words = Vec::from_iter(reason.trim_start_matches("1 error occurred:\n\t*").split_whitespace());
    words.join(" ").chars().take(MAX_REASON_CHARS).collect()
}
