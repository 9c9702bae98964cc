//! Blocking reads. Those that wait on the same query share one entry.

use std::collections::HashMap;
use std::time::Instant;

use drover_ledger::Ledger;
use drover_model::{Index, Query};
use prometheus::IntGauge;
use tokio::sync::watch;

/// After looking at every query, the keeper does other work for this many times as long before it looks again.
const REST_FACTOR: u32 = 9;

pub struct Waiters {
    queries: HashMap<Query, watch::Sender<Index>>,
    /// The ledger has changed since the last look.
    behind: bool,
    resting_until: Instant,
    count: IntGauge,
}

impl Waiters {
    pub fn new(count: IntGauge) -> Self {
        Self { queries: HashMap::new(), behind: false, resting_until: Instant::now(), count }
    }

    pub fn watch(&mut self, query: Query, ledger: &Ledger) -> watch::Receiver<Index> {
        // The next look also forgets the queries that nobody waits on, which a quiet ledger would otherwise keep.
        self.behind = true;
        self.queries.entry(query).or_insert_with_key(|query| watch::Sender::new(ledger.changed_at(query))).subscribe()
    }

    pub fn note_change(&mut self) {
        self.behind = true;
    }

    /// If it is too soon for another look, says when to call again.
    pub fn wake(&mut self, ledger: &Ledger) -> Option<Instant> {
        if !self.behind || self.queries.is_empty() {
            return None;
        }
        let started = Instant::now();
        if started < self.resting_until {
            return Some(self.resting_until);
        }
        self.queries.retain(|query, index| {
            let latest = ledger.changed_at(query);
            index.send_if_modified(|index| std::mem::replace(index, latest) != latest);
            !index.is_closed()
        });
        self.count.set(self.queries.len() as i64);
        self.behind = false;
        self.resting_until = Instant::now() + started.elapsed() * REST_FACTOR;
        None
    }
}
