//! The server's side of a handshake.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustls::pki_types::CertificateDer;
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::credentials::verify;
use super::identity::SUFFIX;
use super::pem::{self, Leaf};
use super::{Identity, Tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of every TLS connection.
const HANDSHAKE_RECORD: u8 = 0x16;
const MAX_PLAIN_BYTES: u64 = 1 << 20;
const NOT_PLAIN: &[u8] = b"HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https://\n";

pub(crate) struct Accepted {
    pub stream: TlsStream<TcpStream>,
    /// What the caller has proved, and with which certificates.
    pub peer: Option<(Arc<Identity>, Vec<CertificateDer<'static>>)>,
}

impl Tls {
    pub(crate) async fn accept(&self, socket: TcpStream) -> Result<Accepted> {
        let stream = timeout(HANDSHAKE_TIMEOUT, self.handshake(socket)).await.context("no handshake came")??;
        let chain = stream.get_ref().1.peer_certificates().filter(|chain| !chain.is_empty());
        let peer = chain.map(|chain| anyhow::Ok((Arc::new(Identity::of(&Leaf::parse(&chain[0])?)?), chain.to_vec())));
        Ok(Accepted { peer: peer.transpose()?, stream })
    }

    async fn handshake(&self, mut socket: TcpStream) -> Result<TlsStream<TcpStream>> {
        let mut start = [0];
        socket.peek(&mut start).await?;
        if start != [HANDSHAKE_RECORD] {
            socket.write_all(NOT_PLAIN).await?;
            socket.shutdown().await?;
            // To close with the request unread would reset the connection, and lose the answer.
            tokio::io::copy(&mut socket.take(MAX_PLAIN_BYTES), &mut tokio::io::sink()).await?;
            bail!("the caller does not speak TLS");
        }
        let greeted = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let credentials = self.credentials();
        let own = credentials.own.as_ref().context("this node has no certificate yet")?;
        let is_service = greeted.client_hello().server_name().is_some_and(|name| name.ends_with(SUFFIX));
        Ok(greeted.into_stream(if is_service { &own.for_services } else { &own.for_users }.clone()).await?)
    }

    /// Returns once `chain` has expired, or its authority is no longer trusted. A connection must not outlive that.
    pub(crate) async fn distrusted(&self, chain: &[CertificateDer<'static>]) {
        let mut changes = self.credentials.subscribe();
        let end = pem::expiry(chain).unwrap_or_default();
        while verify(&*self.credentials().verifier, chain).is_ok() {
            // A certificate is good through its last second.
            let left = Duration::from(end.since(crate::now())) + Duration::from_secs(1);
            let _ = timeout(left, changes.changed()).await;
        }
    }
}
