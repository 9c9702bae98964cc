//! Keeps what is announced of one allocation in step with its tasks and its checks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Announcement, CheckResult, CheckStatus, Name, Registry, ServiceInstance, SpecId, TaskPhase};
use drover_serve::now;
use tokio::time::sleep;
use tokio_stream::{StreamExt, StreamMap};

use super::Services;
use super::health::{Damper, Health, Observation};
use super::offer::{Check, Offer};
use super::pace::{self, Observations};
use super::probe::Probe;
use super::survey::{Remarks, Survey};
use crate::consul::{self, Claim};
use crate::lifecycle::{AttemptId, Blame, Request, Tasks, View};
use crate::resident::Resident;

/// It changes with anything that makes earlier readings worthless. Consul knows the check by it too.
type CheckId = String;

pub struct Announcer {
    services: Services,
    resident: Arc<Resident>,
    claim: Option<Claim>,
    /// What `offers` were drawn from.
    basis: Option<Basis>,
    offers: Vec<(Offer, Vec<CheckId>)>,
    checks: BTreeMap<CheckId, Watched>,
    observations: StreamMap<CheckId, Observations>,
    damper: Damper,
    remarks: Remarks,
    consul_remarks: Remarks,
}

/// The specification, whether it is a canary, whether the group serves, and which attempts do.
#[derive(PartialEq, Eq)]
struct Basis(SpecId, bool, bool, Vec<AttemptId>);

struct Watched {
    check: Check,
    health: Health,
    /// The attempts that it looks at.
    subjects: Vec<AttemptId>,
    /// It is a script whose results Consul must be told.
    is_relayed: bool,
}

impl Announcer {
    pub fn new(services: Services, resident: Arc<Resident>, claim: Option<Claim>) -> Self {
        Self {
            services,
            resident,
            claim,
            basis: None,
            offers: Vec::new(),
            checks: BTreeMap::new(),
            observations: StreamMap::new(),
            damper: Damper::default(),
            remarks: Remarks::default(),
            consul_remarks: Remarks::default(),
        }
    }

    /// Until the allocation has ended.
    pub async fn run(mut self) {
        let mut views = self.resident.view();
        let mut agent = self.services.registrar.as_ref().map(|registrar| registrar.agent());
        // What has been asked of the lifecycle since its view last changed.
        let mut asked = None;
        loop {
            let view = views.borrow_and_update().clone();
            self.follow(&view).await;
            let wait = self.announce(&view, &mut asked).await;
            tokio::select! {
                changed = views.changed() => match changed {
                    Ok(()) => asked = None,
                    Err(_) => return,
                },
                Some((id, seen)) = self.observations.next() => self.observe(&id, seen).await,
                Some(()) = async { agent.as_mut()?.changed().await.ok() } => self.remark_on_consul(&view).await,
                () = sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            }
        }
    }

    /// Brings the offers and their checks up to date.
    async fn follow(&mut self, view: &View) {
        let serving = view.tasks.iter().filter(|task| task.serving).map(|task| task.attempt).collect();
        let basis = Basis(view.spec.id, view.assignment.canary, view.serving, serving);
        if self.basis.as_ref() == Some(&basis) {
            return;
        }
        let (resident, has_consul) = (self.resident.clone(), self.claim.is_some());
        let survey = Survey { resident: &resident, view, has_consul };
        let found = survey.offers().await;
        self.remarks.make(&resident, found.remarks).await;

        // Only a client that has just restarted finds results that are not its own.
        let recalled = view.services.as_deref().filter(|it| self.basis.is_none() && it.spec == view.spec.id);
        let mut before = std::mem::take(&mut self.checks);
        self.offers.clear();
        for offer in found.offers {
            let recalled = recalled.and_then(|it| it.instances.iter().find(|it| it.id == offer.instance.id));
            let ids = offer.checks.iter().enumerate().map(|(position, check)| {
                let id = check_id(view, &offer, position);
                let recalled = recalled.and_then(|instance| instance.checks.get(position));
                let watched = self.watch(view, &offer.instance, &id, check, before.remove(&id), recalled);
                self.checks.insert(id.clone(), watched);
                id
            });
            let ids = ids.collect();
            self.offers.push((offer, ids));
        }
        before.keys().for_each(|id| drop(self.observations.remove(id)));
        if let Some(claim) = &self.claim {
            let theirs = self.offers.iter().filter(|(offer, _)| offer.instance.registry == Registry::Consul);
            claim.register(theirs.map(|(offer, ids)| consul::Registration::new(offer, ids)).collect());
        }
        self.basis = Some(basis);
        self.remark_on_consul(view).await;
    }

    /// Carries a check on, or starts it afresh if what it looks at has started or stopped.
    fn watch(
        &mut self,
        view: &View,
        service: &ServiceInstance,
        id: &CheckId,
        check: &Check,
        before: Option<Watched>,
        recalled: Option<&CheckResult>,
    ) -> Watched {
        let (subjects, all_run) = subjects(view, check.task.as_ref());
        let mut health = match before {
            Some(same) if same.subjects == subjects => return same,
            // One task of several has come or gone, and the service may well be in another.
            Some(other) if !subjects.is_empty() => other.health,
            _ => Health::new(check.rules.clone(), recalled.filter(|_| !subjects.is_empty()), now()),
        };
        health.running(all_run, now());
        let registrar = self.services.registrar.as_ref().filter(|_| service.registry == Registry::Consul);
        let is_script = matches!(check.probe, Probe::Script { .. });
        let observations = match registrar {
            _ if subjects.is_empty() => Box::pin(tokio_stream::pending()),
            Some(registrar) if !is_script => {
                pace::from_consul(registrar, service.id.clone(), id.clone(), check.clone())
            }
            _ => pace::probing(self.resident.clone(), check.clone()),
        };
        self.observations.insert(id.clone(), observations);
        Watched { check: check.clone(), health, subjects, is_relayed: registrar.is_some() && is_script }
    }

    async fn observe(&mut self, id: &CheckId, mut seen: Observation) {
        if let Observation::Probed(reading) | Observation::Glimpsed(reading) | Observation::Told(reading) = &mut seen {
            self.resident.conceal(&mut reading.finding);
            self.resident.conceal(&mut reading.detail);
        }
        let Some(Watched { check, health, is_relayed, .. }) = self.checks.get_mut(id) else { return };
        if health.observe(seen, now()) {
            let (tasks, why) = (check.task.clone().map_or(Tasks::Running, Tasks::Named), health.result());
            let why = format!("Unhealthy: {why}");
            self.resident.ask(Request::Restart { tasks, blame: Blame::Unhealthy, why }).await;
        }
        if let Some(registrar) = self.services.registrar.as_ref().filter(|_| *is_relayed) {
            registrar.relay(id, health.result());
        }
    }

    /// Tells the lifecycle of any difference, which stores and reports it. Returns how long that must wait, if it must.
    async fn announce(&mut self, view: &View, asked: &mut Option<Option<Arc<Announcement>>>) -> Option<Duration> {
        let instances = self.offers.iter().map(|(offer, ids)| ServiceInstance {
            checks: ids.iter().map(|id| self.checks[id].health.result().clone()).collect(),
            ..offer.instance.clone()
        });
        let announcement = Announcement { spec: view.spec.id, instances: instances.collect() };
        let announcement = (!announcement.instances.is_empty()).then(|| Arc::new(announcement));
        if announcement == *asked.as_ref().unwrap_or(&view.services) {
            return None;
        }
        if view.services.as_ref().zip(announcement.as_ref()).is_some_and(|(old, new)| is_flap(old, new))
            && let Err(wait) = self.damper.admit(now())
        {
            return Some(wait.into());
        }
        *asked = Some(announcement.clone());
        self.resident.ask(Request::Announce(announcement)).await;
        None
    }

    async fn remark_on_consul(&mut self, view: &View) {
        let Some(agent) = self.services.registrar.as_ref().map(|registrar| registrar.agent().borrow().clone()) else {
            return;
        };
        let theirs = self.offers.iter().map(|(offer, _)| &offer.instance).filter(|it| it.registry == Registry::Consul);
        let remarks = theirs.filter_map(|service| {
            let task = service.task.clone().or_else(|| Some(view.tasks.first()?.name.clone()))?;
            Some((task, format!("Can't register service {:?}: {}", service.name, agent.refusal(&service.id)?)))
        });
        let remarks = remarks.collect();
        self.consul_remarks.make(&self.resident, remarks).await;
    }
}

fn check_id(view: &View, offer: &Offer, position: usize) -> CheckId {
    let attempt =
        offer.instance.task.as_ref().and_then(|task| view.task(task)).map_or(0, |(task, _)| task.attempt.number);
    format!("{}:{position}:{attempt}:{:08x}", offer.instance.id, offer.checks[position].digest())
}

/// The attempts that a check looks at, and whether they are all that should be running.
fn subjects(view: &View, task: Option<&Name>) -> (Vec<AttemptId>, bool) {
    let is_main = |name: &Name| view.group().task(name).is_some_and(|task| task.lifecycle.is_none());
    let tasks = || view.tasks.iter().filter(|it| task.map_or_else(|| is_main(&it.name), |task| *task == it.name));
    let serving = Vec::from_iter(tasks().filter(|task| task.serving).map(|task| task.attempt));
    let all_run = !serving.is_empty() && tasks().all(|task| task.serving || task.phase == TaskPhase::Dead);
    (serving, all_run)
}

/// Whether nothing differs but the results of checks that had one already.
fn is_flap(old: &Announcement, new: &Announcement) -> bool {
    let outline = |announcement: &Announcement| {
        let outline = |instance: &ServiceInstance| {
            let pending = Vec::from_iter(instance.checks.iter().map(|check| check.status == CheckStatus::Pending));
            (ServiceInstance { checks: Vec::new(), ..instance.clone() }, pending)
        };
        (announcement.spec, Vec::from_iter(announcement.instances.iter().map(outline)))
    };
    outline(old) == outline(new)
}
