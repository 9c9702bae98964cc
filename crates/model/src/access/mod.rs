//! Who may do what: tokens, the policies that they name, and the tokens with which nodes join.
//!
//! The ledger never sees a secret, only its [`Digest`].

mod capability;
mod needs;
mod permissions;
mod rules;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::capability::{Capability, Subject};
pub use self::needs::Sight;
pub use self::permissions::{Need, Permissions};
pub use self::rules::{Grant, Grants, Rules};
use crate::{Index, JobKey, Name, Span, Stamp, Timestamp, TokenId};

/// The policy of callers that bring no token.
pub const ANONYMOUS_POLICY: &str = "anonymous";
pub const MAX_POLICY_BYTES: usize = 128 << 10;

/// The SHA-256 of a secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Digest")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Not secret: Nomad calls it the accessor.
    pub id: TokenId,
    pub digest: Digest,
    pub name: String,
    pub kind: TokenKind,
    pub expires_at: Option<Timestamp>,
    pub stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TokenKind {
    /// It may do anything.
    Management,
    /// It may do what these policies allow. One that does not exist allows nothing.
    Client(BTreeSet<Name>),
    /// It lets a new node ask for a certificate, and is worth nothing at a gateway.
    Join {
        /// The operator chose the secret, and a script may offer it again. So the record outlives its expiry.
        chosen: bool,
    },
}

impl Token {
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }

    pub fn is_for_joining(&self) -> bool {
        matches!(self.kind, TokenKind::Join { .. })
    }

    pub fn policies(&self) -> impl Iterator<Item = &Name> {
        let named = if let TokenKind::Client(policies) = &self.kind { Some(policies) } else { None };
        named.into_iter().flatten()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub name: Name,
    pub description: String,
    /// As it was written.
    pub text: String,
    pub rules: Rules,
    /// The tasks that have this policy without any token.
    pub workload: Option<Workload>,
    pub stamp: Stamp,
}

/// The tasks of a job and of its children, or only those of one group, or one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub job: JobKey,
    pub group: Option<Name>,
    pub task: Option<Name>,
}

/// A record of the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Token(Arc<Token>),
    Policy(Arc<Policy>),
    /// The index of the latest bootstrap.
    Bootstrapped(Index),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessCommand {
    /// Makes the first management token. It works again only if `reset` is the index at which it last did.
    Bootstrap {
        digest: Digest,
        reset: Option<Index>,
    },
    /// If a token of that kind has this digest already, it is the answer, and nothing changes.
    CreateToken {
        digest: Digest,
        name: String,
        kind: TokenKind,
        lifetime: Option<Span>,
    },
    UpdateToken {
        id: TokenId,
        name: String,
        kind: TokenKind,
    },
    DeleteToken(TokenId),
    RevokeJoinToken(TokenId),
    /// The ledger sets the stamp.
    PutPolicy(Arc<Policy>),
    DeletePolicy(Name),
}

impl fmt::Display for AccessCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bootstrap { .. } => f.write_str("bootstrap ACLs"),
            Self::CreateToken { name, kind: TokenKind::Join { .. }, .. } => write!(f, "create join token {name:?}"),
            Self::CreateToken { name, .. } => write!(f, "create token {name:?}"),
            Self::UpdateToken { id, .. } => write!(f, "update token {id}"),
            Self::DeleteToken(id) => write!(f, "delete token {id}"),
            Self::RevokeJoinToken(id) => write!(f, "revoke join token {id}"),
            Self::PutPolicy(policy) => write!(f, "apply policy {:?}", policy.name),
            Self::DeletePolicy(name) => write!(f, "delete policy {name:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessQuery {
    /// No records: only the index at which any token or policy last changed.
    Revision,
    /// The token that has this digest, and its policies.
    Bearer(Digest),
    /// Those whose ID starts with `prefix`: join tokens, or else the others.
    Tokens {
        prefix: Name,
        for_joining: bool,
    },
    Token(TokenId),
    Policies {
        prefix: Name,
    },
    Policy(Name),
}
