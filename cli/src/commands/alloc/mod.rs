//! `drover alloc`.

mod checks;
pub mod logs;
mod status;

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use drover_proto::v1::{Allocation, GetAllocationRequest, JobChange, StopAllocationRequest};

use super::Showing;
use crate::exit::Exit;
use crate::output::{Page, say, words};
use crate::progress::{self, Following, Goal};
use crate::session::{Allocations, Session, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one allocation and what happened to its tasks, or list them all
    Status(status::Status),
    /// Show how an allocation's health checks stand
    Checks(checks::Checks),
    /// Print what a task wrote
    Logs(logs::Logs),
    /// Stop an allocation and have it replaced, at no cost to its retries
    Stop(Stop),
}

#[derive(clap::Args)]
pub struct Stop {
    /// The allocation's ID, or at least its first eight digits
    allocation: String,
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
            Self::Stop(stop) => stop.run().await,
        }
    }
}

impl Stop {
    async fn run(self) -> Result<Exit> {
        let long_enough = self.allocation.len() >= words::SHORT_ID;
        ensure!(long_enough, "to stop an allocation, give at least the first {} digits of its ID", words::SHORT_ID);
        let session = self.target.connect().await?;
        let alloc = find(&session, &self.allocation).await?;
        let request = StopAllocationRequest { allocation_id: alloc.id.clone(), request_id: request_id() };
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

async fn find(session: &Session, id: &str) -> Result<Allocation> {
    let request = GetAllocationRequest { allocation_id: id.to_owned(), stale: false };
    required(session.call(Allocations::get_allocation, request).await?.allocation)
}

/// Those that are live by name, then the rest, newest first.
fn sort(allocations: &mut [Allocation]) {
    allocations.sort_by_cached_key(|alloc| {
        let ended = (!progress::is_live(alloc)).then(|| Reverse(alloc.stamp.map(|stamp| stamp.modify_index)));
        (ended, alloc.job_id.clone(), alloc.group.clone(), alloc.index)
    });
}

const TITLES: [&str; 7] = ["ID", "Namespace", "Name", "Version", "Node", "Created", "Status"];

fn row(alloc: &Allocation, showing: &Showing, with_namespace: bool) -> [String; 7] {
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
