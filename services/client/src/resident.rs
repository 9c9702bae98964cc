//! A live allocation, as seen by whatever works beside its tasks: checks, templates, and operators who look inside.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use drover_model::job::Task;
use drover_model::{AllocId, Name, TaskEventKind, TaskPhase};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::driver::{Driver, Drivers, ExecRequest, ExecSession, Running, TaskAddress, Usage};
use crate::environment::{Placement, Resolved, Variables};
use crate::facts::Facts;
use crate::lifecycle::{Event, Request, StartError, View};
use crate::network::{Attachment, Networks};
use crate::supervisor::Supervisors;
use crate::sys::User;

/// What all the allocations of a node share.
pub struct Host {
    pub facts: Facts,
    pub region: String,
    /// Each allocation has a directory in it.
    pub allocs: PathBuf,
    pub drivers: Drivers,
    pub networks: Arc<Networks>,
    pub supervisors: Arc<Supervisors>,
    /// The part of the client's environment that tasks get.
    pub inherited: Variables,
    /// To the lifecycle.
    pub events: mpsc::Sender<Event>,
}

pub struct Resident {
    pub id: AllocId,
    pub host: Arc<Host>,
    view: watch::Receiver<View>,
    supplied: Mutex<BTreeMap<Name, BTreeMap<Supplier, Variables>>>,
}

/// Who adds to a task's environment. A later one overrides an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Supplier {
    Network,
    Vault,
    Templates,
}

impl Resident {
    /// It changes only after the change is stored, and closes when the allocation has ended.
    pub fn view(&self) -> watch::Receiver<View> {
        self.view.clone()
    }

    pub fn ended(&self) -> impl Future<Output = ()> + use<> {
        let mut view = self.view();
        async move { while view.changed().await.is_ok() {} }
    }

    pub fn now(&self) -> View {
        self.view.borrow().clone()
    }

    pub fn dir(&self) -> PathBuf {
        self.host.allocs.join(self.id.to_string())
    }

    pub fn task_dir(&self, task: &str) -> PathBuf {
        self.dir().join(task)
    }

    /// The group's network as it stands now.
    pub fn network(&self) -> Result<Attachment> {
        let is_own = self.view.borrow().group().own_network().is_some();
        if is_own { self.host.networks.find(self.id) } else { Ok(Attachment::default()) }
    }

    pub async fn ask(&self, request: Request) {
        // This fails only as the client shuts down.
        let _ = self.host.events.send(Event::Asked(self.id, request)).await;
    }

    /// Each event is a write to the ledger, and a task keeps only its latest few.
    pub async fn note(&self, task: &Name, kind: TaskEventKind, message: impl Into<String>) {
        self.ask(Request::Note { task: task.clone(), kind, message: message.into() }).await;
    }

    /// Replaces what `supplier` adds. It is not stored, so it must be supplied again after the client restarts.
    pub fn supply(&self, task: &Name, supplier: Supplier, variables: Variables) {
        self.supplied.lock().entry(task.clone()).or_default().insert(supplier, variables);
    }

    /// Takes out of `text` whatever Vault and templates have supplied to any of the tasks.
    pub fn conceal(&self, text: &mut String) {
        let supplied = self.supplied.lock();
        let secret = supplied.values().flatten().filter(|(supplier, _)| **supplier != Supplier::Network);
        crate::conceal::values(text, secret.flat_map(|(_, variables)| variables));
    }

    /// What the group's own fields may refer to: all that does not belong to one task.
    pub fn group_variables(&self) -> Result<Variables, StartError> {
        let (view, task) = (self.now(), Task::default());
        let first = view.tasks.first().map_or("", |task| &task.name);
        let resolve = |placement: Placement| {
            Placement { task: &task, supplied: &Variables::new(), ..placement }.resolve(&Variables::new())
        };
        Ok(self.placed(first, None, resolve)?.env)
    }

    /// The task's environment and options, as they would be if it started now.
    pub fn resolve(&self, task: &str, user: Option<&User>) -> Result<Resolved, StartError> {
        self.placed(task, user, |placement| placement.resolve(&self.host.inherited))
    }

    /// The same, less what templates have supplied: it is what they are made from.
    pub fn resolve_for_templates(&self, task: &Name, user: Option<&User>) -> Result<Resolved, StartError> {
        let mut earlier = self.supplied.lock().get(task).cloned().unwrap_or_default();
        earlier.remove(&Supplier::Templates);
        let supplied: Variables = earlier.into_values().flatten().collect();
        let resolve =
            |placement: Placement| Placement { supplied: &supplied, ..placement }.resolve(&self.host.inherited);
        self.placed(task, user, resolve)
    }

    /// Fills in the references of some other field, from what [`Self::resolve`] gave.
    pub fn interpolate(&self, task: &str, text: &str, env: &Variables) -> Result<String, StartError> {
        self.placed(task, None, |placement| placement.interpolate(text, env))
    }

    pub async fn exec(&self, task: &str, request: ExecRequest) -> Result<ExecSession> {
        ensure!(!request.command.is_empty(), "there is no command to run");
        let view = self.now();
        let (driver, running) = self.running(&view, task)?;
        driver.exec(running, request).await
    }

    pub async fn usage(&self, task: &str) -> Result<Usage> {
        let view = self.now();
        let (driver, running) = self.running(&view, task)?;
        driver.usage(running).await
    }

    pub async fn address(&self, task: &str) -> Result<Option<TaskAddress>> {
        let view = self.now();
        let (driver, running) = self.running(&view, task)?;
        driver.address(running).await
    }

    fn running<'a>(&'a self, view: &'a View, name: &str) -> Result<(&'a dyn Driver, Running<'a>)> {
        let (state, task) = view.task(name).with_context(|| format!("the allocation has no task {name:?}"))?;
        ensure!(state.phase == TaskPhase::Running, "task {name:?} is not running");
        let driver = self.host.drivers.get(&task.driver).map_err(|error| anyhow!(error.message))?;
        let process = self.host.supervisors.process(state.attempt)?;
        Ok((driver, Running { resident: self, attempt: state.attempt, task, process }))
    }

    fn placed<T>(
        &self,
        task: &str,
        user: Option<&User>,
        work: impl FnOnce(Placement) -> Result<T, StartError>,
    ) -> Result<T, StartError> {
        let view = self.now();
        let task = find_task(&view, task)?;
        let supplied = self.supplied.lock().get(&task.name).cloned().unwrap_or_default();
        work(Placement {
            node: &self.host.facts.now(),
            region: &self.host.region,
            assignment: &view.assignment,
            job: &view.spec.job,
            group: view.group(),
            task,
            user,
            alloc_dir: &self.dir(),
            layout: self.host.drivers.get(&task.driver)?.layout(),
            supplied: &supplied.into_values().flatten().collect(),
        })
    }
}

pub fn find_task<'a>(view: &'a View, name: &str) -> Result<&'a Task, StartError> {
    view.group().task(name).ok_or_else(|| StartError::permanent("the job has no such task"))
}

/// The allocations of this node that have not ended.
#[derive(Clone)]
pub struct Residents {
    pub host: Arc<Host>,
    live: Arc<Mutex<BTreeMap<AllocId, Lodging>>>,
}

struct Lodging {
    resident: Arc<Resident>,
    view: watch::Sender<View>,
}

impl Residents {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, live: Arc::default() }
    }

    pub fn get(&self, id: AllocId) -> Option<Arc<Resident>> {
        self.live.lock().get(&id).map(|lodging| lodging.resident.clone())
    }

    pub fn all(&self) -> Vec<Arc<Resident>> {
        self.live.lock().values().map(|lodging| lodging.resident.clone()).collect()
    }

    /// `None` is the allocation's end. Returns the resident if it is new.
    pub fn update(&self, id: AllocId, view: Option<View>) -> Option<Arc<Resident>> {
        let mut live = self.live.lock();
        let Some(view) = view else {
            crate::secrets_dir::forget(&live.remove(&id)?.resident);
            return None;
        };
        if let Some(lodging) = live.get(&id) {
            lodging.view.send_replace(view);
            return None;
        }
        let (sender, view) = watch::channel(view);
        let resident = Arc::new(Resident { id, host: self.host.clone(), view, supplied: Mutex::default() });
        live.insert(id, Lodging { resident: resident.clone(), view: sender });
        Some(resident)
    }
}
