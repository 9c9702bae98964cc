//! `drover node pool`.

use anyhow::Result;
use drover_jobspec::limits::MAX_FILE_BYTES;
use drover_proto::v1::{
    DeleteNodePoolRequest, GetNodePoolRequest, ListJobsRequest, ListNodePoolsRequest, ListNodesRequest,
    PutNodePoolRequest,
};

use crate::commands::Showing;
use crate::commands::input::read_input;
use crate::output::{Page, json, say, words};
use crate::session::{ALL_NAMESPACES, NodePools, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a node pool, or replace its description and meta
    Apply {
        /// A file with one block, node_pool "NAME" { ... }, or - for standard input
        file: String,
        #[command(flatten)]
        target: Target,
    },
    /// List the node pools
    List {
        /// Print the records of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Show a node pool
    Info(Pool),
    /// List the nodes of a pool
    Nodes(Pool),
    /// List the jobs that run in a pool, of every namespace unless one is named
    Jobs(Pool),
    /// Delete a node pool that is not in use
    Delete {
        /// Its exact name
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Pool {
    /// Its exact name
    name: String,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Apply { file, target } => apply(&file, &target).await,
            Self::List { json, target } => list(json, &target).await,
            Self::Info(pool) => pool.info().await,
            Self::Nodes(Pool { name, showing, target }) => {
                let request = ListNodesRequest { node_pool: name, ..Default::default() };
                super::status::list(target.connect().await?.list_nodes(request).await?, &showing, false)
            }
            Self::Jobs(pool) => pool.jobs().await,
            Self::Delete { name, target } => {
                let request = DeleteNodePoolRequest { name: name.clone(), request_id: request_id() };
                target.connect().await?.call(NodePools::delete_node_pool, request).await?;
                say(format_args!("Node pool {name:?} is deleted"))
            }
        }
    }
}

async fn apply(file: &str, target: &Target) -> Result<()> {
    let text = read_input(file.as_ref(), MAX_FILE_BYTES)?;
    let pool = drover_jobspec::read_node_pool(file, &text)?;
    let request = PutNodePoolRequest {
        name: pool.name.to_string(),
        description: pool.description,
        meta: pool.meta.into_iter().collect(),
        request_id: request_id(),
    };
    target.connect().await?.call(NodePools::put_node_pool, request).await?;
    say(format_args!("Node pool {:?} is stored", pool.name))
}

async fn list(json: bool, target: &Target) -> Result<()> {
    let pools = target.connect().await?.list_node_pools(ListNodePoolsRequest::default()).await?;
    if json {
        return json::print(&json::of_all(&pools)?);
    }
    let rows = pools.into_iter().map(|it| [it.name, it.description, words::pairs(&it.meta)]);
    Page::new().listing("No node pools", ["Name", "Description", "Meta"], rows).print()
}

impl Pool {
    async fn info(self) -> Result<()> {
        let request = GetNodePoolRequest { name: self.name, stale: false };
        let pool = required(self.target.connect().await?.call(NodePools::get_node_pool, request).await?.node_pool)?;
        if self.showing.json {
            return json::print(&json::of(&pool)?);
        }
        let meta = words::pairs(&pool.meta);
        Page::new().fields([("Name", pool.name), ("Description", pool.description), ("Meta", meta)]).print()
    }

    async fn jobs(self) -> Result<()> {
        let namespace = self.target.namespace.clone().unwrap_or_else(|| ALL_NAMESPACES.to_owned());
        let request = ListJobsRequest { namespace, node_pool: self.name, ..Default::default() };
        let jobs = self.target.connect().await?.list_jobs(request).await?;
        if self.showing.json {
            return json::print(&json::of_all(&jobs)?);
        }
        let rows = jobs.iter().map(|job| {
            let [kind, state] = [job.r#type().as_str_name(), job.state().as_str_name()].map(words::last_word);
            [job.id.clone(), job.namespace.clone(), kind, job.priority.to_string(), state]
        });
        Page::new().listing("No jobs", ["ID", "Namespace", "Type", "Priority", "Status"], rows).print()
    }
}
