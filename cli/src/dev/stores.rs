//! Where the brokers and the history service of a local cluster keep things.

use clap::value_parser;

const MAX_BROKERS: u16 = 10;

#[derive(clap::Args)]
pub struct Stores {
    /// How many brokers; more than one need --redis
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=i64::from(MAX_BROKERS)))]
    pub brokers: u16,
    /// A Redis for the brokers' queue [default: the one broker's memory]
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,
    /// A Postgres database for history [default: SQLite, in the data directory]
    #[arg(long, value_name = "URL")]
    pub database: Option<String>,
}

impl Stores {
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.brokers == 1 || self.redis.is_some(), "several brokers need --redis, to share a queue");
        Ok(())
    }
}
