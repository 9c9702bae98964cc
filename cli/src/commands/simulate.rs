//! `drover simulate`.

use anyhow::{Result, ensure};
use drover_client::simulate::{self, Fleet};

use crate::output::say;
use crate::session::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register nodes that speak the real protocol and run nothing, to try a cluster at scale
    Nodes {
        #[command(flatten)]
        fleet: Fleet,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let Self::Nodes { fleet, target } = self;
        let session = target.connect().await?;
        ensure!(!session.address.starts_with("https://"), "simulated nodes can't join a cluster that has TLS");
        say(format_args!("Simulating nodes for the cluster at {}, until Ctrl-C", session.address))?;
        simulate::run(session.cluster.members.into_iter().map(|member| member.address).collect(), fleet).await
    }
}
