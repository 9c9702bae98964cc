//! `drover job inspect`, `history` and `label`.

use anyhow::{Result, ensure};
use drover_proto::v1::{Job, JobVersion, LabelJobVersionRequest, ListJobVersionsRequest};
use serde_json::{Value, json};

use super::{diff, find};
use crate::commands::history::fallback;
use crate::output::{Page, json, say, words};
use crate::session::{Jobs, Session, Target, request_id};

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
                page.fields([("By", version.actor.clone()), ("Why", why(version))]);
                version.diff.iter().for_each(|changes| diff::show(&mut page, changes));
            }
        } else {
            let rows = versions.iter().map(|version| {
                let changed = version.diff.as_ref().map(diff::summary).unwrap_or_default();
                let change = if version.stopped { "stopped the job".to_owned() } else { changed };
                let (stable, submitted) =
                    (words::when(version.stable, "yes"), words::date_and_age(version.submit_time));
                [version.version.to_string(), submitted, stable, version.actor.clone(), why(version), change]
            });
            page.table(["Version", "Submitted", "Stable", "By", "Why", "Change"], rows);
        }
        page.print()
    }
}

fn why(version: &JobVersion) -> String {
    match version.reverts_to_version {
        Some(to) if !version.action.starts_with("job.") => format!("reverted to version {to}"),
        _ => version.action.clone(),
    }
}

/// Newest first. With `wanted`, exactly that one.
pub async fn versions(session: &Session, id: &str, wanted: Option<u64>) -> Result<Vec<JobVersion>> {
    let (id, mut versions) = match find(session, id).await {
        Ok(job) => (job.id.clone(), versions_of_live(session, &job).await?),
        Err(missing) => (id.to_owned(), fallback::versions(session, id, missing).await?),
    };
    if let Some(wanted) = wanted {
        let kept = words::listed(versions.iter().map(|version| version.version));
        versions.retain(|version| version.version == wanted);
        ensure!(!versions.is_empty(), "job {id:?} has no version {wanted}; those kept are {kept}");
    }
    Ok(versions)
}

async fn versions_of_live(session: &Session, job: &Job) -> Result<Vec<JobVersion>> {
    let request =
        ListJobVersionsRequest { namespace: job.namespace.clone(), job_id: job.id.clone(), ..Default::default() };
    let versions = session.list_job_versions(request).await?;
    Ok(fallback::complete_versions(session, job, versions).await)
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("label").required(true).args(["stable", "unstable"]))]
pub struct Label {
    /// The job's exact ID
    job: String,
    /// One of the latest twenty that `drover job history` lists
    version: u64,
    /// auto_revert may go back to it
    #[arg(long)]
    stable: bool,
    /// auto_revert passes over it
    #[arg(long)]
    unstable: bool,
    #[command(flatten)]
    target: Target,
}

impl Label {
    pub async fn run(self) -> Result<()> {
        let (session, Self { job, version, stable, .. }) = (self.target.connect().await?, self);
        let (namespace, job_id) = (session.namespace.clone(), job.clone());
        let request = LabelJobVersionRequest { namespace, job_id, version, stable, request_id: request_id() };
        session.call(Jobs::label_job_version, request).await?;
        say(format_args!("Version {version} of job {job:?} is labelled {}", if stable { "stable" } else { "unstable" }))
    }
}
