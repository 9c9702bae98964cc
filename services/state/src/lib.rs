//! The state service: the ledger, replicated by Raft.
//!
//! One thread, the keeper, owns the ledger and does all work on it (`machine`). The runtime's threads only move bytes
//! (`api`, `raft`), so no command is slow enough to delay a Raft heartbeat and cause an election. All that only a leader
//! does lives and dies with its term (`leader`).

mod api;
mod args;
mod chunks;
mod cluster;
mod leader;
mod machine;
mod metrics;
mod raft;
mod replica;
#[cfg(test)]
mod tests;

use std::io;

pub use args::Args;

pub fn run(args: Args) -> anyhow::Result<()> {
    let body = async |service| replica::serve(&args, service).await;
    drover_serve::run("state", &args.common, drover_serve::port::STATE, body)
}

/// Runs `work` where it holds up nothing else.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("blocking work does not panic")
}

fn too_new(what: &str, format: u32, known: u32) -> io::Error {
    io::Error::other(format!("{what} has format {format}, and this Drover reads up to {known}: upgrade this replica"))
}
