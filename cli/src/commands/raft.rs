//! `drover operator raft`.

use anyhow::Result;
use drover_proto::v1::{AddReplicaRequest, RemoveReplicaRequest, TransferLeadershipRequest};

use super::cluster::Server;
use crate::output::{remark, say};
use crate::session::{Operator, Target, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the replicas
    ListPeers {
        /// Print the answer of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Add a replica that runs with --join, and wait until it has caught up and votes
    AddPeer {
        /// Its --name, and where the other services reach it
        #[arg(value_name = "NAME=HOST:PORT", value_parser = super::key_value)]
        peer: (String, String),
        #[command(flatten)]
        target: Target,
    },
    /// Remove a replica, running or not
    RemovePeer {
        #[command(flatten)]
        peer: Peer,
        #[command(flatten)]
        target: Target,
    },
    /// Have another replica lead [default: any follower that can]
    TransferLeadership {
        #[command(flatten)]
        peer: Peer,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Peer {
    /// The replica's name or address
    replica: Option<String>,
    /// The same, as Nomad's command takes it
    #[arg(long, alias = "peer-id", value_name = "REPLICA")]
    peer_address: Option<String>,
}

impl Peer {
    fn named(self) -> Option<String> {
        self.replica.or(self.peer_address)
    }
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::ListPeers { json, target } => Server::Members { json, target }.run().await,
            Self::AddPeer { peer: (name, address), target } => {
                let (session, request) = (target.connect().await?, AddReplicaRequest { name: name.clone(), address });
                while !required(session.call(Operator::add_replica, request.clone()).await?.member)?.voter {
                    remark(format_args!("{name} is catching up"));
                }
                say(format_args!("Replica {name} has caught up, and votes"))
            }
            Self::RemovePeer { peer, target } => {
                let replica = peer.named().ok_or_else(|| anyhow::anyhow!("name the replica to remove"))?;
                let answer =
                    target.connect().await?.call(Operator::remove_replica, RemoveReplicaRequest { replica }).await?;
                say(format_args!("Replica {} is removed: stop it, and delete its data", required(answer.member)?.name))
            }
            Self::TransferLeadership { peer, target } => {
                let request = TransferLeadershipRequest { replica: peer.named().unwrap_or_default() };
                let answer = target.connect().await?.call(Operator::transfer_leadership, request).await?;
                say(format_args!("Replica {} leads", required(answer.member)?.name))
            }
        }
    }
}
