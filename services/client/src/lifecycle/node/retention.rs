//! How long a node keeps the directories of finished allocations, and remembers them.

use drover_model::{AllocId, Cursor, Timestamp};

use super::Node;
use crate::lifecycle::{Collect, Effect, Finished};

impl Node {
    pub(super) fn collect(&mut self, which: Collect, now: Timestamp) {
        let count = if let Collect::Oldest(count) | Collect::Spare(count) = which { count } else { 1 };
        let is_meant = |id, finished: &Finished| match which {
            Collect::Oldest(_) => true,
            Collect::Spare(_) => finished.wanted_until <= Some(now),
            Collect::One(wanted) => id == wanted,
        };
        // Sticky disks go last.
        let ids = self.ended_by(|id, finished, end| {
            (is_meant(id, finished) && !self.unwanted.contains(&id)).then_some((finished.wanted_until, end.index))
        });
        for id in ids.into_iter().take(count) {
            self.unwanted.insert(id);
            self.ready.effects.push(Effect::Discard(id));
        }
    }

    pub(super) fn forget_oldest(&mut self, now: Timestamp) {
        let excess = self.finished.len().saturating_sub(self.keep_finished);
        if excess == 0 && self.unwanted.is_empty() {
            return;
        }
        for (rank, id) in self.forgettable().into_iter().enumerate() {
            if self.unwanted.remove(&id) || (rank < excess && self.finished[&id].wanted_until <= Some(now)) {
                self.finished.remove(&id);
                self.unsaved.insert(id);
                self.ready.effects.push(Effect::Discard(id));
            }
        }
    }

    /// Oldest first. Assignments from before an allocation's end may still be on their way. They can't be ignored,
    /// since they may bring other work, so the allocation is remembered until the stream has passed its end.
    fn forgettable(&self) -> Vec<AllocId> {
        let Some(read) = self.session.cursor() else { return Vec::new() };
        self.ended_by(|_, _, end| {
            let is_current = end.epoch == read.epoch;
            (!is_current || end.index <= read.index).then_some((is_current, end.index))
        })
    }

    /// The allocations whose end is committed, in the order of `key`. Those that it gives none for are left out.
    fn ended_by<K: Ord>(&self, key: impl Fn(AllocId, &Finished, Cursor) -> Option<K>) -> Vec<AllocId> {
        let keyed = self.finished.iter().filter_map(|(&id, it)| Some((key(id, it, it.committed?)?, id)));
        let mut keyed = Vec::from_iter(keyed);
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, id)| id).collect()
    }
}
