//! Registering, scaling, stopping and purging jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    Child, Effect, EvalId, Incarnation, Index, Job, JobKey, JobRecord, JobStatus, Name, OpenEvals, Refusal, Removal,
    Revision, SlotKey, SpecId, StopReason, Timestamp, Trigger, Version,
};

use crate::lookup::LIVE;
use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn require_job(&self, key: &JobKey) -> Result<(Arc<JobRecord>, Arc<Job>), Refusal> {
        let found = self.job_named(key).and_then(|job| Some((job.clone(), self.spec(job.version.spec)?.clone())));
        found.ok_or_else(|| Refusal::NotFound(key.to_string()))
    }

    pub(crate) fn register_job(
        &mut self,
        spec: Arc<Job>,
        expect: Option<Index>,
        next_tick: Option<Timestamp>,
    ) -> Result<Effect, Refusal> {
        self.require_namespace(&spec.namespace)?;
        self.require_pool(spec.pool())?;
        let existing = self.require_job(&spec.key()).ok();
        let actual = existing.as_ref().map_or(Index(0), |(job, _)| job.version.index);
        if let Some(expected) = expect.filter(|&expected| expected != actual) {
            return Err(Refusal::JobChanged { expected, actual });
        }
        let Some((job, old)) = existing else {
            let spec_id = self.store_spec(spec.clone());
            let job = JobRecord { next_tick, ..self.new_job(spec.key(), &spec, spec_id, None) };
            let id = job.incarnation;
            self.put_job(job);
            self.start_deployment(id);
            return Ok(self.plan_if_runnable(id, Trigger::JobRegistered));
        };
        check_successor(&job, &old, &spec)?;
        if job.is_stopped() || old != spec {
            if job.is_stopped() || old.periodic != spec.periodic {
                self.edit_job(job.incarnation, |job| job.next_tick = next_tick);
            }
            self.change_spec(&job, &old, spec);
        } else if job.status == JobStatus::Dead {
            return Ok(self.nothing_to_plan(job.incarnation, Trigger::JobRegistered));
        }
        Ok(self.plan_if_runnable(job.incarnation, Trigger::JobRegistered))
    }

    pub(crate) fn scale_job(
        &mut self,
        key: &JobKey,
        group: &Name,
        count: u32,
        remove: &[Removal],
    ) -> Result<Effect, Refusal> {
        let (job, old) = self.require_job(key)?;
        check_not_launched(&job)?;
        if job.is_stopped() {
            return Err(Refusal::Conflict(format!("{key} is stopped: run it again before scaling it")));
        }
        let spec = old.with_count(group, count).map_err(Refusal::Invalid)?;
        let named = self.named_slots(job.incarnation, &spec, group, remove)?;
        if *old == spec && named.is_empty() && job.status == JobStatus::Dead {
            return Ok(self.nothing_to_plan(job.incarnation, Trigger::JobScaled));
        }
        if *old != spec {
            self.change_spec(&job, &old, Arc::new(spec));
        }
        named.iter().for_each(|key| self.retire(key, StopReason::ScaledDown));
        Ok(self.plan_if_runnable(job.incarnation, Trigger::JobScaled))
    }

    /// The slots that `remove` names, provided that the new count leaves no room for them.
    fn named_slots(
        &self,
        job: Incarnation,
        spec: &Job,
        name: &Name,
        remove: &[Removal],
    ) -> Result<BTreeSet<SlotKey>, Refusal> {
        let Some(group) = spec.group(name).filter(|_| !remove.is_empty()) else { return Ok(BTreeSet::new()) };
        if spec.kind.is_per_node() {
            let kind = spec.kind.name();
            return Err(Refusal::Invalid(format!("a {kind} job runs on each node: leave one out with a constraint")));
        }
        let active = self.group_slots(job, name).filter(|slot| slot.is_member());
        let (mut by_removal, mut slots) = (BTreeMap::<Removal, Vec<&SlotKey>>::new(), 0usize);
        for slot in active {
            slots += 1;
            by_removal.entry(Removal::Alloc(slot.current)).or_default().push(&slot.key);
            if let Some(alloc) = self.alloc(slot.current).filter(|alloc| alloc.is_live()) {
                by_removal.entry(Removal::Node(alloc.node)).or_default().push(&slot.key);
            }
        }
        let mut named = BTreeSet::new();
        for removal in remove {
            let keys = by_removal.get(removal).ok_or_else(|| match removal {
                Removal::Alloc(id) => format!("allocation {id} is not a current allocation of group {name:?}"),
                Removal::Node(id) => {
                    let node = self.node(*id).map_or_else(|| id.to_string(), |node| node.info.name.to_string());
                    format!("group {name:?} has no allocation on node {node}")
                }
            });
            named.extend(keys.map_err(Refusal::Invalid)?.iter().map(|&key| key.clone()));
        }
        let (count, surplus) = (group.count, slots.saturating_sub(group.count as usize));
        if named.len() > surplus {
            let named = named.len();
            return Err(Refusal::Invalid(format!(
                "going from {slots} to {count} removes {surplus}, not the {named} named"
            )));
        }
        match named.iter().find(|key| group.dense_indexes && key.index < count) {
            Some(SlotKey { index, .. }) => {
                Err(Refusal::Invalid(format!("group {name:?} has dense_indexes, so index {index} must stay")))
            }
            None => Ok(named),
        }
    }

    pub(crate) fn stop_job(&mut self, key: &JobKey, purge: bool, no_shutdown_delay: bool) -> Result<Effect, Refusal> {
        let id = self.require_job(key)?.0.incarnation;
        self.halt_job(id);
        if no_shutdown_delay {
            let stopping = Vec::from_iter(self.job_allocs(id, LIVE).map(|alloc| alloc.id));
            stopping.into_iter().for_each(|alloc| self.hurry(alloc));
        }
        let effect = self.nothing_to_plan(id, Trigger::JobStopped);
        if purge {
            self.purge_job(id);
        }
        Ok(effect)
    }

    /// Needs no scheduler: there is nothing to choose.
    fn halt_job(&mut self, id: Incarnation) {
        let Some(job) = self.job(id).filter(|job| !job.is_stopped()).cloned() else { return };
        self.add_version(id, job.version.spec, true);
        self.edit_job(id, |job| job.next_tick = None);
        self.cancel_evals(id);
        self.copy_slots(id).iter().for_each(|slot| self.retire(&slot.key, StopReason::JobStopped));
    }

    /// Hides the job at once. It is removed when its allocations have let go of their nodes.
    pub(crate) fn purge_job(&mut self, id: Incarnation) {
        self.halt_job(id);
        self.edit_job(id, |job| job.purged = true);
    }

    pub(crate) fn evaluate_job(&mut self, key: &JobKey, force_reschedule: bool) -> Result<Effect, Refusal> {
        let (job, spec) = self.require_job(key)?;
        if job.is_parent(&spec) {
            return Err(Refusal::Invalid(format!("{key} only launches children, so it has nothing to evaluate")));
        }
        if force_reschedule && job.status == JobStatus::Dead && !job.is_stopped() {
            self.check_may_revive(&job)?;
        }
        let revived = force_reschedule && self.force_reschedule(job.incarnation);
        if job.is_stopped() || (job.status == JobStatus::Dead && !revived) {
            return Ok(self.nothing_to_plan(job.incarnation, Trigger::JobRegistered));
        }
        Ok(self.plan_if_runnable(job.incarnation, Trigger::JobRegistered))
    }

    pub(crate) fn new_job(&self, key: JobKey, spec: &Job, spec_id: SpecId, child: Option<Child>) -> JobRecord {
        let index = self.index();
        JobRecord {
            incarnation: Incarnation(index.0),
            key,
            kind: spec.kind,
            version: Version::new(0, spec_id, index, self.now),
            earlier: Vec::new(),
            purged: false,
            status: JobStatus::Pending,
            child: child.map(Arc::new),
            revision: Revision::default(),
            triggered: index,
            evals: OpenEvals::default(),
            last_tick: None,
            next_tick: None,
            migration: None,
            survey: None,
            scalings: None,
            restart: None,
            stamp: self.stamp(),
        }
    }

    pub(crate) fn plan_if_runnable(&mut self, id: Incarnation, trigger: Trigger) -> Effect {
        let eval = self.trigger(id, trigger);
        self.job_effect(id, eval)
    }

    /// Callers follow an evaluation to see a change through, so they get one that is already complete.
    fn nothing_to_plan(&mut self, id: Incarnation, trigger: Trigger) -> Effect {
        let eval = self.completed_eval(id, trigger);
        self.job_effect(id, eval)
    }

    pub(crate) fn job_effect(&self, id: Incarnation, eval: Option<EvalId>) -> Effect {
        self.job(id).map_or(Effect::Done, |job| Effect::Job {
            key: job.key.clone(),
            version: job.version.number,
            version_index: job.version.index,
            eval,
        })
    }
}

/// A job keeps its nature for life, since its slots and children were made for it.
fn check_successor(job: &JobRecord, old: &Job, new: &Job) -> Result<(), Refusal> {
    let nature = |spec: &Job| match (&spec.periodic, &spec.parameterized) {
        (Some(_), _) => format!("periodic {}", spec.kind.name()),
        (_, Some(_)) => format!("parameterized {}", spec.kind.name()),
        _ => spec.kind.name().to_owned(),
    };
    check_not_launched(job)?;
    match (nature(old), nature(new)) {
        (old, new) if old == new => Ok(()),
        (old, new) => Err(Refusal::Conflict(format!("{} is a {old} job: purge it to make it a {new} job", job.key))),
    }
}

/// A change could bring a finished child back to life, past its parent's limits on overlap.
fn check_not_launched(job: &JobRecord) -> Result<(), Refusal> {
    job.parent().map_or(Ok(()), |parent| {
        Err(Refusal::Conflict(format!("{} was launched by {parent}, and can't be changed", job.key)))
    })
}
