//! How much the gateway has under way at once. The rest waits a while, and is then told that the gateway is busy.

use std::time::Duration;

use drover_link::ReadOptions;
use drover_model::{Excerpt, JobParts, Name, Query};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Gateway, at_once};
use crate::error::{Kind, Result};

/// Few enough for the leader to get through them before any has waited so long that its outcome is unknown.
const MAX_CHANGES: usize = 4096;
/// By [`Size`].
const MAX_READS: [usize; 4] = [1024, 16, 4, 2];
/// A larger answer is asked for again, in the line for the next size.
const MAX_RECORD_BYTES: u64 = 128 << 10;
const MAX_JOB_BYTES: u64 = 16 << 20;
/// Each takes the leader's one thread for as long as a plan would.
const MAX_PREVIEWS: usize = 2;
const MAX_WAITING: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(10);

/// Threads that make answers of large excerpts.
pub(super) static RENDERERS: Semaphore = Semaphore::const_new(4);
/// A filter can keep its thread for long, so filters get only half of them.
pub(super) static FILTERS: Line = Line::new(2);
/// Each is gathered from many reads.
pub(super) static WHOLE_CATALOGUES: Line = Line::new(8);

pub struct Turns {
    pub changes: Line,
    pub previews: Line,
    /// Stale reads have lines of their own, since the others keep their turns while there is no leader.
    reads: [[Line; 4]; 2],
    /// For blocking reads, which must leave room for requests that end.
    watchers: Semaphore,
}

pub struct Line {
    turns: Semaphore,
    places: Semaphore,
}

/// What an answer grows with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Record,
    Job,
    Cluster,
    /// The answer is a page, but the leader goes through every record for it, and for one caller at a time.
    Scan,
}

impl Turns {
    pub fn new(max_requests: usize) -> Self {
        Self {
            changes: Line::new(MAX_CHANGES),
            previews: Line::new(MAX_PREVIEWS),
            reads: [(); 2].map(|()| MAX_READS.map(Line::new)),
            watchers: Semaphore::new(max_requests.div_ceil(2)),
        }
    }

    fn watcher(&self) -> Result<SemaphorePermit<'_>> {
        let busy = |_| Kind::Busy.because("too many requests are waiting for changes; try again later");
        self.watchers.try_acquire().map_err(busy)
    }
}

impl Line {
    const fn new(turns: usize) -> Self {
        Self { turns: Semaphore::const_new(turns), places: Semaphore::const_new(MAX_WAITING) }
    }

    pub async fn take(&self) -> Result<SemaphorePermit<'_>> {
        if let Ok(turn) = self.turns.try_acquire() {
            return Ok(turn);
        }
        let busy = || Kind::Busy.because("the cluster has too much to do; try again later");
        let _place = self.places.try_acquire().map_err(|_| busy())?;
        tokio::time::timeout(PATIENCE, self.turns.acquire()).await.ok().and_then(Result::ok).ok_or_else(busy)
    }
}

impl Gateway {
    pub(super) async fn read_in_turn(&self, query: Query, options: ReadOptions) -> Result<Excerpt> {
        let (mut size, signal) = weigh(&query);
        let line = |size: Size| &self.turns.reads[usize::from(options.stale)][size as usize];
        let is_blocking = !options.wait.is_zero();
        let _watcher = is_blocking.then(|| self.turns.watcher()).transpose()?;
        match signal {
            None if is_blocking => match self.link.read_within(MAX_RECORD_BYTES, &query, options).await? {
                Some(excerpt) => return Ok(excerpt),
                None => size = Size::Job,
            },
            // Watchers wake together, and must not all be sent a long answer together. And a caller that has to wait
            // for a turn finds out here if that is for want of a leader.
            Some(signal) if is_blocking || line(size).turns.available_permits() == 0 => {
                self.link.read_within(MAX_RECORD_BYTES, &signal, options).await?;
            }
            _ => {}
        }
        loop {
            let _turn = line(size).take().await?;
            if matches!(size, Size::Job | Size::Cluster) {
                // No more is fetched than can be turned into answers.
                drop(RENDERERS.acquire().await);
            }
            let (max_bytes, larger) = match size {
                Size::Record => (MAX_RECORD_BYTES, Size::Job),
                Size::Job => (MAX_JOB_BYTES, Size::Cluster),
                Size::Cluster | Size::Scan => return Ok(self.link.read(query, at_once(options.stale)).await?),
            };
            match self.link.read_within(max_bytes, &query, at_once(options.stale)).await? {
                Some(excerpt) => return Ok(excerpt),
                None => size = larger,
            }
        }
    }
}

/// For a query whose answer can be long, also one with a short answer that changes whenever that does.
fn weigh(query: &Query) -> (Size, Option<Query>) {
    // No name or ID starts so.
    let prefix = Name::new_static("\0");
    let namespace = Some(prefix.clone());
    let by_id = |start: &Name| if start.len() < 2 { Size::Cluster } else { Size::Job };
    let of_job = |key, summary| Query::Job { key, with: JobParts { summary, ..JobParts::NONE } };
    let (size, signal) = match query {
        Query::Allocs { prefix: start, .. } => (by_id(start), Query::Allocs { namespace, prefix }),
        Query::Deployments { prefix: start, .. } => (by_id(start), Query::Deployments { namespace, prefix }),
        Query::Evals { prefix: start, .. } => {
            (by_id(start), Query::Evals { namespace, prefix, job: None, status: None })
        }
        Query::Nodes { prefix: start } => (by_id(start), Query::Nodes { prefix }),
        Query::Jobs { .. } => (Size::Cluster, Query::Jobs { namespace, prefix }),
        Query::ScalableJobs { .. } => (Size::Cluster, Query::ScalableJobs { namespace }),
        Query::Backlog { .. } => (Size::Cluster, Query::Backlog { namespace }),
        Query::Variables { reader: None, .. } => (Size::Cluster, Query::Variables { namespace, prefix, reader: None }),
        Query::Service { name, .. } => (Size::Job, Query::Service { namespace, name: name.clone() }),
        Query::Why(key) => (Size::Job, of_job(key.clone(), true)),
        Query::Job { key, with } if with.allocs || with.slots || with.evals => {
            (Size::Job, of_job(key.clone(), with.summary))
        }
        Query::Node { id, with_allocs: true } => (Size::Job, Query::Node { id: *id, with_allocs: false }),
        Query::Eval { with_allocs: true, .. } | Query::Deployment { with_allocs: true, .. } => {
            return (Size::Job, None);
        }
        Query::Scan(_) => return (Size::Scan, None),
        _ => return (Size::Record, None),
    };
    (size, Some(signal))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn past_its_turns_a_line_waits_and_past_its_places_it_is_busy() {
        let line = Line { turns: Semaphore::new(1), places: Semaphore::new(1) };
        let first = line.take().await.unwrap();
        let mut second = Box::pin(line.take());
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(line.take().await.unwrap_err().kind, Kind::Busy);
        drop(first);
        assert!(second.await.is_ok());
    }
}
