//! `drover acl`.

mod policy;
mod token;

use std::path::{Path, PathBuf};

use anyhow::Result;
use drover_proto::v1::BootstrapAclRequest;
use drover_serve::Secret;

use crate::session::{Acls, Target, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the first management token
    Bootstrap {
        /// Holds the UUID to be its secret, which is then not printed; - is standard input [default: a new one]
        file: Option<PathBuf>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Make, show and delete tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Apply, show and delete policies
    #[command(subcommand)]
    Policy(policy::Command),
}

#[derive(clap::Args)]
pub struct Asking {
    /// Print the records of the gRPC API as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Bootstrap { file, asking } => {
                let request = BootstrapAclRequest { secret: secret(file.as_deref())?.reveal() };
                let made = asking.target.connect().await?.call(Acls::bootstrap_acl, request).await?;
                token::show(required(made.token)?, file.is_none().then_some(made.secret), asking.json)
            }
            Self::Token(command) => command.run().await,
            Self::Policy(command) => command.run().await,
        }
    }
}

/// A new one is made here and not by the gateway, so that the request can be sent again.
fn secret(file: Option<&Path>) -> Result<Secret> {
    match file {
        None => Ok(Secret::random()),
        Some(path) if path == "-" => Secret::read_from(std::io::stdin()),
        Some(path) => Secret::read(path),
    }
}
