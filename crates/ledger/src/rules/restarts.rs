//! Rolling restarts. All of one is in its job's record, so it goes on whatever becomes of its caller or the leader.

use std::mem::take;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    Allocation, BatchSize, Effect, Incarnation, Job, JobKey, Refusal, Restart, RestartMethod, RestartStatus,
    RestartTerms, SlotKey, SlotState, Span, StopReason, TaskPhase, TaskState, Timestamp, Turn,
};

use crate::health::{ailment, cause_of_end};
use crate::limits::at_most;
use crate::tx::Tx;

/// How a slot whose turn it is stands.
enum Recovery {
    HealthyAt(Timestamp),
    /// What it still lacks.
    Pending(String),
    Failed(String),
}

impl Tx<'_> {
    pub(crate) fn start_restart(&mut self, key: &JobKey, terms: RestartTerms) -> Result<Effect, Refusal> {
        let (job, spec) = self.require_job(key)?;
        let id = job.incarnation;
        check_names(&spec, &terms).map_err(|problem| Refusal::Invalid(format!("{key} {problem}")))?;
        if self.is_restarting(id) {
            return Err(Refusal::Conflict(format!("{key} is being restarted: wait for that, or cancel it")));
        } else if self.deployment_of(id).is_some_and(|deployment| deployment.status.is_active()) {
            return Err(Refusal::Conflict(format!("{key} has a deployment under way: wait for that, or fail it")));
        }
        let mut restart = Restart {
            began: self.index(),
            began_at: self.now,
            terms,
            status: RestartStatus::Running,
            total: 0,
            restarted: 0,
            failed: 0,
            reason: String::new(),
            batch: Vec::new(),
            reached: None,
            next_step: None,
        };
        restart.total = self.turns_to_come(id, &restart).count() as u32;
        if restart.total == 0 {
            return Err(Refusal::Conflict(format!("{key} has nothing running that could be restarted")));
        }
        at_most(
            "allocations in a batch",
            restart.terms.batch_size.of(restart.total) as usize,
            BatchSize::MAX as usize,
        )?;
        self.edit_job(id, |job| job.restart = Some(Arc::new(restart)));
        Ok(Effect::Done)
    }

    pub(crate) fn cancel_restart_on_request(&mut self, key: &JobKey) -> Result<Effect, Refusal> {
        let id = self.require_job(key)?.0.incarnation;
        if !self.is_restarting(id) {
            return Err(Refusal::Conflict(format!("{key} is not being restarted")));
        }
        self.cancel_restart(id, "an operator ended it");
        Ok(Effect::Done)
    }

    pub(crate) fn cancel_restart(&mut self, job: Incarnation, why: &str) {
        if let Some(running) = self.running_restart(job) {
            let cancelled = ended(Restart { reason: why.into(), ..Restart::clone(running) }, RestartStatus::Cancelled);
            self.edit_job(job, |job| job.restart = Some(Arc::new(cancelled)));
        }
    }

    pub(crate) fn is_restarting(&self, job: Incarnation) -> bool {
        self.running_restart(job).is_some()
    }

    fn running_restart(&self, job: Incarnation) -> Option<&Arc<Restart>> {
        self.job(job)?.restart.as_ref().filter(|restart| restart.is_running())
    }

    /// Takes the step that the job's allocations, or the time, may now call for.
    pub(crate) fn advance_restart(&mut self, job: Incarnation) {
        let Some(before) = self.running_restart(job).cloned() else { return };
        let mut restart = Restart::clone(&before);
        if !restart.batch.is_empty() {
            self.judge_batch(&mut restart);
        }
        let is_between_batches = restart.batch.is_empty();
        let is_over = is_between_batches && self.turns_to_come(job, &restart).next().is_none();
        if restart.failed > 0 && (is_over || !restart.terms.continues_on_error) {
            restart = ended(restart, RestartStatus::Failed);
        } else if is_over {
            restart = ended(restart, RestartStatus::Successful);
        } else if is_between_batches && restart.next_step.is_none_or(|due| due <= self.now) {
            self.begin_batch(job, &mut restart);
        }
        if restart != *before {
            self.edit_job(job, |job| job.restart = Some(Arc::new(restart)));
        }
    }

    /// A batch is over when all of it is healthy at once, so its record changes seldom, however large it is.
    fn judge_batch(&self, restart: &mut Restart) {
        let (mut healthy_at, mut deadline) = (self.now, None::<Timestamp>);
        for turn in take(&mut restart.batch) {
            let trouble = match self.recovery(&turn) {
                Recovery::Failed(trouble) => Some(trouble),
                Recovery::Pending(lack) if turn.deadline <= self.now => Some(format!("not healthy in time: {lack}")),
                Recovery::HealthyAt(at) if at > self.now && turn.deadline <= self.now => {
                    Some("not healthy in time: it had not stayed up".into())
                }
                Recovery::HealthyAt(at) if at <= turn.deadline.max(self.now) => {
                    healthy_at = healthy_at.max(at);
                    None
                }
                Recovery::HealthyAt(_) | Recovery::Pending(_) => {
                    deadline = Some(deadline.map_or(turn.deadline, |other| other.min(turn.deadline)));
                    None
                }
            };
            match trouble {
                Some(trouble) => {
                    restart.failed += 1;
                    restart.reason = format!("allocation {}: {trouble}", turn.alloc.short());
                }
                None => restart.batch.push(turn),
            }
        }
        restart.next_step = deadline.or(Some(healthy_at).filter(|&at| at > self.now));
        if restart.next_step.is_none() {
            restart.restarted += take(&mut restart.batch).len() as u32;
            restart.next_step = Some(self.now + restart.terms.batch_wait);
        }
    }

    /// If the allocation has ended for reasons that are not its own, its successor answers for it.
    fn recovery(&self, turn: &Turn) -> Recovery {
        let slot = self.slot(&turn.slot).filter(|slot| !matches!(slot.state, SlotState::Retiring | SlotState::Done));
        let Some(slot) = slot else { return Recovery::HealthyAt(self.now) };
        if matches!(slot.state, SlotState::Retrying { .. } | SlotState::Exhausted) {
            return Recovery::Failed(self.alloc(slot.current).and_then(|last| cause_of_end(last)).unwrap_or_default());
        }
        let serving = self.seat_of(slot).wanted.and_then(|alloc| Some((alloc, self.spec(alloc.spec)?)));
        let Some((alloc, spec, group)) = serving.and_then(|(it, spec)| Some((it, spec, spec.group(&it.slot.group)?)))
        else {
            return Recovery::Pending("it has not been replaced".into());
        };
        let lags = |task: &&TaskState| {
            let is_as_before = turn.tasks.iter().any(|(name, before)| *name == task.name && task.restarts <= *before);
            alloc.id == turn.alloc && task.phase != TaskPhase::Dead && is_as_before
        };
        if let Some(task) = alloc.tasks.iter().find(lags) {
            return Recovery::Pending(format!("task {:?} has not restarted", task.name));
        }
        let policy = group.update.unwrap_or_default();
        // Batch work has no health: its tasks may end one by one.
        let since = if spec.kind.runs_to_completion() {
            alloc.running_since
        } else if let Some(ailment) = ailment(alloc, group, policy.health_check) {
            return Recovery::Pending(ailment.describe(alloc));
        } else {
            alloc.healthy_since(group, policy.health_check).map(|since| since + policy.min_healthy_time)
        };
        since.map_or_else(|| Recovery::Pending("it is not running".into()), Recovery::HealthyAt)
    }

    fn begin_batch(&mut self, job: Incarnation, restart: &mut Restart) {
        let size = restart.terms.batch_size.of(restart.total).max(1);
        restart.batch = self.turns_to_come(job, restart).take(size as usize).collect();
        restart.reached = restart.batch.last().map(|turn| turn.slot.clone());
        restart.next_step = restart.batch.iter().map(|turn| turn.deadline).min();
        for turn in &restart.batch {
            if restart.terms.method == RestartMethod::Reschedule {
                self.ask_to_stop(turn.alloc, StopReason::Requested);
            } else if let Some(node) = self.alloc(turn.alloc).map(|alloc| alloc.node) {
                self.reassigned.push((node, turn.alloc));
            }
        }
    }

    /// The allocations that have yet to be restarted, as their turns would be if they began now.
    fn turns_to_come(&self, job: Incarnation, restart: &Restart) -> impl Iterator<Item = Turn> {
        let first = Bound::Included(SlotKey::first_of(job));
        let slots = self.tables.slots.range((restart.reached.clone().map_or(first, Bound::Excluded), Bound::Unbounded));
        let slots = slots.map(|(_, slot)| slot).take_while(move |slot| slot.key.job == job);
        let allocs = slots.filter_map(|slot| self.seat_of(slot).wanted);
        allocs.filter(|alloc| alloc.stamp.created < restart.began).filter_map(|alloc| self.turn(alloc, &restart.terms))
    }

    fn turn(&self, alloc: &Allocation, terms: &RestartTerms) -> Option<Turn> {
        let group = self.own_group(alloc).filter(|group| is_chosen(group, terms))?;
        let is_named = |task: &&TaskState| match &terms.method {
            RestartMethod::Tasks(names) => names.contains(&task.name),
            _ => true,
        };
        let running = alloc.tasks.iter().filter(|task| task.phase == TaskPhase::Running).filter(is_named);
        let tasks: Vec<_> = running.map(|task| (task.name.clone(), task.restarts)).collect();
        let deadline = self.now + time_to_stop(group) + group.update.unwrap_or_default().healthy_deadline;
        let is_reachable = !tasks.is_empty() && alloc.cut_off.is_none();
        is_reachable.then(|| Turn { slot: alloc.slot.clone(), alloc: alloc.id, tasks, deadline })
    }
}

fn ended(restart: Restart, status: RestartStatus) -> Restart {
    Restart { status, batch: Vec::new(), next_step: None, ..restart }
}

fn is_chosen(group: &Group, terms: &RestartTerms) -> bool {
    terms.groups.is_empty() || terms.groups.contains(&group.name)
}

fn time_to_stop(group: &Group) -> Span {
    let slowest = group.tasks.iter().map(|task| task.shutdown_delay + task.kill_timeout).max();
    group.shutdown_delay + slowest.unwrap_or_default()
}

fn check_names(spec: &Job, terms: &RestartTerms) -> Result<(), String> {
    if let Some(name) = terms.groups.iter().find(|name| spec.group(name).is_none()) {
        return Err(format!("has no group {name:?}"));
    }
    let RestartMethod::Tasks(names) = &terms.method else { return Ok(()) };
    let groups = || spec.groups.iter().filter(|group| is_chosen(group, terms));
    match names.iter().find(|name| groups().all(|group| group.task(name).is_none())) {
        Some(name) if terms.groups.is_empty() => Err(format!("has no task {name:?}")),
        Some(name) => Err(format!("has no task {name:?} in the groups that are named")),
        None => Ok(()),
    }
}
