//! The database. One schema and one set of statements serve SQLite and Postgres.

mod read;
mod rows;
mod select;
mod tables;
#[cfg(test)]
mod tests;
mod value;
mod write;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use drover_model::codec::DecodeError;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyPool, ConnectOptions, Connection, Executor, SqlSafeStr};
use tokio::sync::OnceCell;
use tokio::time::timeout;

const MIGRATIONS: &[(&str, &str)] = &[("first", include_str!("../../migrations/1_first.sql"))];
/// Writing has connections of its own, so that no crowd of readers can hold it up. The second is for pruning.
const WRITERS: u32 = 2;
const READERS: u32 = 4;
const CONNECTION_WAIT: Duration = Duration::from_secs(3);
/// For a connection that is given back to end what it was doing.
const RELEASE_WAIT: Duration = Duration::from_secs(5);
const IDLE_CONNECTION_KEPT: Duration = Duration::from_secs(60);
/// sqlx has no timeout of its own for an answer, and sets no TCP keepalive.
const ANSWER_WAIT: Duration = Duration::from_secs(60);

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// None of these shows the URL.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the history database failed: {0}")]
    Database(String),
    #[error("a row of the history database can't be read, and may be of a newer Drover: {0}")]
    Unreadable(String),
    #[error("page_token is not one that this listing gave")]
    Bookmark,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::Database(format!("no connection within {CONNECTION_WAIT:?}")),
            error => Self::Database(error.to_string()),
        }
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// The ledger forgets what is acknowledged, so a commit must be on disk, whatever the server's default.
    fn session_settings(self) -> &'static str {
        match self {
            Self::Sqlite => "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
            // A service that freezes in a transaction must not keep another from taking over.
            Self::Postgres => {
                "SET idle_in_transaction_session_timeout = '15s'; SET statement_timeout = '60s'; \
                 SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
            }
        }
    }

    /// For the argument with this number, from 1. SQLite takes quadratic time over numbered ones.
    fn placeholder(self, number: usize) -> String {
        match self {
            Self::Sqlite => "?".to_owned(),
            Self::Postgres => format!("${number}"),
        }
    }
}

/// It connects when it is first used, and again after any failure.
pub struct Store {
    dialect: Dialect,
    writers: AnyPool,
    readers: AnyPool,
    migrated: OnceCell<()>,
}

impl Store {
    pub fn sqlite(file: &Path) -> anyhow::Result<Self> {
        let path = percent_encode(file.as_os_str().as_bytes(), NON_ALPHANUMERIC);
        Self::new(Dialect::Sqlite, &format!("sqlite:{path}?mode=rwc"))
    }

    pub fn postgres(url: &str) -> anyhow::Result<Self> {
        let is_postgres = ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        ensure!(is_postgres, "--database must start with postgres://; for SQLite, give --data-dir alone");
        Self::new(Dialect::Postgres, url)
    }

    fn new(dialect: Dialect, url: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let options: AnyConnectOptions = url.parse().map_err(|_| {
            anyhow::anyhow!("--database is not a URL like postgres://USER:PASSWORD@HOST:PORT/NAME, with escapes")
        })?;
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(CONNECTION_WAIT)
                .idle_timeout(IDLE_CONNECTION_KEPT)
                .after_connect(move |connection, _| {
                    Box::pin(async move { connection.execute(dialect.session_settings()).await.map(drop) })
                })
                // A connection whose server has vanished would keep its place in the pool while it waits for an answer.
                .after_release(move |connection, _| {
                    Box::pin(async move {
                        Ok(dialect == Dialect::Sqlite
                            || matches!(timeout(RELEASE_WAIT, connection.ping()).await, Ok(Ok(()))))
                    })
                })
                .connect_lazy_with(options.clone().disable_statement_logging())
        };
        Ok(Self { dialect, writers: pool(WRITERS), readers: pool(READERS), migrated: OnceCell::new() })
    }

    /// Whether the database is there, with its tables.
    pub async fn check(&self) -> Result<()> {
        self.migrate().await?;
        Ok(self.readers.acquire().await?.ping().await?)
    }

    async fn migrate(&self) -> Result<()> {
        let migrate = || async {
            let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
                Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
            });
            // A migration that fails keeps its lock for as long as its connection lasts.
            let mut connection = self.writers.acquire().await?.detach();
            let migrated =
                Migrator::with_migrations(migrations.collect()).run_direct(None, &mut connection, false).await;
            migrated.map_err(|error| Error::Database(error.to_string()))?;
            Ok::<_, Error>(connection.close().await?)
        };
        self.migrated.get_or_try_init(|| in_time(migrate())).await.copied()
    }
}

async fn in_time<T, E: Into<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| Error::Database(format!("no answer within {ANSWER_WAIT:?}"));
    timeout(ANSWER_WAIT, work).await.map_err(late)?.map_err(Into::into)
}
