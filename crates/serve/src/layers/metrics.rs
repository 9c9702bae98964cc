//! Counts and times requests. No label holds text that a caller chose.

use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use tonic::{Code, Status};

use super::Protocol;
use crate::{LATENCY_BUCKETS, register};

/// Put in the extensions of an HTTP response, it names the route in the metrics. gRPC methods name themselves.
#[derive(Clone, Copy, Debug)]
pub struct RouteLabel(pub &'static str);

#[derive(Clone)]
pub struct Metrics {
    answered: IntCounterVec,
    seconds: HistogramVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let answered = Opts::new("drover_requests_total", "Requests answered, by HTTP status or gRPC code");
        let seconds = HistogramOpts::new("drover_request_seconds", "Time until the response began");
        Self {
            answered: register(registry, IntCounterVec::new(answered, &["route", "code"])),
            seconds: register(registry, HistogramVec::new(seconds.buckets(LATENCY_BUCKETS.into()), &["route"])),
        }
    }
}

pub async fn measure(State(metrics): State<Metrics>, request: Request, next: Next) -> Response {
    let (started, uri) = (Instant::now(), request.uri().clone());
    let response = next.run(request).await;
    let (route, code) = match Protocol::of(response.headers()) {
        Protocol::Grpc => {
            let code = response.headers().get(Status::GRPC_STATUS);
            let code = code.map_or(Code::Ok, |code| Code::from_bytes(code.as_ref()));
            let known = drover_proto::METHODS.binary_search(&uri.path()).is_ok();
            (if known { uri.path() } else { "other" }, format!("{code:?}"))
        }
        Protocol::Http => {
            let route = response.extensions().get::<RouteLabel>().map_or("other", |label| label.0);
            (route, response.status().as_str().to_owned())
        }
    };
    let elapsed = started.elapsed();
    tracing::debug!(path = uri.path(), code, ?elapsed, "answered");
    metrics.answered.with_label_values(&[route, &code]).inc();
    metrics.seconds.with_label_values(&[route]).observe(elapsed.as_secs_f64());
    response
}
