//! What the records of the change stream point at. It is remembered once, for all event streams.

use drover_link::{Backoff, StateLink};
use drover_model::{Change, Epoch, Query, Record, Referenced, Referents, codec};
use tokio::sync::Mutex;

use crate::ops::at_once;

/// Past this, encoded, it forgets everything and asks again as it needs to.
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

/// Which specifications are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Specs {
    All,
    /// Only those that have the labels of an allocation's ports.
    OfPorts,
}

impl Directory {
    pub fn new(link: StateLink) -> Self {
        Self { link, memory: Mutex::default() }
    }

    /// What `changes` point at, as far as they or the ledger still know. It waits for as long as there is no leader.
    pub async fn explain(&self, epoch: Epoch, changes: &[&Change], specs: Specs) -> Referenced {
        let mut memory = self.memory.lock().await;
        if memory.epoch != epoch || memory.bytes > MAX_BYTES {
            *memory = Memory { epoch, ..Memory::default() };
        }
        let mut wanted = Referents::default();
        for record in changes.iter().filter_map(|change| change.record()) {
            memory.learn(itself(record));
            add_referents(&mut wanted, record, specs);
        }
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
        memory.recall(&wanted)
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

/// The record as something that others point at.
fn itself(record: &Record) -> Referenced {
    let mut it = Referenced::default();
    match record {
        Record::Job(job) => it.jobs.extend([(job.incarnation, job.clone())]),
        Record::Spec(spec) => it.specs.extend([(spec.id, spec.clone())]),
        Record::Node(node) => it.nodes.extend([(node.id(), node.label())]),
        _ => {}
    }
    it
}

fn add_referents(wanted: &mut Referents, record: &Record, specs: Specs) {
    match record {
        Record::Job(job) => {
            wanted.jobs.insert(job.incarnation);
            wanted.specs.extend((specs == Specs::All).then_some(job.version.spec));
        }
        Record::Alloc(alloc) => {
            wanted.jobs.insert(alloc.slot.job);
            wanted.specs.extend((specs == Specs::All || !alloc.ports.is_empty()).then_some(alloc.spec));
            wanted.nodes.insert(alloc.node);
        }
        _ => {}
    }
}
