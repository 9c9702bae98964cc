//! Keeps one task's files as its templates make them, and tells the task when they change.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_model::{TaskEventKind, TaskPhase};
use drover_template::Inputs;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::memory::Memory;
use super::sheet::{MAX_DELAY, Sheet, State, reactions};
use super::sources::{Hindrance, Sources};
use super::turns::Turns;
use super::world::World;
use crate::lifecycle::StartError;
use crate::reaction::Reaction;
use crate::resident::{Supplier, find_task};
use crate::sys::User;
use crate::threads::blocking;
use crate::vault::TOKEN_VARIABLE;

/// The task is about to start, and waits for the answer.
pub struct Start {
    pub user: Option<User>,
    pub answer: oneshot::Sender<Result<(), StartError>>,
}

pub struct Renderer {
    world: Arc<World>,
    sources: Sources,
    turns: Turns,
    /// Empty until the task first starts.
    sheets: Vec<Sheet>,
    memory: Memory,
    is_unsaved: bool,
    starting: Option<oneshot::Sender<Result<(), StartError>>>,
    /// When the task is to be told of `memory.untold`.
    telling: Option<Instant>,
    /// The last thing that was said in an event.
    said: String,
}

impl Renderer {
    /// What an earlier client supplied is supplied again at once, for whatever else reads the task's environment.
    pub fn new(mut sources: Sources, turns: Turns) -> Self {
        let world = sources.world.clone();
        let mut memory = Memory::load(&Memory::file(&world.resident, &world.task)).unwrap_or_default();
        world.resident.supply(&world.task, Supplier::Templates, memory.variables());
        sources.resume(std::mem::take(&mut memory.issued));
        let telling = (!memory.untold.is_empty()).then(Instant::now);
        Self {
            world,
            sources,
            turns,
            sheets: Vec::new(),
            memory,
            is_unsaved: false,
            starting: None,
            telling,
            said: String::new(),
        }
    }

    pub async fn run(mut self, mut starts: mpsc::Receiver<Start>) {
        let (world, mut view) = (self.world.clone(), self.world.resident.view());
        let has_started =
            world.resident.now().task(&world.task).is_some_and(|(task, _)| task.phase == TaskPhase::Running);
        if (has_started || !self.memory.written.is_empty())
            && let Err(error) = self.resume().await
        {
            self.say(TaskEventKind::Template, error.message).await;
        }
        loop {
            self.advance().await;
            let is_running =
                view.borrow_and_update().task(&world.task).is_some_and(|(it, _)| it.phase == TaskPhase::Running);
            let telling = self.telling.filter(|_| is_running && self.starting.is_none());
            if telling.is_some_and(|due| due <= Instant::now()) {
                self.tell().await;
                continue;
            }
            let next = self.sheets.iter().filter_map(Sheet::due).chain(telling).min();
            let token = world.pass.as_ref().zip(self.memory.env.get(TOKEN_VARIABLE).cloned());
            tokio::select! {
                Some(start) = starts.recv() => self.begin(start).await,
                changed = self.sources.changes() => {
                    self.is_unsaved |= changed.iter().any(|need| self.sources.is_issued(need));
                    let touched = self.sheets.iter_mut().filter(|sheet| !sheet.needs.is_disjoint(&changed));
                    touched.for_each(|sheet| sheet.state = State::Stale);
                }
                Some(token) = async { let (pass, old) = token?; Some(pass.other_than(&old).await) } => {
                    self.memory.env.insert(TOKEN_VARIABLE.into(), token);
                    self.sheets.iter_mut().for_each(|sheet| sheet.state = State::Stale);
                }
                Ok(()) = view.changed(), if self.telling.is_some() => {}
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            }
        }
    }

    /// Takes up a task that an earlier client started.
    async fn resume(&mut self) -> Result<(), StartError> {
        let user = self.world.host_user().await?;
        if self.memory.env.is_empty() {
            self.memory.env = self.world.environment(user.as_ref())?;
        }
        self.open(user).await
    }

    async fn begin(&mut self, Start { user, answer }: Start) {
        let opened = match self.world.environment(user.as_ref()) {
            Ok(env) => {
                self.memory.env = env;
                self.open(user).await
            }
            Err(error) => Err(error),
        };
        if opened.is_err() {
            return drop(answer.send(opened));
        }
        let view = self.world.resident.now();
        if view.task(&self.world.task).is_some_and(|(_, task)| task.restart.render_templates) {
            self.memory.written.clear();
            self.sources.keep_only(|_| false);
        }
        let forms = Vec::from_iter(self.sheets.iter().map(|sheet| sheet.form.clone()));
        let present = blocking(move || Vec::from_iter(forms.iter().map(|form| form.file.exists()))).await;
        self.memory.written.retain(|&position, _| present.get(position) == Some(&true));
        (self.starting, self.is_unsaved) = (Some(answer), true);
        self.said.clear();
    }

    async fn open(&mut self, user: Option<User>) -> Result<(), StartError> {
        let (world, env) = (self.world.clone(), self.memory.env.clone());
        let opening = blocking(move || {
            let view = world.resident.now();
            let open = |block: &drover_model::job::Template| {
                let sheet = Sheet::open(&world.resident, &world.task, block, &env, user.as_ref());
                sheet.map_err(|why| failure(&block.destination, &why))
            };
            find_task(&view, &world.task)?.templates.iter().map(open).collect::<Result<_, _>>()
        });
        self.sheets = opening.await?;
        Ok(())
    }

    async fn advance(&mut self) {
        self.starting.take_if(|answer| answer.is_closed());
        for position in 0..self.sheets.len() {
            self.render(position).await;
            if self.sheets[position].due().is_some_and(|due| self.starting.is_some() || due <= Instant::now()) {
                self.write(position).await;
            }
        }
        // One that has stopped short may yet come back to what it asked for before.
        if self.sheets.iter().all(|sheet| matches!(sheet.state, State::Current)) && !self.sheets.is_empty() {
            self.sources.keep_only(|need| self.sheets.iter().any(|sheet| sheet.needs.contains(need)));
        }
        let verdict = self.review().await;
        if let Some(Ok(())) = verdict {
            // The task will start with all that is written.
            self.memory.untold.clear();
            (self.telling, self.is_unsaved) = (None, true);
        }
        self.save().await;
        if let Some((verdict, answer)) = verdict.and_then(|verdict| Some((verdict, self.starting.take()?))) {
            let _ = answer.send(verdict);
        }
    }

    async fn render(&mut self, position: usize) {
        let (sheet, last) = (&mut self.sheets[position], self.memory.written.get(&position).cloned());
        if sheet.once && last.is_some() {
            sheet.needs.clear();
            return sheet.enter(State::Current, Instant::now());
        } else if !matches!(sheet.state, State::Stale) {
            return;
        }
        let inputs = Inputs::new(self.memory.env.clone(), self.sources.known(), SystemTime::now());
        let form = sheet.form.clone();
        let (needs, state) = self.turns.take(move || form.render(inputs, last.as_ref())).await;
        let followed = needs.iter().try_for_each(|need| self.sources.follow(need));
        sheet.needs = needs;
        sheet.enter(followed.map_or_else(State::Failed, |()| state), Instant::now());
    }

    async fn write(&mut self, position: usize) {
        let sheet = &mut self.sheets[position];
        let State::Changed(output) = std::mem::replace(&mut sheet.state, State::Current) else { return };
        let (form, now) = (sheet.form.clone(), Instant::now());
        if let Err(why) = blocking(move || form.write(&output.text)).await {
            return sheet.enter(State::Failed(why), now);
        }
        sheet.enter(State::Current, now);
        self.memory.written.insert(position, output.written);
        self.world.resident.supply(&self.world.task, Supplier::Templates, self.memory.variables());
        if sheet.reaction.is_some() {
            self.memory.untold.insert(position);
            let splay = Duration::from(sheet.splay).min(MAX_DELAY).mul_f64(fastrand::f64());
            self.telling = self.telling.into_iter().chain([now + splay]).min();
        }
        self.is_unsaved = true;
        self.said.clear();
    }

    /// Says what is in the way. For a task that is starting, gives the answer if there is one.
    ///
    /// A file that has been written stays as it is when what it needs goes away, and a task may restart with it.
    async fn review(&mut self) -> Option<Result<(), StartError>> {
        let (mut is_ready, mut remark) = (true, None);
        for (position, sheet) in self.sheets.iter().enumerate() {
            let hindrance = match &sheet.state {
                State::Waiting(need) => self.sources.hindrance(need),
                State::Failed(why) => Some(Hindrance::Lasting(why.clone())),
                State::Stale | State::Current | State::Changed(_) => continue,
            };
            match hindrance {
                None => is_ready = false,
                Some(Hindrance::Lasting(why)) if self.starting.is_some() => {
                    return Some(Err(failure(&sheet.name, &why)));
                }
                Some(Hindrance::Passing(what)) if !self.memory.written.contains_key(&position) => {
                    remark = remark
                        .filter(|(kind, _)| *kind == TaskEventKind::Waiting)
                        .or(Some((TaskEventKind::Waiting, format!("Waiting for {what}"))));
                    is_ready = false;
                }
                Some(hindrance) => {
                    remark.get_or_insert((
                        TaskEventKind::Template,
                        format!("Template {} is left as it is: {hindrance}", sheet.name),
                    ));
                }
            }
        }
        if let Some((kind, message)) = remark {
            self.say(kind, message).await;
        }
        (is_ready && self.starting.is_some()).then_some(Ok(()))
    }

    async fn say(&mut self, kind: TaskEventKind, message: String) {
        if self.said != message {
            self.said.clone_from(&message);
            self.world.resident.note(&self.world.task, kind, message).await;
        }
    }

    async fn tell(&mut self) {
        self.telling = None;
        let reactions = reactions(self.memory.untold.iter().filter_map(|&position| self.sheets.get(position)));
        for (reaction, name) in &reactions {
            reaction.carry_out(&self.world.resident, &self.world.task, format!("Template {name} has changed")).await;
        }
        // A restart is done only when the task starts. Until then a new client would ask for it again.
        if !matches!(reactions[..], [(Reaction::Restart, _)]) {
            self.memory.untold.clear();
            self.is_unsaved = true;
        }
    }

    async fn save(&mut self) {
        if std::mem::take(&mut self.is_unsaved) {
            let file = Memory::file(&self.world.resident, &self.world.task);
            let mut memory = self.memory.clone();
            memory.issued = self.sources.issued();
            if let Err(error) = blocking(move || memory.save(&file)).await {
                tracing::warn!(
                    "task {:?} of {} may restart with this client: {error}",
                    self.world.task,
                    self.world.resident.id
                );
            }
        }
    }
}

fn failure(name: &str, why: &str) -> StartError {
    StartError::permanent(format!("template {name}: {why}"))
}
