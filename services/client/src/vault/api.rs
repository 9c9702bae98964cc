//! Calls to Vault. No redirect is followed, so a token goes nowhere but to the address that the operator gave.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode, Url};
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
    /// It is away, sealed, overloaded or changing leaders, which says nothing of what was asked for.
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
        let identity = args.vault_cert_file.as_deref().zip(args.vault_key_file.as_deref());
        let http = web::builder_for(&address, args.vault_ca_file.as_deref(), identity)?.timeout(TIMEOUT);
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
            _ if status.is_success() => {
                let object = |answer| Some(answer).filter(Value::is_object).ok_or("the answer is not Vault's".into());
                answer.and_then(object).map_err(VaultError::Unavailable)
            }
            StatusCode::TEMPORARY_REDIRECT => {
                Err(VaultError::Unavailable("it is a standby that does not forward requests".into()))
            }
            _ => {
                let reason = reason(status, &answer.unwrap_or_default(), body);
                Err(if passes(status) {
                    VaultError::Unavailable(reason)
                } else {
                    VaultError::Refused { status, reason }
                })
            }
        }
    }
}

/// 412 is from a replica that has yet to hear of a token, and those from 472 from servers that are not the active one.
fn passes(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 412 | 429 | 472..=474 | 500..)
}

/// On one line, and without the text that was sent, which may be secret.
fn reason(status: StatusCode, answer: &Value, sent: Option<&Value>) -> String {
    let usual = if answer["sealed"] == true {
        "it is sealed"
    } else {
        status.canonical_reason().unwrap_or("it gave no reason")
    };
    let reason = answer["errors"][0].as_str().unwrap_or(usual);
    let sent = sent.and_then(Value::as_object).into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_str);
    let reason = sent.filter(|text| text.len() > 3).fold(reason.to_owned(), |reason, text| reason.replace(text, "..."));
    let words = Vec::from_iter(reason.trim_start_matches("1 error occurred:\n\t*").split_whitespace());
    words.join(" ").chars().take(MAX_REASON_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use axum::extract::Path;
    use axum::routing::get;

    use super::*;

    #[tokio::test]
    async fn only_a_verdict_on_the_request_is_a_refusal() {
        let answer = async |Path(status): Path<u16>| (StatusCode::from_u16(status).unwrap(), "[]");
        let address = web::serve(axum::Router::new().route("/v1/{status}", get(answer))).await;
        let api = Api { http: web::builder_for(&address, None, None).unwrap().build().unwrap(), address };
        for status in [200, 307, 400, 403, 405, 408, 412, 429, 472, 473, 500, 503] {
            let error = api.get(&Token::default(), &status.to_string()).await.unwrap_err();
            assert_eq!(matches!(error, VaultError::Refused { .. }), [400, 403, 405].contains(&status), "{status}");
        }
    }
}
