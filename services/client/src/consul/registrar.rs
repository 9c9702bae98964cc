//! Keeps the agent's services the same as this node's allocations want. Whatever the agent has forgotten is registered
//! again, and whatever it has of this node's that no allocation wants is removed. Nothing else there is touched.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, CheckResult, CheckStatus};
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use super::registration::{Agent, AgentCheck, Registration, status_name};
use super::{Consul, ConsulError, fingerprint, send};
use crate::facts::Facts;

/// The keys in a service's meta that say whose it is. Several nodes may share an agent.
const NODE_KEY: &str = "drover-node";
const ALLOC_KEY: &str = "drover-alloc";
/// The agent can't be asked to wait for a check to change.
const CHECK_POLL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(1);
const FULL_SYNC: Duration = Duration::from_secs(10);

pub struct Registrar {
    consul: Arc<Consul>,
    facts: Facts,
    wanted: Mutex<Wanted>,
    news: Notify,
    agent: watch::Sender<Arc<Agent>>,
}

#[derive(Default)]
struct Wanted {
    /// `None` while an allocation has yet to say.
    allocs: BTreeMap<AllocId, Option<Vec<Arc<Registration>>>>,
    changed: bool,
    /// The scripts' results since the last step.
    results: BTreeMap<String, Value>,
}

/// One allocation's place with the agent. Its services go when this is dropped.
pub struct Claim {
    registrar: Arc<Registrar>,
    alloc: AllocId,
}

impl Claim {
    /// Replaces all that the allocation has registered.
    pub fn register(&self, mut services: Vec<Registration>) {
        for meta in services.iter_mut().map(|service| &mut service.body["Meta"]) {
            meta[NODE_KEY] = json!(self.registrar.facts.now().id);
            meta[ALLOC_KEY] = json!(self.alloc);
        }
        let services = Vec::from_iter(services.into_iter().map(Arc::new));
        self.registrar.change(|allocs| {
            let before = allocs.insert(self.alloc, Some(services.clone()));
            before.flatten().unwrap_or_default() != services
        });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.registrar.change(|allocs| allocs.remove(&self.alloc).flatten().is_none_or(|had| !had.is_empty()));
    }
}

impl Registrar {
    pub fn new(consul: Arc<Consul>, facts: Facts) -> Arc<Self> {
        Arc::new(Self { consul, facts, wanted: Mutex::default(), news: Notify::new(), agent: watch::Sender::default() })
    }

    pub fn claim(self: &Arc<Self>, alloc: AllocId) -> Claim {
        self.wanted.lock().allocs.insert(alloc, None);
        Claim { registrar: self.clone(), alloc }
    }

    pub fn agent(&self) -> watch::Receiver<Arc<Agent>> {
        self.agent.subscribe()
    }

    /// Passes on the result of a script check.
    pub fn relay(&self, check: &str, result: &CheckResult) {
        if result.status != CheckStatus::Pending {
            let update = json!({ "Status": status_name(result.status), "Output": result.output });
            self.wanted.lock().results.insert(check.to_owned(), update);
            self.news.notify_one();
        }
    }

    /// `edit` says whether the agent is now out of step.
    fn change(&self, edit: impl FnOnce(&mut BTreeMap<AllocId, Option<Vec<Arc<Registration>>>>) -> bool) {
        let mut wanted = self.wanted.lock();
        if edit(&mut wanted.allocs) {
            wanted.changed = true;
            self.news.notify_one();
        }
    }

    pub async fn keep_in_step(self: Arc<Self>) {
        let mut keeper = Keeper {
            registrar: &self,
            sent: BTreeMap::new(),
            refused: BTreeMap::new(),
            results: BTreeMap::new(),
            due: Instant::now(),
        };
        loop {
            let agent = match keeper.step().await {
                Ok(checks) => Agent { trouble: None, refused: keeper.refused.clone(), checks },
                Err(error) => Agent { trouble: Some(error), ..Agent::default() },
            };
            let pause = match &agent.trouble {
                Some(_) => RETRY,
                None if agent.checks.is_empty() => FULL_SYNC,
                None => CHECK_POLL,
            };
            if agent.trouble != self.agent.borrow().trouble {
                match &agent.trouble {
                    Some(error) => tracing::warn!("can't keep Consul in step: {error}"),
                    None => tracing::info!("Consul is in step again"),
                }
            }
            if agent.trouble.is_some() {
                keeper.due = Instant::now();
            }
            if agent != **self.agent.borrow() {
                self.agent.send_replace(Arc::new(agent));
            }
            let _ = timeout(pause, self.news.notified()).await;
        }
    }

    async fn get<T: DeserializeOwned>(&self, what: &str) -> Result<T, ConsulError> {
        Ok(send(self.consul.request(Method::GET, ["agent", what])).await?.error_for_status()?.json().await?)
    }

    fn put(&self, path: [&str; 3]) -> RequestBuilder {
        self.consul.request(Method::PUT, ["agent"].into_iter().chain(path))
    }
}

struct Keeper<'a> {
    registrar: &'a Registrar,
    /// What this process last gave the agent.
    sent: BTreeMap<String, Arc<Registration>>,
    refused: BTreeMap<String, ConsulError>,
    /// The latest of each script. The next may be an hour away, and the agent may miss this one or forget it.
    results: BTreeMap<String, ScriptResult>,
    /// When everything is next compared.
    due: Instant,
}

struct ScriptResult {
    update: Value,
    is_told: bool,
}

impl Keeper<'_> {
    /// Returns how this node's checks stand.
    async fn step(&mut self) -> Result<BTreeMap<String, AgentCheck>, ConsulError> {
        let registrar = self.registrar;
        let (changed, results) = {
            let mut wanted = registrar.wanted.lock();
            (take(&mut wanted.changed), take(&mut wanted.results))
        };
        self.results.extend(results.into_iter().map(|(id, update)| (id, ScriptResult { update, is_told: false })));
        let is_due = Instant::now() >= self.due;
        if is_due {
            self.due = Instant::now() + FULL_SYNC;
            self.refused.clear();
            // A token may be good for services and not for this.
            match registrar.get("self").await {
                Ok(agent) => fingerprint::record(&registrar.facts, &agent),
                Err(error) => tracing::debug!("can't ask Consul about itself: {error}"),
            }
        }
        let mut checks: BTreeMap<String, AgentCheck> = registrar.get("checks").await?;
        if changed || is_due || self.sent_checks().any(|id| !checks.contains_key(id)) {
            self.reconcile(&checks).await?;
            checks = registrar.get("checks").await?;
        }
        for (id, result) in self.results.iter_mut().filter(|(id, it)| !it.is_told && checks.contains_key(*id)) {
            if let Some(refusal) = attempt(registrar.put(["check", "update", id]).json(&result.update)).await? {
                tracing::warn!("can't update the check {id}: {refusal}");
            }
            result.is_told = true;
        }
        Ok(self.sent_checks().filter_map(|id| checks.remove_entry(id)).collect())
    }

    fn sent_checks(&self) -> impl Iterator<Item = &String> {
        self.sent.values().filter(|service| !self.refused.contains_key(&service.id)).flat_map(|service| &service.checks)
    }

    async fn reconcile(&mut self, checks: &BTreeMap<String, AgentCheck>) -> Result<(), ConsulError> {
        let registrar = self.registrar;
        let theirs: BTreeMap<String, Value> = registrar.get("services").await?;
        let allocs = registrar.wanted.lock().allocs.clone();
        let undecided = BTreeSet::from_iter(allocs.iter().filter(|(_, it)| it.is_none()).map(|(id, _)| id.to_string()));
        let wanted = BTreeMap::from_iter(allocs.into_values().flatten().flatten().map(|it| (it.id.clone(), it)));
        self.sent.retain(|id, sent| wanted.get(id) == Some(sent));
        self.refused.retain(|id, _| self.sent.contains_key(id));
        let wanted_checks = BTreeSet::from_iter(wanted.values().flat_map(|service| &service.checks));
        self.results.retain(|id, _| wanted_checks.contains(id));
        self.results.iter_mut().for_each(|(id, result)| result.is_told &= checks.contains_key(id));

        let node = registrar.facts.now().id.to_string();
        for (id, service) in &theirs {
            let is_undecided = service["Meta"][ALLOC_KEY].as_str().is_some_and(|alloc| undecided.contains(alloc));
            let is_orphan = service["Meta"][NODE_KEY] == *node && !is_undecided && !wanted.contains_key(id);
            if is_orphan && let Some(refusal) = attempt(registrar.put(["service", "deregister", id])).await? {
                tracing::warn!("can't deregister the service {id}: {refusal}");
            }
        }
        for (id, service) in wanted {
            let is_whole = theirs.get(&id).is_some_and(|theirs| service.matches(theirs))
                && service.checks.iter().all(|check| checks.contains_key(check));
            if self.sent.contains_key(&id) && (is_whole || self.refused.contains_key(&id)) {
                continue;
            }
            let request = registrar.consul.request(Method::PUT, ["agent", "service", "register"]);
            let refusal = attempt(request.query(&[("replace-existing-checks", true)]).json(&service.body)).await?;
            self.refused.extend(refusal.map(|refusal| (id.clone(), refusal)));
            self.sent.insert(id, service);
        }
        Ok(())
    }
}

/// Returns the refusal, if there is one, since that must not hold up other services.
async fn attempt(request: RequestBuilder) -> Result<Option<ConsulError>, ConsulError> {
    match send(request).await {
        Err(error @ ConsulError::Unreachable(_)) => Err(error),
        answered => Ok(answered.err()),
    }
}
