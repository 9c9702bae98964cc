//! Tells changes as Nomad's events. A change is only a record as it now stands, so its type is worked out from that.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use bytes::Bytes;
use drover_model::{
    AllocId, Allocation, Change, Cursor, Deployment, DeploymentId, DeploymentStatus, Evaluation, Excerpt, Incarnation,
    Index, Job, JobRecord, JobStatus, Listing, Node, Record, Referenced, Registry, SpecId,
};
use serde::Serialize;
use serde_json::Value;

use super::page::Page;
use super::topics::{Subscription, Topic};
use crate::error::{Kind, Result};
use crate::nomad::shapes;
use crate::ops::{self, Teller};
use crate::view::{AllocView, JobView};

/// Past this it forgets what it told of jobs and deployments, and may tell of one that has not visibly changed.
const MAX_REMEMBERED: usize = 100_000;
/// In a map that is half full.
const ENTRY_BYTES: usize = 64;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Event<'a, Payload> {
    topic: Topic,
    r#type: &'static str,
    key: String,
    namespace: &'a str,
    filter_keys: Option<Vec<String>>,
    index: Index,
    payload: BTreeMap<Topic, Payload>,
}

pub struct Narrator {
    subscription: Subscription,
    told: Told,
    page: Page,
}

/// What it has told of each thing that may change again.
#[derive(Default)]
struct Told {
    jobs: HashMap<Incarnation, Standing>,
    deployments: HashMap<DeploymentId, (DeploymentStatus, usize)>,
    listings: HashMap<AllocId, Vec<Listing>>,
    listed_bytes: usize,
}

/// What users can see of a job. Its record also changes with every plan.
#[derive(Clone, Copy, PartialEq)]
struct Standing {
    version: Index,
    status: JobStatus,
    stable: bool,
    purged: bool,
}

/// Where the events of one change go.
struct Line<'a> {
    index: Index,
    known: &'a Referenced,
    subscription: &'a Subscription,
    /// Of the record that is being told.
    namespace: &'a str,
    page: &'a mut Page,
}

impl Narrator {
    /// It takes `listings` as told, so that their going is told too.
    pub fn new(subscription: Subscription, listings: Vec<Listing>) -> Self {
        let mut told = Told::default();
        listings.into_iter().for_each(|listing| told.keep(listing));
        Self { subscription, told, page: Page::default() }
    }
}

impl Teller for Narrator {
    type Piece = Bytes;

    fn tell(&mut self, index: Index, change: &Change, known: &Referenced) -> usize {
        let Self { subscription, told, page } = self;
        if let Some(record) = change.record().filter(|record| subscription.may_concern(record)) {
            let namespace = ops::owner(record, known).map_or("", |job| &job.namespace);
            if matches!(record, Record::Node(_)) || subscription.covers(namespace) {
                let removed = matches!(change, Change::Remove(_));
                told.tell(&mut Line { index, known, subscription, namespace, page }, record, removed);
            }
        }
        page.bytes()
    }

    fn take_piece(&mut self, reached: Option<Cursor>) -> Option<Bytes> {
        if reached.is_some() {
            self.page.end_line();
        }
        self.page.take()
    }

    fn start_over(&mut self) -> Result<Bytes> {
        Err(Kind::Unavailable.because("the stream fell behind, or the cluster was restored"))
    }

    fn wants_records(&self) -> bool {
        false
    }

    fn bytes_kept(&self) -> usize {
        (self.told.jobs.len() + self.told.deployments.len()) * ENTRY_BYTES + self.told.listed_bytes
    }
}

impl Told {
    fn tell(&mut self, line: &mut Line, record: &Record, removed: bool) {
        if self.jobs.len() + self.deployments.len() > MAX_REMEMBERED {
            (self.jobs, self.deployments) = Default::default();
        }
        match (record, removed) {
            (Record::Node(node), removed) => line.tell_node(node, removed),
            (Record::Job(job), removed) => self.tell_job(line, job, removed),
            (Record::Eval(eval), false) => line.tell_eval(eval),
            (Record::Deployment(deployment), false) => self.tell_deployment(line, deployment),
            (Record::Deployment(deployment), true) => drop(self.deployments.remove(&deployment.id)),
            (Record::Alloc(alloc), false) => self.tell_alloc(line, alloc),
            (Record::Alloc(alloc), true) => drop(self.take_listings(alloc.id)),
            _ => {}
        }
    }

    fn tell_job(&mut self, line: &mut Line, job: &JobRecord, removed: bool) {
        let (version, purged) = (job.version, job.purged || removed);
        let now = Standing { version: version.index, status: job.status, stable: version.stable, purged };
        let before = if removed { self.jobs.remove(&job.incarnation) } else { self.jobs.insert(job.incarnation, now) };
        let kind = match line.new_version(job) {
            _ if before.is_some_and(|before| before == now || before.purged) => return,
            _ if purged => "JobDeregistered",
            Some(kind) => kind,
            None if job.status == JobStatus::Running => "PlanResult",
            None => "AllocationUpdated",
        };
        let known = line.known;
        let payload = || with_view(job, version.spec, known, |view| shapes::job(view, &version));
        line.tell(Topic::Job, kind, job.key.id.to_string(), Vec::new(), payload);
    }

    fn tell_deployment(&mut self, line: &mut Line, deployment: &Deployment) {
        let promoted = deployment.groups.values().filter(|rollout| rollout.promoted).count();
        let before = self.deployments.insert(deployment.id, (deployment.status, promoted));
        let (status_before, promoted_before) = before.unwrap_or((DeploymentStatus::Running, promoted));
        let kind = if deployment.stamp.created == line.index {
            "PlanResult"
        } else if deployment.status != status_before {
            "DeploymentStatusUpdate"
        } else if promoted > promoted_before {
            "DeploymentPromotion"
        } else {
            "DeploymentAllocHealth"
        };
        let (key, job) = (deployment.id.to_string(), deployment.key.id.to_string());
        line.tell(Topic::Deployment, kind, key, vec![job], || shapes::deployment(deployment));
    }

    fn tell_alloc(&mut self, line: &mut Line, alloc: &Allocation) {
        let known = line.known;
        let Some(job) = known.jobs.get(&alloc.slot.job) else { return };
        with_view(job, alloc.spec, known, |job| {
            let view = AllocView { alloc, job, node: known.nodes.get(&alloc.node) };
            let kind = if alloc.stamp.created == line.index { "PlanResult" } else { "AllocationUpdated" };
            let keys = job_and_deployment(&job.record.key.id, alloc.trial.as_ref().map(|trial| trial.deployment));
            let payload = || shapes::allocation(view, Value::Null);
            line.tell(Topic::Allocation, kind, alloc.id.to_string(), keys, payload);
            if line.subscription.follows(Topic::Service) {
                self.tell_services(line, view);
            }
        });
    }

    /// The catalogue is an index over allocations, so its events are how one's listings differ from those last told.
    fn tell_services(&mut self, line: &mut Line, view: AllocView) {
        let AllocView { alloc, job, node } = view;
        let now = Vec::from_iter(shapes::listings(view));
        let offered = alloc.instances().filter(|instance| instance.registry == Registry::Catalogue);
        // The first that a replay sees of an allocation may be the change that took it out of the catalogue.
        let before = self.take_listings(alloc.id).unwrap_or_else(|| {
            let offered = offered.clone().filter(|_| now.is_empty());
            offered.filter_map(|instance| Some(Listing::new(instance, alloc, &job.record.key, node?))).collect()
        });
        let gone = before.iter().filter(|old| !now.iter().any(|new| new.service.id == old.service.id));
        let come = now.iter().filter(|new| !before.iter().any(|old| is_registered_alike(old, new)));
        let changes = gone.map(|it| ("ServiceDeregistration", it)).chain(come.map(|it| ("ServiceRegistration", it)));
        for (kind, listing) in changes {
            let keys = vec![listing.job.id.to_string(), listing.service.name.to_string()];
            line.tell(Topic::Service, kind, listing.service.id.clone(), keys, || shapes::registration(listing));
        }
        if offered.count() > 0 {
            self.listings.insert(alloc.id, Vec::with_capacity(now.len()));
            now.into_iter().for_each(|listing| self.keep(listing));
        }
    }

    fn keep(&mut self, listing: Listing) {
        self.listed_bytes += bytes_of(&listing);
        self.listings.entry(listing.alloc).or_insert_with(|| Vec::with_capacity(1)).push(listing);
    }

    fn take_listings(&mut self, alloc: AllocId) -> Option<Vec<Listing>> {
        let listings = self.listings.remove(&alloc)?;
        self.listed_bytes -= listings.iter().map(bytes_of).sum::<usize>();
        Some(listings)
    }
}

impl Line<'_> {
    fn tell<P: Serialize>(
        &mut self,
        topic: Topic,
        kind: &'static str,
        key: String,
        keys: Vec<String>,
        payload: impl FnOnce() -> P,
    ) {
        if self.subscription.wants(topic, &key, &keys) {
            let (index, namespace, filter_keys) = (self.index, self.namespace, (!keys.is_empty()).then_some(keys));
            let payload = BTreeMap::from([(topic, payload())]);
            self.page.add(index, &Event { topic, r#type: kind, key, namespace, filter_keys, index, payload });
        }
    }

    fn new_version(&self, job: &JobRecord) -> Option<&'static str> {
        let kind = if job.is_stopped() { "JobDeregistered" } else { "JobRegistered" };
        (job.version.index == self.index).then_some(kind)
    }

    fn tell_node(&mut self, node: &Node, removed: bool) {
        let now = node.stamp.modified_at;
        let kind = if removed {
            "NodeDeregistration"
        } else if node.registered == self.index || node.status_since == now {
            "NodeRegistration"
        } else if node.events.last().is_some_and(|event| event.time == now) {
            // As in Nomad, a change of eligibility too.
            "NodeDrain"
        } else {
            "NodeStreamEvent"
        };
        self.tell(Topic::Node, kind, node.id().to_string(), Vec::new(), || shapes::node(node));
    }

    fn tell_eval(&mut self, eval: &Evaluation) {
        let job = self.known.jobs.get(&eval.job).filter(|_| eval.stamp.created == self.index);
        let version = job.and_then(|job| job.versions().find(|version| version.index == self.index));
        let kind = match version {
            Some(version) if version.stopped => "JobDeregistered",
            Some(_) => "JobRegistered",
            None => "EvaluationUpdated",
        };
        let keys = job_and_deployment(&eval.key.id, eval.deployment);
        self.tell(Topic::Evaluation, kind, eval.id.to_string(), keys, || shapes::evaluation(eval));
    }
}

fn bytes_of(listing: &Listing) -> usize {
    size_of::<Listing>() + drover_model::codec::size(listing)
}

fn job_and_deployment(job: &str, deployment: Option<DeploymentId>) -> Vec<String> {
    vec![job.to_owned(), deployment.map(|id| id.to_string()).unwrap_or_default()]
}

/// How its checks stand is no part of a registration.
fn is_registered_alike(one: &Listing, other: &Listing) -> bool {
    let (one, other) = (&one.service, &other.service);
    (&one.id, &one.address, one.port, &one.tags) == (&other.id, &other.address, other.port, &other.tags)
}

/// A specification that the ledger has let go of is stood in for by one with only the job's names.
fn with_view<T>(record: &JobRecord, spec: SpecId, known: &Referenced, then: impl FnOnce(JobView) -> T) -> T {
    static NOTHING: LazyLock<Excerpt> = LazyLock::new(Excerpt::default);
    let stand_in;
    let spec = match known.specs.get(&spec) {
        Some(spec) => &*spec.job,
        None => {
            let (id, namespace) = (record.key.id.clone(), record.key.namespace.clone());
            stand_in = Job { name: id.as_str().into(), id, namespace, kind: record.kind, ..Job::default() };
            &stand_in
        }
    };
    then(JobView { record, spec, excerpt: &NOTHING })
}
