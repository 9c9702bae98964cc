//! A gRPC error's text is a header. One that quotes a long request would break the stream, and be lost with it.

use axum::response::Response;
use tonic::Status;

/// Escaped, it takes up to three times this, and callers take 16 KiB of headers.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

pub fn shorten(response: Response) -> Response {
    let is_long = response.headers().get("grpc-message").is_some_and(|text| text.len() > 3 * MAX_MESSAGE_BYTES);
    let Some(status) = is_long.then(|| Status::from_header_map(response.headers())).flatten() else { return response };
    Status::new(status.code(), drover_model::abridged(status.message(), MAX_MESSAGE_BYTES)).into_http()
}
