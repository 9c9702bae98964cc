//! Checks by gRPC's standard health protocol.

use std::future::ready;

use anyhow::{Context, Result};
use drover_model::CheckStatus;
use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{Target, Tls, transport};

/// Also returns the answer's name.
pub async fn health(target: &Target, tls: Option<&Tls>, service: &str) -> Result<(CheckStatus, String)> {
    let mut stream = Some(TokioIo::new(transport::connect(target, tls, b"h2").await?));
    let once = tower::service_fn(move |_| ready(stream.take().context("the connection was closed")));
    // The stream is encrypted already, so only the request's own scheme says so.
    let origin = format!("{}://{target}", if tls.is_some() { "https" } else { "http" }).parse()?;
    let channel =
        Endpoint::from_shared(format!("http://{target}"))?.origin(origin).connect_with_connector(once).await?;
    Ok(match HealthClient::new(channel).check(HealthCheckRequest { service: service.to_owned() }).await {
        Ok(answer) => match answer.into_inner().status() {
            serving @ ServingStatus::Serving => (CheckStatus::Passing, serving.as_str_name().to_owned()),
            other => (CheckStatus::Critical, other.as_str_name().to_owned()),
        },
        Err(status) => (CheckStatus::Critical, format!("with the error {:?}", status.code())),
    })
}
