//! Keeps the queue in step with the ledger.

use anyhow::{Context, Result};
use drover_link::{FeedItem, StateLink};
use drover_model::{Feed, Index, Span};
use drover_serve::now;
use futures_util::StreamExt;

use crate::core::{Edit, Tracker};
use crate::metrics::Metrics;
use crate::queue::Queue;

/// Delays are by the wall clock, which can step while this sleeps.
const LONGEST_SLEEP: Span = Span::seconds(5);

/// Returns only if the queue fails.
pub async fn feed(link: &StateLink, queue: &impl Queue, metrics: &Metrics) -> Result<()> {
    let mut feed = link.follow(Feed::Queue, None);
    let mut tracker = Tracker::default();
    // Half a ledger would wake work out of order.
    let mut restoring = Some(Index::default());
    loop {
        let patience = restoring.map_or(tracker.next_due().since(now()).min(LONGEST_SLEEP), |_| LONGEST_SLEEP);
        if let Ok(item) = tokio::time::timeout(patience.into(), feed.next()).await {
            match item.context("the change stream ended")? {
                FeedItem::Reset(cursor) => {
                    (tracker, restoring) = (Tracker::default(), Some(cursor.index));
                    queue.edit(vec![Edit::Clear]).await?;
                }
                FeedItem::Records(records) => {
                    records.iter().for_each(|record| tracker.observe(restoring.unwrap_or_default(), record));
                }
                FeedItem::Restored(cursor) => {
                    tracing::info!("rebuilt the queue from index {}", cursor.index);
                    restoring = None;
                }
                FeedItem::Commits { commits, .. } => {
                    for commit in &commits {
                        commit.changes.iter().for_each(|change| tracker.observe(commit.index, change));
                    }
                }
            }
        }
        if restoring.is_none() {
            queue.edit(tracker.edits(now())).await?;
            metrics.count(tracker.census());
        }
    }
}
