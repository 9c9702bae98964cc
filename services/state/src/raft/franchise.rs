//! Whether this replica may take part in elections.
//!
//! One that starts with an empty log may have lost entries that it acknowledged, and its vote could elect a replica that
//! lacks them. So it neither votes nor stands until it has caught up with a leader, or has seen that the cluster is new:
//! that a majority of its founders has no history, and that nobody who has one answered or called while it listened.
//! Replicas that were added later can't be asked, since only the log that was lost named them.
//!
//! A new cluster can't deadlock on this. Until there is a leader, nobody has a history, so everyone finds the cluster new.
//! Once there has been one, the majority that elected it has the franchise for good, and can elect another.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use drover_link::Backoff;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::trouble::unwritable;
use super::{LogId, LogStore, Network, Raft};
use crate::cluster::Cluster;
use crate::{Args, blocking};

/// An empty file in the data directory, which is there for as long as the franchise is withheld.
const MARKER: &str = "catching-up";

pub struct Franchise {
    directory: PathBuf,
    log: LogStore,
    network: Network,
    /// `None` for a replica that can only be added to a cluster.
    others_needed: Option<usize>,
    patience: Duration,
    listen_until: Instant,
    /// Done once there has been a sign of a cluster that has a history.
    cluster_seen: Once,
    /// Cancelled if this replica has founded a cluster alone, and turns out to be a member of an older one.
    pub disputed: CancellationToken,
    goal: Mutex<Goal>,
    granted: CancellationToken,
    warned: Once,
}

/// How far the log must reach.
#[derive(Clone, Copy, Default)]
struct Goal {
    /// The latest leader's.
    term: u64,
    committed: Option<LogId>,
    /// Until the leader has found where the log really ends, it may commit on the strength of entries that were lost.
    is_fixed: bool,
}

/// The first entry only names the replicas, and each can write it for itself.
pub fn is_history(last_index: Option<u64>) -> bool {
    last_index > Some(0)
}

impl Franchise {
    /// It must come before Raft writes to the log.
    pub fn open(directory: &Path, cluster: &Cluster, log: LogStore, network: Network, args: &Args) -> io::Result<Self> {
        let marker = directory.join(MARKER);
        if log.last_index().is_none() && log.term() == 0 {
            let marked = File::create(&marker).and_then(|_| crate::sync_directory(directory));
            marked.map_err(|error| unwritable(&marker, error))?;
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
            others_needed: cluster.founders_needed(),
            patience: args.election_timeout,
            listen_until: Instant::now() + args.founding_delay(),
            cluster_seen: Once::new(),
            disputed: CancellationToken::new(),
            goal: Mutex::default(),
            granted,
            warned: Once::new(),
        })
    }

    pub fn is_granted(&self) -> bool {
        self.granted.is_cancelled()
    }

    /// Whether it is the only founder, and may act as such.
    pub fn is_lone_voter(&self) -> bool {
        self.others_needed == Some(0) && self.is_granted()
    }

    /// Returns once the franchise is granted, and lets Raft stand for election from then on.
    pub async fn obtain(&self, raft: &Raft) {
        let asking = async {
            // A sleep that is over would still take a tick of the timer.
            if Instant::now() < self.listen_until {
                sleep_until(self.listen_until).await;
            }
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
        if self.is_granted() {
            return true;
        } else if is_history(last.map(|id| id.index)) {
            self.note_cluster();
        }
        // The first candidate may have started since this replica last asked around.
        self.grant_if_cluster_is_new().await;
        self.is_granted()
    }

    /// Only the first is logged, since a candidate asks several times a second.
    pub fn refusal(&self) -> Status {
        let reason = "this replica started with an empty data directory, and has yet to catch up with a leader";
        self.warned.call_once(|| tracing::warn!("refusing to vote: {reason}, which the others must elect without it"));
        Status::failed_precondition(reason)
    }

    pub fn leader_called(&self, term: u64, committed: Option<LogId>) {
        self.note_cluster();
        let mut goal = self.goal.lock();
        if term > goal.term {
            *goal = Goal { term, committed, is_fixed: false };
        } else if term == goal.term && !goal.is_fixed {
            goal.committed = goal.committed.max(committed);
        }
    }

    /// The log is durable, and agrees with a leader's, up to `matched`.
    pub async fn log_matched(&self, matched: LogId) {
        let Goal { term, committed, .. } = {
            let mut goal = self.goal.lock();
            goal.is_fixed = true;
            *goal
        };
        // A new leader may not know yet how much is committed, but all of that precedes its own first entry.
        if matched.leader_id.term == term && Some(matched) >= committed {
            self.grant("it has caught up with the leader").await;
        }
    }

    fn note_cluster(&self) {
        self.cluster_seen
            .call_once(|| tracing::info!("the cluster exists already, so this replica waits for its leader"));
    }

    fn may_be_new(&self) -> bool {
        // Without the franchise, only a leader can have given it a term.
        !self.cluster_seen.is_completed() && self.log.term() == 0 && !is_history(self.log.last_index())
    }

    async fn grant_if_cluster_is_new(&self) {
        let may_ask = self.may_be_new() && Instant::now() >= self.listen_until;
        let Some(needed) = self.others_needed.filter(|_| may_ask) else { return };
        let answers: Vec<_> = self.network.survey().take_until(sleep(self.patience)).collect().await;
        if answers.iter().any(|answer| !answer.no_history) {
            self.note_cluster();
        } else if answers.len() >= needed && self.may_be_new() {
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
        _ => crate::sync_directory(directory),
    }
}
