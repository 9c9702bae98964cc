//! What each token may do, remembered until any token or policy changes.
//!
//! One blocking read tells the gateway of such a change, so a request with a token that was seen lately costs no read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_link::{Backoff, LinkError, ReadOptions, StateLink};
use drover_model::access::{ANONYMOUS_POLICY, AccessQuery, Digest, Permissions, Token};
use drover_model::{Cursor, Excerpt, Query};
use drover_serve::now;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout_at};

use super::denied;
use crate::error::{Error, Result};
use crate::ops::at_once;

/// The longest that a gateway which can't hear the leader goes by what it read.
const MAX_AGE: Duration = Duration::from_secs(30);
/// How long a look-up waits for a leader before it settles for any replica.
const LEADER_PATIENCE: Duration = Duration::from_secs(2);
/// Past this many, all are forgotten.
const MAX_REMEMBERED: usize = 10_000;

pub struct Bearers {
    link: StateLink,
    remembered: Mutex<HashMap<Option<Digest>, Arc<Entry>>>,
    news: watch::Sender<News>,
}

#[derive(Clone, Copy, Default)]
struct News {
    /// Grows whenever what is remembered may be wrong.
    generation: u64,
    /// The latest change to tokens and policies that the leader has told of.
    heard: Cursor,
}

/// Requests that come together share one read.
struct Entry {
    lease: Lease,
    standing: OnceCell<Result<Arc<Standing>>>,
}

/// Taken before the read that it covers.
#[derive(Clone, Copy)]
struct Lease {
    generation: u64,
    until: Instant,
}

pub(super) struct Standing {
    pub token: Option<Arc<Token>>,
    pub permissions: Permissions,
    lease: Lease,
}

impl Bearers {
    pub fn new(link: StateLink) -> Self {
        Self { link, remembered: Mutex::default(), news: watch::Sender::default() }
    }

    /// For a change that this gateway made, so that the caller's next request can't overtake the news of it.
    pub fn forget(&self) {
        self.news.send_modify(|news| news.generation += 1);
    }

    pub async fn follow_changes(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let heard = self.news.borrow().heard;
            let waiting = ReadOptions { stale: false, after: heard.index, wait: MAX_AGE };
            match self.link.read(Query::Access(AccessQuery::Revision), waiting).await {
                Ok(Excerpt { epoch, index, .. }) if heard == (Cursor { epoch, index }) => backoff.reset(),
                Ok(Excerpt { epoch, index, .. }) => self.news.send_modify(|news| {
                    *news = News { generation: news.generation + 1, heard: Cursor { epoch, index } };
                }),
                Err(_) => backoff.wait().await,
            }
        }
    }

    pub(super) async fn look_up(&self, digest: Option<Digest>) -> Result<Arc<Standing>> {
        let entry = self.entry(digest);
        let standing = entry.standing.get_or_init(|| self.read(digest, entry.lease)).await.clone();
        // The token may be made, or the state service be back, by the next request.
        let standing = standing.inspect_err(|_| drop(self.remembered.lock().remove(&digest)))?;
        if standing.token.as_ref().is_some_and(|token| !token.is_live(now())) {
            return Err(denied("ACL token expired"));
        }
        Ok(standing)
    }

    /// Returns when `standing` should be looked up again.
    pub(super) async fn until_doubtful(&self, standing: &Standing) {
        let Lease { generation, until } = standing.lease;
        let expiry = standing.token.as_ref().and_then(|token| token.expires_at);
        let left = expiry.map_or(MAX_AGE, |end| MAX_AGE.min(end.since(now()).into()));
        let mut news = self.news.subscribe();
        let _ = timeout_at(until.min(Instant::now() + left), news.wait_for(|it| it.generation != generation)).await;
    }

    fn entry(&self, digest: Option<Digest>) -> Arc<Entry> {
        let (generation, now) = (self.news.borrow().generation, Instant::now());
        let mut remembered = self.remembered.lock();
        match remembered.get(&digest) {
            Some(entry) if entry.lease.generation == generation && now < entry.lease.until => return entry.clone(),
            None if remembered.len() >= MAX_REMEMBERED => remembered.clear(),
            _ => {}
        }
        let entry = Arc::new(Entry { lease: Lease { generation, until: now + MAX_AGE }, standing: OnceCell::new() });
        remembered.insert(digest, entry.clone());
        entry
    }

    async fn read(&self, digest: Option<Digest>, lease: Lease) -> Result<Arc<Standing>> {
        let query = Query::Access(digest.map_or(AccessQuery::Policy(ANONYMOUS_POLICY.into()), AccessQuery::Bearer));
        let mut found = match self.link.with_patience(LEADER_PATIENCE).read(query.clone(), at_once(false)).await {
            // Stale reads must go on without a leader, but not on the word of a replica that missed a revocation.
            Err(error @ LinkError::Unavailable(_)) => {
                let found = self.link.read(query, at_once(true)).await?;
                let heard = self.news.borrow().heard;
                if found.epoch == heard.epoch && found.index < heard.index {
                    return Err(Error::from(error));
                }
                found
            }
            found => found?,
        };
        let token = digest.map(|_| found.tokens.pop().ok_or_else(|| denied("ACL token not found"))).transpose()?;
        Ok(Arc::new(Standing { permissions: Permissions::of(token.as_deref(), &found.policies), token, lease }))
    }
}
