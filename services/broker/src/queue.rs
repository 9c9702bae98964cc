//! Where ready work and leases are kept.

use std::time::Duration;

use anyhow::Result;
use drover_model::{Span, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::core::{Edit, Lease, LeaseQueue, Release};

/// Each call is one batch and safe to repeat, so that a store that several brokers share can stand behind it.
pub trait Queue: Send + Sync + 'static {
    fn edit(&self, edits: Vec<Edit>) -> impl Future<Output = Result<()>> + Send;

    /// Waits until there is work. Leases that are lost to a cancelled call run out like any other.
    fn lease(&self, capacity: usize) -> impl Future<Output = Result<Vec<Lease>>> + Send;

    fn release(&self, releases: Vec<Release>) -> impl Future<Output = Result<()>> + Send;
}

/// For a single broker.
pub struct MemoryQueue {
    queue: Mutex<LeaseQueue>,
    changed: Notify,
    started: Instant,
}

impl MemoryQueue {
    pub fn new(lease_time: Span) -> Self {
        Self { queue: Mutex::new(LeaseQueue::new(lease_time)), changed: Notify::new(), started: Instant::now() }
    }

    fn now(&self) -> Timestamp {
        Timestamp(0) + self.started.elapsed().into()
    }

    fn change<T>(&self, items: Vec<T>, mut apply: impl FnMut(&mut LeaseQueue, T)) {
        if !items.is_empty() {
            let mut queue = self.queue.lock();
            items.into_iter().for_each(|item| apply(&mut queue, item));
            self.changed.notify_waiters();
        }
    }
}

impl Queue for MemoryQueue {
    async fn edit(&self, edits: Vec<Edit>) -> Result<()> {
        self.change(edits, LeaseQueue::edit);
        Ok(())
    }

    async fn lease(&self, capacity: usize) -> Result<Vec<Lease>> {
        loop {
            let changed = self.changed.notified();
            let now = self.now();
            let (leases, due) = {
                let mut queue = self.queue.lock();
                (queue.lease(capacity, now), queue.next_due())
            };
            if !leases.is_empty() {
                return Ok(leases);
            }
            // Running out of time is as good a reason to look again.
            let _ = tokio::time::timeout(due.map_or(Duration::MAX, |due| due.since(now).into()), changed).await;
        }
    }

    async fn release(&self, releases: Vec<Release>) -> Result<()> {
        let now = self.now();
        self.change(releases, |queue, release| queue.release(release, now));
        Ok(())
    }
}
