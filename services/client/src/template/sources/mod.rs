//! Follows what one task's templates need, each need in an async task of its own.

mod cluster;
mod consul;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use drover_template::{MAX_SOURCE_BYTES, Need, Provider};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::world::World;
use crate::retry::Retry;
use crate::task_file::TaskFile;
use crate::threads::blocking;
use crate::vault::{Lease, Secret};

const MAX_NEEDS: usize = 1024;
/// Between one answer to a blocking query and the next question, so that churn costs a bounded amount.
const PACE: Duration = Duration::from_millis(100);
const FILE_PAUSE: Duration = Duration::from_secs(1);

pub struct Sources {
    pub world: Arc<World>,
    followed: BTreeMap<Need, Followed>,
    followers: JoinSet<()>,
    sender: mpsc::Sender<(Need, News)>,
    news: mpsc::Receiver<(Need, News)>,
}

struct Followed {
    follower: AbortHandle,
    value: Option<Arc<Value>>,
    lease: Option<Lease>,
    trouble: Option<Hindrance>,
}

enum News {
    Value(Value, Option<Lease>),
    Trouble(Hindrance),
}

/// Why a template can't be rendered.
#[derive(Clone, PartialEq, Eq)]
pub enum Hindrance {
    /// It completes "waiting for".
    Passing(String),
    Lasting(String),
}

/// The way from a follower to its renderer.
struct Reporter {
    need: Need,
    sender: mpsc::Sender<(Need, News)>,
    retry: Retry,
}

impl Sources {
    pub fn new(world: World) -> Self {
        let (sender, news) = mpsc::channel(16);
        Self { world: Arc::new(world), followed: BTreeMap::new(), followers: JoinSet::new(), sender, news }
    }

    /// Takes up what an earlier client was issued.
    pub fn resume(&mut self, issued: Vec<(Need, Secret)>) {
        issued.into_iter().take(MAX_NEEDS).for_each(|(need, secret)| self.start(need, Some(secret)));
    }

    pub fn follow(&mut self, need: &Need) -> Result<(), String> {
        if !self.followed.contains_key(need) {
            if self.followed.len() >= MAX_NEEDS {
                return Err(format!("the task's templates look up more than the limit of {MAX_NEEDS} things"));
            }
            self.start(need.clone(), None);
        }
        Ok(())
    }

    fn start(&mut self, need: Need, held: Option<Secret>) {
        let (value, lease) = held.map(|secret| (Arc::new(secret.value), secret.lease)).unzip();
        let mut reporter = Reporter { need: need.clone(), sender: self.sender.clone(), retry: Retry::new() };
        let (world, held) = (self.world.clone(), lease.clone());
        let follower = self.followers.spawn(async move {
            let Err(why) = world.follow(&mut reporter, held).await;
            reporter.send(News::Trouble(Hindrance::Lasting(format!("{}: {why}", reporter.need)))).await;
        });
        self.followed.insert(need, Followed { follower, value, lease, trouble: None });
    }

    pub fn keep_only(&mut self, is_needed: impl Fn(&Need) -> bool) {
        self.followed.extract_if(.., |need, _| !is_needed(need)).for_each(|(_, followed)| followed.follower.abort());
        while self.followers.try_join_next().is_some() {}
    }

    /// Waits for news, and says which needs it is about. Nothing is lost if this is cancelled.
    pub async fn changes(&mut self) -> BTreeSet<Need> {
        let (mut batch, mut changed) = (Vec::new(), BTreeSet::new());
        self.news.recv_many(&mut batch, MAX_NEEDS).await;
        for (need, news) in batch {
            let Some(followed) = self.followed.get_mut(&need) else { continue };
            match news {
                News::Value(value, lease) => {
                    let is_new =
                        followed.value.as_deref() != Some(&value) || lease.as_ref().is_some_and(Lease::is_issued);
                    (followed.value, followed.lease, followed.trouble) = (Some(Arc::new(value)), lease, None);
                    changed.extend(is_new.then_some(need));
                }
                News::Trouble(trouble) => followed.trouble = Some(trouble),
            }
        }
        changed
    }

    pub fn known(&self) -> BTreeMap<Need, Arc<Value>> {
        self.followed.iter().filter_map(|(need, followed)| Some((need.clone(), followed.value.clone()?))).collect()
    }

    /// For a need that a template waits for. There is none while the first answer is on its way.
    pub fn hindrance(&self, need: &Need) -> Option<Hindrance> {
        let followed = self.followed.get(need)?;
        followed.trouble.clone().or_else(|| followed.value.is_some().then(|| Hindrance::Passing(need.to_string())))
    }

    pub fn is_issued(&self, need: &Need) -> bool {
        self.followed.get(need).and_then(|followed| followed.lease.as_ref()).is_some_and(Lease::is_issued)
    }

    pub fn issued(&self) -> Vec<(Need, Secret)> {
        let secret = |it: &Followed| {
            Some(Secret { lease: it.lease.clone().filter(Lease::is_issued)?, value: it.value.as_deref()?.clone() })
        };
        self.followed.iter().filter_map(|(need, followed)| Some((need.clone(), secret(followed)?))).collect()
    }
}

impl Reporter {
    async fn send(&self, news: News) {
        // It fails only as the renderer ends, which ends the follower too.
        let _ = self.sender.send((self.need.clone(), news)).await;
    }

    async fn found(&mut self, value: Value, lease: Option<Lease>) {
        self.retry = Retry::new();
        self.send(News::Value(value, lease)).await;
    }

    /// Returns when it is time to try again.
    async fn failed(&mut self, why: String) {
        self.send(News::Trouble(Hindrance::Passing(format!("{}: {why}", self.need)))).await;
        self.retry.wait().await;
    }
}

impl World {
    /// Returns only if the need can never be met.
    async fn follow(&self, reporter: &mut Reporter, lease: Option<Lease>) -> Result<Infallible, String> {
        match (reporter.need.clone(), &self.consul) {
            (Need::File { path }, _) => self.follow_file(reporter, &path).await,
            (Need::Secret { .. } | Need::Secrets { .. }, _) => self.follow_secret(reporter, lease).await,
            (Need::Variable { .. } | Need::Variables { .. }, _)
            | (Need::Service { provider: Provider::Nomad, .. } | Need::Services { provider: Provider::Nomad, .. }, _)
            | (_, None) => cluster::follow(self, reporter).await,
            (_, Some(agent)) => consul::follow(agent, reporter).await,
        }
    }

    async fn follow_file(&self, reporter: &mut Reporter, path: &str) -> Result<Infallible, String> {
        let file = TaskFile::locate(&self.resident.dir(), &self.task, path)?;
        loop {
            let file = file.clone();
            match blocking(move || file.read(MAX_SOURCE_BYTES)).await {
                Ok(text) => reporter.found(text.into(), None).await,
                Err(error) if error.kind() == io::ErrorKind::NotFound => reporter.found(Value::Null, None).await,
                Err(error) => reporter.failed(error.to_string()).await,
            }
            sleep(FILE_PAUSE).await;
        }
    }

    async fn follow_secret(&self, reporter: &mut Reporter, mut lease: Option<Lease>) -> Result<Infallible, String> {
        let pass = self.pass.as_ref().ok_or("the task has no vault block")?;
        loop {
            if let Some(lease) = lease.take() {
                pass.outlast(lease).await;
            }
            let fetched = match &reporter.need {
                Need::Secret { path, data } => pass.fetch(path, data.as_ref()).await,
                Need::Secrets { path } => pass.list(path).await,
                _ => return Err("it is no secret".to_owned()),
            };
            match fetched {
                // One that is waited for is looked for sooner than one that is there is read again.
                Ok(secret) if secret.value.is_null() => {
                    reporter.send(News::Value(Value::Null, None)).await;
                    reporter.retry.wait().await;
                }
                Ok(secret) => {
                    lease = Some(secret.lease.clone());
                    reporter.found(secret.value, Some(secret.lease)).await;
                }
                Err(why) => reporter.failed(why).await,
            }
        }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passing(what) => write!(f, "waiting for {what}"),
            Self::Lasting(why) => f.write_str(why),
        }
    }
}
