//! Nomad's HTTP API.

mod absent;
mod acl;
mod agent;
mod allocations;
mod body;
mod call;
mod cluster;
mod deployments;
mod diagnosis;
mod events;
mod exec;
mod files;
mod job_changes;
mod job_reads;
mod listing;
mod node_meta;
mod nodes;
mod params;
mod pools;
mod restarts;
mod routes;
mod scaling;
mod scheduler_config;
mod search;
mod services;
mod shapes;
mod tasks;
mod upkeep;
mod variables;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use drover_serve::RouteLabel;
use http::header::X_CONTENT_TYPE_OPTIONS;
use http::{HeaderValue, StatusCode};

use self::call::Call;
pub use self::listing::sift;
use self::routes::Miss;
pub use self::routes::{all as routes, parameters as route_parameters};
pub use self::shapes::ListedJob;
use crate::error::Error;
use crate::ops::Gateway;

/// It answers every path that nothing else claims.
pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new().fallback(serve).with_state(gateway)
}

async fn serve(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (route, id) = match routes::find(request.method(), request.uri().path()) {
        Ok(found) => found,
        Err(miss) => return unserved(&request, miss),
    };
    let mut response = match Call::new(gateway, route, id, request).await {
        Ok(call) => (route.handler)(call).await.into_response(),
        Err(error) => error.into_response(),
    };
    response.extensions_mut().insert(RouteLabel(route.pattern));
    response
}

fn unserved(request: &Request, miss: Miss) -> Response {
    if crate::error::is_grpc(request.headers()) {
        return tonic::Status::unimplemented("the gateway has no such service").into_http();
    }
    let status = match miss {
        Miss::Path => StatusCode::NOT_FOUND,
        Miss::Method => StatusCode::METHOD_NOT_ALLOWED,
    };
    let (method, path) = (request.method(), request.uri().path());
    let why = absent::reason(path).map(|reason| format!(": {reason}")).unwrap_or_default();
    let mut response = Error::invalid(format!("Drover does not serve {method} {path}{why}")).into_response();
    *response.status_mut() = status;
    response
}

/// One line of plain text, which Nomad's clients show as it is.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let line = self.message.lines().collect::<Vec<_>>().join("; ");
        (self.kind.http(), [(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))], line).into_response()
    }
}
