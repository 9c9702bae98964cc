//! The caller's side of a handshake, for services and for users.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use super::Tls;
use super::credentials::{for_grpc, provider, roots};
use super::pem::Pem;

/// A lazy channel to a server that must prove `name`. `config` is asked at each connection.
///
/// The endpoint is written with `http://`, since with `https://` tonic would add TLS of its own, which can't reload.
pub fn channel(
    endpoint: Endpoint,
    name: &str,
    config: impl Fn() -> io::Result<Arc<ClientConfig>> + Send + 'static,
) -> Result<Channel> {
    let name = ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
        .map_err(|_| anyhow::anyhow!("{name:?} can't be the name of a server"))?;
    let address = endpoint.uri().authority().context("the address has no host")?.to_string();
    let origin = format!("https://{address}").parse()?;
    let connector = tower::service_fn(move |uri: Uri| {
        let (config, name) = (config(), name.clone());
        async move {
            let config = config?;
            let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
            let socket = TcpStream::connect((host, uri.port_u16().unwrap_or(443))).await?;
            socket.set_nodelay(true)?;
            TlsConnector::from(config).connect(name, socket).await.map(TokioIo::new)
        }
    });
    Ok(endpoint.origin(origin).connect_with_connector_lazy(connector))
}

impl Tls {
    /// A connection that was made without a certificate would stay useless once there is one, so none is made.
    pub(crate) fn client(&self) -> io::Result<Arc<ClientConfig>> {
        match &self.credentials().own {
            Some(own) if own.expiry > crate::now() => Ok(own.client.clone()),
            Some(own) => Err(io::Error::other(format!("this process's certificate expired at {}", own.expiry))),
            None => Err(io::Error::other("this node has no certificate yet")),
        }
    }

    pub(crate) fn anonymous_client(&self) -> Arc<ClientConfig> {
        self.credentials().anonymous.clone()
    }
}

/// Whom a user trusts.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// Files of authorities. With none, the system's are trusted.
    pub authorities: Vec<PathBuf>,
    pub skip_verify: bool,
    /// A certificate and its key, for a proxy that asks for one. A gateway does not.
    pub own: Option<(PathBuf, PathBuf)>,
}

impl Trust {
    pub fn config(&self) -> Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = if self.skip_verify {
            let anyone = AnyServer(provider().signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(anyone))
        } else {
            builder.with_root_certificates(self.roots()?)
        };
        Ok(for_grpc(match &self.own {
            Some((chain, key)) => {
                builder.with_client_auth_cert(Pem::read(chain)?.certificates()?, Pem::read(key)?.key()?)?
            }
            None => builder.with_no_client_auth(),
        }))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut all = RootCertStore::empty();
        for path in &self.authorities {
            all.extend(roots(&Pem::read(path)?)?.roots);
        }
        if all.is_empty() && all.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
            bail!("this machine trusts no authority: name the cluster's with -ca-cert");
        }
        Ok(all)
    }
}

#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
