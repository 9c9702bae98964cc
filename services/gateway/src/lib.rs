//! The gateway: Drover's public gRPC API and Nomad's HTTP API, on one port. It keeps no state.
//!
//! [`ops`] does what callers ask, and [`view`] joins the ledger's records into what they want to see. The two fronts,
//! [`grpc`] and [`nomad`], only translate, though filters are defined on Nomad's shapes and the first borrows them. [`ui`]
//! is a client of the first.

mod access;
mod body;
mod cross_site;
mod error;
mod filter;
mod grpc;
mod nomad;
mod ops;
mod regions;
#[cfg(test)]
mod sample;
mod ui;
mod unsent;
mod view;

use std::sync::Arc;

use anyhow::ensure;
use axum::middleware;
use drover_link::{Backoff, StateLink};
use drover_model::Role;
use drover_serve::{Common, StateAddresses, host_and_port, port};
use futures_util::future::OptionFuture;

use crate::access::Bearers;
pub use crate::nomad::{route_parameters, routes};
use crate::ops::{Archives, Gateway};
pub use crate::regions::Settings as Federation;

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub addresses: StateAddresses,

    /// The history services. The next is tried when one fails
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = host_and_port)]
    #[arg(default_value = "127.0.0.1:4651")]
    pub history: Vec<String>,

    /// The region that this gateway serves
    #[arg(long, default_value = "global", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub region: String,

    /// Where nodes and other regions can reach this very gateway [default: the address that it listens on]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    pub advertise: Option<String>,

    #[command(flatten)]
    pub access: access::Settings,

    #[command(flatten)]
    pub federation: Federation,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { common, addresses, history, region, advertise, access, federation } = args;
    drover_serve::run("gateway", &common, port::GATEWAY, async |mut service| {
        access.check(&common, service.address)?;
        federation.check(common.tls_dir.is_some())?;
        ensure!(
            advertise.is_some() || !service.address.ip().is_unspecified(),
            "nodes can't dial {}: pass --advertise with an address of this machine",
            service.address
        );
        let advertise = advertise.unwrap_or_else(|| service.address.to_string());
        let [link, stream_link] = [(); 2].map(|()| StateLink::new(&addresses.state, Role::Gateway));
        let (max_requests, archives) = (common.max_requests.get() as usize, Archives::new(history));
        let bearers = access.acl.then(|| Arc::new(Bearers::new(link.clone())));
        let hosts = access.hosts(&common, &advertise);
        let mut gateway = Gateway::new(
            link.clone(),
            stream_link,
            max_requests,
            archives,
            region,
            advertise.clone(),
            service.shutdown.clone(),
        );
        (gateway.bearers, gateway.acl_reset) = (bearers.clone(), access.acl_reset.map(drover_model::Index));
        gateway.metrics = service.registry.clone();
        let gateway = Arc::new(gateway);

        service.listed = grpc::PUBLIC_SERVICES.to_vec();
        service.unmetered = &["/v1/operator/snapshot", "/drover.v1.OperatorService/RestoreSnapshot"];
        let router = grpc::add_services(nomad::router(gateway.clone()), &gateway);
        let router = access::guard(router, &gateway, hosts);
        let router = router.layer(middleware::from_fn_with_state(Arc::<unsent::Unsent>::default(), unsent::bound));
        tokio::select! {
            Some(never) = OptionFuture::from(bearers.as_deref().map(Bearers::follow_changes)) => match never {},
            served = service.serve(router.layer(middleware::from_fn(cross_site::refuse))) => served,
            never = gateway.clone().relay_disks() => match never {},
            mismatch = async {
                confirm_region(&link, &gateway.region).await?;
                match federation.join(&gateway, &advertise).await {}
            } => mismatch,
        }
    })
}

/// Otherwise it would store jobs under a region that is not their cluster's.
async fn confirm_region(link: &StateLink, own: &str) -> anyhow::Result<()> {
    let theirs = Backoff::until_done(|| link.members()).await.region;
    ensure!(theirs == own, "this gateway is of region {own:?}, and the state service is of region {theirs:?}");
    Ok(())
}
