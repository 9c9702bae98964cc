//! Whether this replica may take part in elections.
//!
//! One that starts with an empty log may have lost entries that it acknowledged, and its vote could elect a replica that
//! lacks them. So it neither votes nor stands until it has caught up with a leader, or has seen that the cluster is new:
//! that a majority of its founders has no history.
//!
//! A new cluster can't deadlock on this. Until there is a leader, nobody has a history, so everyone finds the cluster new.
//! Once there has been one, the majority that elected it has the franchise for good, and can elect another.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use drover_link::Backoff;
use futures_util::{StreamExt, future};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{LogId, LogStore, Network, Raft};
use crate::blocking;
use crate::cluster::Cluster;

/// An empty file in the data directory, which is there for as long as the franchise is withheld.
const MARKER: &str = "catching-up";

pub struct Franchise {
    directory: PathBuf,
    log: LogStore,
    network: Network,
    /// `None` for a replica that can only be added to a cluster.
    others_needed: Option<usize>,
    patience: Duration,
    /// The latest leader's term, and what it had committed when it made contact.
    goal: Mutex<(u64, Option<LogId>)>,
    granted: CancellationToken,
    warned: Once,
}

/// The first entry only names the replicas, and each can write it for itself.
pub fn is_history(last_index: Option<u64>) -> bool {
    last_index > Some(0)
}

impl Franchise {
    /// It must come before Raft writes to the log.
    pub fn open(
        directory: &Path,
        cluster: &Cluster,
        log: LogStore,
        network: Network,
        patience: Duration,
    ) -> io::Result<Self> {
        let (marker, others_needed) = (directory.join(MARKER), cluster.founders_needed());
        if others_needed != Some(0) && log.last_index().is_none() && log.term() == 0 {
            File::create(&marker)?;
            File::open(directory)?.sync_all()?;
        }
        let granted = CancellationToken::new();
        if marker.try_exists()? {
            tracing::info!("this replica started empty: it will vote once it has caught up, or if the cluster is new");
        } else {
            granted.cancel();
        }
        Ok(Self {
            directory: directory.to_owned(),
            log,
            network,
            others_needed,
            patience,
            goal: Mutex::default(),
            granted,
            warned: Once::new(),
        })
    }

    pub fn is_granted(&self) -> bool {
        self.granted.is_cancelled()
    }

    /// Returns once the franchise is granted, and lets Raft stand for election from then on.
    pub async fn obtain(&self, raft: &Raft) {
        let asking = async {
            let mut backoff = Backoff::default();
            loop {
                self.grant_if_cluster_is_new().await;
                backoff.wait().await;
            }
        };
        self.granted.run_until_cancelled(asking).await;
        raft.runtime_config().elect(true);
    }

    /// Whether Raft may be asked to vote for a candidate whose log ends at `last`.
    pub async fn may_vote(&self, last: Option<LogId>) -> bool {
        // The first candidate may have started since this replica last asked around.
        if !self.is_granted() && !is_history(last.map(|id| id.index)) {
            self.grant_if_cluster_is_new().await;
        }
        self.is_granted()
    }

    /// Only the first is logged, since a candidate asks several times a second.
    pub fn refusal(&self) -> Status {
        let reason = "this replica started with an empty data directory, and has yet to catch up with a leader";
        self.warned.call_once(|| tracing::warn!("refusing to vote: {reason}, which the others must elect without it"));
        Status::failed_precondition(reason)
    }

    pub fn leader_called(&self, term: u64, committed: Option<LogId>) {
        let mut goal = self.goal.lock();
        if term > goal.0 {
            *goal = (term, committed);
        }
    }

    /// The log is durable, and agrees with a leader's, up to `matched`.
    pub async fn log_matched(&self, matched: LogId) {
        let (term, committed) = *self.goal.lock();
        // A new leader may not know yet how much is committed, but all of that precedes its own first entry.
        if matched.leader_id.term == term && Some(matched) >= committed {
            self.grant("it has caught up with the leader").await;
        }
    }

    async fn grant_if_cluster_is_new(&self) {
        let Some(needed) = self.others_needed.filter(|_| !is_history(self.log.last_index())) else { return };
        let fresh = self.network.survey().filter(|answer| future::ready(answer.no_history));
        if timeout(self.patience, fresh.take(needed).count()).await == Ok(needed) {
            self.grant("the cluster is new").await;
        }
    }

    /// If the disk fails, the next call from a leader or a candidate tries again.
    async fn grant(&self, reason: &'static str) {
        if self.is_granted() {
            return;
        }
        let (directory, granted) = (self.directory.clone(), self.granted.clone());
        // All in one piece, since the caller may be cancelled.
        blocking(move || match remove_marker(&directory) {
            Ok(()) => {
                tracing::info!("this replica now takes part in elections: {reason}");
                granted.cancel();
            }
            Err(error) => tracing::error!("can't remove {}: {error}", directory.join(MARKER).display()),
        })
        .await;
    }
}

fn remove_marker(directory: &Path) -> io::Result<()> {
    match std::fs::remove_file(directory.join(MARKER)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => File::open(directory)?.sync_all(),
    }
}
