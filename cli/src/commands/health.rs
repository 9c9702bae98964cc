//! `drover health`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use drover_serve::tls::Trust;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::output::say;
use crate::session::{open_channel, root_cause};

#[derive(clap::Args)]
pub struct Args {
    /// Any service's port, as http://HOST:PORT or https://HOST:PORT
    #[arg(value_name = "URL")]
    address: String,
    /// How long it may take to answer
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { address, timeout } = self;
        // Nothing secret is sent, so a container's check needs no file.
        let channel = open_channel(&address, || Ok(Trust { skip_verify: true, ..Trust::default() }), None)?;
        let mut health = HealthClient::new(channel);
        let answer = tokio::time::timeout(timeout, health.check(HealthCheckRequest::default())).await;
        let answer = answer.ok().with_context(|| format!("{address} did not answer within {timeout:?}"))?;
        let answer = answer.map_err(|status| anyhow!("can't reach {address}: {}", root_cause(&status)))?;
        ensure!(answer.get_ref().status() == ServingStatus::Serving, "{address} runs, but is not serving");
        say("serving")
    }
}
