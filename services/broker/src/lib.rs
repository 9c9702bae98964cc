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
use drover_serve::{Common, Service, StateAddresses, port};
use tonic::service::Routes;

use metrics::Metrics;
use queue::{MemoryQueue, Queue, RedisQueue};
use sessions::Sessions;

/// No `Debug`: it holds a password.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    state: StateAddresses,

    /// How long a scheduler may hold a job before it is offered to another
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = lease_time)]
    lease_time: Span,

    /// A redis:// URL, for a queue that several brokers share. Without one, the queue is in this broker's memory
    #[arg(long, value_name = "URL")]
    redis: Option<String>,

    /// What the names of the queue's keys start with. Clusters that share a Redis each need their own
    #[arg(long, value_name = "TEXT", default_value = "drover")]
    redis_prefix: String,
}

fn lease_time(text: &str) -> Result<Span, String> {
    let time = Span::from(humantime::parse_duration(text).map_err(|error| error.to_string())?);
    let (shortest, longest) = (Span::millis(100), Span::hours(1));
    (shortest..=longest).contains(&time).then_some(time).ok_or_else(|| format!("must be from {shortest} to {longest}"))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    drover_serve::run("broker", &args.common, port::BROKER, async |service| {
        let link = StateLink::new(&args.state.state, Role::Broker);
        let Some(url) = &args.redis else {
            return serve(service, &link, Arc::new(MemoryQueue::new(args.lease_time))).await;
        };
        let queue = Arc::new(RedisQueue::new(url, &args.redis_prefix, args.lease_time)?);
        tokio::select! {
            result = serve(service, &link, queue.clone()) => result,
            never = queue.listen() => match never {},
        }
    })
}

async fn serve(mut service: Service, link: &StateLink, queue: Arc<impl Queue>) -> anyhow::Result<()> {
    service.listed = vec![broker_service_server::SERVICE_NAME];
    let metrics = Metrics::new(&service.registry);
    let health = service.health.clone();
    let sessions = Sessions { queue: queue.clone(), metrics: metrics.clone(), shutdown: service.shutdown.clone() };
    tokio::select! {
        result = service.serve(Routes::new(BrokerServiceServer::new(sessions)).into_axum_router()) => result,
        result = follow::feed(link, &*queue, &metrics, health) => result,
    }
}
