//! What the records of the change stream point at. It is remembered once, for all event streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_link::{Backoff, StateLink};
use drover_model::{Change, Epoch, Query, Record, Referenced, Referents, codec};
use tokio::sync::Mutex;

use crate::ops::at_once;

/// Each time that it has learnt this much, encoded, it forgets whatever is not in use.
const MAX_BYTES: usize = 64 << 20;
/// Of each kind. It keeps a query within its limit.
const MAX_ASKED_AT_ONCE: usize = 256;

pub struct Directory {
    link: StateLink,
    /// Held during a read, so that nothing is asked for twice.
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Another gives the same numbers to other things.
    epoch: Epoch,
    known: Referenced,
    bytes: usize,
}

/// Where changes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Only these say how a node stands now.
    Latest,
    Earlier,
    /// Of its specifications, only those with the labels of an allocation's ports are wanted.
    Reset,
}

impl Directory {
    pub fn new(link: StateLink) -> Self {
        Self { link, memory: Mutex::default() }
    }

    /// What `changes` point at, as far as they or the ledger still know. It waits for as long as there is no leader.
    pub async fn explain(&self, epoch: Epoch, changes: &[&Change], source: Source) -> Referenced {
        let mut memory = self.memory.lock().await;
        if memory.epoch != epoch {
            *memory = Memory { epoch, ..Memory::default() };
        } else if memory.bytes > MAX_BYTES {
            memory.forget_unused();
        }
        let (mut wanted, mut own) = (Referents::default(), Referenced::default());
        for record in changes.iter().filter_map(|change| change.record()) {
            note(&mut own, record);
            add_referents(&mut wanted, record, source);
        }
        let labels = if source == Source::Latest { BTreeMap::new() } else { std::mem::take(&mut own.nodes) };
        wanted.nodes.retain(|node| !labels.contains_key(node));
        memory.learn(own);
        let mut lacking = memory.lacking(&wanted);
        while lacking != Referents::default() {
            let some = Referents {
                jobs: std::iter::from_fn(|| lacking.jobs.pop_first()).take(MAX_ASKED_AT_ONCE).collect(),
                specs: std::iter::from_fn(|| lacking.specs.pop_first()).take(MAX_ASKED_AT_ONCE).collect(),
                nodes: std::iter::from_fn(|| lacking.nodes.pop_first()).take(MAX_ASKED_AT_ONCE).collect(),
            };
            let query = Query::Referents(Box::new(some));
            let found = Backoff::until_done(|| self.link.read(query.clone(), at_once(false))).await;
            if found.epoch == epoch {
                memory.learn(found.referenced);
            }
        }
        let mut known = memory.recall(&wanted);
        known.nodes.extend(labels);
        known
    }
}

impl Memory {
    fn learn(&mut self, Referenced { jobs, specs, nodes, .. }: Referenced) {
        for (id, job) in jobs {
            self.bytes += if self.known.jobs.contains_key(&id) { 0 } else { codec::size(&job) };
            self.known.jobs.insert(id, job);
        }
        for (id, spec) in specs {
            self.bytes += if self.known.specs.contains_key(&id) { 0 } else { codec::size(&spec) };
            self.known.specs.entry(id).or_insert(spec);
        }
        for (id, node) in nodes {
            self.bytes += if self.known.nodes.contains_key(&id) { 0 } else { codec::size(&node) };
            self.known.nodes.insert(id, node);
        }
    }

    fn forget_unused(&mut self) {
        self.known.jobs.retain(|_, job| Arc::strong_count(job) > 1);
        self.known.specs.retain(|_, spec| Arc::strong_count(spec) > 1);
        self.known.nodes.clear();
        self.bytes = 0;
    }

    fn lacking(&self, wanted: &Referents) -> Referents {
        Referents {
            jobs: wanted.jobs.iter().copied().filter(|id| !self.known.jobs.contains_key(id)).collect(),
            specs: wanted.specs.iter().copied().filter(|id| !self.known.specs.contains_key(id)).collect(),
            nodes: wanted.nodes.iter().copied().filter(|id| !self.known.nodes.contains_key(id)).collect(),
        }
    }

    fn recall(&self, wanted: &Referents) -> Referenced {
        Referenced {
            jobs: wanted.jobs.iter().filter_map(|id| Some((*id, self.known.jobs.get(id)?.clone()))).collect(),
            specs: wanted.specs.iter().filter_map(|id| Some((*id, self.known.specs.get(id)?.clone()))).collect(),
            nodes: wanted.nodes.iter().filter_map(|id| Some((*id, self.known.nodes.get(id)?.clone()))).collect(),
            ..Referenced::default()
        }
    }
}

fn note(it: &mut Referenced, record: &Record) {
    match record {
        Record::Job(job) => it.jobs.extend([(job.incarnation, job.clone())]),
        Record::Spec(spec) => it.specs.extend([(spec.id, spec.clone())]),
        Record::Node(node) => it.nodes.extend([(node.id(), node.label())]),
        _ => {}
    }
}

fn add_referents(wanted: &mut Referents, record: &Record, source: Source) {
    let with_specs = source != Source::Reset;
    match record {
        Record::Job(job) => {
            wanted.jobs.insert(job.incarnation);
            wanted.specs.extend(with_specs.then_some(job.version.spec));
        }
        Record::Alloc(alloc) => {
            wanted.jobs.insert(alloc.slot.job);
            wanted.specs.extend((with_specs || !alloc.ports.is_empty()).then_some(alloc.spec));
            wanted.nodes.insert(alloc.node);
        }
        _ => {}
    }
}
