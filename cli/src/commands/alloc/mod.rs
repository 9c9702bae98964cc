//! `drover alloc`.

mod checks;
mod control;
pub mod exec;
mod fs;
pub mod logs;
mod status;
mod terminal;

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use drover_proto::v1::{
    Allocation, GetAllocationRequest, Job, JobChange, ListAllocationsRequest, StopAllocationRequest,
};
use futures_util::future::try_join_all;

use super::{Showing, job};
use crate::exit::Exit;
use crate::output::{Page, say, words};
use crate::progress::{self, Following, Goal};
use crate::session::{Allocations, Session, Target, is_not_found, not_found, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one allocation and what happened to its tasks, or list them all
    Status(status::Status),
    /// Show how an allocation's health checks stand
    Checks(checks::Checks),
    /// Print what a task wrote
    Logs(logs::Logs),
    /// List a directory of an allocation, or print a file
    Fs(fs::Fs),
    /// Run a command beside a task, with its environment and isolation
    #[command(after_help = "The exit code is the command's. Flags after the command are its own.")]
    Exec(exec::Exec),
    /// Send a signal to a task, or to all that run
    Signal(control::Signal),
    /// Restart tasks where they are, at no cost to their restart attempts
    Restart(control::Restart),
    /// Have its node remove a finished allocation's directory, logs included
    Gc(control::Collect),
    /// Stop an allocation and have it replaced, at no cost to its retries
    Stop(Stop),
}

#[derive(clap::Args)]
pub struct Stop {
    /// The allocation's name, its ID, or at least the first eight digits of that
    allocation: String,
    /// Signal the tasks at once, whatever their shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Status(status) => status.run().await.map(Exit::from),
            Self::Checks(checks) => checks.run().await.map(Exit::from),
            Self::Logs(logs) => logs.run().await.map(Exit::from),
            Self::Fs(fs) => fs.run().await.map(Exit::from),
            Self::Exec(exec) => exec.run().await,
            Self::Signal(signal) => signal.run().await.map(Exit::from),
            Self::Restart(restart) => restart.run().await.map(Exit::from),
            Self::Gc(collect) => collect.run().await.map(Exit::from),
            Self::Stop(stop) => stop.run().await,
        }
    }
}

impl Stop {
    async fn run(self) -> Result<Exit> {
        let long_enough = self.allocation.len() >= words::SHORT_ID || is_name(&self.allocation);
        ensure!(long_enough, "to stop an allocation, give at least the first {} digits of its ID", words::SHORT_ID);
        let session = self.target.connect().await?;
        let alloc = find(&session, &self.allocation).await?;
        let request = StopAllocationRequest {
            allocation_id: alloc.id.clone(),
            request_id: request_id(),
            no_shutdown_delay: self.no_shutdown_delay,
        };
        let stopped = session.call(Allocations::stop_allocation, request).await?;
        say(format_args!("Stopping {} ({})", words::alloc_name(&alloc), words::short(&alloc.id)))?;
        let change = JobChange {
            namespace: alloc.namespace,
            job_id: alloc.job_id,
            evaluation_id: stopped.evaluation_id,
            index: stopped.index,
            ..JobChange::default()
        };
        self.following.follow(&session, &change, Goal::Running).await
    }
}

/// The allocation that a command looks into.
#[derive(clap::Args)]
struct Choice {
    /// The allocation's ID, or the start of it; with -job, a job's ID
    allocation: String,
    /// Take the job's first live allocation, or else the last that ended
    #[arg(long)]
    job: bool,
}

impl Choice {
    async fn find(&self, session: &Session) -> Result<Allocation> {
        if !self.job {
            return find(session, &self.allocation).await;
        }
        let job = job::find(session, &self.allocation).await?;
        let first = of_job(session, &job).await?.into_iter().next();
        first.with_context(|| format!("job {:?} has no allocations", job.id))
    }
}

/// In the order of [`sort`].
pub async fn of_job(session: &Session, job: &Job) -> Result<Vec<Allocation>> {
    let (namespace, job_id) = (job.namespace.clone(), job.id.clone());
    let request = ListAllocationsRequest { namespace, job_id, ..Default::default() };
    let mut allocations = session.list_allocations(request).await?;
    sort(&mut allocations);
    Ok(allocations)
}

/// By its ID, the start of that, or its name.
async fn find(session: &Session, id: &str) -> Result<Allocation> {
    if is_name(id) {
        return find_named(session, id).await;
    }
    let request = GetAllocationRequest { allocation_id: id.to_owned(), stale: false };
    required(session.call(Allocations::get_allocation, request).await?.allocation)
}

/// The gateway takes IDs and their starts, and judges whether a start is long enough.
pub async fn id_of(session: &Session, given: String) -> Result<String> {
    Ok(if is_name(&given) { find_named(session, &given).await?.id } else { given })
}

pub async fn ids_of(session: &Session, given: Vec<String>) -> Result<Vec<String>> {
    try_join_all(given.into_iter().map(|it| id_of(session, it))).await
}

fn is_name(given: &str) -> bool {
    given.ends_with(']')
}

/// The live allocation with a name such as `web.cache[2]`, or else the last to have had it.
async fn find_named(session: &Session, name: &str) -> Result<Allocation> {
    let mut named = Vec::new();
    // A job's ID and a group's name may both have dots.
    for (dot, _) in name.rmatch_indices('.') {
        let (namespace, job_id) = (session.namespace.clone(), name[..dot].to_owned());
        match session.list_allocations(ListAllocationsRequest { namespace, job_id, ..Default::default() }).await {
            Err(error) if is_not_found(&error) => {}
            found => named.extend(found?.into_iter().filter(|alloc| words::alloc_name(alloc) == name)),
        }
    }
    let live = named.iter().filter(|alloc| progress::is_live(alloc));
    let live = Vec::from_iter(live.map(|alloc| format!("{} on {}", words::short(&alloc.id), words::node_of(alloc))));
    ensure!(live.len() < 2, "{name:?} could be {}", words::listed(live));
    sort(&mut named);
    named.into_iter().next().ok_or_else(|| not_found(format!("allocation {name:?} not found")))
}

/// Those that are live by name, then the rest, newest first.
fn sort(allocations: &mut [Allocation]) {
    allocations.sort_by_cached_key(|alloc| {
        let ended = (!progress::is_live(alloc)).then(|| Reverse(alloc.stamp.map(|stamp| stamp.modify_index)));
        (ended, alloc.job_id.clone(), alloc.group.clone(), alloc.index)
    });
}

pub const TITLES: [&str; 7] = ["ID", "Namespace", "Name", "Version", "Node", "Created", "Status"];

pub fn row(alloc: &Allocation, showing: &Showing, with_namespace: bool) -> [String; 7] {
    [
        showing.id(&alloc.id),
        words::when(with_namespace, &alloc.namespace),
        words::alloc_name(alloc),
        alloc.job_version.to_string(),
        words::node_of(alloc),
        words::created(alloc.stamp),
        progress::describe(alloc),
    ]
}

/// The table of allocations in the status of a job, a node or an evaluation.
pub fn section(page: &mut Page, mut allocations: Vec<Allocation>, showing: &Showing) {
    sort(&mut allocations);
    let mixed = allocations.windows(2).any(|pair| pair[0].namespace != pair[1].namespace);
    let rows = allocations.iter().map(|alloc| row(alloc, showing, mixed));
    showing.section(page, "Allocations", TITLES, rows);
}
