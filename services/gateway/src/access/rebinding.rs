//! Keeps a web page from reaching the cluster through a DNS name of its own.
//!
//! A site can point its name at any address, and a browser then takes the gateway for that site. With TLS the
//! handshake fails, and with a token the page would have to know it. Otherwise only the `Host` header gives it away.
//! Browsers speak no HTTP/2 without TLS, so callers that do, which send no such header, are let be.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderMap;
use http::header::HOST;
use http::uri::Authority;

use super::denied;
use super::layer::{BOOTSTRAP, has_token};
use crate::error::is_grpc;

pub struct Hosts {
    /// Each may have a port.
    pub allowed: Vec<String>,
    pub tokens_are_checked: bool,
}

pub async fn refuse(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    match headers.get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes())) {
        Some(host) if !(hosts.allow(&host) || hosts.will_check_token(request.uri().path(), headers)) => {
            let error = denied(format_args!("this gateway answers to {host:?} only if --allow-host names it"));
            error.respond(is_grpc(headers))
        }
        _ => next.run(request).await,
    }
}

impl Hosts {
    /// A token proves nothing to the bootstrap, which does not look at it.
    fn will_check_token(&self, path: &str, headers: &HeaderMap) -> bool {
        self.tokens_are_checked && has_token(headers) && !BOOTSTRAP.contains(&path)
    }

    /// Addresses, names without a dot and those under `localhost` are in no public site's hands.
    fn allow(&self, header: &str) -> bool {
        let Some(host) = name(header) else { return false };
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || !host.contains('.')
            || host.ends_with(".localhost")
            || self.allowed.iter().any(|allowed| name(allowed).is_some_and(|allowed| allowed == host))
    }
}

fn name(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().trim_end_matches('.').to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_nobody_checks_is_no_excuse() {
        let hosts = |tokens_are_checked| Hosts { allowed: Vec::new(), tokens_are_checked };
        let mut headers = HeaderMap::new();
        assert!(!hosts(true).will_check_token("/v1/jobs", &headers));
        headers.insert("x-nomad-token", http::HeaderValue::from_static("made up"));
        assert!(hosts(true).will_check_token("/v1/jobs", &headers));
        assert!(!hosts(false).will_check_token("/v1/jobs", &headers));
        assert!(!hosts(true).will_check_token("/v1/acl/bootstrap", &headers));
        assert!(!hosts(true).will_check_token("/drover.v1.AclService/BootstrapAcl", &headers));
    }

    #[test]
    fn only_names_that_a_stranger_could_own_are_refused() {
        let hosts = Hosts { allowed: vec!["drover.example:4646".into()], tokens_are_checked: false };
        for host in ["127.0.0.1:4646", "[::1]:4646", "localhost", "gateway:4646", "a.localhost", "Drover.Example."] {
            assert!(hosts.allow(host), "{host}");
        }
        for host in ["other.example", "127.0.0.1.example:4646", "localhost.example", "a.drover.example", "a b"] {
            assert!(!hosts.allow(host), "{host}");
        }
    }
}
