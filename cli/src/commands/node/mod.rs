//! `drover node`.

mod drain;
mod meta;
mod pool;
mod status;
mod token;

use anyhow::{Result, ensure};
use drover_proto::v1::{
    CollectFilesRequest, GetNodeRequest, Node, PurgeNodeRequest, SetEligibilityRequest, collect_files_request,
};

use crate::exit::Exit;
use crate::output::{say, words};
use crate::session::{Files, Nodes, Session, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, or show one
    Status(status::Status),
    /// Move a node's work elsewhere, or stop doing so
    Drain(drain::Drain),
    /// Say whether new work may be placed on a node
    Eligibility(Eligibility),
    /// Read a node's meta, or change it while the node runs
    #[command(subcommand)]
    Meta(meta::Command),
    /// Make, list and delete node pools, and see what is in them
    #[command(subcommand)]
    Pool(pool::Command),
    /// Make, list and revoke the tokens with which nodes join
    #[command(subcommand)]
    Token(token::Command),
    /// Have a node remove the directories of all its finished allocations, logs included
    Gc {
        /// The node's name or ID
        node: String,
        #[command(flatten)]
        target: Target,
    },
    /// Forget a node that is gone for good; its allocations are lost and replaced
    Purge {
        /// The node's name or ID
        node: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true).args(["enable", "disable"]))]
pub struct Eligibility {
    /// The node's name or ID
    node: String,
    /// New work may be placed on it
    #[arg(long)]
    enable: bool,
    /// No new work is placed on it; what runs there stays
    #[arg(long)]
    disable: bool,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Status(status) => status.run().await.map(Exit::from),
            Self::Drain(drain) => drain.run().await,
            Self::Eligibility(eligibility) => eligibility.run().await.map(Exit::from),
            Self::Meta(command) => command.run().await.map(Exit::from),
            Self::Pool(command) => command.run().await.map(Exit::from),
            Self::Token(command) => command.run().await.map(Exit::from),
            Self::Gc { node, target } => collect(node, &target).await.map(Exit::from),
            Self::Purge { node, target } => purge(&node, &target).await.map(Exit::from),
        }
    }
}

impl Eligibility {
    async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let node = find_exactly(&session, &self.node).await?;
        let request = SetEligibilityRequest { node: node.id, eligible: self.enable, request_id: request_id() };
        session.call(Nodes::set_eligibility, request).await?;
        say(format_args!("Node {:?} is {} for new work", node.name, eligibility(self.enable)))
    }
}

async fn collect(node: String, target: &Target) -> Result<()> {
    let request = CollectFilesRequest { target: Some(collect_files_request::Target::Node(node.clone())) };
    target.connect().await?.call_once(Files::collect_files, request).await?;
    say(format_args!("Removing the directories of the allocations that have finished on {node}"))
}

async fn purge(node: &str, target: &Target) -> Result<()> {
    let session = target.connect().await?;
    let node = find_exactly(&session, node).await?;
    session.call(Nodes::purge_node, PurgeNodeRequest { node: node.id, request_id: request_id() }).await?;
    say(format_args!("Node {:?} is purged", node.name))
}

fn eligibility(eligible: bool) -> &'static str {
    if eligible { "eligible" } else { "ineligible" }
}

async fn find(session: &Session, node: &str) -> Result<Node> {
    required(session.call(Nodes::get_node, GetNodeRequest { node: node.to_owned(), stale: false }).await?.node)
}

/// For a change: a mistyped name such as `db` must not pass for the start of some ID.
async fn find_exactly(session: &Session, given: &str) -> Result<Node> {
    let node = find(session, given).await?;
    let exact = node.name == given || given.len() >= words::SHORT_ID;
    ensure!(exact, "to change a node, give its name or at least the first {} digits of its ID", words::SHORT_ID);
    Ok(node)
}
