//! The settings of a replica.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_ledger::LivenessSettings;
use drover_model::{Retention, Span};
use drover_serve::{Common, plain_name};

use crate::cluster::Peer;

const ELECTION_TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(50)..=Duration::from_secs(60);
const MAX_FOUNDING_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// This replica's name, as --peers has it
    #[arg(long, default_value = "state-1", value_parser = plain_name)]
    pub(crate) name: String,

    /// Where the log and the snapshot are kept
    #[arg(long, value_name = "DIR")]
    pub(crate) data_dir: PathBuf,

    /// The keys that variables are encrypted with, the same on every replica. `drover keyring add` makes the file
    #[arg(long, value_name = "FILE")]
    pub(crate) keyring: Option<PathBuf>,

    /// The region that this cluster is
    #[arg(long, default_value = "global", value_parser = plain_name)]
    pub(crate) region: String,

    /// All 1, 3 or 5 replicas that found the cluster, this one included. A lone replica needs none
    #[arg(long, value_name = "NAME=HOST:PORT,...", value_delimiter = ',')]
    pub(crate) peers: Vec<Peer>,

    /// Found no cluster, and wait to be added to one by `drover operator raft add-peer`
    #[arg(long)]
    pub(crate) join: bool,

    /// How long a founder that starts empty listens for a cluster that it belonged to, before it founds a new one
    /// [default: twice --election-timeout]
    #[arg(long, value_name = "DURATION", value_parser = founding_delay)]
    founding_delay: Option<Duration>,

    /// How long the leader may be silent before another replica stands for election
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = election_timeout)]
    pub(crate) election_timeout: Duration,

    /// How often nodes send a heartbeat
    #[arg(long, value_name = "DURATION", default_value_t = shown(LivenessSettings::default().interval))]
    heartbeat_interval: humantime::Duration,

    /// How long after its last heartbeat a node is given up
    #[arg(long, value_name = "DURATION", default_value_t = shown(LivenessSettings::default().ttl))]
    heartbeat_ttl: humantime::Duration,

    /// When over a third of the nodes go silent together, one in a hundred is given up this often
    #[arg(long, value_name = "DURATION", default_value_t = shown(LivenessSettings::default().mass_silence_pace))]
    mass_silence_pace: humantime::Duration,

    /// How long a node's certificate lasts, and so how long a node may be off without needing a join token
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    pub(crate) node_certificate_lifetime: humantime::Duration,

    /// How long finished jobs, allocations and evaluations are kept
    #[arg(long, value_name = "DURATION", default_value_t = shown(Retention::default().age))]
    retention_age: humantime::Duration,

    /// Past this many finished records, the oldest go early
    #[arg(long, value_name = "N", default_value_t = Retention::default().count)]
    retention_count: u64,

    /// Changes between snapshots. A ledger with more records than this waits for as many changes as it has records
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) snapshot_after: u64,

    /// Changes kept for subscribers. One that falls further behind starts afresh
    #[arg(long, value_name = "N", default_value_t = 250_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) change_buffer: u64,

    #[command(flatten)]
    pub(crate) common: Common,
}

impl Args {
    pub(crate) fn check(&self) -> Result<()> {
        let (interval, ttl) = (*self.heartbeat_interval, *self.heartbeat_ttl);
        ensure!(interval >= MIN_HEARTBEAT_INTERVAL, "--heartbeat-interval must be at least {MIN_HEARTBEAT_INTERVAL:?}");
        ensure!(ttl / 2 >= interval, "--heartbeat-ttl must be at least twice --heartbeat-interval");
        ensure!(self.node_certificate_lifetime.as_secs() >= 5, "--node-certificate-lifetime must be at least 5s");
        if let Some(tls) = drover_serve::tls::current() {
            let (proved, own) = (&tls.region, &self.region);
            ensure!(proved == own, "the certificate is for region {proved:?}, and --region is {own:?}");
        }
        Ok(())
    }

    /// By default, long enough for a leader or a candidate to call.
    pub(crate) fn founding_delay(&self) -> Duration {
        self.founding_delay.unwrap_or(self.election_timeout * 2)
    }

    pub(crate) fn liveness(&self) -> LivenessSettings {
        LivenessSettings {
            interval: (*self.heartbeat_interval).into(),
            ttl: (*self.heartbeat_ttl).into(),
            mass_silence_pace: (*self.mass_silence_pace).into(),
        }
    }

    pub(crate) fn retention(&self) -> Retention {
        Retention { age: (*self.retention_age).into(), count: self.retention_count }
    }
}

fn shown(span: Span) -> humantime::Duration {
    Duration::from(span).into()
}

fn founding_delay(text: &str) -> Result<Duration> {
    let delay = humantime::parse_duration(text)?;
    ensure!(delay <= MAX_FOUNDING_DELAY, "it must be at most 365d");
    Ok(delay)
}

fn election_timeout(text: &str) -> Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    ensure!(ELECTION_TIMEOUTS.contains(&timeout), "it must be in {ELECTION_TIMEOUTS:?}");
    Ok(timeout)
}
