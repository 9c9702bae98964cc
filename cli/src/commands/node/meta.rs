//! `drover node meta`.

use std::collections::BTreeSet;

use anyhow::Result;
use drover_proto::v1::{ApplyNodeMetaRequest, GetNodeMetaRequest, NodeMeta};

use super::find_exactly;
use crate::commands::key_value;
use crate::output::{Page, json};
use crate::session::{Nodes, Target, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set or unset keys of a node's meta; the node keeps the change across restarts
    Apply {
        /// The keys to set
        #[arg(value_name = "KEY=VALUE", value_parser = key_value, required_unless_present = "unset")]
        set: Vec<(String, String)>,
        /// The keys to remove
        #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
        unset: Vec<String>,
        #[command(flatten)]
        of: Of,
    },
    /// Show a node's meta, and where each key comes from
    Read(Of),
}

#[derive(clap::Args)]
pub struct Of {
    /// The node's name or ID
    #[arg(long, value_name = "NODE")]
    node_id: String,
    /// Print the record of the gRPC API as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Apply { set, unset, of } => {
                let session = of.target.connect().await?;
                let node = find_exactly(&session, &of.node_id).await?.id;
                let request = ApplyNodeMetaRequest { node, set: set.into_iter().collect(), unset };
                show(&required(session.call(Nodes::apply_node_meta, request).await?.meta)?, of.json)
            }
            Self::Read(of) => {
                let request = GetNodeMetaRequest { node: of.node_id };
                show(&required(of.target.connect().await?.call(Nodes::get_node_meta, request).await?.meta)?, of.json)
            }
        }
    }
}

fn show(meta: &NodeMeta, json: bool) -> Result<()> {
    if json {
        return json::print(&json::of(meta)?);
    }
    let rows = BTreeSet::from_iter(meta.effective.keys().chain(&meta.unset)).into_iter().map(|key| {
        let value = meta.effective.get(key);
        let source = match value {
            None => "unset",
            Some(_) if meta.applied.contains_key(key) => "applied",
            Some(_) => "configured",
        };
        [key.clone(), value.cloned().unwrap_or_default(), source.to_owned()]
    });
    Page::new().listing("No meta", ["Key", "Value", "Source"], rows).print()
}
