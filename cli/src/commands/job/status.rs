//! `drover job status`.

use std::cmp::Reverse;

use anyhow::Result;
use drover_proto::v1::{
    Allocation, Children, Evaluation, Job, ListAllocationsRequest, ListEvaluationsRequest, ListJobsRequest,
};
use serde_json::json;

use super::find;
use crate::commands::history::fallback;
use crate::commands::{Showing, alloc, eval};
use crate::output::{Page, json, words};
use crate::session::{Session, Target};

#[derive(clap::Args)]
pub struct Status {
    /// The job's ID, or the start of it
    job: Option<String>,
    /// Leave out the job's allocations and children
    #[arg(long)]
    short: bool,
    /// Show the job's evaluations too
    #[arg(long, requires = "job")]
    evals: bool,
    /// List only those that meet an expression over the HTTP API's fields, such as 'Type == batch'
    #[arg(long, value_name = "EXPRESSION", conflicts_with = "job")]
    filter: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        match &self.job {
            Some(id) => match find(&session, id).await {
                Ok(job) => self.show(&session, job).await,
                Err(missing) => {
                    let (job, allocations) = fallback::job(&session, id, missing).await?;
                    self.print(&job, if self.short { Vec::new() } else { allocations }, Vec::new(), &[])
                }
            },
            None => self.list(&session).await,
        }
    }

    /// Children are left to their parent's status, unless the parent is gone.
    async fn list(&self, session: &Session) -> Result<()> {
        let filter = self.filter.clone().unwrap_or_default();
        let request = ListJobsRequest { namespace: session.namespace.clone(), filter, ..Default::default() };
        let jobs = session.list_jobs(request).await?;
        if self.showing.json {
            return json::print(&json::of_all(&jobs)?);
        }
        let ids = std::collections::HashSet::<_>::from_iter(jobs.iter().map(|job| (&job.namespace, &job.id)));
        let shown = jobs.iter().filter(|job| self.showing.verbose || !ids.contains(&(&job.namespace, &job.parent_id)));
        let rows = shown.map(|job| {
            let namespace = words::when(session.spans_namespaces(), &job.namespace);
            let submitted = words::from_now(job.submit_time);
            [job.id.clone(), namespace, kind(job), job.priority.to_string(), submitted, job.reason.clone()]
        });
        let filtered = words::when(self.filter.is_some(), " meet the filter");
        let nothing = format!("No jobs in namespace {:?}{filtered}", session.namespace);
        Page::new().listing(&nothing, ["ID", "Namespace", "Type", "Priority", "Submitted", "Status"], rows).print()
    }

    async fn show(&self, session: &Session, job: Job) -> Result<()> {
        let (namespace, id) = (|| job.namespace.clone(), || job.id.clone());
        let (mut allocations, mut children, mut evaluations) = (Vec::new(), Vec::new(), Vec::new());
        if !self.short && job.children.is_some() {
            let request = ListJobsRequest { namespace: namespace(), parent_id: id(), ..Default::default() };
            children = session.list_jobs(request).await?;
            children.sort_by_key(|child| Reverse(child.stamp.map(|stamp| stamp.create_index)));
        }
        if !self.short {
            let request = ListAllocationsRequest { namespace: namespace(), job_id: id(), ..Default::default() };
            allocations = session.list_allocations(request).await?;
        }
        if self.evals || self.showing.verbose {
            let request = ListEvaluationsRequest { namespace: namespace(), job_id: id(), ..Default::default() };
            evaluations = session.list_evaluations(request).await?;
            eval::newest_first(&mut evaluations);
        }
        self.print(&job, allocations, children, &evaluations)
    }

    fn print(
        &self,
        job: &Job,
        allocations: Vec<Allocation>,
        children: Vec<Job>,
        evaluations: &[Evaluation],
    ) -> Result<()> {
        if self.showing.json {
            return json::print(&json!({
                "job": json::of(job)?,
                "allocations": json::of_all(&allocations)?,
                "children": json::of_all(&children)?,
                "evaluations": json::of_all(evaluations)?,
            }));
        }

        let mut page = Page::new();
        describe(&mut page, job);
        // A failure is still worth seeing once it has been reverted.
        let shown =
            job.deployments.iter().enumerate().filter(|(age, it)| *age == 0 || it.reverted_to_version.is_some());
        shown.for_each(|(_, it)| crate::commands::deployment::section(&mut page, it, &self.showing));
        let rows = children.into_iter().map(|child| [child.id, words::from_now(child.submit_time), child.reason]);
        self.showing.section(&mut page, "Children", ["ID", "Launched", "Status"], rows);
        let rows = evaluations.iter().map(|evaluation| eval::row(evaluation, &self.showing, false));
        self.showing.section(&mut page, "Evaluations", eval::TITLES, rows);
        alloc::section(&mut page, allocations, &self.showing);
        page.print()
    }
}

fn kind(job: &Job) -> String {
    let launches = words::when(job.periodic, "/periodic") + &words::when(job.parameterized, "/parameterized");
    words::last_word(job.r#type().as_str_name()) + &launches
}

fn describe(page: &mut Page, job: &Job) {
    let children =
        |Children { pending, running, ended }| format!("{pending} pending, {running} running, {ended} ended");
    page.fields([
        ("ID", job.id.clone()),
        ("Name", words::when(job.name != job.id, &job.name)),
        ("Parent", job.parent_id.clone()),
        ("Namespace", job.namespace.clone()),
        ("Type", kind(job)),
        ("Priority", job.priority.to_string()),
        ("Datacenters", job.datacenters.join(", ")),
        ("Version", job.version.to_string()),
        ("Submitted", words::date_and_age(job.submit_time)),
        ("Status", job.reason.clone()),
        ("Next Launch", words::date_and_age(job.next_launch_time)),
        ("Children", job.children.map(children).unwrap_or_default()),
    ]);
    if job.periodic || job.parameterized {
        return;
    }
    let rows = job.groups.iter().map(|group| {
        let it = group.summary.unwrap_or_default();
        let [count, queued, starting, running, complete, failed, lost] =
            [group.count.into(), it.queued, it.starting, it.running, it.complete, it.failed, it.lost]
                .map(|n| n.to_string());
        let [delayed, unknown] = [it.delayed, it.unknown].map(|n| words::when(n > 0, n));
        [group.name.clone(), count, queued, delayed, starting, running, unknown, complete, failed, lost]
    });
    let titles =
        ["Group", "Count", "Queued", "Delayed", "Starting", "Running", "Unknown", "Complete", "Failed", "Lost"];
    page.section("Groups", titles, rows);
    for group in &job.groups {
        if let Some(unplaced) = &group.unplaced {
            page.gap().lines(words::unplaced(unplaced));
        }
        if let Some(gaps) = words::index_gaps(&group.name, &group.index_gaps) {
            page.gap().line(gaps);
        }
    }
}
