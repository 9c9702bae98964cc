//! What autoscalers need: counts that outlast a new version, and a record of why they changed.

use std::sync::Arc;

use drover_model::{Effect, EvalId, Job, JobKey, Name, Refusal, Removal, ScalingEvent, ScalingNote};

use crate::tx::Tx;

const EVENTS_KEPT_OF_GROUP: usize = 20;
const EVENTS_KEPT_OF_JOB: usize = 100;

impl Tx<'_> {
    /// `spec` with the counts that its groups have now, as far as its own `scaling` limits allow.
    pub(crate) fn with_present_counts(&self, mut spec: Arc<Job>) -> Result<Arc<Job>, Refusal> {
        let Ok((_, old)) = self.require_job(&spec.key()) else { return Ok(spec) };
        for group in &mut Arc::make_mut(&mut spec).groups {
            let count = old.group(&group.name).map_or(group.count, |old| old.count);
            group.count = group.scaling.as_ref().map_or(count, |limits| count.min(limits.max).max(limits.min));
        }
        spec.check_size().map(|()| spec).map_err(Refusal::Invalid)
    }

    /// With no `count`, it only leaves the note.
    pub(crate) fn scale_with_note(
        &mut self,
        key: &JobKey,
        group: Name,
        count: Option<u32>,
        remove: &[Removal],
        note: ScalingNote,
    ) -> Result<Effect, Refusal> {
        let (job, spec) = self.require_job(key)?;
        let no_group = || Refusal::Invalid(format!("{key} has no group {group:?}"));
        let previous = spec.group(&group).ok_or_else(no_group)?.count;
        let effect = match count {
            Some(count) => self.scale_job(key, &group, count, remove)?,
            None => self.job_effect(job.incarnation, None),
        };
        let event =
            ScalingEvent { group, count, previous, note, eval: eval_of(&effect), index: self.index(), at: self.now };
        self.edit_job(job.incarnation, |job| keep(Arc::make_mut(job.scalings.get_or_insert_default()), event));
        Ok(effect)
    }
}

pub(crate) fn eval_of(effect: &Effect) -> Option<EvalId> {
    if let Effect::Job { eval, .. } = effect { *eval } else { None }
}

fn keep(events: &mut Vec<ScalingEvent>, event: ScalingEvent) {
    let of_group = Vec::from_iter((0..events.len()).filter(|&position| events[position].group == event.group));
    if of_group.len() >= EVENTS_KEPT_OF_GROUP {
        events.remove(of_group[0]);
    } else if events.len() >= EVENTS_KEPT_OF_JOB {
        events.remove(0);
    }
    events.push(event);
}
