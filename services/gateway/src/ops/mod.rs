//! What the gateway does for its callers, whichever API they speak.

pub mod acl;
mod allowance;
mod catalogue;
mod checks;
mod deployments;
mod diagnosis;
mod events;
mod exec;
mod files;
mod given;
mod history;
mod jobs;
mod lookup;
mod nodes;
mod overview;
mod regions;
mod relay;
mod restarts;
pub mod scaling;
mod search;
mod site;
mod source;
mod tasks;
mod tokens;
mod translation;
mod tunnel;
mod turns;
mod upkeep;
pub mod variables;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use drover_link::{Members, ReadOptions, StateLink};
use drover_model::access::Sight;
use drover_model::{Effect, EvalId, Excerpt, Index, OperatorCommand, Query, RequestId};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

pub use self::allowance::Allowance;
use self::events::Streams;
#[cfg(test)]
pub use self::events::Stretch;
pub use self::events::{Start, Teller, owner};
pub use self::exec::Session;
pub use self::given::{drain_deadline, namespace, namespace_or_all, priority};
pub use self::history::Archives;
pub use self::jobs::{Named, Planned};
pub use self::lookup::Purpose;
pub use self::overview::{Window, page_size};
pub use self::restarts::RestartAsk;
pub use self::search::{Context, Match, Search};
use self::source::Readers;
pub use self::source::{Inputs, Source, Verdict, is_quick_json};
pub use self::tokens::{chosen_secret, token_id};
pub use self::translation::{off_the_runtime, translate, translate_filtered};
use self::tunnel::Tunnels;
use self::turns::Turns;
use crate::error::{Error, Kind, Result};

/// The largest body or message that holds a job.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

pub struct Gateway {
    pub region: String,
    /// Where others reach it.
    pub advertise: String,
    pub tunnels: Tunnels,
    pub ways: crate::regions::Ways,
    archives: Archives,
    /// `None` if ACLs are off.
    pub bearers: Option<Arc<crate::access::Bearers>>,
    pub acl_reset: Option<Index>,
    /// What `/metrics` shows.
    pub metrics: prometheus::Registry,
    /// What comes through this is not checked: see [`checks`].
    link: StateLink,
    /// With connections of its own, so that the bulk of event streams holds up no command and no read.
    stream_link: StateLink,
    readers: Readers,
    turns: Turns,
    streams: Streams,
    shutdown: CancellationToken,
}

/// A command that the ledger took.
pub struct Stored {
    pub index: Index,
    pub effect: Effect,
}

impl Stored {
    pub fn eval(&self) -> Option<EvalId> {
        match self.effect {
            Effect::Job { eval, .. } => eval,
            Effect::Evaluation(eval) => Some(eval),
            Effect::Done | Effect::Evaluations(_) | Effect::Token(_) | Effect::Variable(_) | Effect::Plan(_) => None,
        }
    }
}

/// The ID that the logs know this request by. It is new, unless the caller gave one in a header.
pub fn current_request() -> RequestId {
    drover_serve::request_id().unwrap_or_else(drover_serve::new_request_id)
}

/// A read that does not wait.
pub fn at_once(stale: bool) -> ReadOptions {
    ReadOptions { stale, ..ReadOptions::default() }
}

impl Gateway {
    pub fn new(
        link: StateLink,
        stream_link: StateLink,
        max_requests: usize,
        archives: Archives,
        region: String,
        advertise: String,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            region,
            tunnels: Tunnels::new(advertise.clone()),
            advertise,
            ways: Default::default(),
            bearers: None,
            acl_reset: None,
            metrics: Default::default(),
            link,
            archives,
            stream_link,
            readers: Readers::default(),
            turns: Turns::new(max_requests),
            streams: Streams::new(max_requests),
            shutdown,
        }
    }

    pub async fn order(&self, request: RequestId, command: OperatorCommand) -> Result<Stored> {
        self.admit(|| command.need()).await?;
        let changes_access = matches!(command, OperatorCommand::Access(_));
        let _turn = self.turns.changes.take().await?;
        let reply = self.link.propose_as(&self.actor(), request, command.into()).await?;
        if let Some(bearers) = self.bearers.as_ref().filter(|_| changes_access && reply.result.is_ok()) {
            bearers.forget();
        }
        Ok(Stored { index: reply.cursor.index, effect: reply.result? })
    }

    /// The part of the answer that the caller may see.
    pub async fn read(&self, query: Query, options: ReadOptions) -> Result<Excerpt> {
        self.read_with(Sight::USUAL, query, options).await
    }

    pub async fn members(&self) -> Result<Members> {
        Ok(self.link.members().await?)
    }

    /// Waits as a read does whose answer never changes.
    pub async fn idle(&self, wait: Duration) -> Result<()> {
        self.unless_shut_down(tokio::time::sleep(wait).map(Ok)).await
    }

    /// Cuts a wait short at shutdown, with an error that sends the caller to another gateway.
    async fn unless_shut_down<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = self.shutdown.run_until_cancelled(work).await;
        done.unwrap_or_else(|| Err(shutting_down()))
    }
}

fn shutting_down() -> Error {
    Kind::Unavailable.because("this gateway is shutting down")
}
