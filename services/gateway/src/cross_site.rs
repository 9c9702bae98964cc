//! Keeps web pages from changing the cluster.
//!
//! A browser lets any page POST to any address that its user can reach, loopback included, and with a body that passes
//! for JSON or for gRPC. Browsers say where such a request comes from; other clients say nothing.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{HOST, ORIGIN, UPGRADE};

use crate::error::Kind;

pub async fn refuse(request: Request, next: Next) -> Response {
    if is_forged(&request) {
        return Kind::Forbidden.because("Permission denied: a page of another site sent this request").into_response();
    }
    next.run(request).await
}

fn is_forged<B>(request: &http::Request<B>) -> bool {
    let headers = request.headers();
    if only_reads(request) {
        return false;
    }
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let Some(origin) = headers.get(ORIGIN) else { return false };
    let from = origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    from.is_none() || from != headers.get(HOST).and_then(|host| host.to_str().ok())
}

/// A WebSocket starts as a GET, and any page may open one and read it. Nomad's API also collects garbage on a GET.
fn only_reads<B>(request: &http::Request<B>) -> bool {
    let collects = request.uri().path().strip_prefix("/v1/client").is_some_and(|rest| rest.ends_with("/gc"));
    request.method().is_safe() && !request.headers().contains_key(UPGRADE) && !collects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forged(method: &str, headers: &[(&str, &str)]) -> bool {
        let request = http::Request::builder().method(method).header(HOST, "localhost:4646");
        is_forged(
            &headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).body(()).unwrap(),
        )
    }

    #[test]
    fn only_changes_from_another_origin_are_refused() {
        assert!(!forged("POST", &[]));
        assert!(!forged("POST", &[("origin", "http://localhost:4646")]));
        assert!(!forged("POST", &[("origin", "https://proxy.example"), ("sec-fetch-site", "same-origin")]));
        assert!(!forged("GET", &[("sec-fetch-site", "cross-site")]));

        assert!(forged("POST", &[("sec-fetch-site", "cross-site")]));
        assert!(forged("PUT", &[("sec-fetch-site", "same-site")]));
        assert!(forged("POST", &[("origin", "http://localhost:8080")]));
        assert!(forged("DELETE", &[("origin", "null")]));
        assert!(forged("GET", &[("upgrade", "websocket"), ("origin", "http://localhost:8080")]));
        assert!(!forged("GET", &[("upgrade", "websocket"), ("origin", "http://localhost:4646")]));
        let collect = http::Request::get("/v1/client/gc?node_id=a").header("sec-fetch-site", "cross-site");
        assert!(is_forged(&collect.body(()).unwrap()));
    }
}
