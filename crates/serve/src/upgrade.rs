//! Passes on a request that asks to become a WebSocket, which only HTTP/1 can carry.

use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use drover_model::Role;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::tls;

/// If the `server` of `region` at `address` agrees, the two connections are joined until either ends.
pub async fn pass_upgrade(
    address: &str,
    server: Role,
    region: &str,
    mut request: Request<Body>,
) -> Result<Response<Body>> {
    let near = hyper::upgrade::on(&mut request);
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
    let mut response = match tls::current() {
        None => exchange(socket, request).await?,
        Some(own) => {
            let mut config = Arc::unwrap_or_clone(own.client()?);
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
            let name = tls::server_name(server, region).try_into()?;
            exchange(TlsConnector::from(Arc::new(config)).connect(name, socket).await?, request).await?
        }
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let far = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((near, far)) = tokio::try_join!(near, far) {
                // Either end learns of a failure by being closed.
                let _ = copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await;
            }
        });
    }
    Ok(response.map(Body::new))
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}
