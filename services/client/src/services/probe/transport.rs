//! A connection for one probe. None is kept, since a check must show that a new caller gets through.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{Target, Tls};
use crate::web::crypto;

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// `protocol` is what TLS says will be spoken.
pub async fn connect(target: &Target, tls: Option<&Tls>, protocol: &[u8]) -> Result<Stream> {
    let stream = TcpStream::connect((&*target.host, target.port)).await?;
    let Some(tls) = tls else { return Ok(Either::Left(stream)) };
    let verifier = if tls.verify { system_verifier()? } else { Arc::new(AnyServer) };
    let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let mut config = config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![protocol.to_vec()];
    let name = ServerName::try_from(tls.server_name.as_ref().unwrap_or(&target.host).clone());
    let name = name.ok().context("the server's name is no host name")?;
    Ok(Either::Right(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)))
}

fn system_verifier() -> Result<Arc<dyn ServerCertVerifier>> {
    static VERIFIER: LazyLock<Result<Arc<Verifier>, Error>> = LazyLock::new(|| Verifier::new(crypto()).map(Arc::new));
    Ok(VERIFIER.clone().map_err(|error| anyhow!("can't load the node's certificate authorities: {error}"))?)
}

/// For `tls_skip_verify`. Unlike the CLI's it checks no signature, since that takes a certificate which webpki can read.
#[derive(Debug)]
struct AnyServer;

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
    }
}
