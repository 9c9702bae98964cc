//! Calls from one service to another: the connection, and the headers that say who calls and for which request.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_model::Role;
use http::Extensions;
use rustls::ClientConfig;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::listener::{CONNECTION_WINDOW_BYTES, MAX_FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES};
use crate::tls::{self, Identity, Tls};
use crate::{REQUEST_ID_HEADER, request_id};

const ROLE_HEADER: &str = "drover-role";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A channel to `HOST:PORT` that connects on first use, and again after any failure. It needs a running runtime.
///
/// With TLS, what answers there must prove that it is a `server` of this process's region.
pub fn dial(address: &str, server: Role) -> Result<Channel, Status> {
    dial_region(address, server, tls::current().map_or("", |tls| &tls.region))
}

pub fn dial_region(address: &str, server: Role, region: &str) -> Result<Channel, Status> {
    open(address, &tls::server_name(server, region), |tls| tls.client())
}

/// For a node that has no certificate to show.
pub fn dial_anonymously(address: &str, server: Role) -> Result<Channel, Status> {
    let name = tls::server_name(server, tls::current().map_or("", |tls| &tls.region));
    open(address, &name, |tls| Ok(tls.anonymous_client()))
}

fn open(address: &str, name: &str, config: fn(&Tls) -> io::Result<Arc<ClientConfig>>) -> Result<Channel, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| Status::invalid_argument(format!("{address:?} is not HOST:PORT")))?;
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    let Some(tls) = tls::current() else { return Ok(endpoint.connect_lazy()) };
    tls::channel(endpoint, name, move || config(tls)).map_err(|error| Status::invalid_argument(error.to_string()))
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

/// What the other end of a request's connection has proved. It may be of another region.
pub fn peer(extensions: &Extensions) -> Option<&Identity> {
    extensions.get::<Arc<Identity>>().map(AsRef::as_ref)
}

/// The role that the caller has proved, in this region. Without TLS, it is taken at its word.
pub fn caller<T>(request: &Request<T>) -> Result<Role, Status> {
    let claimed = request.metadata().get(ROLE_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
    let Some(tls) = tls::current() else {
        let missing = || Status::unauthenticated(format!("an internal call needs a role in its {ROLE_HEADER} header"));
        return claimed.ok_or_else(missing);
    };
    let proved = peer(request.extensions());
    let proved = proved.ok_or_else(|| Status::unauthenticated("an internal call needs a client certificate"))?;
    if proved.region != tls.region {
        return Err(Status::permission_denied(format!("{proved} is not of region {}", tls.region)));
    }
    match claimed {
        Some(role) if role != proved.role => Err(Status::permission_denied(format!("{proved} is not {role}"))),
        _ => Ok(proved.role),
    }
}
