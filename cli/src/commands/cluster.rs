//! `drover server`, `drover operator` and `drover system`.

use anyhow::Result;
use drover_proto::v1::CollectGarbageRequest;

use crate::output::{Page, json, say};
use crate::session::{Cluster, Target, request_id};

#[derive(clap::Subcommand)]
pub enum Server {
    /// List the replicas of the cluster's state
    Members {
        /// Print the answer of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Subcommand)]
pub enum Operator {
    /// List, add and remove the replicas, and choose their leader
    #[command(subcommand)]
    Raft(super::raft::Command),
    /// Show and change how work is scheduled
    #[command(subcommand)]
    Scheduler(super::scheduler::Command),
    /// Save and restore the cluster's state
    #[command(subcommand)]
    Snapshot(super::snapshot::Command),
}

#[derive(clap::Subcommand)]
pub enum System {
    /// Forget finished jobs, allocations and evaluations now
    Gc(Target),
}

impl Server {
    pub async fn run(self) -> Result<()> {
        let Self::Members { json, target } = self;
        let cluster = target.connect().await?.cluster;
        if json {
            return json::print(&json::of(&cluster)?);
        }
        let rows = cluster.members.into_iter().map(|member| {
            let role = match (member.leader, member.voter) {
                (true, _) => "leader",
                (false, true) => "follower",
                (false, false) => "learner",
            };
            [member.name, member.address, role.to_owned(), cluster.region.clone()]
        });
        Page::new().table(["Name", "Address", "Role", "Region"], rows).print()
    }
}

impl Operator {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Raft(command) => command.run().await,
            Self::Scheduler(command) => command.run().await,
            Self::Snapshot(command) => command.run().await,
        }
    }
}

impl System {
    pub async fn run(self) -> Result<()> {
        let Self::Gc(target) = self;
        let request = CollectGarbageRequest { request_id: request_id() };
        target.connect().await?.call(Cluster::collect_garbage, request).await?;
        say("Finished jobs, allocations and evaluations are collected")
    }
}
