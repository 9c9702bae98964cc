//! What every service shares: settings, start-up and shutdown, the listener with its layers, and outgoing calls.
//!
//! A service flattens [`Common`] into its arguments and hands its body to [`run`]:
//!
//! ```text
//! drover_serve::run("broker", &args.common, port::BROKER, async |service| {
//!     service.serve(Routes::new(BrokerServiceServer::new(broker)).into_axum_router()).await
//! })
//! ```

mod calls;
mod common;
mod data_dir;
mod files;
mod layers;
mod listener;
mod reflection;
mod scrape;
mod secret;
mod service;
mod settings;
#[cfg(test)]
mod tests;
pub mod tls;
mod torn;
mod upgrade;
pub mod wire;

use std::time::SystemTime;

pub use calls::{call, caller, dial, dial_anonymously, dial_region, peer};
pub use common::{Common, StateAddresses, host_and_port, plain_name, port};
pub use data_dir::DataDir;
use drover_model::Timestamp;
pub use files::write_file;
pub use layers::{REQUEST_ID_HEADER, RouteLabel, new_request_id, request_id};
pub use secret::Secret;
pub use service::{Service, register, run, run_as};
pub use settings::apply_settings;
pub use torn::looks_torn;
pub use upgrade::pass_upgrade;

/// The wall clock. It can step in either direction.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Histogram buckets in seconds, fine enough for an fsync and wide enough for an outage.
pub const LATENCY_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
