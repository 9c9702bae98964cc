//! `--join-region`: tells another region of this gateway, and this region of that one.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use drover_link::{Backoff, cause};
use drover_model::Role;
use drover_proto::v1::cluster_service_client::ClusterServiceClient;
use drover_proto::v1::region_service_client::RegionServiceClient;
use drover_proto::v1::{GetClusterRequest, JoinRegionRequest};
use drover_serve::Secret;
use drover_serve::tls::{self, Trust};
use futures_util::future::join_all;
use tokio::time::timeout;
use tonic::Request;
use tonic::transport::Endpoint;

use crate::ops::Gateway;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, clap::Args)]
#[group(id = "regions")]
pub struct Settings {
    /// Federate both ways with the region of this gateway. May be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = url)]
    pub join_region: Vec<String>,

    /// Holds a management token of the regions to join, if they have ACLs
    #[arg(long, value_name = "FILE")]
    pub join_region_token_file: Option<PathBuf>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    let (scheme, address) = text.split_once("://").unwrap_or_default();
    let is_good = ["http", "https"].contains(&scheme) && drover_serve::host_and_port(address).is_ok();
    is_good.then(|| text.to_owned()).ok_or("expected http://HOST:PORT or https://HOST:PORT")
}

impl Settings {
    pub fn check(&self, has_tls: bool) -> Result<()> {
        let is_joining = !self.join_region.is_empty();
        ensure!(is_joining || self.join_region_token_file.is_none(), "--join-region-token-file needs --join-region");
        for url in &self.join_region {
            ensure!(url.starts_with("https") == has_tls, "can't join {url}: both regions must have TLS, or neither");
        }
        Ok(())
    }

    /// Tries each until it has worked. The ledgers remember it from then on.
    pub(crate) async fn join(&self, gateway: &Gateway, own_address: &str) -> Infallible {
        join_all(self.join_region.iter().map(|url| self.insist(gateway, own_address, url))).await;
        std::future::pending().await
    }

    async fn insist(&self, gateway: &Gateway, own_address: &str, url: &str) {
        let address = url.split_once("://").map_or(url, |(_, address)| address);
        let (mut backoff, mut said) = (Backoff::default(), String::new());
        loop {
            let why = match timeout(ATTEMPT_TIMEOUT, self.attempt(gateway, own_address, address)).await {
                Ok(Ok(region)) => return tracing::info!("joined region {region} at {url}"),
                Ok(Err(error)) => format!("{error:#}"),
                Err(_) => format!("no answer in {ATTEMPT_TIMEOUT:?}"),
            };
            if why != said {
                tracing::warn!("can't join the region at {url} yet: {why}");
                said = why;
            }
            backoff.wait().await;
        }
    }

    async fn attempt(&self, gateway: &Gateway, own_address: &str, address: &str) -> Result<String> {
        let region = region_at(address).await?;
        ensure!(region != gateway.region, "it is of this same region, {region:?}");
        let own = JoinRegionRequest {
            name: gateway.region.clone(),
            gateway: own_address.to_owned(),
            request_id: String::new(),
        };
        let mut request = Request::new(own);
        if let Some(path) = &self.join_region_token_file {
            request.metadata_mut().insert("authorization", format!("Bearer {}", Secret::read(path)?.reveal()).parse()?);
        }
        let mut client = RegionServiceClient::new(drover_serve::dial_region(address, Role::Gateway, &region)?);
        client.join_region(request).await.map_err(|status| anyhow!(cause(&status)))?;
        gateway.note_joined(&region, address).await?;
        Ok(region)
    }
}

/// Taken on trust, and with nothing secret sent. Every later connection has the gateway prove it.
async fn region_at(address: &str) -> Result<String> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
    let channel = match tls::current() {
        None => endpoint.connect_lazy(),
        Some(_) => {
            let config = Trust { skip_verify: true, ..Trust::default() }.config()?;
            tls::channel(endpoint, "gateway", move || Ok(config.clone()))?
        }
    };
    let answer = ClusterServiceClient::new(channel).get_cluster(GetClusterRequest {}).await;
    Ok(answer.map_err(|status| anyhow!(cause(&status)))?.into_inner().region)
}
