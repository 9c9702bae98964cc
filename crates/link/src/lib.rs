//! The way to the state service: it finds the leader, batches commands, and resends until a deadline.
//!
//! A link keeps a stream open to every replica, on which the replica says who leads. So it hears of an election as it
//! ends, whether the old leader died, froze or was cut off, and moves its calls and streams at once. Nothing polls.

mod backoff;
mod calls;
mod error;
mod proposals;
mod replicas;
mod streams;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

pub use backoff::Backoff;
pub use calls::{Pulse, ReadOptions};
use drover_model::Role;
pub use drover_proto::internal::{Member, MembersResponse as Members, Summons};
pub use error::{LinkError, cause};
pub use proposals::{MAX_BATCH_BYTES, MAX_BATCH_COMMANDS, MAX_COMMAND_BYTES};
pub use streams::{Attendance, FeedItem};
pub use upkeep::{MAX_SNAPSHOT_BYTES, Rearrangement, SNAPSHOT_PIECE_BYTES, Saved};

/// How long a call keeps trying: many elections' worth, and less than a user will wait for an error.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct StateLink {
    replicas: Arc<replicas::Replicas>,
    outbox: Arc<proposals::Outbox>,
    role: Role,
    patience: Duration,
}

impl StateLink {
    /// Each address is the `HOST:PORT` of a replica. Nothing is dialled until the first call.
    pub fn new(addresses: impl IntoIterator<Item = impl Into<String>>, role: Role) -> Self {
        let replicas = replicas::Replicas::new(addresses.into_iter().map(Into::into).collect());
        Self { replicas: Arc::new(replicas), outbox: Arc::default(), role, patience: DEFAULT_PATIENCE }
    }

    /// A link over the same connections that calls as someone else.
    #[must_use]
    pub fn as_role(&self, role: Role) -> Self {
        Self { role, outbox: Arc::default(), ..self.clone() }
    }

    /// A link over the same connections whose calls give up after `patience`.
    #[must_use]
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, outbox: Arc::default(), ..self.clone() }
    }
}
