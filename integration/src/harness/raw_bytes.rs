//! Requests that no client would make.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Channel;
use tower::ServiceExt;

use super::Api;

impl Api {
    /// Sends `body` after `head`, which is a request line and any headers. Returns the status and the start of the
    /// answer, or `None` if there is none within `patience`. It needs a port without TLS.
    #[track_caller]
    pub fn send_bytes(&self, head: &str, body: &[u8], patience: Duration) -> Option<(u16, String)> {
        let mut socket = self.abandon(head, body);
        socket.set_read_timeout(Some(patience)).unwrap();
        let mut start = [0; 1024];
        let answer = match socket.read(&mut start) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            read => String::from_utf8_lossy(&start[..read.unwrap_or(0)]).into_owned(),
        };
        let status = answer.split(' ').nth(1).and_then(|status| status.parse().ok());
        Some((status.unwrap_or_else(|| panic!("{head:.300} had the answer {answer:?}")), answer))
    }

    /// As [`Api::send_bytes`], but the answer is not read.
    pub fn abandon(&self, head: &str, body: &[u8]) -> TcpStream {
        let token = self.token().map(|token| format!("x-nomad-token: {token}\r\n")).unwrap_or_default();
        let mut socket = self.open_socket();
        // A server that has refused the request need not take the rest of it.
        let _ = socket.write_all(&[format!("{head}\r\nhost: localhost\r\n{token}\r\n").as_bytes(), body].concat());
        socket
    }

    pub fn open_socket(&self) -> TcpStream {
        TcpStream::connect(self.url().trim_start_matches("http://")).unwrap()
    }

    /// Calls `method` with `framed`, which holds any lengths too. It is `Ok` if a message comes back, and `None` if
    /// nothing does within `patience`.
    #[track_caller]
    pub fn call_bytes(
        &self,
        channel: &Channel,
        method: &str,
        role: &str,
        framed: Vec<u8>,
        patience: Duration,
    ) -> Option<Status> {
        let request = Request::post(method).header("content-type", "application/grpc").header("drover-role", role);
        let request = self.with_token_header(request).body(Body::new(Full::new(Bytes::from(framed)))).unwrap();
        let call = async {
            let mut response = channel.clone().oneshot(request).await?;
            if let Some(status) = Status::from_header_map(response.headers()) {
                return Ok(status);
            }
            let first = response.frame().await.ok_or_else(|| anyhow::anyhow!("there are no trailers"))??;
            anyhow::Ok(first.trailers_ref().and_then(Status::from_header_map).unwrap_or(Status::ok("")))
        };
        let outcome = self.block_on(async { tokio::time::timeout(patience, call).await }).ok()?;
        Some(outcome.unwrap_or_else(|error| panic!("{method} broke off: {error:#}")))
    }
}
