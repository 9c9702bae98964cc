//! Keeps the queue in step with the ledger.

use std::time::Duration;

use anyhow::{Context, Result};
use drover_link::{FeedItem, StateLink};
use drover_model::{Cursor, Feed, Span};
use drover_serve::now;
use futures_util::StreamExt;
use tokio::time::Instant;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::core::{Edit, Tracker};
use crate::metrics::Metrics;
use crate::queue::Queue;

/// Delays are by the wall clock, which can step while this sleeps.
const LONGEST_SLEEP: Span = Span::seconds(5);

/// Every broker tracks the ledger, so that any can take over the feeding of the queue at once.
pub async fn feed<Q: Queue>(link: &StateLink, queue: &Q, metrics: &Metrics, health: HealthReporter) -> Result<()> {
    let mut feed = link.follow(Feed::Queue, None);
    let (mut tracker, mut seen) = (Tracker::default(), Cursor::default());
    let mut feeder = Feeder { queue, standing: Standing::Waiting, called: None, trouble: None, health };
    // Half a ledger would wake work out of order.
    let mut is_whole = false;
    metrics.queue_up.set(1);
    loop {
        let patience = if is_whole { tracker.next_due().since(now()).min(feeder.next_pulse()) } else { LONGEST_SLEEP };
        if let Ok(item) = tokio::time::timeout(patience.min(LONGEST_SLEEP).into(), feed.next()).await {
            match item.context("the change stream ended")? {
                FeedItem::Reset(cursor) => {
                    (tracker, seen, is_whole) = (Tracker::default(), cursor, false);
                    (feeder.standing, feeder.called) = (Standing::Waiting, None);
                }
                FeedItem::Records(records) => records.iter().for_each(|record| tracker.observe(seen.index, record)),
                FeedItem::Restored(_) => is_whole = true,
                FeedItem::Commits { commits, through } => {
                    for commit in &commits {
                        for change in &commit.changes {
                            // Only the feeder counts it, so that the brokers' figures add up.
                            if feeder.standing == Standing::Feeding
                                && let Some(wait) = tracker.wait_ended_by(change)
                            {
                                metrics.placement_seconds.observe(Duration::from(wait).as_secs_f64());
                            }
                            tracker.observe(commit.index, change);
                        }
                    }
                    seen.index = through;
                }
            }
        }
        if is_whole {
            let edits = tracker.edits(now());
            feeder.tell(edits, &tracker, seen).await;
            metrics.count(tracker.census());
        }
        metrics.feeding.set((feeder.standing == Standing::Feeding).into());
        metrics.queue_up.set((feeder.standing != Standing::CutOff).into());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Feeding,
    Waiting,
    CutOff,
}

struct Feeder<'a, Q> {
    queue: &'a Q,
    standing: Standing,
    called: Option<Instant>,
    /// Why the last call failed.
    trouble: Option<String>,
    health: HealthReporter,
}

impl<Q: Queue> Feeder<'_, Q> {
    fn next_pulse(&self) -> Span {
        self.called.map_or(Span::ZERO, |called| Span(Q::PULSE.0.saturating_sub(Span::from(called.elapsed()).0)))
    }

    async fn tell(&mut self, edits: Vec<Edit>, tracker: &Tracker, seen: Cursor) {
        let is_urgent = self.standing == Standing::Feeding && !edits.is_empty();
        if !is_urgent && self.next_pulse() > Span::ZERO {
            return;
        }
        let fed = self.try_to_feed(edits, tracker, seen).await;
        let standing = match fed {
            Ok(true) => Standing::Feeding,
            Ok(false) => Standing::Waiting,
            Err(_) => Standing::CutOff,
        };
        let trouble = fed.err().map(|error| error.to_string());
        if trouble != self.trouble {
            trouble.iter().for_each(|why| tracing::warn!("can't reach the queue: {why}"));
            let status = if trouble.is_some() { ServingStatus::NotServing } else { ServingStatus::Serving };
            self.health.set_service_status("", status).await;
            self.trouble = trouble;
        }
        if standing == Standing::Waiting && self.standing != standing {
            tracing::info!("another broker feeds the queue");
        }
        (self.standing, self.called) = (standing, Some(Instant::now()));
    }

    async fn try_to_feed(&self, edits: Vec<Edit>, tracker: &Tracker, seen: Cursor) -> Result<bool> {
        if self.standing == Standing::Feeding && self.queue.edit(edits, seen).await? {
            return Ok(true);
        }
        let is_rebuilt = self.queue.claim(seen).await? && self.queue.edit(tracker.all_offers(), seen).await?;
        if is_rebuilt {
            tracing::info!("rebuilt the queue from index {}", seen.index);
        }
        Ok(is_rebuilt)
    }
}
