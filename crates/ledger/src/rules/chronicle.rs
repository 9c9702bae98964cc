//! What each command leaves in the outbox, for the history service.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Deed, EarlierEvents, Effect, Ending, Fact, FinishedAlloc, FinishedJob, GroupSummary,
    Incarnation, JobRecord, JobVersion, Life, Name, OperatorCommand, Outcome, Refusal, TaskEvent, TaskState,
};

use crate::lookup::ALL;
use crate::tx::Tx;

/// What a fact weighs before its texts are counted.
const FACT_BYTES: u64 = 512;
const EVENT_BYTES: usize = 96;
/// A specification takes about this many times its encoded size in memory.
const SPEC_EXPANSION: u64 = 4;
/// A refused command may name anything, at any length.
const MAX_NAME_BYTES: usize = 512;
const MAX_TEXT_BYTES: usize = 1024;

/// The facts of the command that is being applied. Where a record is written twice, the second stands.
#[derive(Default)]
pub(crate) struct News {
    versions: BTreeMap<Incarnation, JobVersion>,
    /// The encoded size of the specification that the command brings.
    pub spec_bytes: u64,
    allocs: BTreeMap<AllocId, FinishedAlloc>,
    others: Vec<Fact>,
}

impl News {
    pub fn forget_version(&mut self, job: Incarnation) {
        self.versions.remove(&job);
    }
}

impl Tx<'_> {
    /// A child has no versions worth keeping: it runs its parent's.
    pub(crate) fn note_version(&mut self, job: &JobRecord) {
        if job.child.is_none() {
            let new = JobVersion { life: Life::of(job), key: job.key.clone(), version: job.version };
            self.news.versions.insert(job.incarnation, new);
        }
    }

    pub(crate) fn note_finished_job(&mut self, id: Incarnation) {
        let Some(record) = self.job(id).cloned() else { return };
        let summary = self.summary(&record);
        let any = |count: fn(&GroupSummary) -> u64| summary.groups.values().any(|group| count(group) > 0);
        let ending = match (any(|group| group.exhausted), any(|group| group.done)) {
            _ if record.is_stopped() => Ending::Stopped,
            (true, _) => Ending::Failed,
            (false, true) => Ending::Succeeded,
            // Its count is zero.
            (false, false) => Ending::Stopped,
        };
        let tries = (ending == Ending::Failed).then(|| self.job_allocs(id, ALL)).into_iter().flatten();
        let failures = tries.filter_map(|alloc| match alloc.outcome {
            Some(Outcome::Failed(failure)) if alloc.next.is_none() => Some((alloc.stamp.modified, failure)),
            _ => None,
        });
        let failure = failures.max_by_key(|&(index, _)| index).map(|(_, failure)| failure);
        self.news.others.push(Fact::Job(Box::new(FinishedJob { record, summary, ending, failure })));
    }

    /// Before `alloc` is written.
    pub(crate) fn note_alloc(&mut self, alloc: &Arc<Allocation>) {
        let is_full = |task: &TaskState| task.events.len() >= TaskState::MAX_EVENTS;
        if alloc.is_live() && !alloc.tasks.iter().any(is_full) {
            return;
        }
        let Some(job) = self.job(alloc.slot.job).cloned() else { return };
        let life = Life::of(&job);
        let before = self.alloc(alloc.id).cloned();
        for old in before.iter().flat_map(|before| &before.tasks) {
            let Some(new) = alloc.tasks.iter().find(|new| new.name == old.name && is_full(new)) else { continue };
            let events: Vec<_> = old.events.iter().filter(|event| !new.events.contains(event)).cloned().collect();
            if !events.is_empty() {
                let earlier = EarlierEvents { life, alloc: alloc.id, task: old.name.clone(), events };
                self.news.others.push(Fact::Events(Box::new(earlier)));
            }
        }
        if !alloc.is_live() {
            let node = self.node(alloc.node).map(|node| node.label());
            let parent = job.child.as_ref().map(|child| child.parent.clone());
            let ended = FinishedAlloc { alloc: alloc.clone(), life, job: job.key.clone(), parent, node };
            self.news.allocs.insert(alloc.id, ended);
        }
    }

    /// Before the command is carried out, which may remove what it names.
    pub(crate) fn begin_deed(&self, command: &OperatorCommand, actor: &str) -> Deed {
        let mut deed = Deed { actor: actor.to_owned(), request: self.request, ..command.deed() };
        if let Some(alloc) = deed.alloc.and_then(|id| self.alloc(id)) {
            deed.node = Some(alloc.node);
            self.name_job(&mut deed, self.job(alloc.slot.job));
        }
        if let Some(node) = deed.node.and_then(|id| self.node(id)) {
            deed.node_name = node.info.name.clone();
        }
        deed
    }

    pub(crate) fn note_deed(&mut self, mut deed: Deed, result: &Result<Effect, Refusal>) {
        match result {
            Ok(Effect::Job { key, version, .. }) => {
                self.name_job(&mut deed, self.job_named(key));
                if deed.detail.is_empty() && !self.news.versions.is_empty() {
                    deed.detail = format!("version {version}");
                }
            }
            Ok(_) => {}
            Err(refusal) => deed.refusal = Some(refusal.to_string()),
        }
        for name in [&mut deed.namespace, &mut deed.job].into_iter().filter(|name| name.len() > MAX_NAME_BYTES) {
            *name = Name::new(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
        }
        for text in [&mut deed.actor, &mut deed.detail].into_iter().chain(&mut deed.refusal) {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            text.shrink_to_fit();
        }
        self.news.others.push(Fact::Deed(Box::new(deed)));
    }

    fn name_job(&self, deed: &mut Deed, job: Option<&Arc<JobRecord>>) {
        if let Some(job) = job {
            (deed.namespace, deed.job) = (job.key.namespace.clone(), job.key.id.clone());
            deed.parent = job.child.as_ref().map(|child| child.parent.clone()).unwrap_or_default();
        }
    }

    /// Once everything else has settled, and before specifications that have no user are removed.
    pub(crate) fn chronicle(&mut self) {
        let News { versions, spec_bytes, allocs, others: mut facts } = take(&mut self.news);
        let spec_weight = if versions.is_empty() { 0 } else { spec_bytes.saturating_mul(SPEC_EXPANSION) };
        facts.reserve_exact(versions.len() + allocs.len());
        facts.extend(versions.into_values().map(|new| Fact::Version(Box::new(new))));
        facts.extend(allocs.into_values().map(|ended| Fact::Alloc(Box::new(ended))));
        if !facts.is_empty() {
            let weight = facts.iter().map(weigh).fold(spec_weight, u64::saturating_add);
            self.post(facts, weight);
        }
    }
}

/// Replicas must agree on this, so it can't rest on how a build lays out or encodes a value.
fn weigh(fact: &Fact) -> u64 {
    let of_events = |events: &[TaskEvent]| events.iter().map(|event| EVENT_BYTES + event.message.len()).sum::<usize>();
    let texts = match fact {
        Fact::Version(_) | Fact::Gap(_) => 0,
        Fact::Job(job) => job.record.child.as_ref().and_then(|child| child.input()).map_or(0, |input| input.bytes()),
        Fact::Alloc(ended) => ended.alloc.tasks.iter().map(|task| EVENT_BYTES + of_events(&task.events)).sum(),
        Fact::Events(earlier) => of_events(&earlier.events),
        Fact::Deed(deed) => deed.actor.len() + deed.detail.len() + deed.refusal.as_ref().map_or(0, String::len),
    };
    FACT_BYTES + texts as u64
}
