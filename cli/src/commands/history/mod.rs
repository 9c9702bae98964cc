//! `drover history`.

pub mod fallback;
mod filter;

use anyhow::{Result, ensure};
use drover_proto::v1::{
    Allocation, AuditEntry, FinishedJob, GetHistoryTotalsRequest, HistoryCoverage, HistoryFilter,
    ListAuditEntriesRequest, ListFinishedAllocationsRequest, ListFinishedJobsRequest, OutcomeTotals,
};

use self::filter::Filter;
use super::Showing;
use crate::output::{Page, json, remark, words};
use crate::session::{History, Session, Target};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Subject {
    /// Jobs that have finished
    Jobs,
    /// Allocations that have ended
    Allocs,
    /// Who did what
    Audit,
    /// How many jobs and allocations ended in each way
    Totals,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to show
    #[arg(value_enum, default_value = "jobs")]
    subject: Subject,
    #[command(flatten)]
    filter: Filter,
    /// In the audit trail, only what was done by someone whose name starts so
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// How many rows, newest first [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    per_page: Option<u32>,
    /// Go on from where an earlier page ended
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

/// What there is to say after the rows.
struct Sequel {
    next_page_token: String,
    coverage: Option<HistoryCoverage>,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        ensure!(self.actor.is_none() || self.subject == Subject::Audit, "-actor is for `drover history audit`");
        let is_paged = self.per_page.is_some() || self.page_token.is_some();
        ensure!(!is_paged || self.subject != Subject::Totals, "totals have no pages");
        let session = self.target.connect().await?;
        let filter = Some(self.filter.within(&session.namespace));
        let Sequel { next_page_token, coverage } = match self.subject {
            Subject::Jobs => self.jobs(&session, filter).await?,
            Subject::Allocs => self.allocs(&session, filter).await?,
            Subject::Audit => self.audit(&session, filter).await?,
            Subject::Totals => self.totals(&session, filter).await?,
        };
        if !self.showing.json {
            if !next_page_token.is_empty() {
                remark(format_args!("There are more: add -page-token {next_page_token}"));
            }
            coverage.iter().for_each(warn);
        }
        Ok(())
    }

    fn page(&self) -> (u32, String) {
        (self.per_page.unwrap_or(super::MAX_ROWS as u32), self.page_token.clone().unwrap_or_default())
    }

    async fn jobs(&self, session: &Session, filter: Option<HistoryFilter>) -> Result<Sequel> {
        let (page_size, page_token) = self.page();
        let request = ListFinishedJobsRequest { filter, page_size, page_token };
        let found = session.call_once(History::list_finished_jobs, request).await?;
        let row = |job: &FinishedJob| {
            [
                job.job_id.clone(),
                words::when(session.spans_namespaces(), &job.namespace),
                words::last_word(job.r#type().as_str_name()),
                job.version.to_string(),
                words::date(job.submit_time),
                words::date(job.finish_time),
                job.reason.clone(),
            ]
        };
        let titles = ["ID", "Namespace", "Type", "Version", "Submitted", "Finished", "Outcome"];
        self.print(&found, "No finished jobs", titles, found.jobs.iter().map(row))?;
        Ok(Sequel { next_page_token: found.next_page_token, coverage: found.coverage })
    }

    async fn allocs(&self, session: &Session, filter: Option<HistoryFilter>) -> Result<Sequel> {
        let (page_size, page_token) = self.page();
        let request = ListFinishedAllocationsRequest { filter, page_size, page_token };
        let found = session.call_once(History::list_finished_allocations, request).await?;
        let row = |alloc: &Allocation| {
            [
                self.showing.id(&alloc.id),
                words::when(session.spans_namespaces(), &alloc.namespace),
                words::alloc_name(alloc),
                alloc.job_version.to_string(),
                words::node_of(alloc),
                words::date(alloc.stamp.and_then(|stamp| stamp.create_time)),
                words::date(alloc.stamp.and_then(|stamp| stamp.modify_time)),
                alloc.reason.clone(),
            ]
        };
        let titles = ["ID", "Namespace", "Name", "Version", "Node", "Created", "Modified", "Outcome"];
        self.print(&found, "No finished allocations", titles, found.allocations.iter().map(row))?;
        Ok(Sequel { next_page_token: found.next_page_token, coverage: found.coverage })
    }

    async fn audit(&self, session: &Session, filter: Option<HistoryFilter>) -> Result<Sequel> {
        let ((page_size, page_token), actor) = (self.page(), self.actor.clone().unwrap_or_default());
        let request = ListAuditEntriesRequest { filter, actor, page_size, page_token };
        let found = session.call_once(History::list_audit_entries, request).await?;
        let row = |entry: &AuditEntry| {
            [
                words::date(entry.time),
                entry.actor.clone(),
                entry.action.clone(),
                words::when(session.spans_namespaces(), &entry.namespace),
                entry.job_id.clone(),
                self.showing.id(&entry.allocation_id),
                if entry.node_name.is_empty() { self.showing.id(&entry.node_id) } else { entry.node_name.clone() },
                entry.detail.clone(),
                if entry.refusal.is_empty() { "done".to_owned() } else { format!("refused: {}", entry.refusal) },
            ]
        };
        let titles = ["Time", "Who", "Action", "Namespace", "Job", "Allocation", "Node", "Detail", "Result"];
        self.print(&found, "No audit entries", titles, found.entries.iter().map(row))?;
        Ok(Sequel { next_page_token: found.next_page_token, coverage: found.coverage })
    }

    async fn totals(&self, session: &Session, filter: Option<HistoryFilter>) -> Result<Sequel> {
        let found = session.call_once(History::get_history_totals, GetHistoryTotalsRequest { filter }).await?;
        let rows = [("Jobs", found.jobs), ("Allocations", found.allocations)].map(|(what, totals)| {
            let OutcomeTotals { succeeded, failed, stopped, interrupted, lost } = totals.unwrap_or_default();
            let all = succeeded + failed + stopped + interrupted + lost;
            let [all, succeeded, failed, stopped, interrupted, lost] =
                [all, succeeded, failed, stopped, interrupted, lost].map(|count| count.to_string());
            [what.to_owned(), all, succeeded, failed, stopped, interrupted, lost]
        });
        self.print(&found, "", ["Finished", "All", "Succeeded", "Failed", "Stopped", "Interrupted", "Lost"], rows)?;
        Ok(Sequel { next_page_token: String::new(), coverage: found.coverage })
    }

    fn print<const N: usize>(
        &self,
        response: &impl prost_reflect::prost::Message,
        nothing: &str,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<()> {
        if self.showing.json {
            return json::print(&json::of(response)?);
        }
        Page::new().listing(nothing, titles, rows).print()
    }
}

fn warn(coverage: &HistoryCoverage) {
    if coverage.behind {
        remark("warning: history is behind the cluster, so the latest work may be missing for now");
    }
    for gap in &coverage.gaps {
        let (start, end, lost) = (words::date(gap.start_time), words::date(gap.end_time), gap.records);
        remark(format_args!("warning: history has a gap from {start} to {end}, of up to {lost} records"));
    }
}
