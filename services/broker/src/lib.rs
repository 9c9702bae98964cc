//! The broker: decides which evaluation goes next.
//!
//! It holds nothing that can't be worked out again from the change stream, and plans are fenced, so losing the broker,
//! or leasing a job twice, costs only time.

pub mod core;
mod follow;
mod metrics;
mod queue;
mod sessions;

use std::sync::Arc;

use drover_link::StateLink;
use drover_model::{Role, Span};
use drover_proto::internal::broker_service_server::{self, BrokerServiceServer};
use drover_serve::{Common, StateAddresses, port};
use tonic::service::Routes;

use metrics::Metrics;
use queue::MemoryQueue;
use sessions::Sessions;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    state: StateAddresses,

    /// How long a scheduler may hold a job before it is offered to another
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = lease_time)]
    lease_time: Span,
}

fn lease_time(text: &str) -> Result<Span, String> {
    let time = Span::from(humantime::parse_duration(text).map_err(|error| error.to_string())?);
    let (shortest, longest) = (Span::millis(100), Span::hours(1));
    (shortest..=longest).contains(&time).then_some(time).ok_or_else(|| format!("must be from {shortest} to {longest}"))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    drover_serve::run("broker", &args.common, port::BROKER, async |mut service| {
        service.listed = vec![broker_service_server::SERVICE_NAME];
        let link = StateLink::new(&args.state.state, Role::Broker);
        let queue = Arc::new(MemoryQueue::new(args.lease_time));
        let metrics = Metrics::new(&service.registry);
        let sessions = Sessions { queue: queue.clone(), metrics: metrics.clone(), shutdown: service.shutdown.clone() };
        tokio::select! {
            result = service.serve(Routes::new(BrokerServiceServer::new(sessions)).into_axum_router()) => result,
            result = follow::feed(&link, &*queue, &metrics) => result,
        }
    })
}
