//! What happens around every request.

mod brevity;
mod deadline;
mod intake;
mod limit;
mod metrics;
mod request_id;

use std::convert::Infallible;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
pub use metrics::RouteLabel;
use prometheus::Registry;
pub use request_id::{REQUEST_ID_HEADER, new_request_id, request_id};
use tonic::Status;
use tower::ServiceBuilder;
use tower::util::BoxCloneSyncService;

pub fn wrap(
    router: Router,
    registry: &Registry,
    max_requests: usize,
    unmetered: &'static [&'static str],
) -> BoxCloneSyncService<Request, Response, Infallible> {
    let stack = ServiceBuilder::new()
        .layer(from_fn(request_id::identify))
        .layer(from_fn_with_state(limit::Limit::new(registry, max_requests), limit::admit))
        .layer(from_fn_with_state(metrics::Metrics::new(registry), metrics::measure))
        .layer(from_fn_with_state(intake::Intake::new(unmetered), intake::meter))
        .layer(from_fn(deadline::enforce))
        .map_response(brevity::shorten);
    BoxCloneSyncService::new(stack.service(router))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Grpc,
    Http,
}

impl Protocol {
    fn of(headers: &HeaderMap) -> Self {
        match headers.get(CONTENT_TYPE) {
            Some(value) if value.as_bytes().starts_with(b"application/grpc") => Self::Grpc,
            _ => Self::Http,
        }
    }

    /// A refusal in the form that the caller understands.
    fn refuse(self, http: StatusCode, grpc: Status) -> Response {
        match self {
            Self::Grpc => grpc.into_http(),
            Self::Http => (http, grpc.message().to_owned()).into_response(),
        }
    }
}
