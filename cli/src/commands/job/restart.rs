//! `drover job restart`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use drover_proto::v1::{CancelJobRestartRequest, JobRestartState, RestartJobRequest, WatchJobRequest};

use crate::exit::Exit;
use crate::output::{Page, Tone, say};
use crate::progress::{Following, Ticker};
use crate::session::{JobView, Jobs, Session, Target, Watch, request_id};

#[derive(clap::Args)]
pub struct Restart {
    /// The job's exact ID
    job: String,
    #[command(flatten)]
    terms: Terms,
    /// End the restart that is under way, after the batch that has begun
    #[arg(long, conflicts_with_all = ["Terms", "monitor"])]
    cancel: bool,
    /// Show the progress of the job's latest restart
    #[arg(long, conflicts_with_all = ["Terms", "detach"])]
    monitor: bool,
    /// Ask nothing, as Drover never does
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Terms {
    /// How many allocations to restart at a time: a number, or a percentage of those that run [default: 1]
    #[arg(long, value_name = "N|N%")]
    batch_size: Option<String>,
    /// How long to wait once a batch is healthy again
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    batch_wait: Option<Duration>,
    /// Only this group; may be repeated
    #[arg(long)]
    group: Vec<String>,
    /// Only this task; may be repeated
    #[arg(long, conflicts_with_all = ["all_tasks", "reschedule"])]
    task: Vec<String>,
    /// Run each group from its beginning, prestart tasks included
    #[arg(long, conflicts_with = "reschedule")]
    all_tasks: bool,
    /// Stop each allocation, and have it replaced
    #[arg(long)]
    reschedule: bool,
    /// What follows if an allocation does not become healthy again [default: fail]
    #[arg(long, value_enum)]
    on_error: Option<OnError>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OnError {
    Fail,
    Continue,
}

impl Restart {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let (namespace, job_id) = (session.namespace.clone(), self.job.clone());
        if self.cancel {
            session
                .call(Jobs::cancel_job_restart, CancelJobRestartRequest { namespace, job_id, request_id: request_id() })
                .await?;
            return say(format_args!("The restart of job {:?} goes no further", self.job)).map(Exit::from);
        }
        let began = if self.monitor { None } else { Some(self.terms.begin(&session, self.job).await?) };
        if self.following.detach {
            return Ok(Exit::SUCCESS);
        }
        follow(Watch::new(&session, WatchJobRequest { namespace, job_id }), began, &self.following).await
    }
}

impl Terms {
    /// Gives the restart's index.
    async fn begin(self, session: &Session, job: String) -> Result<u64> {
        let request = RestartJobRequest {
            namespace: session.namespace.clone(),
            job_id: job.clone(),
            batch_size: self.batch_size.unwrap_or_default(),
            batch_wait: self.batch_wait.map(TryInto::try_into).transpose().context("the batch wait is too long")?,
            groups: self.group,
            tasks: self.task,
            all_tasks: self.all_tasks,
            reschedule: self.reschedule,
            continue_on_error: self.on_error == Some(OnError::Continue),
            request_id: request_id(),
        };
        let index = session.call(Jobs::restart_job, request).await?.index;
        say(format_args!("Restarting job {job:?}. That goes on without this command, and -cancel ends it"))?;
        Ok(index)
    }
}

async fn follow(mut watch: Watch<'_, JobView>, began: Option<u64>, following: &Following) -> Result<Exit> {
    let (mut ticker, mut said) = (None, String::new());
    loop {
        let JobView { job, allocations, .. } = watch.next().await?;
        let restart = job.restart.as_ref().with_context(|| format!("job {:?} has had no restart", job.id))?;
        if began.is_some_and(|began| began != restart.index) {
            bail!("this restart is over, and job {:?} has had another since", job.id);
        }
        let ticker = ticker.get_or_insert_with(|| Ticker::new(following.detail(), restart.index));
        ticker.show(allocations.values(), &restart.description)?;
        let (tone, ending, exit) = match restart.state() {
            JobRestartState::Successful => (Tone::Good, "is complete", Exit::SUCCESS),
            JobRestartState::Failed => (Tone::Bad, "failed", Exit::FAILURE),
            JobRestartState::Canceled => (Tone::Caution, "was canceled", Exit::FAILURE),
            JobRestartState::Running | JobRestartState::Unspecified => {
                if said != restart.description {
                    said.clone_from(&restart.description);
                    ticker.note(&said)?;
                }
                continue;
            }
        };
        let line = format!("The restart of job {:?} {ending}: {}", job.id, restart.description);
        return Page::new().toned(tone, line).print().map(|()| exit);
    }
}
