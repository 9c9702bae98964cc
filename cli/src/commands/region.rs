//! `drover region`.

use anyhow::Result;
use drover_proto::v1::{ForgetRegionRequest, JoinRegionRequest, ListRegionsRequest};

use crate::output::{Page, json, say};
use crate::session::{Regions, Target, request_id};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List this region and those that it forwards to
    List {
        /// Print the records of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Have this region forward to a gateway of another. A gateway's --join-region does it both ways
    Join {
        /// The other region's name
        name: String,
        /// One of its gateways
        #[arg(value_name = "HOST:PORT")]
        gateway: String,
        #[command(flatten)]
        target: Target,
    },
    /// Have this region no longer forward to another
    Forget {
        /// The other region's name
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List { json, target } => {
                let regions = target.connect().await?.call(Regions::list_regions, ListRegionsRequest {}).await?.regions;
                if json {
                    return json::print(&json::of_all(&regions)?);
                }
                let gateways = |all: &[String]| if all.is_empty() { "(this one)".to_owned() } else { all.join(", ") };
                let rows = regions.into_iter().map(|region| [region.name, gateways(&region.gateways)]);
                Page::new().table(["Name", "Gateways"], rows).print()
            }
            Self::Join { name, gateway, target } => {
                let session = target.connect().await?;
                let request = JoinRegionRequest { name: name.clone(), gateway, request_id: request_id() };
                session.call(Regions::join_region, request).await?;
                say(format_args!("Region {:?} forwards to {name:?}", session.cluster.region))
            }
            Self::Forget { name, target } => {
                let session = target.connect().await?;
                let request = ForgetRegionRequest { name: name.clone(), request_id: request_id() };
                session.call(Regions::forget_region, request).await?;
                say(format_args!("Region {:?} has forgotten {name:?}", session.cluster.region))
            }
        }
    }
}
