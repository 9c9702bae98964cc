//! The queue of a single broker.

use std::time::Duration;

use anyhow::Result;
use drover_model::{Cursor, Span, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Queue;
use crate::core::{Edit, Lease, LeaseQueue, Release};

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
    const PULSE: Span = Span(u64::MAX);

    async fn claim(&self, _: Cursor) -> Result<bool> {
        self.queue.lock().clear();
        Ok(true)
    }

    async fn edit(&self, edits: Vec<Edit>, _: Cursor) -> Result<bool> {
        self.change(edits, LeaseQueue::edit);
        Ok(true)
    }

    async fn lease(&self, capacity: usize) -> Vec<Lease> {
        loop {
            let changed = self.changed.notified();
            let now = self.now();
            let (leases, due) = {
                let mut queue = self.queue.lock();
                (queue.lease(capacity, now), queue.next_due())
            };
            if !leases.is_empty() {
                return leases;
            }
            // Running out of time is as good a reason to look again.
            let _ = tokio::time::timeout(due.map_or(Duration::MAX, |due| due.since(now).into()), changed).await;
        }
    }

    async fn release(&self, releases: Vec<Release>) {
        let now = self.now();
        self.change(releases, |queue, release| queue.release(release, now));
    }
}
