//! A job's versions: adding one, labelling one, and going back to one.

use std::sync::Arc;

use drover_model::{
    Effect, Incarnation, Job, JobKey, JobRecord, Record, Refusal, Slot, Spec, SpecId, Timestamp, Trigger, Version,
};

use crate::renewal::Renewal;
use crate::tx::Tx;

const EARLIER_VERSIONS_KEPT: usize = 19;

impl Tx<'_> {
    pub(crate) fn store_spec(&mut self, job: Arc<Job>) -> SpecId {
        let id = SpecId(self.index().0);
        self.put(Record::Spec(Arc::new(Spec { id, job })));
        id
    }

    pub(crate) fn change_spec(&mut self, job: &JobRecord, old: &Job, new: Arc<Job>) {
        let id = job.incarnation;
        // One command can revert several jobs, and an index names only one specification, so a kept one is used again.
        let kept = job
            .versions()
            .map(|version| version.spec)
            .find(|&id| self.spec(id).is_some_and(|it| Arc::ptr_eq(it, &new)));
        let spec_id =
            kept.or((*old == *new).then_some(job.version.spec)).unwrap_or_else(|| self.store_spec(new.clone()));
        self.add_version(id, spec_id, false);
        self.start_deployment(id);
        self.refresh_evals(id, new.priority);
        if new.priority < old.priority {
            self.expose_to_preemption(id);
        }
        self.unsettled.migrations.insert(id);
        self.unsettled.parents.insert(job.key.clone());
        self.reconsider_cut_offs(id);
        let slots = self.copy_slots(id);
        for group in &new.groups {
            let renewal = Renewal::of(old, &new, group);
            for slot in slots.iter().filter(|slot| slot.key.group == group.name) {
                if let Some(state) = renewal.state(slot) {
                    self.put_slot(Slot { state, retries: Default::default(), ..slot.clone() });
                    self.drop_if_renewed_in_vain(&slot.key, state);
                }
            }
        }
    }

    pub(crate) fn add_version(&mut self, id: Incarnation, spec: SpecId, stopped: bool) {
        self.cancel_deployment(id, if stopped { "The job was stopped" } else { "The job has a newer version" });
        self.cancel_restart(id, if stopped { "the job was stopped" } else { "the job has a newer version" });
        let (index, now) = (self.index(), self.now);
        let mut dropped = None;
        self.edit_job(id, |job| {
            job.earlier.push(job.version);
            // However many bad versions follow, there is a good one to go back to.
            let oldest = usize::from(job.earlier.iter().rposition(|version| version.stable) == Some(0));
            dropped = (job.earlier.len() > EARLIER_VERSIONS_KEPT).then(|| job.earlier.remove(oldest));
            job.version = Version { stopped, ..Version::new(job.version.number + 1, spec, index, now) };
            job.revision = job.revision.next();
        });
        dropped.into_iter().for_each(|version| self.forget_version(version));
    }

    pub(crate) fn forget_version(&mut self, version: Version) {
        self.unsettled.specs.insert(version.spec);
        if let Some(deployment) = version.deployment.and_then(|id| self.deployment(id)) {
            self.remove(Record::Deployment(deployment.clone()));
        }
    }

    /// It changes nothing that runs.
    pub(crate) fn label_version(&mut self, key: &JobKey, number: u64, stable: bool) -> Result<Effect, Refusal> {
        let (job, _) = self.require_job(key)?;
        kept_version(&job, number)?;
        self.edit_job(job.incarnation, |job| {
            let versions = job.earlier.iter_mut().chain([&mut job.version]);
            versions.filter(|version| version.number == number).for_each(|version| version.stable = stable);
        });
        Ok(self.job_effect(job.incarnation, None))
    }

    /// `next_tick` was worked out from that version's schedule.
    pub(crate) fn revert_job(
        &mut self,
        key: &JobKey,
        number: u64,
        expect: Option<u64>,
        next_tick: Option<Timestamp>,
    ) -> Result<Effect, Refusal> {
        let (job, _) = self.require_job(key)?;
        let (version, current) = (kept_version(&job, number)?, job.version.number);
        if let Some(expected) = expect.filter(|&expected| expected != current) {
            return Err(Refusal::Conflict(format!("{key} is at version {current}, not {expected}")));
        } else if number == current {
            return Err(Refusal::Invalid(format!("{key} is already at version {number}")));
        }
        let spec = self.spec(version.spec).cloned().ok_or_else(|| Refusal::NotFound(key.to_string()))?;
        let effect = self.register_job(spec, None, next_tick)?;
        if self.job(job.incarnation).is_some_and(|job| job.version.number != current) {
            self.edit_job(job.incarnation, |job| job.version.reverts_to = Some(number));
        }
        Ok(effect)
    }

    /// The version for `auto_revert`, unless it is the very one that has just failed.
    pub(crate) fn last_stable(&self, job: Incarnation) -> Option<Version> {
        let stable = self.job(job)?.earlier.iter().rev().find(|version| version.stable && !version.stopped)?;
        (self.spec(stable.spec) != self.current_spec(job)).then_some(*stable)
    }

    pub(crate) fn bring_back(&mut self, id: Incarnation, version: Version) {
        let specs = self.current_spec(id).cloned().zip(self.spec(version.spec).cloned());
        if let Some((job, (failed, stable))) = self.job(id).cloned().zip(specs) {
            self.change_spec(&job, &failed, stable);
            self.edit_job(id, |job| job.version.reverts_to = Some(version.number));
            self.trigger(id, Trigger::JobRegistered);
        }
    }
}

pub(crate) fn kept_version(job: &JobRecord, number: u64) -> Result<Version, Refusal> {
    let found = job.versions().find(|version| version.number == number);
    found.copied().ok_or_else(|| Refusal::NotFound(format!("version {number} of {}", job.key)))
}
