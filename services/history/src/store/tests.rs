//! What Postgres may do to a connection.

use drover_integration::harness::{Detour, PATIENCE, Postgres};
use sqlx::Row;

use super::*;
use crate::tests::bench::{Bench, write};

#[tokio::test]
async fn commits_are_flushed_and_connections_that_a_failover_leaves_are_replaced() {
    let Some(postgres) = Postgres::new() else { return };
    let alter = |change: &str| postgres.query(&format!("BEGIN READ WRITE; ALTER DATABASE postgres {change}; COMMIT"));
    let detour = Detour::to(postgres.port());
    let store =
        Store::postgres(&postgres.url().replace(&postgres.port().to_string(), &detour.port.to_string())).unwrap();
    let mut bench = Bench::new();
    bench.register_parent("report");
    let batch = bench.outbox(u64::MAX);
    store.migrate().await.unwrap();

    // As when the address still leads to the server that has become the standby.
    alter("SET default_transaction_read_only = on");
    let refusal = store.record(&batch.chronicles, &batch.referenced.specs).await.unwrap_err();
    assert!(refusal.to_string().contains("read-only"), "{refusal}");
    alter("RESET default_transaction_read_only");
    alter("SET synchronous_commit = off");
    assert!(write(&store, &batch).await > 0);

    let mut held = Vec::new();
    for _ in 0..WRITERS {
        let mut connection = store.writers.acquire().await.unwrap();
        let setting = connection.fetch_one("SELECT current_setting('synchronous_commit')").await.unwrap();
        assert_eq!(setting.get::<String, _>(0), "on");
        held.push(connection);
    }
    detour.strand();
    drop(held);
    timeout(PATIENCE, async { while store.record(&[], &Default::default()).await.is_err() {} }).await.unwrap();
}
