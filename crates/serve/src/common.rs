//! The settings that all services have.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use http::uri::Authority;
use tracing::level_filters::LevelFilter;

/// Where each service listens, on loopback, unless it is told otherwise.
pub mod port {
    pub const GATEWAY: u16 = 4646;
    pub const STATE: u16 = 4647;
    pub const BROKER: u16 = 4648;
    pub const SCHEDULER: u16 = 4649;
    pub const CLIENT: u16 = 4650;
    pub const HISTORY: u16 = 4651;
}

#[derive(Clone, Debug, clap::Args)]
pub struct Common {
    /// A TOML file of settings, named as the flags are but with underscores. DROVER_* variables and flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Where to serve gRPC, health, reflection and /metrics [default: the service's own port on 127.0.0.1]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    pub listen: Option<String>,

    /// Use mutual TLS, with the files that `drover tls` put in this directory. They are read again when they change
    #[arg(long, value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,

    /// Listen beyond loopback without TLS, or as a gateway without ACLs
    #[arg(long)]
    pub allow_insecure: bool,

    /// off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,

    /// Threads that serve requests [default: one for every four cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub threads: Option<u16>,

    /// Requests and streams that may be open at once. Further ones are refused
    #[arg(long, value_name = "N", default_value = "65536")]
    pub max_requests: NonZeroU32,
}

impl Common {
    /// Handing work from thread to thread costs CPU, and on a small machine the services compete for it.
    pub(crate) fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or((cores / 4).max(1), usize::from)
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct StateAddresses {
    /// The replicas of the state service. One that answers is enough to find the rest
    #[arg(
        long,
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        value_parser = host_and_port,
        default_value = "127.0.0.1:4647"
    )]
    pub state: Vec<String>,
}

/// Checks a setting that holds an address.
pub fn host_and_port(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.parse::<Authority>() {
        Ok(parsed) if parsed.port().is_some() && !parsed.host().is_empty() && !text.contains('@') => Ok(text.into()),
        _ => Err("expected HOST:PORT".into()),
    }
}

/// The name of a replica or a region. These go into headers and files as they are.
pub fn plain_name(text: &str) -> Result<String, String> {
    const MAX_BYTES: usize = 64;
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !plain || !(1..=MAX_BYTES).contains(&text.len()) {
        return Err(format!("a name is 1 to {MAX_BYTES} letters, digits, dots, dashes and underscores"));
    }
    Ok(text.to_owned())
}
