//! `drover job dispatch` and `drover job periodic force`.

use std::path::PathBuf;

use anyhow::Result;
use drover_proto::v1::{DispatchJobRequest, JobChange, LaunchPeriodicJobRequest};

use crate::commands::input::read_input;
use crate::commands::key_value;
use crate::exit::Exit;
use crate::output::say;
use crate::progress::{Following, Goal};
use crate::session::{Jobs, Session, Target, request_id, required};

#[derive(clap::Args)]
pub struct Dispatch {
    /// The job's exact ID
    job: String,
    /// A file that holds the payload, or - for standard input
    payload: Option<PathBuf>,
    /// Set one key of the child's meta; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// While a child with this token is kept, follow that one and launch no other
    #[arg(long, value_name = "TEXT")]
    idempotency_token: Option<String>,
    #[command(flatten)]
    launch: Launch,
}

#[derive(clap::Subcommand)]
pub enum Periodic {
    /// Launch a child now; prohibit_overlap still holds
    Force {
        /// The job's exact ID
        job: String,
        #[command(flatten)]
        launch: Launch,
    },
}

#[derive(clap::Args)]
pub struct Launch {
    /// Wait until the child has ended, and exit with its result
    #[arg(long, conflicts_with = "detach")]
    wait: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Dispatch {
    pub async fn run(self) -> Result<Exit> {
        let payload = self
            .payload
            .as_deref()
            .map(|path| read_input(path, drover_jobspec::limits::MAX_FILE_BYTES))
            .transpose()?
            .unwrap_or_default();
        let session = self.launch.target.connect().await?;
        let request = DispatchJobRequest {
            namespace: session.namespace.clone(),
            job_id: self.job,
            meta: self.meta.into_iter().collect(),
            payload: payload.into(),
            idempotency_token: self.idempotency_token.unwrap_or_default(),
            request_id: request_id(),
        };
        let child = required(session.call(Jobs::dispatch_job, request).await?.change)?;
        say(format_args!("Dispatched Job ID = {}", child.job_id))?;
        self.launch.follow(&session, &child).await
    }
}

impl Periodic {
    pub async fn run(self) -> Result<Exit> {
        let Self::Force { job, launch } = self;
        let session = launch.target.connect().await?;
        let request =
            LaunchPeriodicJobRequest { namespace: session.namespace.clone(), job_id: job, request_id: request_id() };
        let child = required(session.call(Jobs::launch_periodic_job, request).await?.change)?;
        say(format_args!("Launched Job ID = {}", child.job_id))?;
        launch.follow(&session, &child).await
    }
}

impl Launch {
    async fn follow(&self, session: &Session, child: &JobChange) -> Result<Exit> {
        self.following.follow(session, child, if self.wait { Goal::Ended } else { Goal::Running }).await
    }
}
