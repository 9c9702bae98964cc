//! Gives each request an ID, which its log lines show and its outgoing calls carry.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use drover_model::RequestId;
use http::{HeaderValue, StatusCode};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::Protocol;

/// A UUID. A caller may set it, and finds it in the response either way.
pub const REQUEST_ID_HEADER: &str = "drover-request-id";

tokio::task_local! {
    static CURRENT: RequestId;
}

pub fn new_request_id() -> RequestId {
    RequestId(Uuid::new_v4())
}

/// The ID of the request that this task is serving.
pub fn request_id() -> Option<RequestId> {
    CURRENT.try_get().ok()
}

pub async fn identify(request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID_HEADER).map(|value| Uuid::try_parse_ascii(value.as_bytes()));
    let Ok(given) = given.transpose() else {
        let status = Status::invalid_argument(format!("the {REQUEST_ID_HEADER} header must hold a UUID"));
        return Protocol::of(request.headers()).refuse(StatusCode::BAD_REQUEST, status);
    };
    let id = given.map_or_else(new_request_id, RequestId);
    let span = tracing::info_span!("request", %id);
    let mut response = CURRENT.scope(id, next.run(request)).instrument(span).await;
    let value = HeaderValue::try_from(id.to_string()).expect("a UUID is printable ASCII");
    response.headers_mut().insert(REQUEST_ID_HEADER, value);
    response
}
