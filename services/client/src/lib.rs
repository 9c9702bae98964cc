//! The client: runs one machine's tasks.
//!
//! [`lifecycle`] makes every decision. The engine stores what it decides in the journal, and then carries it out
//! through the uplink to the cluster and through a supervisor process for each task.

mod args;
mod artifact;
mod certificate;
mod cgroup;
mod conceal;
mod consul;
mod dir;
mod disk;
mod disk_space;
mod dns;
mod driver;
mod engine;
mod environment;
mod facts;
mod fingerprint;
mod halt;
mod hardware;
mod janitor;
mod journal;
pub mod lifecycle;
mod logs;
mod machine;
mod meta;
mod metrics;
mod network;
mod reaction;
mod resident;
mod retry;
mod secrets_dir;
mod services;
mod signals;
pub mod simulate;
mod supervisor;
mod sys;
mod task_dir;
mod task_file;
mod task_metrics;
mod template;
mod threads;
mod tunnel;
mod uplink;
mod vault;
mod volumes;
mod web;
mod workshop;

use anyhow::Result;
use drover_serve::port;
use drover_serve::tls::Holder;
use tonic::service::Routes;

pub use args::Args;
pub use halt::halt_tasks;
pub use hardware::usable_cores;
pub use supervisor::branch_off_supervisor;

/// Runs until SIGINT or SIGTERM, and leaves its tasks running.
pub fn run(args: Args) -> Result<()> {
    if args.halt {
        return halt_tasks(&args.data_dir);
    }
    let holder = Holder::Node { data_dir: args.data_dir.clone(), region: args.region.clone() };
    drover_serve::run_as("client", holder, &args.common, port::CLIENT, async |mut service| {
        let engine = engine::Engine::open(&args, &service.registry)?;
        let residents = engine.residents();
        service.on_scrape(move |registry| task_metrics::show(residents.clone(), registry));
        tokio::select! {
            served = service.serve(Routes::default().into_axum_router()) => served,
            Err(error) = certificate::keep(&args) => Err(error),
            Err(error) = engine.run() => Err(error),
        }
    })
}
