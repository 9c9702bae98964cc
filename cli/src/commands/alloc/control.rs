//! `drover alloc signal`, `restart` and `gc`.

use anyhow::Result;
use drover_proto::v1::{CollectFilesRequest, RestartTasksRequest, SignalTasksRequest, collect_files_request};

use super::id_of;
use crate::output::{say, words};
use crate::session::{Files, Session, Target, Tasks};

#[derive(clap::Args)]
struct Which {
    /// The allocation's name, its ID, or at least the first eight digits of that
    allocation: String,
    /// The task [default: all that run]
    #[arg(id = "task-argument", value_name = "TASK", conflicts_with = "task")]
    task_argument: Option<String>,
    /// The task, given as a flag
    #[arg(long)]
    task: Option<String>,
}

impl Which {
    async fn split(self, session: &Session) -> Result<(String, String)> {
        Ok((id_of(session, self.allocation).await?, self.task.or(self.task_argument).unwrap_or_default()))
    }
}

#[derive(clap::Args)]
pub struct Signal {
    #[command(flatten)]
    which: Which,
    /// The signal
    #[arg(short, long, default_value = "SIGKILL")]
    signal: String,
    #[command(flatten)]
    target: Target,
}

impl Signal {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let (allocation_id, task) = self.which.split(&session).await?;
        let request = SignalTasksRequest { allocation_id, task, signal: self.signal.clone() };
        let sent = session.call_once(Tasks::signal_tasks, request).await?;
        say(format_args!("Sent {} to {}", self.signal, words::listed(sent.tasks)))
    }
}

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    which: Which,
    /// Run the group from its beginning, with the tasks that have finished, such as prestart ones
    #[arg(long, conflicts_with_all = ["task", "task-argument"])]
    all_tasks: bool,
    #[command(flatten)]
    target: Target,
}

impl Restart {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let (allocation_id, task) = self.which.split(&session).await?;
        let request = RestartTasksRequest { allocation_id, task, all_tasks: self.all_tasks };
        let begun = session.call_once(Tasks::restart_tasks, request).await?;
        say(format_args!("Restarting {}", words::listed(begun.tasks)))
    }
}

#[derive(clap::Args)]
pub struct Collect {
    /// The allocation's name, its ID, or at least the first eight digits of that
    allocation: String,
    #[command(flatten)]
    target: Target,
}

impl Collect {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let id = id_of(&session, self.allocation).await?;
        let target = Some(collect_files_request::Target::AllocationId(id.clone()));
        session.call_once(Files::collect_files, CollectFilesRequest { target }).await?;
        say(format_args!("Removing the directory of allocation {}", words::short(&id)))
    }
}
