//! Calls from one service to another: the connection, and the headers that say who calls and for which request.

use std::time::Duration;

use drover_model::Role;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::listener::{CONNECTION_WINDOW_BYTES, MAX_FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES};
use crate::{REQUEST_ID_HEADER, request_id};

const ROLE_HEADER: &str = "drover-role";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A channel to `HOST:PORT` that connects on first use, and again after any failure. It needs a running runtime.
pub fn dial(address: &str) -> Result<Channel, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| Status::invalid_argument(format!("{address:?} is not HOST:PORT")))?;
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .connect_lazy())
}

/// A request that carries `role`, and the ID of the request that this task is serving, if any.
pub fn call<T>(role: Role, message: T) -> Request<T> {
    let ascii = |text: String| AsciiMetadataValue::try_from(text).expect("roles and IDs are printable ASCII");
    let mut request = Request::new(message);
    request.metadata_mut().insert(ROLE_HEADER, ascii(role.to_string()));
    if let Some(id) = request_id() {
        request.metadata_mut().insert(REQUEST_ID_HEADER, ascii(id.to_string()));
    }
    request
}

/// The role that the caller claims.
pub fn caller<T>(request: &Request<T>) -> Result<Role, Status> {
    let role = request.metadata().get(ROLE_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
    role.ok_or_else(|| Status::unauthenticated(format!("an internal call needs a role in its {ROLE_HEADER} header")))
}
