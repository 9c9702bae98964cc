//! `drover job run`, `validate` and `init`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use drover_proto::v1::{JobChange, RunJobRequest, ValidateJobRequest};

use super::file::{Admitted, JobFile};
use crate::exit::Exit;
use crate::output::{json, remark, report, say};
use crate::progress::{Following, Goal};
use crate::session::{Jobs, Session, Target, Unreachable, request_id, required};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    file: JobFile,
    /// Print the job as Nomad's JSON, and submit nothing
    #[arg(long, conflicts_with_all = ["check_index", "wait"])]
    output: bool,
    /// Submit only if the job is at this index, which `job plan` gives; 0 if it must be new
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Keep the count of each group that the job already has
    #[arg(long, conflicts_with = "output")]
    preserve_counts: bool,
    /// Plan this change at this priority, in place of the job's
    #[arg(long, value_name = "1-100", value_parser = clap::value_parser!(u32).range(1..=100), conflicts_with = "output")]
    eval_priority: Option<u32>,
    /// Wait until a batch job has ended, and exit with its result
    #[arg(long, conflicts_with = "detach")]
    wait: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Run {
    pub async fn run(self) -> Result<Exit> {
        if self.output {
            let document = self.file.read()?;
            report(&document.warnings());
            return json::print(&document.to_json()).map(Exit::from);
        }
        let admitted = self.file.admit(&self.target)?;
        ensure!(admitted.comes_to_an_end || !self.wait, "-wait is for batch jobs that launch no children");
        let session = self.target.for_job(admitted.region.as_deref()).connect().await?;
        let terms = RunJobRequest {
            check_index: self.check_index,
            preserve_counts: self.preserve_counts,
            evaluation_priority: self.eval_priority.unwrap_or(0),
            ..RunJobRequest::default()
        };
        let change = submit(&session, &admitted, terms).await?;
        self.following.follow(&session, &change, if self.wait { Goal::Ended } else { Goal::Running }).await
    }
}

pub async fn submit(session: &Session, job: &Admitted, terms: RunJobRequest) -> Result<JobChange> {
    let namespace = session.namespace.clone();
    let request = RunJobRequest { source: Some(job.source.clone()), namespace, request_id: request_id(), ..terms };
    let answer = session.call(Jobs::run_job, request).await?;
    job.show_further(&answer.warnings);
    let change = required(answer.change)?;
    let stored = if change.version_index == change.index { "is stored as" } else { "is unchanged from" };
    say(format_args!("Job {:?} {stored} version {}", change.job_id, change.version))?;
    Ok(change)
}

#[derive(clap::Args)]
pub struct Validate {
    #[command(flatten)]
    file: JobFile,
    #[command(flatten)]
    target: Target,
}

impl Validate {
    pub async fn run(self) -> Result<()> {
        let admitted = self.file.admit(&self.target)?;
        match self.target.for_job(admitted.region.as_deref()).connect().await {
            Err(error) if error.is::<Unreachable>() => {
                remark(format_args!("note: the job was not checked against a cluster: {error}"));
            }
            session => {
                let request =
                    ValidateJobRequest { source: Some(admitted.source.clone()), namespace: self.target.namespace() };
                let answer = session?.call(Jobs::validate_job, request).await?;
                admitted.show_further(&answer.warnings);
                if !answer.errors.is_empty() {
                    bail!(Vec::from_iter(answer.errors.into_iter().map(|problem| problem.message)).join("\nerror: "));
                }
            }
        }
        say(format_args!("Job {:?} is valid", admitted.id))
    }
}

#[derive(clap::Args)]
pub struct Init {
    /// Where to write it, or - for standard output
    #[arg(default_value = "example.nomad.hcl")]
    file: PathBuf,
    /// Leave out the comments
    #[arg(long)]
    short: bool,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let kept = |line: &&str| !(self.short && line.trim_start().starts_with('#'));
        let text: String = drover_jobspec::EXAMPLE.split_inclusive('\n').filter(kept).collect();
        if self.file.as_os_str() == "-" {
            return crate::output::write_bytes(text.as_bytes());
        }
        let path = self.file.display();
        File::create_new(&self.file)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("can't write {path}"))?;
        say(format_args!("Wrote {path}. Start a cluster with it: drover dev {path}"))
    }
}
