//! openraft's settings, worked out from ours.

use std::sync::Arc;

use openraft::{Config, ConfigError, SnapshotPolicy};

use crate::Args;

/// The log keeps one entry behind a snapshot for this many changes between snapshots, for replicas that lag a little.
const CHANGES_PER_KEPT_ENTRY: u64 = 100;

pub fn config(args: &Args) -> Result<Arc<Config>, ConfigError> {
    // A follower waits for the leader's lease, which is `election_timeout_max`, and then for its own timeout. So it
    // stands after 80 to 100% of our setting, and pre-vote lets it win only if a majority has had 50% of silence.
    let timeout = args.election_timeout.as_millis() as u64;
    let config = Config {
        election_timeout_max: timeout / 2,
        election_timeout_min: timeout * 3 / 10,
        heartbeat_interval: timeout / 5,
        // Until `Franchise::obtain`.
        enable_elect: false,
        enable_pre_vote: Some(true),
        // A leader that resumed its term after a crash could give two entries one ID.
        enable_leader_restore: Some(false),
        // A replica with a broken disk is replaced by starting it again with an empty one.
        allow_log_reversion: Some(true),
        // Entries vary too much in size for a count of them to say when. The machine counts changes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: args.snapshot_after / CHANGES_PER_KEPT_ENTRY,
        api_batch_linger_ms: 0,
        // A replica that comes back must hear from the leader before it stands for election.
        backoff: format!("5ms 10ms 20ms ...{}ms", timeout / 5),
        ..Config::default()
    };
    config.validate().map(Arc::new)
}
