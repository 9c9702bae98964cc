//! The state service: the ledger, replicated by Raft.
//!
//! The work is split so that nothing can delay a Raft heartbeat and cause an election. One thread, the keeper, owns the
//! ledger and does all work on it (`machine`). Another runs Raft (`raft`). The service's own threads answer callers
//! (`api`), however many come at once. All that only a leader does lives and dies with its term (`leader`).

mod api;
mod args;
mod census;
mod chunks;
mod cluster;
mod founding;
mod keyring;
mod leader;
mod machine;
mod metrics;
mod raft;
mod replica;
#[cfg(test)]
mod tests;
mod upkeep;

use std::io;

pub use args::Args;
pub use drover_link::MAX_SNAPSHOT_BYTES;
pub use keyring::add_key;
use tokio::runtime::{Builder, Runtime};
pub use upkeep::{Inventory, inspect_snapshot};

pub fn run(args: Args) -> anyhow::Result<()> {
    let raft = raft_runtime()?;
    let body = async |service| replica::serve(&args, service, raft.handle()).await;
    let result = drover_serve::run("state", &args.common, drover_serve::port::STATE, body);
    raft.shutdown_background();
    result
}

fn raft_runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).thread_name("raft").enable_all().build()
}

/// Runs `work` where it holds up nothing else.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("blocking work does not panic")
}

/// Runs `work` on a thread that gives way to the others, and so lengthens no write by much.
async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    /// On a busy core it still gets a tenth.
    const NICENESS: i32 = 10;
    let yielding = move || {
        // It lasts for the life of the thread, which is why that is not one of the pool's.
        let _ = rustix::process::nice(NICENESS);
        work()
    };
    blocking(move || std::thread::spawn(yielding).join().expect("background work does not panic")).await
}

/// Makes durable which files it has.
fn sync_directory(directory: &std::path::Path) -> io::Result<()> {
    std::fs::File::open(directory)?.sync_all()
}

fn too_new(what: &str, format: u32, known: u32) -> io::Error {
    let message = format!("{what} has format {format}, and this Drover reads up to {known}: upgrade this replica");
    io::Error::new(io::ErrorKind::Unsupported, message)
}
