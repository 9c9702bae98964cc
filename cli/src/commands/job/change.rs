//! `drover job scale`, `revert`, `stop` and `eval`.

use anyhow::{Context, Result};
use drover_proto::v1::{
    EvaluateJobRequest, JobChange, Removal, RevertJobRequest, ScaleJobRequest, StopJobRequest, removal,
};

use crate::commands::alloc;
use crate::exit::Exit;
use crate::output::{say, words};
use crate::progress::{Following, Goal};
use crate::session::{Jobs, Target, request_id, required};

#[derive(clap::Args)]
pub struct Scale {
    /// The job's exact ID
    job: String,
    /// The group, unless the job has only one; then its new count
    #[arg(value_name = "[GROUP] COUNT", num_args = 1..=2, required = true, allow_negative_numbers = true)]
    group_and_count: Vec<String>,
    /// Lower the count by stopping this allocation, or those on this node; may be repeated
    #[arg(long, value_name = "ALLOC|NODE")]
    remove: Vec<String>,
    /// Why, for whoever reads the job's history
    #[arg(short, long)]
    message: Option<String>,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Scale {
    pub async fn run(mut self) -> Result<Exit> {
        let count = self.group_and_count.pop().unwrap_or_default();
        let count = count.parse().ok().with_context(|| format!("the count must be a whole number, not {count:?}"))?;
        let session = self.target.connect().await?;
        let removal = |name| Removal { target: Some(removal::Target::AllocationOrNode(name)) };
        let request = ScaleJobRequest {
            namespace: session.namespace.clone(),
            job_id: self.job,
            group: self.group_and_count.pop().unwrap_or_default(),
            count,
            remove: alloc::ids_of(&session, self.remove).await?.into_iter().map(removal).collect(),
            message: self.message.unwrap_or_default(),
            request_id: request_id(),
        };
        let group = words::when(!request.group.is_empty(), format_args!("group {:?} of ", request.group));
        let change = required(session.call(Jobs::scale_job, request).await?.change)?;
        say(format_args!("Scaling {group}job {:?} to {count}, as version {}", change.job_id, change.version))?;
        self.following.follow(&session, &change, Goal::Running).await
    }
}

#[derive(clap::Args)]
pub struct Revert {
    /// The job's exact ID
    job: String,
    /// One of those that `drover job history` lists
    version: u64,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Revert {
    pub async fn run(self) -> Result<Exit> {
        let (session, version) = (self.target.connect().await?, self.version);
        let (namespace, job_id) = (session.namespace.clone(), self.job);
        let request = RevertJobRequest { namespace, job_id, version, expected_version: None, request_id: request_id() };
        let change = required(session.call(Jobs::revert_job, request).await?.change)?;
        say(format_args!("Reverting job {:?} to version {version}, as version {}", change.job_id, change.version))?;
        self.following.follow(&session, &change, Goal::Running).await
    }
}

#[derive(clap::Args)]
pub struct Stop {
    /// The exact ID of each job
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
    /// Also forget the job, which frees its ID; this does not wait for its tasks to exit
    #[arg(long)]
    purge: bool,
    /// Signal the tasks at once, whatever their shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    /// Ask nothing, as Drover never does
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Stop {
    pub async fn run(self) -> Result<Exit> {
        let (session, purge) = (self.target.connect().await?, self.purge);
        // One mistyped ID stops none of them.
        for id in &self.jobs {
            super::get(&session, &session.namespace, id).await?;
        }
        let mut changes = Vec::new();
        for job_id in self.jobs {
            let request = StopJobRequest {
                namespace: session.namespace.clone(),
                job_id,
                purge,
                request_id: request_id(),
                no_shutdown_delay: self.no_shutdown_delay,
            };
            changes.push(required(session.call(Jobs::stop_job, request).await?.change)?);
        }
        let mut exit = Exit::SUCCESS;
        for change in &changes {
            if purge {
                say(format_args!("Job {:?} is purged, and any tasks that it had are being stopped", change.job_id))?;
            } else {
                say(format_args!("Stopping job {:?}", change.job_id))?;
                exit = exit.max(self.following.follow(&session, change, Goal::Stopped).await?);
            }
        }
        Ok(exit)
    }
}

#[derive(clap::Args)]
pub struct Evaluate {
    /// The job's exact ID
    job: String,
    /// Try failed work again at once, whatever its reschedule policy says
    #[arg(long)]
    force_reschedule: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Evaluate {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let (namespace, job_id) = (session.namespace.clone(), self.job);
        let request = EvaluateJobRequest {
            namespace: namespace.clone(),
            job_id: job_id.clone(),
            force_reschedule: self.force_reschedule,
            request_id: request_id(),
        };
        let answer = session.call(Jobs::evaluate_job, request).await?;
        say(format_args!("Evaluating job {job_id:?}"))?;
        let (evaluation_id, index) = (answer.evaluation_id, answer.index);
        let change = JobChange { namespace, job_id, evaluation_id, index, ..JobChange::default() };
        self.following.follow(&session, &change, Goal::Running).await
    }
}
