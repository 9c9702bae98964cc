//! A query that is answered again whenever its answer changes.

use std::sync::Arc;
use std::time::Duration;

use drover_link::ReadOptions;
use drover_model::{Cursor, Excerpt, Query};
use futures_util::stream::{self, BoxStream, StreamExt};

use super::Gateway;
use super::translation::records;
use crate::error::{Kind, Result};

/// Each update of a watch reads all that it covers. This pause for each record keeps a large one from taking a core.
const WATCH_PAUSE_PER_RECORD: Duration = Duration::from_micros(25);
const BUSY_WATCH_PAUSE: Duration = Duration::from_secs(1);

impl Gateway {
    /// The answer to `query` now, and again whenever it has changed. The stream ends only with an error.
    pub fn watch(self: Arc<Self>, query: Query) -> BoxStream<'static, Result<Excerpt>> {
        let start = (self, query, None, Duration::ZERO);
        let answers = stream::try_unfold(start, async |(gateway, query, seen, pause)| {
            if pause >= Duration::from_millis(1) {
                tokio::time::sleep(pause).await;
            }
            let excerpt = gateway.read_newer(&query, seen).await?;
            let seen = Cursor { epoch: excerpt.epoch, index: excerpt.index };
            let pause = WATCH_PAUSE_PER_RECORD.mul_f64(records(&excerpt) as f64);
            Ok(Some((excerpt, (gateway, query, Some(seen), pause))))
        });
        answers.boxed()
    }

    async fn read_newer(&self, query: &Query, seen: Option<Cursor>) -> Result<Excerpt> {
        let waiting = |seen: Cursor| ReadOptions { stale: false, after: seen.index, wait: ReadOptions::MAX_WAIT };
        loop {
            let excerpt = match self.read(query.clone(), seen.map(waiting).unwrap_or_default()).await {
                // A stream that has begun only falls behind.
                Err(error) if error.kind == Kind::Busy && seen.is_some() => {
                    self.idle(BUSY_WATCH_PAUSE).await?;
                    continue;
                }
                excerpt => excerpt?,
            };
            if seen != Some(Cursor { epoch: excerpt.epoch, index: excerpt.index }) {
                return Ok(excerpt);
            }
        }
    }
}
