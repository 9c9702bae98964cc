//! Answers to inquiries.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::codec::{self, Wire};
use drover_model::{
    AllocId, Archived, ArchivedVersion, AuditEntry, Deed, Ending, FinishedAlloc, FinishedJob, Gap, Index, Inquiry, Job,
    JobKey, Leaf, Life, Outcome, Sieve, SpecId, TaskEvent, Timestamp, Version,
};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::select::Order::{self, Integer, Text};
use super::select::{Page, Select};
use super::tables::{ALLOCATIONS, AUDIT, JOBS, Table};
use super::value::shown;
use super::{Result, Store};

const MAX_PAGE_ROWS: u32 = 1000;
/// Each comes with a whole specification.
const MAX_PAGE_VERSIONS: u32 = 20;
const MAX_EVENTS: usize = 1000;
/// A job comes with the events of this many of its allocations, which say why it failed.
const MAX_FAILURES_TOLD: usize = 3;
const MAX_GAPS: usize = 100;
const MAX_CANDIDATES: usize = 5;

const JOB_ORDER: &[Order] = &[Integer("finished_at"), Integer("life"), Integer("version")];
const ALLOC_ORDER: &[Order] = &[Integer("finished_at"), Text("allocation_id")];
const AUDIT_ORDER: &[Order] = &[Integer("happened_at"), Integer("change_index")];
const VERSION_ORDER: &[Order] = &[Integer("submitted_at"), Integer("version")];

impl Store {
    pub async fn answer(&self, inquiry: &Inquiry) -> Result<Archived> {
        self.migrate().await?;
        let pool = &self.readers;
        match inquiry {
            Inquiry::Jobs(sieve, leaf) => {
                let page = self.sift(&JOBS, sieve).await?.page(pool, "record", JOB_ORDER, leaf, MAX_PAGE_ROWS).await?;
                Ok(Archived { jobs: jobs(&page.rows)?, gaps: self.gaps(sieve).await?, ..listing(page) })
            }
            Inquiry::Allocs(sieve, leaf) => {
                let select = self.sift(&ALLOCATIONS, sieve).await?;
                let page = select.page(pool, "record", ALLOC_ORDER, leaf, MAX_PAGE_ROWS).await?;
                Ok(Archived { allocs: allocs(&page.rows)?, gaps: self.gaps(sieve).await?, ..listing(page) })
            }
            Inquiry::Deeds { sieve, actor, leaf } => {
                let mut select = self.sift(&AUDIT, sieve).await?;
                if let Some(actor) = actor.as_deref() {
                    select = select.with("substr(actor, 1, length(?)) = ?", [actor.into(), actor.into()]);
                }
                let columns = AUDIT.columns[AUDIT.key_length..].join(", ");
                let page = select.page(pool, &columns, AUDIT_ORDER, leaf, MAX_PAGE_ROWS).await?;
                let deeds = page.rows.iter().map(audit_entry).collect::<Result<_>>()?;
                Ok(Archived { deeds, gaps: self.gaps(sieve).await?, ..listing(page) })
            }
            Inquiry::Totals(sieve) => Ok(Archived {
                job_totals: self.totals(&JOBS, sieve).await?,
                alloc_totals: self.totals(&ALLOCATIONS, sieve).await?,
                gaps: self.gaps(sieve).await?,
                ..Archived::default()
            }),
            Inquiry::Job(key) => self.job(key).await,
            Inquiry::Alloc { prefix } => self.alloc(prefix).await,
            Inquiry::Versions(key, leaf) => self.versions(key, leaf).await,
        }
    }

    async fn sift(&self, table: &Table, sieve: &Sieve) -> Result<Select> {
        let Sieve { namespace, job, job_text, ending, node, since, until } = sieve;
        // Only the audit trail has rows without a namespace, which concern the whole cluster.
        let in_namespace = |select: Select| select.with_some("namespace IN (?, '')", namespace.as_deref());
        let mut select = in_namespace(Select::from(table.name))
            .containing("job_id", job_text.as_deref())
            .with_some("outcome = ?", ending.map(Ending::name))
            .with_some(&format!("{} >= ?", table.time), *since)
            .with_some(&format!("{} < ?", table.time), *until);
        if let Some(job) = job.as_deref() {
            // Asking for either at once would sort all of a parent's children to list the latest few.
            let family = in_namespace(Select::from(table.name)).with("family = ?", [job.into()]);
            let is_child = family.fetch(&self.readers, "family", "LIMIT 1").await?.is_empty();
            select = select.with(if is_child { "job_id = ?" } else { "family = ?" }, [job.into()]);
        }
        let by_its_allocations = |node: &str| {
            let own = "allocations.job_id = jobs.job_id AND allocations.life = jobs.life";
            format!("EXISTS (SELECT 1 FROM allocations WHERE {own} AND ({node}))")
        };
        Ok(select.on_node(node.as_deref(), if table.name == JOBS.name { by_its_allocations } else { str::to_owned }))
    }

    async fn totals(&self, table: &Table, sieve: &Sieve) -> Result<BTreeMap<Ending, u64>> {
        let select = self.sift(table, sieve).await?;
        let mut totals = BTreeMap::new();
        for row in select.fetch(&self.readers, "outcome, COUNT(*) AS total", "GROUP BY outcome").await? {
            let (outcome, total) = (text(&row, "outcome")?, number(&row, "total")?);
            totals.extend(Ending::ALL.into_iter().find(|ending| ending.name() == outcome).map(|it| (it, total)));
        }
        Ok(totals)
    }

    async fn gaps(&self, sieve: &Sieve) -> Result<Vec<Gap>> {
        let select =
            Select::from("gaps").with_some("ended_at >= ?", sieve.since).with_some("began_at < ?", sieve.until);
        let rows = select.fetch(&self.readers, "*", &format!("ORDER BY began_at DESC LIMIT {MAX_GAPS}")).await?;
        let gap = |row| {
            let (since, until) = (Timestamp(number(row, "began_at")?), Timestamp(number(row, "ended_at")?));
            Ok(Gap { since, until, facts: number(row, "records")? })
        };
        rows.iter().map(gap).collect()
    }

    async fn job(&self, key: &JobKey) -> Result<Archived> {
        let latest = named("jobs", key).page(&self.readers, "spec, record", JOB_ORDER, &Leaf::default(), 1).await?;
        let (jobs, Some(row)) = (jobs(&latest.rows)?, latest.rows.first()) else { return Ok(Archived::default()) };
        let own = named("allocations", key).with_some("life = ?", jobs.first().map(|job| Life::of(&job.record).0));
        let own = own.page(&self.readers, "record", ALLOC_ORDER, &Leaf::default(), MAX_PAGE_ROWS).await?;
        let mut allocs = allocs(&own.rows)?;
        let failed = allocs.iter_mut().filter(|it| matches!(it.alloc.outcome, Some(Outcome::Failed(_))));
        for last_try in failed.filter(|it| it.alloc.next.is_none()).take(MAX_FAILURES_TOLD) {
            self.add_events(last_try).await?;
        }
        Ok(Archived { jobs, allocs, spec: self.spec(row).await?, ..Archived::default() })
    }

    async fn alloc(&self, prefix: &str) -> Result<Archived> {
        let Some(ids) = AllocId::with_prefix(prefix) else { return Ok(Archived::default()) };
        let select =
            Select::from("allocations").with("allocation_id BETWEEN ? AND ?", [shown(ids.start()), shown(ids.end())]);
        let ending = format!("ORDER BY allocation_id LIMIT {MAX_CANDIDATES}");
        let rows = select.fetch(&self.readers, "spec, record", &ending).await?;
        let mut found = Archived { allocs: allocs(&rows)?, ..Archived::default() };
        if let ([row], [only]) = (&rows[..], &mut found.allocs[..]) {
            self.add_events(only).await?;
            found.spec = self.spec(row).await?;
        }
        Ok(found)
    }

    async fn add_events(&self, ended: &mut FinishedAlloc) -> Result<()> {
        let own = [ended.life.0.into(), shown(ended.alloc.id)];
        let select = Select::from("task_events").with("life = ? AND allocation_id = ?", own);
        let ending = format!("ORDER BY happened_at DESC, recorded_at DESC, ordinal DESC LIMIT {MAX_EVENTS}");
        let rows = select.fetch(&self.readers, "task, happened_at, message, record", &ending).await?;
        let tasks = &mut Arc::make_mut(&mut ended.alloc).tasks;
        for row in rows.iter().rev() {
            let (name, time, kind) = (text(row, "task")?, Timestamp(number(row, "happened_at")?), record(row)?);
            if let Some(task) = tasks.iter_mut().find(|task| task.name == name) {
                task.events.push(TaskEvent { time, kind: codec::decode(&kind)?, message: text(row, "message")? });
            }
        }
        Ok(())
    }

    async fn versions(&self, key: &JobKey, leaf: &Leaf) -> Result<Archived> {
        let lives = named("job_versions", key).fetch(&self.readers, "life", "ORDER BY life DESC LIMIT 1").await?;
        let Some(life) = lives.first().map(|row| number(row, "life")).transpose()? else {
            return Ok(Archived::default());
        };
        let select = Select::from("job_versions").with("life = ?", [life.into()]);
        let page = select.page(&self.readers, "stopped, change_index, spec", VERSION_ORDER, leaf, MAX_PAGE_VERSIONS);
        let page = page.await?;
        let mut specs = Vec::new();
        for row in page.rows.iter().chain(&page.next) {
            specs.push(self.spec(row).await?);
        }
        let mut versions = Vec::new();
        for (position, row) in page.rows.iter().enumerate() {
            // Only pruning takes a specification, and it has then taken this row and all that follow.
            let Some(spec) = specs[position].clone() else { break };
            let (index, submitted_at) = (Index(number(row, "change_index")?), Timestamp(number(row, "submitted_at")?));
            let submitted = Version::new(number(row, "version")?, SpecId::default(), index, submitted_at);
            let version = Version { stopped: number(row, "stopped")? != 0, ..submitted };
            let (before, deed) = (specs.get(position + 1).cloned().flatten(), self.deed_behind(key, &version).await?);
            versions.push(ArchivedVersion { version, spec, before, deed });
        }
        Ok(Archived { versions, ..listing(page) })
    }

    async fn deed_behind(&self, key: &JobKey, version: &Version) -> Result<Option<Deed>> {
        let moment = [version.submitted_at.into(), version.index.0.into()];
        let select = named("audit", key).with("happened_at = ? AND change_index = ?", moment);
        let rows = select.fetch(&self.readers, &AUDIT.columns.join(", "), "").await?;
        rows.first().map(|row| Ok(audit_entry(row)?.deed)).transpose()
    }

    /// The one that `row` points at.
    async fn spec(&self, row: &AnyRow) -> Result<Option<Arc<Job>>> {
        let select = Select::from("specs").with("digest = ?", [shown(text(row, "spec")?)]);
        let rows = select.fetch(&self.readers, "record", "").await?;
        rows.first().map(|row| Ok(Arc::new(Job::decode(&record(row)?)?))).transpose()
    }
}

fn named(table: &'static str, key: &JobKey) -> Select {
    Select::from(table).with("namespace = ? AND job_id = ?", [shown(&key.namespace), shown(&key.id)])
}

fn listing(page: Page) -> Archived {
    Archived { bookmarks: page.bookmarks, more: page.next.is_some(), ..Archived::default() }
}

fn number(row: &AnyRow, column: &str) -> Result<u64> {
    Ok(row.try_get::<i64, _>(column)?.cast_unsigned())
}

fn text(row: &AnyRow, column: &str) -> Result<String> {
    Ok(row.try_get(column)?)
}

fn record(row: &AnyRow) -> Result<Vec<u8>> {
    Ok(row.try_get("record")?)
}

fn jobs(rows: &[AnyRow]) -> Result<Vec<FinishedJob>> {
    rows.iter().map(|row| Ok(codec::decode(&record(row)?)?)).collect()
}

fn allocs(rows: &[AnyRow]) -> Result<Vec<FinishedAlloc>> {
    rows.iter().map(|row| Ok(codec::decode(&record(row)?)?)).collect()
}

fn audit_entry(row: &AnyRow) -> Result<AuditEntry> {
    let (job, family) = (text(row, "job_id")?, text(row, "family")?);
    let deed = Deed {
        actor: text(row, "actor")?,
        request: text(row, "request_id")?.parse().unwrap_or_default(),
        action: text(row, "action")?.into(),
        namespace: text(row, "namespace")?.into(),
        parent: if family == job { "" } else { &family }.into(),
        job: job.into(),
        alloc: text(row, "allocation_id")?.parse().ok(),
        node: text(row, "node_id")?.parse().ok(),
        node_name: text(row, "node_name")?.into(),
        detail: text(row, "detail")?,
        refusal: Some(text(row, "refusal")?).filter(|refusal| !refusal.is_empty()),
    };
    Ok(AuditEntry { time: Timestamp(number(row, "happened_at")?), index: Index(number(row, "change_index")?), deed })
}
