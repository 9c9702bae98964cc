//! The scheduler: leases evaluations, plans them against its cache of the ledger, and proposes the plans.
//!
//! It owns nothing. Any number may run, and each may be killed at any moment.

mod brokers;
mod cache;
mod metrics;
mod worker;

use drover_link::StateLink;
use drover_model::Role;
use drover_serve::{Common, StateAddresses, host_and_port, port};
use tonic::service::Routes;

use brokers::Brokers;
use metrics::Metrics;
use worker::Worker;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    state: StateAddresses,

    /// The brokers to take work from. One is picked at random, and another when it fails
    #[arg(
        long,
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        value_parser = host_and_port,
        default_value = "127.0.0.1:4648"
    )]
    broker: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    drover_serve::run("scheduler", &args.common, port::SCHEDULER, async |service| {
        let worker = Worker::new(StateLink::new(&args.state.state, Role::Scheduler), Metrics::new(&service.registry));
        let brokers = Brokers::new(args.broker.clone());
        tokio::select! {
            result = service.serve(Routes::default().into_axum_router()) => result,
            never = worker.run(brokers) => match never {},
        }
    })
}
