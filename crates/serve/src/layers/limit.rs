//! Refuses at once what would take the service past its number of open requests.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use http_body_util::BodyExt;
use prometheus::{IntCounter, PullingGauge, Registry};
use tokio::sync::Semaphore;
use tonic::Status;

use super::Protocol;
use crate::register;

#[derive(Clone)]
pub struct Limit {
    permits: Arc<Semaphore>,
    refused: IntCounter,
}

impl Limit {
    pub fn new(registry: &Registry, max_requests: usize) -> Self {
        let permits = Arc::new(Semaphore::new(max_requests));
        let watched = permits.clone();
        let open = Box::new(move || (max_requests - watched.available_permits()) as f64);
        register(registry, PullingGauge::new("drover_requests_open", "Requests and streams being served", open));
        let refused = IntCounter::new("drover_requests_refused_total", "Requests refused because too many were open");
        Self { permits, refused: register(registry, refused) }
    }
}

pub async fn admit(State(limit): State<Limit>, request: Request, next: Next) -> Response {
    let Ok(permit) = limit.permits.try_acquire_owned() else {
        limit.refused.inc();
        let status = Status::resource_exhausted("too many requests are open; try again later");
        return Protocol::of(request.headers()).refuse(StatusCode::TOO_MANY_REQUESTS, status);
    };
    // The body owns the permit, so that a stream counts until it ends.
    next.run(request).await.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &permit;
            error
        }))
    })
}
