//! Ending a node's tasks while its client is not running.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use drover_model::Span;
use drover_serve::tls::authority::NodeKey;
use drover_serve::{DataDir, now};
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};

use crate::driver::docker;
use crate::engine::{ALLOCS_DIR, stop_order};
use crate::journal::Journal;
use crate::lifecycle::{End, Node, Start};
use crate::supervisor::{Intent, Orders, Stop, Supervisors};
use crate::threads::{block_on, on_own_thread};

/// A longer `kill_timeout` is cut to this.
const MAX_GRACE: Span = Span::seconds(2);
const PATIENCE: Duration = Duration::from_secs(20);

/// Stops every task of the client that uses `data_dir`, and returns once they are gone. That client must not be
/// running. When it next starts, it reports their allocations as halted.
pub fn halt_tasks(data_dir: &Path) -> Result<()> {
    // A thread of its own, since the caller's may already have a runtime.
    on_own_thread(|| block_on(halt(data_dir)))?
}

async fn halt(data_dir: &Path) -> Result<()> {
    let data_dir = DataDir::lock(data_dir)?;
    let Some(journal) = Journal::read(data_dir.path()).transpose() else { return Ok(()) };
    let supervisors = Supervisors::open(data_dir.path()).context("can't reach the tasks' supervisors")?;
    let (node, attempts) = match journal {
        Ok((header, entries)) => {
            let node = Node::resume(entries, Start { now: now(), seed: 0, rebooted: false, keep_finished: 0 });
            (header.node, Vec::from_iter(node.attempts().map(|(attempt, kill)| (attempt, stop_order(kill)))))
        }
        // This is the way back from a damaged journal. Only the tasks' own kill signals are lost with it.
        Err(_) => {
            let by_default = |attempt| (attempt, Stop { signal: None, timeout: MAX_GRACE });
            (NodeKey::read(data_dir.path())?.node(), supervisors.attempts()?.into_iter().map(by_default).collect())
        }
    };
    let stopping = attempts.into_iter().map(|(attempt, stop)| {
        let (sender, stop) = watch::channel(Some(Stop { timeout: stop.timeout.min(MAX_GRACE), ..stop }));
        let orders = Orders { stop, signals: mpsc::channel(1).1 };
        let following = supervisors.clone().follow(attempt, Intent::Conclude(End::Cancelled), orders, |_| async {});
        async move { (following.await, sender) }
    });
    let stopped = tokio::time::timeout(PATIENCE, join_all(stopping)).await;
    crate::secrets_dir::unmount_all(&data_dir.path().join(ALLOCS_DIR));
    stopped.map_err(|_| anyhow!("some tasks of {} would not end", data_dir.path().display()))?;
    crate::network::take_down_all(data_dir.path()).await.context("can't take down the allocations' networks")?;
    docker::remove_containers(data_dir.path(), node).await
}
