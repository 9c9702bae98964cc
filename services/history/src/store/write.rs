//! Storing chronicles, and removing rows that are too old.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Chronicle, Timestamp};
use sqlx::{AnyConnection, Row as _};

use super::rows::{Row, Rows, Specs};
use super::tables::{self, Table};
use super::value::{shown, statement};
use super::{Result, Store, in_time};

/// Rows in one statement. A few fixed sizes keep the number of prepared statements small.
const STATEMENT_SIZES: [usize; 3] = [64, 8, 1];
/// Rows that one statement removes, so that none holds up writing for long.
const PRUNED_AT_ONCE: usize = 2000;

/// The update changes nothing, and takes the lock that makes writers go one at a time.
const LOCK_EPOCH: &str = "INSERT INTO epochs (epoch, stored_through) VALUES ($1, 0) \
    ON CONFLICT (epoch) DO UPDATE SET stored_through = epochs.stored_through RETURNING stored_through";
const ADVANCE_EPOCH: &str = "UPDATE epochs SET stored_through = $1 WHERE epoch = $2";

impl Store {
    /// Stores those that are not stored yet, and says how many rows that made in each table.
    pub async fn record(&self, chronicles: &[Arc<Chronicle>], specs: &Specs) -> Result<BTreeMap<&'static str, u64>> {
        self.migrate().await?;
        let mut connection = self.writers.acquire().await?;
        let written = self.record_on(&mut connection, chronicles, specs).await;
        // After a failover it may lead to a standby, which would refuse every write for as long as it is kept.
        written.inspect_err(|_| connection.close_on_drop())
    }

    async fn record_on(
        &self,
        connection: &mut AnyConnection,
        chronicles: &[Arc<Chronicle>],
        specs: &Specs,
    ) -> Result<BTreeMap<&'static str, u64>> {
        let mut written = BTreeMap::new();
        for run in chronicles.chunk_by(|a, b| a.cursor.epoch == b.cursor.epoch) {
            let mut transaction = sqlx::Connection::begin(&mut *connection).await?;
            let epoch = shown(run[0].cursor.epoch);
            let locked = statement(LOCK_EPOCH.into(), [epoch.clone()]).fetch_all(&mut *transaction).await?;
            let stored = locked.first().ok_or(sqlx::Error::RowNotFound)?.try_get::<i64, _>(0)?.cast_unsigned();
            let new = &run[run.partition_point(|chronicle| chronicle.cursor.index.0 <= stored)..];
            if let Some(last) = new.last() {
                let mut rows = Rows::of(new, specs);
                for table in tables::ALL {
                    let rows = rows.take(table);
                    *written.entry(table.name).or_default() += rows.len() as u64;
                    self.insert(&mut transaction, table, rows).await?;
                }
                statement(ADVANCE_EPOCH.into(), [last.cursor.index.0.into(), epoch]).execute(&mut *transaction).await?;
            }
            transaction.commit().await?;
        }
        Ok(written)
    }

    async fn insert(&self, connection: &mut AnyConnection, table: &Table, rows: Vec<Row>) -> Result<()> {
        let mut rows = rows.into_iter();
        for size in STATEMENT_SIZES {
            let mut sql = None;
            while rows.len() >= size {
                let sql = sql.get_or_insert_with(|| self.insertion(table, size)).clone();
                statement(sql, rows.by_ref().take(size).flatten()).execute(&mut *connection).await?;
            }
        }
        Ok(())
    }

    fn insertion(&self, Table { name, columns, key_length, revised, .. }: &Table, rows: usize) -> String {
        let row = |row| {
            let places = (1..=columns.len()).map(|column| self.dialect.placeholder(row * columns.len() + column));
            format!("({})", Vec::from_iter(places).join(", "))
        };
        let values = Vec::from_iter((0..rows).map(row)).join(", ");
        let changes = Vec::from_iter(revised.iter().map(|column| format!("{column} = excluded.{column}"))).join(", ");
        let action = if changes.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {changes}") };
        let (key, columns) = (columns[..*key_length].join(", "), columns.join(", "));
        format!("INSERT INTO {name} ({columns}) VALUES {values} ON CONFLICT ({key}) DO {action}")
    }

    /// Removes the rows from before `time`, and counts them.
    pub async fn prune(&self, time: Timestamp) -> Result<u64> {
        self.migrate().await?;
        let mut removed = 0;
        for Table { name, time: age, .. } in tables::ALL {
            let oldest = format!("SELECT {age} FROM {name} WHERE {age} < $1 ORDER BY {age} LIMIT {PRUNED_AT_ONCE}");
            let sql = format!("DELETE FROM {name} WHERE {age} <= (SELECT MAX({age}) FROM ({oldest}) AS oldest)");
            loop {
                match in_time(statement(sql.clone(), [time.into()]).execute(&self.writers)).await?.rows_affected() {
                    0 => break,
                    rows => removed += rows,
                }
            }
        }
        Ok(removed)
    }
}
