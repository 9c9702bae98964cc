//! What the gateway does for its callers, whichever API they speak.

pub mod acl;
mod checks;
mod deployments;
mod diagnosis;
mod events;
mod exec;
mod feed;
mod files;
mod history;
mod jobs;
mod lookup;
mod nodes;
mod overview;
mod recent;
mod regions;
mod relay;
mod restarts;
pub mod scaling;
mod search;
mod site;
mod source;
mod tasks;
mod tokens;
mod tunnel;
mod turns;
mod upkeep;
pub mod variables;

use std::sync::Arc;
use std::time::Duration;

use drover_link::{Members, ReadOptions, StateLink};
use drover_model::access::Sight;
use drover_model::{Cursor, Effect, EvalId, Excerpt, Index, Name, OperatorCommand, Query, RequestId, Span};
use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio_util::sync::CancellationToken;

pub use self::events::Directory;
pub use self::exec::Session;
use self::feed::Feeds;
pub use self::history::Archives;
pub use self::jobs::{Named, Planned};
pub use self::lookup::Purpose;
pub use self::overview::{Window, page_size};
pub use self::recent::owner;
pub use self::restarts::RestartAsk;
pub use self::search::{Context, Match, Search};
use self::source::Readers;
pub use self::source::{Inputs, Source, Verdict, is_quick_json};
pub use self::tokens::{chosen_secret, token_id};
use self::tunnel::Tunnels;
use self::turns::{RENDERERS, Turns};
use crate::error::{Error, Kind, Result};

/// The largest body or message that holds a job.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;
/// A century. Nomad's clients can't read much longer ones back.
const MAX_DRAIN_DEADLINE: Span = Span::hours(24 * 365 * 100);
/// An excerpt with more records than this is translated on another thread, so that other requests need not wait.
const MAX_RECORDS_INLINE: usize = 500;
/// Each update of a watch reads all that it covers. This pause for each record keeps a large one from taking a core.
const WATCH_PAUSE_PER_RECORD: Duration = Duration::from_micros(25);
const BUSY_WATCH_PAUSE: Duration = Duration::from_secs(1);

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
    /// With connections of its own, so that what callers leave unread can hold up no command and no read.
    stream_link: StateLink,
    readers: Readers,
    turns: Turns,
    feeds: Feeds,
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

/// The namespace that a request names.
pub fn namespace(given: &str) -> Name {
    Name::new(if given.is_empty() { drover_model::DEFAULT_NAMESPACE } else { given })
}

/// The namespace that a listing names, or `None` for all of them.
pub fn namespace_or_all(given: &str) -> Option<Name> {
    (given != "*").then(|| namespace(given))
}

/// Zero is none.
pub fn priority(name: &str, given: u64) -> Result<Option<u8>> {
    match u8::try_from(given) {
        Ok(priority @ ..=100) => Ok((priority > 0).then_some(priority)),
        _ => Err(Error::invalid(format!("{name} must be from 1 to 100"))),
    }
}

pub fn drain_deadline(given: Span) -> Result<Span> {
    let too_long = || Error::invalid(format!("a drain's deadline is at most {MAX_DRAIN_DEADLINE}; it may have none"));
    (given <= MAX_DRAIN_DEADLINE).then_some(given).ok_or_else(too_long)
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
            feeds: Feeds::new(max_requests),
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

    /// The answer to `query` now, and again whenever it has changed. The stream ends only with an error.
    pub fn watch(self: Arc<Self>, query: Query) -> BoxStream<'static, Result<Excerpt>> {
        let start = (self, query, None, Duration::ZERO);
        let answers = stream::try_unfold(start, async |(gateway, query, seen, pause)| {
            if pause >= Duration::from_millis(1) {
                tokio::time::sleep(pause).await;
            }
            let excerpt = gateway.read_newer(&query, seen).await?;
            let seen = Cursor { epoch: excerpt.epoch, index: excerpt.index };
            let pause = WATCH_PAUSE_PER_RECORD.mul_f64(records(&excerpt) as f64);
            Ok(Some((excerpt, (gateway, query, Some(seen), pause))))
        });
        answers.boxed()
    }

    async fn read_newer(&self, query: &Query, seen: Option<Cursor>) -> Result<Excerpt> {
        let waiting = |seen: Cursor| ReadOptions { stale: false, after: seen.index, wait: ReadOptions::MAX_WAIT };
        loop {
            let excerpt = match self.read(query.clone(), seen.map(waiting).unwrap_or_default()).await {
                // A stream that has begun only falls behind.
                Err(error) if error.kind == Kind::Busy && seen.is_some() => {
                    self.idle(BUSY_WATCH_PAUSE).await?;
                    continue;
                }
                excerpt => excerpt?,
            };
            if seen != Some(Cursor { epoch: excerpt.epoch, index: excerpt.index }) {
                return Ok(excerpt);
            }
        }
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

fn records(excerpt: &Excerpt) -> usize {
    excerpt.jobs.len()
        + excerpt.allocs.len()
        + excerpt.instances.len()
        + excerpt.evals.len()
        + excerpt.deployments.len()
        + excerpt.nodes.len()
        + excerpt.variables.len()
}

/// Turns an excerpt into an answer, away from the runtime if it is large.
pub async fn translate<T: Send + 'static>(
    excerpt: Excerpt,
    into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
) -> Result<T> {
    if records(&excerpt) <= MAX_RECORDS_INLINE {
        return into_answer(&excerpt);
    }
    translate_aside(excerpt, into_answer).await
}

/// For work that is long however few the records are, as a filter's can be.
pub async fn translate_aside<T: Send + 'static>(
    excerpt: Excerpt,
    into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
) -> Result<T> {
    // The thread keeps its permit, since it goes on even if the caller hangs up.
    let thread = RENDERERS.acquire().await;
    off_the_runtime(Box::new(move || (into_answer(&excerpt), thread).0)).await?
}

pub async fn off_the_runtime<T: Send + 'static>(work: Box<dyn FnOnce() -> T + Send>) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Internal.because(error.to_string()))
}
