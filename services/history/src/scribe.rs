//! The loop: read the outbox, store it, acknowledge it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_link::{Backoff, ReadOptions, StateLink};
use drover_model::{Acknowledgement, Command, Cursor, Epoch, Excerpt, Index, Query};
use drover_serve::{new_request_id, now};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::metrics::Metrics;
use crate::store::Store;

/// A few thousand records. Acknowledging them holds up the ledger for a few milliseconds.
const BATCH_WEIGHT: u64 = 2 << 20;
/// Records gather for this long, so that history costs a busy cluster few commands. An inquiry cuts it short.
const GATHERING: Duration = Duration::from_secs(1);
/// An idle service looks this often whether the database is still there.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERRANDS: usize = 1024;

pub struct Scribe {
    link: StateLink,
    store: Arc<Store>,
    capacity: u64,
    /// The ledger that has been told of `capacity`.
    told: Option<Epoch>,
    errands: mpsc::Receiver<oneshot::Sender<()>>,
    /// Those who wait for the outbox to be empty once more.
    waiting: Vec<oneshot::Sender<()>>,
    metrics: Metrics,
}

pub struct Errands(mpsc::Sender<oneshot::Sender<()>>);

impl Errands {
    /// Whether everything that the ledger held at this call was stored in good time.
    pub async fn catch_up(&self) -> bool {
        let (done, is_done) = oneshot::channel();
        self.0.try_send(done).is_ok() && matches!(timeout(CATCH_UP_TIMEOUT, is_done).await, Ok(Ok(())))
    }
}

impl Scribe {
    pub fn new(link: StateLink, store: Arc<Store>, capacity: u64, metrics: Metrics) -> (Self, Errands) {
        let (sender, errands) = mpsc::channel(MAX_ERRANDS);
        (Self { link, store, capacity, told: None, errands, waiting: Vec::new(), metrics }, Errands(sender))
    }

    pub async fn run(mut self, health: HealthReporter) -> Infallible {
        let (mut backoff, mut trouble) = (Backoff::default(), None);
        loop {
            let result = self.drain().await.map_err(|error| format!("{error:#}"));
            if result.as_ref().err() != trouble.as_ref() {
                match &result {
                    Ok(()) => tracing::info!("history has caught up"),
                    Err(error) => tracing::warn!("history is falling behind: {error}"),
                }
                let status = if result.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
                health.set_service_status("", status).await;
            }
            trouble = result.err();
            if trouble.is_some() {
                backoff.wait().await;
            } else {
                backoff.reset();
                self.rest().await;
            }
        }
    }

    async fn rest(&mut self) {
        let news = async {
            let until_any = ReadOptions { stale: false, after: Index(1), wait: LONGEST_IDLE };
            // If this fails, so will the next read, which says why.
            let _ = self.link.read(Query::Outbox { weight: 0 }, until_any).await;
            sleep(GATHERING).await;
        };
        tokio::select! {
            () = news => {}
            Some(errand) = self.errands.recv() => self.waiting.push(errand),
        }
    }

    async fn drain(&mut self) -> Result<()> {
        loop {
            self.waiting.extend(std::iter::from_fn(|| self.errands.try_recv().ok()));
            self.waiting.retain(|errand| !errand.is_closed());
            // While the database is away, there is no point in fetching a whole batch again and again.
            let weight = if self.metrics.database_up.get() == 1 { BATCH_WEIGHT } else { 1 };
            let batch = self.link.read(Query::Outbox { weight }, ReadOptions::default()).await?;
            if self.told != Some(batch.epoch) {
                self.acknowledge(Cursor { epoch: batch.epoch, index: Index(0) }).await?;
            }
            let lag = batch.chronicles.first().map(|oldest| now().since(oldest.time)).unwrap_or_default();
            self.metrics.lag_seconds.set(Duration::from(lag).as_secs_f64());
            self.write(&batch).await?;

            let last = batch.chronicles.last().map(|last| last.cursor.index);
            let is_all = last.is_none_or(|last| last >= batch.index);
            if is_all {
                self.metrics.lag_seconds.set(0.0);
                self.waiting.drain(..).for_each(|errand| _ = errand.send(()));
            }
            if let Some(index) = last {
                self.acknowledge(Cursor { epoch: batch.epoch, index }).await?;
            }
            if is_all {
                return Ok(());
            }
        }
    }

    async fn write(&self, batch: &Excerpt) -> Result<()> {
        let timer = (!batch.chronicles.is_empty()).then(|| self.metrics.write_seconds.start_timer());
        let written = timeout(WRITE_TIMEOUT, self.store.record(&batch.chronicles, &batch.referenced.specs)).await;
        drop(timer);
        let written = written.context("the database does not answer").and_then(|written| Ok(written?));
        self.metrics.database_up.set(written.is_ok().into());
        for (table, rows) in written.inspect_err(|_| self.metrics.failures.inc())? {
            self.metrics.rows.with_label_values(&[table]).inc_by(rows);
        }
        Ok(())
    }

    async fn acknowledge(&mut self, through: Cursor) -> Result<()> {
        let command = Command::History(Acknowledgement { through, capacity: self.capacity });
        self.link.propose(new_request_id(), command).await?.result?;
        self.told = Some(through.epoch);
        Ok(())
    }
}
