//! `drover job`.

mod action;
mod change;
mod diff;
pub mod file;
mod history;
mod launch;
mod logs;
mod parts;
mod plan;
mod restart;
mod status;
pub mod submit;

use anyhow::{Result, bail};
use drover_proto::v1::{GetJobRequest, Job, ListJobsRequest};

use crate::exit::Exit;
use crate::output::words;
use crate::session::{Jobs, Session, is_not_found, not_found, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a job file, and show progress until its work runs
    #[command(after_help = "Exit codes: 0 the work runs, 1 it failed or there was an error, 2 some can't be placed.")]
    Run(submit::Run),
    /// Show what submitting a job file would change
    #[command(after_help = "Exit codes: 0 no allocation would be started or stopped, 1 some would, 255 an error.")]
    Plan(plan::Plan),
    /// Report every problem of a job file
    Validate(submit::Validate),
    /// Write a job file to start from
    Init(submit::Init),
    /// List the jobs, or show one
    Status(status::Status),
    /// List a job's allocations
    Allocs(parts::OfJob),
    /// List a job's deployments
    Deployments(parts::Deployments),
    /// List the changes to a job's counts
    ScalingEvents(parts::OfJob),
    /// Print what all of a job's tasks wrote, each line under its task's name
    Logs(logs::Logs),
    /// Run one of the actions that a job's tasks offer, or list them
    Action(action::Action),
    /// Print a job's definition as Nomad's JSON
    Inspect(history::Inspect),
    /// List a job's versions
    History(history::History),
    /// Change the count of a group
    #[command(override_usage = "drover job scale [OPTIONS] <JOB> [GROUP] <COUNT>")]
    Scale(change::Scale),
    /// Submit an earlier version again
    Revert(change::Revert),
    /// Say whether a version is one for auto_revert to go back to; nothing that runs is changed
    Label(history::Label),
    /// Let the healthy canaries of a job's latest deployment take over
    Promote(super::deployment::Promote),
    /// Restart a job's allocations a batch at a time, each once the last is healthy again
    Restart(restart::Restart),
    /// Stop all of a job's work
    Stop(change::Stop),
    /// Have the schedulers look at a job again
    Eval(change::Evaluate),
    /// Launch a child of a parameterized job
    Dispatch(launch::Dispatch),
    /// Launch a child of a periodic job
    #[command(subcommand)]
    Periodic(launch::Periodic),
}

impl Command {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Run(command) => command.run().await,
            Self::Plan(command) => command.run().await,
            Self::Validate(command) => command.run().await.map(Exit::from),
            Self::Init(command) => command.run().map(Exit::from),
            Self::Status(command) => command.run().await.map(Exit::from),
            Self::Allocs(command) => command.allocations().await.map(Exit::from),
            Self::Deployments(command) => command.run().await.map(Exit::from),
            Self::ScalingEvents(command) => command.scaling_events().await.map(Exit::from),
            Self::Label(command) => command.run().await.map(Exit::from),
            Self::Logs(command) => command.run().await,
            Self::Action(command) => command.run().await,
            Self::Inspect(command) => command.run().await.map(Exit::from),
            Self::History(command) => command.run().await.map(Exit::from),
            Self::Scale(command) => command.run().await,
            Self::Revert(command) => command.run().await,
            Self::Promote(command) => command.run().await,
            Self::Restart(command) => command.run().await,
            Self::Stop(command) => command.run().await,
            Self::Eval(command) => command.run().await,
            Self::Dispatch(command) => command.run().await,
            Self::Periodic(command) => command.run().await,
        }
    }
}

/// The job with this ID, or else the only one whose ID starts so. Only for reading: a change needs the exact ID.
pub async fn find(session: &Session, id: &str) -> Result<Job> {
    if !session.spans_namespaces() {
        match get(session, &session.namespace, id).await {
            Err(error) if is_not_found(&error) => {}
            found => return found,
        }
    }
    let request = ListJobsRequest { namespace: session.namespace.clone(), prefix: id.into(), ..Default::default() };
    let mut jobs = session.list_jobs(request).await?;
    if jobs.iter().any(|job| job.id == id) {
        jobs.retain(|job| job.id == id);
    }
    // A parent's children start as it does, and are meant only if the text reaches past the parent's ID.
    if jobs.iter().any(|job| job.parent_id.is_empty()) {
        jobs.retain(|job| job.parent_id.is_empty());
    }
    match jobs.as_slice() {
        [] => Err(not_found(format!("no job in namespace {:?} has an ID that starts with {id:?}", session.namespace))),
        [only] => get(session, &only.namespace, &only.id).await,
        several => {
            let place = |job: &Job| words::when(session.spans_namespaces(), format_args!(" in {}", job.namespace));
            bail!("{id:?} could be {}", words::listed(several.iter().map(|job| format!("{:?}{}", job.id, place(job)))))
        }
    }
}

async fn get(session: &Session, namespace: &str, id: &str) -> Result<Job> {
    let request = GetJobRequest { namespace: namespace.to_owned(), job_id: id.to_owned(), stale: false };
    required(session.call(Jobs::get_job, request).await?.job)
}
