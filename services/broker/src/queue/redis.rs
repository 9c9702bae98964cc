//! A queue that several brokers share. Its rules are in `queue.lua`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow};
use drover_link::Backoff;
use drover_model::{Cursor, Epoch, Incarnation, Index, Span};
use futures_util::StreamExt;
use parking_lot::Mutex;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::io::tcp::TcpSettings;
use redis::{Client, FromRedisValue, IntoConnectionInfo, RedisResult, Script, ScriptInvocation};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::Queue;
use crate::core::{Edit, FIRST_REST, LONGEST_REST, Lease, Release, Work};

/// In the order that the script takes them.
const KEYS: [&str; 9] = ["feeder", "ranks", "indexes", "rests", "ready", "tokens", "expiries", "turn", "news"];
/// How long a feeder may be silent, or stay behind another broker, before that one takes over.
const TENURE: Duration = Duration::from_secs(1);
/// Redis does nothing else while a script runs.
const MAX_EDITS_PER_CALL: usize = 1024;
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// News of work can be lost with a connection, so a broker that waits looks again after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A connection that only listens would never learn that its server has gone, so it asks after this much silence.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

pub struct RedisQueue {
    client: Client,
    connection: Mutex<ConnectionManager>,
    script: Script,
    prefix: String,
    lease_time: Span,
    /// This process, among the brokers.
    id: u64,
    feeding: Mutex<Feeding>,
    news: Notify,
}

struct Feeding {
    /// Counts this broker's claims and edits. Redis has the same number unless it has missed or forgotten one.
    step: u64,
    /// How far this broker had followed at two moments at least a tenure apart, and the later of those moments.
    marks: ([Cursor; 2], Instant),
    /// Since when it has followed this epoch. Of two epochs, the one that was come upon later has replaced the other.
    epoch: (Epoch, Instant),
}

impl RedisQueue {
    /// It connects when it is first used, and again after any failure.
    pub fn new(url: &str, prefix: &str, lease_time: Span) -> Result<Self> {
        // The library's error could show the password.
        let bad_url = |_| anyhow!("--redis is not a URL like redis://:PASSWORD@HOST:PORT");
        let server = url.into_connection_info().map_err(bad_url)?;
        // Calls share a connection, and by default one would be held back until the last had been acknowledged.
        let client = Client::open(server.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
        let now = Instant::now();
        Ok(Self {
            connection: Mutex::new(connection(&client)?),
            client,
            script: Script::new(include_str!("queue.lua")),
            prefix: prefix.to_owned(),
            lease_time,
            id: fastrand::u64(..),
            feeding: Mutex::new(Feeding { step: 0, marks: (Default::default(), now), epoch: (Epoch::default(), now) }),
            news: Notify::new(),
        })
    }

    /// Wakes those who wait for work when any broker has some.
    pub async fn listen(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let subscribe = async {
                let mut subscriber = self.client.get_async_pubsub().await?;
                subscriber.subscribe(self.key("news")).await.map(|()| subscriber.split())
            };
            // The feeder's calls report whatever is wrong.
            if let Ok(Ok((mut requests, mut messages))) = timeout(CALL_TIMEOUT, subscribe).await {
                backoff.reset();
                self.news.notify_waiters();
                loop {
                    match timeout(LONGEST_SILENCE, messages.next()).await {
                        Ok(Some(_)) => self.news.notify_waiters(),
                        Ok(None) => break,
                        Err(_) => {
                            let Ok(Ok(())) = timeout(CALL_TIMEOUT, requests.ping::<()>()).await else { break };
                        }
                    }
                }
            }
            backoff.wait().await;
        }
    }

    fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    fn call(&self, transition: &str) -> ScriptInvocation<'_> {
        let mut call = self.script.prepare_invoke();
        call.key(&KEYS.map(|name| self.key(name))[..]).arg(transition);
        call
    }

    async fn send<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<T> {
        let mut current = self.connection.lock().clone();
        let answer = call.invoke_async(&mut current).await;
        // The library replaces only a connection that was closed. It keeps one that times out or leads to a server that
        // has become a replica, and it remembers a refused login for ever.
        if answer.is_err() {
            *self.connection.lock() = connection(&self.client)?;
        }
        answer.map_err(|error| anyhow!("Redis failed: {error}"))
    }

    /// For a call that does nothing more when it is made again.
    async fn insist<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> T {
        let mut backoff = Backoff::default();
        loop {
            match self.send(call).await {
                Ok(answer) => return answer,
                Err(error) => tracing::debug!("{error:#}"),
            }
            backoff.wait().await;
        }
    }

    fn as_feeder(&self, transition: &str, seen: Cursor) -> ScriptInvocation<'_> {
        let mut feeding = self.feeding.lock();
        feeding.step += 1;
        if feeding.epoch.0 != seen.epoch {
            feeding.epoch = (seen.epoch, Instant::now());
        }
        let mut call = self.call(transition);
        call.arg(self.id).arg(feeding.step).arg(seen.epoch.to_string()).arg(millis(feeding.epoch.1.elapsed().into()));
        call.arg(seen.index.0).arg(millis(TENURE.into()));
        call
    }

    /// An index that this broker had reached a tenure ago. A feeder that has still not is cut off from the ledger.
    fn long_known(&self, seen: Cursor) -> Index {
        let ([older, newer], marked) = &mut self.feeding.lock().marks;
        if marked.elapsed() >= TENURE {
            (*older, *newer, *marked) = (*newer, seen, Instant::now());
        }
        if older.epoch == seen.epoch { older.index } else { Index(0) }
    }
}

impl Queue for RedisQueue {
    const PULSE: Span = Span::millis(200);

    async fn claim(&self, seen: Cursor) -> Result<bool> {
        let mut call = self.as_feeder("claim", seen);
        call.arg(self.long_known(seen).0);
        self.send(&call).await
    }

    async fn edit(&self, edits: Vec<Edit>, seen: Cursor) -> Result<bool> {
        for edits in edits.chunks(MAX_EDITS_PER_CALL).chain(edits.is_empty().then_some(&[][..])) {
            let mut call = self.as_feeder("edit", seen);
            for edit in edits {
                match edit {
                    Edit::Offer(work) => call.arg(work.job.0).arg(rank(work)).arg(work.index.0),
                    Edit::Withdraw(job) => call.arg(job.0).arg("").arg(""),
                };
            }
            if !self.send::<bool>(&call).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn lease(&self, capacity: usize) -> Vec<Lease> {
        // Unlike a counter, a random token is not given out again after Redis has forgotten everything.
        let token = fastrand::u64(..);
        let mut call = self.call("lease");
        call.key(self.key(&format!("grant:{token}"))).arg(token).arg(capacity).arg(millis(self.lease_time));
        loop {
            let news = self.news.notified();
            let (leases, due_in): (Vec<(u64, u64)>, Option<u64>) = self.insist(&call).await;
            if !leases.is_empty() {
                let lease = |(job, index)| Lease { job: Incarnation(job), token, index: Index(index) };
                return leases.into_iter().map(lease).collect();
            }
            let _ = timeout(due_in.map_or(LONGEST_WAIT, Duration::from_millis).min(LONGEST_WAIT), news).await;
        }
    }

    async fn release(&self, releases: Vec<Release>) {
        if releases.is_empty() {
            return;
        }
        let mut call = self.call("release");
        call.arg(millis(FIRST_REST)).arg(millis(LONGEST_REST));
        for Release { job, token, planned } in releases {
            call.arg(job.0).arg(token).arg(planned.map(|index| index.to_string()).unwrap_or_default());
        }
        // By then the leases have run out anyway.
        let _ = timeout(self.lease_time.into(), self.insist::<()>(&call)).await;
    }
}

/// It connects when it is first used.
fn connection(client: &Client) -> RedisResult<ConnectionManager> {
    let settings = ConnectionManagerConfig::new()
        .set_number_of_retries(0)
        .set_connection_timeout(Some(CALL_TIMEOUT))
        .set_response_timeout(Some(CALL_TIMEOUT));
    ConnectionManager::new_lazy_with_config(client.clone(), settings)
}

/// Sorts as the queue does, by priority, namespace and age. A space is below anything in a namespace's name.
fn rank(Work { job, namespace, priority, since, .. }: &Work) -> String {
    format!("{:03}{namespace} {:020} {:020}", u8::MAX - priority, since.0, job.0)
}

fn millis(span: Span) -> u64 {
    span.0.div_ceil(Span::millis(1).0)
}
