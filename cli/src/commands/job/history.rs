//! `drover job inspect` and `drover job history`.

use anyhow::{Result, ensure};
use drover_proto::v1::{Job, JobVersion, ListJobVersionsRequest};
use serde_json::{Value, json};

use super::{diff, find};
use crate::commands::history::fallback;
use crate::output::{Page, json, words};
use crate::session::{Session, Target};

#[derive(clap::Args)]
pub struct Inspect {
    /// The job's ID, or the start of it
    job: String,
    /// This version, in place of the latest
    #[arg(long, value_name = "NUMBER")]
    version: Option<u64>,
    /// Leave out the "Job" wrapper
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Inspect {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let definition = match self.version {
            None => match find(&session, &self.job).await {
                Ok(job) => job.definition_json,
                Err(missing) => fallback::job(&session, &self.job, missing).await?.0.definition_json,
            },
            wanted => versions(&session, &self.job, wanted).await?.remove(0).definition_json,
        };
        let definition: Value = serde_json::from_str(&definition)?;
        json::print(&if self.json { definition } else { json!({ "Job": definition }) })
    }
}

#[derive(clap::Args)]
pub struct History {
    /// The job's ID, or the start of it
    job: String,
    /// Show how each version differs from the one before
    #[arg(short = 'p', long)]
    diff: bool,
    /// Only this version
    #[arg(long, value_name = "NUMBER")]
    version: Option<u64>,
    /// Print the records of the gRPC API as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl History {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let versions = versions(&session, &self.job, self.version).await?;
        if self.json {
            return json::print(&json::of_all(&versions)?);
        }
        let mut page = Page::new();
        if self.diff {
            for version in &versions {
                let (submitted, stopped) = (words::date_and_age(version.submit_time), version.stopped);
                let stopped = words::when(stopped, ", stopped the job");
                page.heading(format_args!("Version {}, {submitted}{stopped}", version.version));
                version.diff.iter().for_each(|changes| diff::show(&mut page, changes));
            }
        } else {
            let rows = versions.iter().map(|version| {
                let changed = version.diff.as_ref().map(diff::summary).unwrap_or_default();
                let change = if version.stopped { "stopped the job".to_owned() } else { changed };
                let change = version.reverts_to_version.map_or(change, |to| format!("reverted to version {to}"));
                let stable = words::when(version.stable, "yes");
                [version.version.to_string(), words::date_and_age(version.submit_time), stable, change]
            });
            page.table(["Version", "Submitted", "Stable", "Change"], rows);
        }
        page.print()
    }
}

/// Newest first. With `wanted`, exactly that one.
async fn versions(session: &Session, id: &str, wanted: Option<u64>) -> Result<Vec<JobVersion>> {
    let (id, mut versions) = match find(session, id).await {
        Ok(job) => (job.id.clone(), versions_of_live(session, &job, wanted).await?),
        Err(missing) => (id.to_owned(), fallback::versions(session, id, missing).await?),
    };
    if let Some(wanted) = wanted {
        let kept = words::listed(versions.iter().map(|version| version.version));
        versions.retain(|version| version.version == wanted);
        ensure!(!versions.is_empty(), "job {id:?} has no version {wanted}; those kept are {kept}");
    }
    Ok(versions)
}

async fn versions_of_live(session: &Session, job: &Job, wanted: Option<u64>) -> Result<Vec<JobVersion>> {
    let request =
        ListJobVersionsRequest { namespace: job.namespace.clone(), job_id: job.id.clone(), ..Default::default() };
    let mut versions = session.list_job_versions(request).await?;
    if wanted <= versions.last().map(|oldest| oldest.version) {
        fallback::add_older_versions(session, job, &mut versions).await;
    }
    Ok(versions)
}
