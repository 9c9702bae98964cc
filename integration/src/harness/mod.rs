//! Real clusters, started through `drover dev`, and tasks that keep a record of what they really did.
//!
//! Everything here panics when it fails. A cluster then prints its logs, and either way leaves nothing running.

mod api;
mod cluster;
mod confine;
mod consul;
mod detour;
pub mod docker;
mod drover;
mod job;
mod journal;
pub mod needs;
mod ports;
mod raw_bytes;
mod raw_grpc;
mod relay;
mod stores;
mod wait;

pub use api::{Answer, Api, text};
pub use cluster::{Cluster, Shape};
pub use confine::confined;
pub use consul::Consul;
pub use detour::Detour;
pub use drover::{Drover, Outcome, Process, end_processes_on_panic};
pub use job::Job;
pub use journal::{Journal, Run};
pub use ports::{Port, Ports};
pub use raw_grpc::methods;
pub use relay::Relay;
pub use stores::{Postgres, Redis};
pub use wait::{PATIENCE, until, until_after, until_equal, until_some};
