//! Who makes an internal call, and what each may do.

use std::fmt;
use std::str::FromStr;

use crate::{Command, NodeId, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    State,
    Broker,
    Scheduler,
    Gateway,
    History,
    Node(NodeId),
}

impl Role {
    /// Every role but a node's.
    pub const SERVICES: &[Self] = &[Self::State, Self::Broker, Self::Scheduler, Self::Gateway, Self::History];

    pub fn may_propose(self, command: &Command) -> bool {
        match command {
            Command::Operator(_) => self == Self::Gateway,
            Command::Plan(_) => self == Self::Scheduler,
            Command::History(_) => self == Self::History,
            Command::Node(command) => self == Self::Node(command.node()),
            // These never come over the network: the leader proposes them to itself.
            Command::Leader(_) => false,
        }
    }

    /// A node sees only its own assignments.
    pub fn may_read_ledger(self) -> bool {
        !matches!(self, Self::Node(_))
    }

    /// Nodes also look up what their tasks need.
    pub fn may_read(self, query: &Query) -> bool {
        match query {
            Query::Services { .. } | Query::Service { .. } => true,
            // The ledger checks that the node holds the reader.
            Query::Variable { .. } | Query::Variables { .. } => self == Self::Gateway || matches!(self, Self::Node(_)),
            Query::Outbox { .. } => self == Self::History,
            _ => self.may_read_ledger(),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State => f.write_str("state"),
            Self::Broker => f.write_str("broker"),
            Self::Scheduler => f.write_str("scheduler"),
            Self::Gateway => f.write_str("gateway"),
            Self::History => f.write_str("history"),
            Self::Node(id) => write!(f, "node/{id}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a role")]
pub struct UnknownRole(String);

impl FromStr for Role {
    type Err = UnknownRole;

    fn from_str(text: &str) -> Result<Self, UnknownRole> {
        match text {
            "state" => Ok(Self::State),
            "broker" => Ok(Self::Broker),
            "scheduler" => Ok(Self::Scheduler),
            "gateway" => Ok(Self::Gateway),
            "history" => Ok(Self::History),
            _ => match text.strip_prefix("node/").and_then(|id| id.parse().ok()) {
                Some(id) => Ok(Self::Node(id)),
                None => Err(UnknownRole(text.to_owned())),
            },
        }
    }
}
