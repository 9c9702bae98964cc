//! The history service: moves the ledger's outbox into SQL, exactly once, and answers questions about what it stored.
//!
//! Rows and the index that they reach are one transaction, and the ledger hears of it only afterwards. So any number
//! of these may run on one database, and each may be killed at any moment.

mod api;
mod metrics;
mod scribe;
mod store;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_link::StateLink;
use drover_model::{Role, Span};
use drover_proto::internal::archive_service_server::{self, ArchiveServiceServer};
use drover_serve::{Common, StateAddresses, now, port};
use tonic::service::Routes;

use api::Api;
use metrics::Metrics;
use scribe::Scribe;
use store::Store;

const SQLITE_FILE: &str = "history.db";
const LONGEST_BETWEEN_PRUNINGS: Span = Span::minutes(10);

/// No `Debug`: it holds a password.
#[derive(clap::Args)]
pub struct Args {
    /// A postgres:// URL. Without one, history is kept in SQLite
    #[arg(long, value_name = "URL")]
    database: Option<String>,

    /// Where the SQLite database is kept, if there is no --database
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// How long rows are kept, or "forever"
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = retention)]
    retention: Span,

    /// How much each replica keeps for history while it is away. Past that, the oldest records are lost
    #[arg(long, value_name = "KIB", default_value_t = 256 << 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=64 << 20))]
    outbox_limit: u64,

    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    state: StateAddresses,
}

fn retention(text: &str) -> Result<Span, String> {
    if text == "forever" {
        return Ok(Span(u64::MAX));
    }
    let span = Span::from(humantime::parse_duration(text).map_err(|error| error.to_string())?);
    (span >= Span::seconds(1)).then_some(span).ok_or_else(|| r#"it must be at least 1s, or "forever""#.to_owned())
}

pub fn run(args: Args) -> Result<()> {
    drover_serve::run("history", &args.common, port::HISTORY, async |mut service| {
        let store = Arc::new(match &args.database {
            Some(url) => Store::postgres(url)?,
            None => {
                let directory = args.data_dir.as_ref().context("history needs --database or --data-dir")?;
                Store::sqlite(&private_file(directory).with_context(|| format!("can't use {}", directory.display()))?)?
            }
        });
        let metrics = Metrics::new(&service.registry);
        let link = StateLink::new(&args.state.state, Role::History);
        let (scribe, errands) = Scribe::new(link, store.clone(), args.outbox_limit << 10, metrics.clone());
        service.listed = vec![archive_service_server::SERVICE_NAME];
        let api = ArchiveServiceServer::new(Api::new(store.clone(), errands));
        let health = service.health.clone();
        tokio::select! {
            result = service.serve(Routes::new(api).into_axum_router()) => result,
            never = scribe.run(health) => match never {},
            never = prune(&store, args.retention, &metrics) => match never {},
        }
    })
}

/// Jobs hold secrets. SQLite gives its other files the mode of this one.
fn private_file(directory: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(directory)?;
    let path = directory.join(SQLITE_FILE);
    OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
    Ok(path)
}

async fn prune(store: &Store, retention: Span, metrics: &Metrics) -> Infallible {
    loop {
        match store.prune(now() - retention).await {
            Ok(rows) => metrics.pruned.inc_by(rows),
            // The scribe says so if the database is away.
            Err(error) => tracing::debug!("can't remove old rows: {error}"),
        }
        tokio::time::sleep(Duration::from(retention.min(LONGEST_BETWEEN_PRUNINGS))).await;
    }
}
