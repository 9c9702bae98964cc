//! Accepts connections, and speaks HTTP/1 or HTTP/2 on each, with or without TLS.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use http::Request;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::tls::{Accepted, Identity, Tls};

/// How long requests have to finish at shutdown. Whatever is still open then is cut.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);
/// A quiet HTTP/2 connection is pinged this often, and closed if the answer takes longer than [`PING_TIMEOUT`].
pub const PING_INTERVAL: Duration = Duration::from_secs(5);
pub const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// How long any connection may take to send its first request's headers, and an HTTP/1 one its next.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
pub const STREAM_WINDOW_BYTES: u32 = 2 << 20;
/// Many times a stream's, so that a stream that nobody reads does not hold up its neighbours.
pub const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
pub const MAX_FRAME_BYTES: u32 = 256 << 10;
/// Callers cancel everything at once when the leader changes, which must not look like an attack.
const MAX_PENDING_RESETS: usize = 16_384;
/// Enough for a fleet that reconnects all at once. The kernel may lower it.
const BACKLOG: i32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A shell's usual 1,024 files would be as many connections.
pub fn raise_file_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// Callers must not take the last files that the process may open: a replica that can't open its log halts.
fn max_connections() -> usize {
    let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
    files - files / 4
}

/// Connections inherit these options from the listener.
pub fn prepare(listener: &std::net::TcpListener) -> io::Result<()> {
    rustix::net::sockopt::set_tcp_nodelay(listener, true)?;
    rustix::net::sockopt::set_socket_keepalive(listener, true)?;
    rustix::net::listen(listener, BACKLOG)?;
    listener.set_nonblocking(true)
}

pub async fn serve(
    listener: std::net::TcpListener,
    tls: Option<Arc<Tls>>,
    router: Router,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let graceful = GracefulShutdown::new();
    let mut connections = JoinSet::new();
    let mut stop = pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            // Further ones wait in the kernel until one has closed.
            accepted = listener.accept(), if connections.len() < max_connections() => match accepted {
                Ok((socket, _)) if let Some(tls) = tls.clone() => {
                    connections.spawn(serve_securely(socket, tls, router.clone(), graceful.watcher()));
                }
                Ok((socket, _)) => {
                    connections.spawn(converse(socket, None, router.clone(), graceful.watcher()));
                }
                Err(error) => {
                    tracing::warn!("can't accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, graceful.shutdown()).await;
    connections.shutdown().await;
    Ok(())
}

async fn serve_securely(socket: TcpStream, tls: Arc<Tls>, router: Router, graceful: Watcher) {
    let from = socket.peer_addr().ok();
    let Accepted { stream, peer } = match Box::pin(tls.accept(socket)).await {
        Ok(accepted) => accepted,
        Err(error) => return tracing::debug!(?from, "a handshake failed: {error:#}"),
    };
    let (identity, chain) = peer.unzip();
    tokio::select! {
        () = converse(stream, identity, router, graceful) => {}
        () = tls.distrusted(chain.as_deref().unwrap_or_default()), if chain.is_some() => {
            tracing::debug!(?from, "closing a connection whose certificate is no longer good");
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    identity: Option<Arc<Identity>>,
    router: Router,
    graceful: Watcher,
) {
    let has_asked = Arc::new(AtomicBool::new(false));
    let asks = has_asked.clone();
    let service = router.map_request(move |mut request: Request<Incoming>| {
        asks.store(true, Ordering::Relaxed);
        if let Some(identity) = identity.clone() {
            request.extensions_mut().insert(identity);
        }
        request
    });
    let service = TowerToHyperService::new(service);
    let connection = protocols().serve_connection_with_upgrades(TokioIo::new(stream), service).into_owned();
    let mut connection = pin!(graceful.watch(connection));
    // hyper's own timers start only once the first bytes have told it which protocol this is.
    if tokio::time::timeout(HEADER_TIMEOUT, &mut connection).await.is_err() && has_asked.load(Ordering::Relaxed) {
        let _ = connection.await;
    }
}

fn protocols() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_pending_accept_reset_streams(MAX_PENDING_RESETS)
        // The limit layer refuses what is too much. A limit here would make the caller queue without a word.
        .max_concurrent_streams(None);
    builder
}
