//! Turns chronicles into rows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem::take;
use std::sync::Arc;

use drover_model::codec::{self, Wire};
use drover_model::{
    AllocId, Chronicle, Deed, Ending, Fact, FinishedAlloc, FinishedJob, Index, JobVersion, Life, Origin, Spec, SpecId,
    TaskEvent, Timestamp,
};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::tables::{ALLOCATIONS, AUDIT, GAPS, JOB_VERSIONS, JOBS, SPECS, TASK_EVENTS, Table};
use super::value::{Value, shown};

pub type Specs = BTreeMap<SpecId, Arc<Spec>>;
pub type Row = Vec<Value>;

/// By table and key, since one statement may not write a key twice.
pub struct Rows<'a> {
    specs: &'a Specs,
    digests: BTreeMap<SpecId, Value>,
    /// Of the last chronicle. No row is later, so none outlasts its specification.
    latest: Timestamp,
    tables: BTreeMap<&'static str, BTreeMap<Row, Row>>,
}

impl<'a> Rows<'a> {
    pub fn of(chronicles: &[Arc<Chronicle>], specs: &'a Specs) -> Self {
        let latest = chronicles.last().map(|last| last.time).unwrap_or_default();
        let mut rows = Self { specs, digests: BTreeMap::new(), latest, tables: BTreeMap::new() };
        for Chronicle { cursor, time, facts, .. } in chronicles.iter().map(Arc::as_ref) {
            for fact in facts {
                match fact {
                    Fact::Version(new) => rows.version(new),
                    Fact::Job(job) => rows.job(job, *time),
                    Fact::Alloc(ended) => rows.alloc(ended, *time),
                    Fact::Events(old) => rows.events(old.life, old.alloc, &old.task, &old.events, *time),
                    Fact::Deed(deed) => rows.deed(deed, *time, cursor.index),
                    Fact::Gap(gap) => rows.add(&GAPS, vec![gap.since.into(), gap.until.into(), gap.facts.into()]),
                }
            }
        }
        rows
    }

    /// In the order of their keys, which is the quickest to insert.
    pub fn take(&mut self, table: &Table) -> Vec<Row> {
        self.tables.remove(table.name).unwrap_or_default().into_values().collect()
    }

    fn add(&mut self, table: &Table, row: Row) {
        debug_assert_eq!(row.len(), table.columns.len(), "{}", table.name);
        match self.tables.entry(table.name).or_default().entry(row[..table.key_length].to_vec()) {
            Entry::Vacant(place) => _ = place.insert(row),
            Entry::Occupied(first) => {
                let cells = first.into_mut().iter_mut().zip(row).zip(table.columns);
                cells.filter(|(_, column)| table.revised.contains(column)).for_each(|((old, new), _)| *old = new);
            }
        }
    }

    /// A specification is stored under a hash of itself, because its ID means nothing in another epoch.
    fn spec(&mut self, id: SpecId) -> Value {
        if let Some(digest) = self.digests.get(&id) {
            return digest.clone();
        }
        let Some(record) = self.specs.get(&id).map(|spec| spec.job.encode()) else { return "".into() };
        let digest = shown(format_args!("{:.32x}", Sha256::digest(&record)));
        self.add(&SPECS, vec![digest.clone(), self.latest.into(), Value::Bytes(record.into())]);
        self.digests.insert(id, digest.clone());
        digest
    }

    fn version(&mut self, JobVersion { life, key, version }: &JobVersion) {
        let row = vec![
            life.0.into(),
            version.submitted_at.into(),
            version.number.into(),
            key.namespace.as_str().into(),
            key.id.as_str().into(),
            u64::from(version.stopped).into(),
            version.index.0.into(),
            self.spec(version.spec),
        ];
        self.add(&JOB_VERSIONS, row);
    }

    fn job(&mut self, job: &FinishedJob, time: Timestamp) {
        let mut kept = job.clone();
        let record = Arc::make_mut(&mut kept.record);
        record.earlier.clear();
        // A payload is the work's own data, and may well be secret.
        if let Some(Origin::Dispatch(input)) = record.child.as_mut().map(|child| &mut Arc::make_mut(child).origin) {
            input.payload.clear();
        }
        let record = &job.record;
        let row = vec![
            Life::of(record).0.into(),
            record.version.number.into(),
            record.key.namespace.as_str().into(),
            record.key.id.as_str().into(),
            record.child.as_ref().map_or(&record.key.id, |child| &child.parent).as_str().into(),
            record.kind.name().into(),
            job.ending.name().into(),
            shown(job.reason()),
            record.version.submitted_at.into(),
            time.into(),
            self.spec(record.version.spec),
            Value::Bytes(codec::encode(&kept).into()),
        ];
        self.add(&JOBS, row);
    }

    fn alloc(&mut self, ended: &FinishedAlloc, time: Timestamp) {
        let FinishedAlloc { alloc, life, job, parent, node } = ended;
        let Some(outcome) = alloc.outcome else { return };
        let mut kept = ended.clone();
        let record = Arc::make_mut(&mut kept.alloc);
        record.services = None;
        for task in &mut record.tasks {
            let events = take(&mut task.events);
            self.events(*life, alloc.id, &task.name, &events, time);
        }
        let row = vec![
            shown(alloc.id),
            life.0.into(),
            alloc.version.into(),
            job.namespace.as_str().into(),
            job.id.as_str().into(),
            parent.as_ref().unwrap_or(&job.id).as_str().into(),
            alloc.slot.group.as_str().into(),
            u64::from(alloc.slot.shown_index()).into(),
            shown(alloc.node),
            node.as_ref().map_or("", |node| &node.name).into(),
            alloc.resources.cpu_mhz.into(),
            alloc.resources.memory_mb.into(),
            Ending::from(outcome).name().into(),
            shown(outcome),
            alloc.stamp.created_at.into(),
            time.into(),
            self.spec(alloc.spec),
            Value::Bytes(codec::encode(&kept).into()),
        ];
        self.add(&ALLOCATIONS, row);
    }

    /// An event has no ID, and comes again with each later word of its allocation. So it is known by a hash.
    fn events(&mut self, life: Life, alloc: AllocId, task: &str, events: &[TaskEvent], recorded: Timestamp) {
        for (ordinal, TaskEvent { time, kind, message }) in (0u64..).zip(events) {
            let digest = xxh3_64(&codec::encode(&(task, time, kind.title(), message)));
            let row = vec![
                life.0.into(),
                shown(alloc),
                Value::Integer(digest.cast_signed()),
                task.into(),
                (*time).into(),
                recorded.into(),
                ordinal.into(),
                kind.title().into(),
                message.as_str().into(),
                Value::Bytes(codec::encode(kind).into()),
            ];
            self.add(&TASK_EVENTS, row);
        }
    }

    fn deed(&mut self, deed: &Deed, time: Timestamp, index: Index) {
        let Deed { actor, request, action, namespace, job, parent, alloc, node, node_name, detail, refusal } = deed;
        let outcome = if refusal.is_some() { Ending::Failed } else { Ending::Succeeded };
        let row = vec![
            time.into(),
            index.0.into(),
            actor.as_str().into(),
            action.as_str().into(),
            namespace.as_str().into(),
            job.as_str().into(),
            if parent.is_empty() { job } else { parent }.as_str().into(),
            alloc.map_or("".into(), shown),
            node.map_or("".into(), shown),
            node_name.as_str().into(),
            detail.as_str().into(),
            outcome.name().into(),
            refusal.as_deref().unwrap_or_default().into(),
            shown(request),
        ];
        self.add(&AUDIT, row);
    }
}
