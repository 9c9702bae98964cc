//! The outbox: chronicles wait here until history has stored them. When it is full, a gap takes the oldest ones' place.

use std::sync::Arc;

use drover_model::{Acknowledgement, Chronicle, Effect, Fact, Gap, Record};

use crate::Ledger;
use crate::tx::Tx;

/// Until a history service names another. It covers the start of a cluster, and costs one without history little.
const FIRST_CAPACITY: u64 = 1 << 20;
/// A full outbox drops up to this much more than it must, so that not every command has to.
const MAX_SLACK: u64 = 256 << 10;

impl Ledger {
    /// The oldest chronicles, up to the one that takes their weight to `weight`.
    pub(crate) fn oldest_chronicles(&self, weight: u64) -> impl Iterator<Item = &Arc<Chronicle>> {
        let mut taken = 0;
        self.tables.chronicles.values().take_while(move |chronicle| {
            let has_room = taken < weight;
            taken = taken.saturating_add(chronicle.weight);
            has_room
        })
    }

    /// The weight of what waits for history.
    pub fn outbox_weight(&self) -> u64 {
        self.indexes.outbox_weight
    }

    pub fn outbox_capacity(&self) -> u64 {
        self.header.outbox_capacity.unwrap_or(FIRST_CAPACITY)
    }
}

impl Tx<'_> {
    pub(crate) fn post(&mut self, facts: Vec<Fact>, weight: u64) {
        self.make_room(weight);
        let chronicle = Chronicle { cursor: self.cursor(), time: self.now, weight, facts };
        self.put(Record::Chronicle(Arc::new(chronicle)));
    }

    /// What was read before a restore says nothing about this ledger's indexes.
    pub(crate) fn acknowledge(&mut self, Acknowledgement { through, capacity }: Acknowledgement) -> Effect {
        if through.epoch == self.cursor().epoch {
            let stored: Vec<_> = self.tables.chronicles.range(..=through.index).map(|(_, old)| old.clone()).collect();
            stored.into_iter().for_each(|old| self.discard_chronicle(old));
        }
        self.header_mut().outbox_capacity = Some(capacity);
        Effect::Done
    }

    fn make_room(&mut self, needed: u64) {
        let capacity = self.outbox_capacity();
        let excess = self.outbox_weight().saturating_add(needed).saturating_sub(capacity);
        if excess == 0 {
            return;
        }
        let slack = (capacity / 8).min(MAX_SLACK);
        let dropped: Vec<_> = self.oldest_chronicles(excess.saturating_add(slack)).cloned().collect();
        let as_gap = |old: &Arc<Chronicle>| match old.facts[..] {
            [Fact::Gap(gap)] => gap,
            _ => Gap { since: old.time, until: old.time, facts: old.facts.len() as u64 },
        };
        let join = |a: Gap, b: Gap| Gap { since: a.since, until: b.until, facts: a.facts.saturating_add(b.facts) };
        let (Some(gap), Some(last)) = (dropped.iter().map(as_gap).reduce(join), dropped.last()) else { return };
        let stand_in = Chronicle { cursor: last.cursor, time: last.time, weight: 0, facts: vec![Fact::Gap(gap)] };
        dropped.into_iter().for_each(|old| self.discard_chronicle(old));
        self.put(Record::Chronicle(Arc::new(stand_in)));
    }

    fn discard_chronicle(&mut self, old: Arc<Chronicle>) {
        self.unsettled.specs.extend(old.specs());
        self.remove(Record::Chronicle(old));
    }
}
