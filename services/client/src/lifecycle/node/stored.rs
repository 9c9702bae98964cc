//! A node as the entries of its journal.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::AllocId;
use fastrand::Rng;

use super::{Entry, Live, Node, Ready, Session, Start};

impl Node {
    /// From all that was stored, oldest first. A new node has no entries.
    pub fn resume(entries: impl IntoIterator<Item = Entry>, start: Start) -> Self {
        let mut rng = Rng::with_seed(start.seed);
        let mut node = Self {
            live: BTreeMap::new(),
            finished: BTreeMap::new(),
            specs: BTreeMap::new(),
            unsaved: BTreeSet::new(),
            session: Session::new(rng.u64(..), start.now),
            saved_silence: None,
            keep_finished: start.keep_finished,
            unwanted: BTreeSet::new(),
            rng,
            ready: Ready::default(),
        };
        for entry in entries {
            node.restore(entry);
        }
        for (&id, live) in &mut node.live {
            if start.rebooted {
                live.alloc.rebooted();
                node.unsaved.insert(id);
            }
            live.alloc.resume(&live.spec, &mut node.ready.effects);
        }
        node
    }

    fn restore(&mut self, entry: Entry) {
        match entry {
            Entry::Spec(epoch, spec) => {
                self.specs.insert((epoch, spec.id), spec);
            }
            Entry::Live(alloc) => {
                let spec = self.specs.get(&alloc.spec()).expect("a specification is stored before its allocations");
                self.live.insert(alloc.id(), Live { alloc: *alloc, spec: spec.clone(), committed: 0 });
            }
            Entry::Finished(finished) => {
                self.live.remove(&finished.report.id);
                self.finished.insert(finished.report.id, finished);
            }
            Entry::Forgotten(id) => {
                self.live.remove(&id);
                self.finished.remove(&id);
            }
            Entry::SilentFrom(at) => {
                self.session.recall_silence(at);
                self.saved_silence = Some(at);
            }
        }
    }

    /// Entries that stand for all those so far, and that must be stored in their place.
    pub fn compact(&mut self) -> Vec<Entry> {
        self.specs = self.live.values().map(|live| (live.alloc.spec(), live.spec.clone())).collect();
        let specs = self.specs.iter().map(|(&(epoch, _), spec)| Entry::Spec(epoch, spec.clone()));
        specs
            .chain(self.allocations().map(|id| self.entry(id)))
            .chain(self.saved_silence.map(Entry::SilentFrom))
            .collect()
    }

    pub(super) fn entry(&self, id: AllocId) -> Entry {
        match (self.live.get(&id), self.finished.get(&id)) {
            (Some(live), _) => Entry::Live(Box::new(live.alloc.clone())),
            (None, Some(finished)) => Entry::Finished(finished.clone()),
            (None, None) => Entry::Forgotten(id),
        }
    }
}
