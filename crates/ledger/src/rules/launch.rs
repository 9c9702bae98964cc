//! Children: periodic ticks, forced launches and dispatches. Each is one command, checked as it applies.

use std::collections::BTreeSet;

use drover_model::job::{Parameterized, PayloadRule};
use drover_model::{
    Child, DispatchInput, Effect, Incarnation, Job, JobKey, JobRecord, JobStatus, Origin, Refusal, SpecId, Timestamp,
    Trigger,
};

use crate::tx::Tx;

const MAX_HELD_CHILDREN: usize = 2_000_000;
/// Nobody asks for a periodic job's children, so nobody might notice them pile up on a full cluster.
const MAX_PENDING_TICKS: usize = 10_000;

impl Tx<'_> {
    /// A tick that is skipped is recorded too, so that no later leader makes it up.
    pub(crate) fn tick(&mut self, id: Incarnation, spec_id: SpecId, tick: Timestamp, next: Option<Timestamp>) {
        let is_due = |job: &JobRecord| job.next_tick.is_some_and(|due| due <= tick && tick <= self.now);
        let Some(job) = self.job(id).filter(|job| job.version.spec == spec_id && is_due(job)).cloned() else { return };
        if let Some(spec) = self.spec(spec_id).cloned() {
            // The refusal is the reason for skipping, and nobody waits to hear it.
            let _ = self.launch_for(&job, &spec, tick);
        }
        self.edit_job(id, |job| {
            job.last_tick = job.last_tick.max(Some(tick));
            job.next_tick = next;
        });
    }

    pub(crate) fn force_launch(&mut self, key: &JobKey) -> Result<Effect, Refusal> {
        let (job, spec) = self.require_job(key)?;
        if !job.is_parent(&spec) || spec.periodic.is_none() {
            return Err(Refusal::Invalid(format!("{key} is not periodic")));
        }
        let tick = Timestamp::from_unix_seconds(self.now.unix_seconds());
        let effect = self.launch_for(&job, &spec, tick)?;
        self.edit_job(job.incarnation, |job| job.last_tick = Some(tick));
        Ok(effect)
    }

    fn launch_for(&mut self, parent: &JobRecord, spec: &Job, tick: Timestamp) -> Result<Effect, Refusal> {
        let key = &parent.key;
        let child = JobKey::new(key.namespace.clone(), format!("{}/periodic-{}", key.id, tick.unix_seconds()));
        if parent.is_stopped() {
            Err(Refusal::Conflict(format!("{key} is stopped")))
        } else if !self.has_place(key, spec) {
            Err(Refusal::Conflict(format!("{key} has prohibit_overlap, and its last child has not ended")))
        } else if self.indexes.children.get(key).is_some_and(|children| children.pending.len() >= MAX_PENDING_TICKS) {
            Err(Refusal::Conflict(format!("{key} has {MAX_PENDING_TICKS} children pending, which is the limit")))
        } else if parent.last_tick >= Some(tick) || self.job_named(&child).is_some() {
            Err(Refusal::Conflict(format!("{key} has already had its launch for {tick}: try again in a second")))
        } else {
            Ok(self.launch(parent, spec, child, Origin::Periodic, JobStatus::Pending))
        }
    }

    pub(crate) fn dispatch(&mut self, key: &JobKey, input: DispatchInput) -> Result<Effect, Refusal> {
        let (parent, spec) = self.require_job(key)?;
        let rules = spec.parameterized.as_ref().filter(|_| parent.is_parent(&spec));
        let rules = rules.ok_or_else(|| Refusal::Invalid(format!("{key} is not parameterized")))?;
        let checked = check_input(rules, &input).and_then(|()| spec.check_input_size(input.bytes()));
        checked.map_err(|problem| Refusal::Invalid(format!("{key} {problem}")))?;
        let token = input.idempotency_token.clone();
        if let Some(&child) = token.and_then(|token| self.indexes.dispatch_tokens.get(&(key.clone(), token))) {
            return Ok(self.job_effect(child, None));
        }
        if parent.is_stopped() {
            return Err(Refusal::Conflict(format!("{key} is stopped")));
        }
        if self.indexes.children.get(key).is_some_and(|children| children.held.len() >= MAX_HELD_CHILDREN) {
            return Err(Refusal::Conflict(format!(
                "{key} has {MAX_HELD_CHILDREN} children waiting, which is the limit"
            )));
        }
        let child = loop {
            let id = format!("{}/dispatch-{}-{:08x}", key.id, self.now.unix_seconds(), self.mint().as_fields().0);
            let child = JobKey::new(key.namespace.clone(), id);
            if self.job_named(&child).is_none() {
                break child;
            }
        };
        // Whenever a place is free, the children that waited for one have already been given it.
        let status = if self.has_place(key, &spec) { JobStatus::Pending } else { JobStatus::Held };
        Ok(self.launch(&parent, &spec, child, Origin::Dispatch(input), status))
    }

    fn launch(&mut self, parent: &JobRecord, spec: &Job, key: JobKey, origin: Origin, status: JobStatus) -> Effect {
        let trigger = if origin == Origin::Periodic { Trigger::PeriodicLaunch } else { Trigger::JobRegistered };
        let child = Child { parent: parent.key.id.clone(), origin };
        let job = JobRecord { status, ..self.new_job(key, spec, parent.version.spec, Some(child)) };
        let id = job.incarnation;
        self.put_job(job);
        self.plan_if_runnable(id, trigger)
    }

    /// Lets held children start, oldest first, as far as `max_concurrent` allows.
    pub(crate) fn admit_children(&mut self, parent: &JobKey) {
        while let Some(&oldest) = self.indexes.children.get(parent).and_then(|children| children.held.first()) {
            if !self.has_place_for(parent, oldest) {
                return;
            }
            self.edit_job(oldest, |job| job.status = JobStatus::Pending);
            self.trigger(oldest, Trigger::JobRegistered);
        }
    }

    /// A finished child that runs again counts like a new one.
    pub(crate) fn check_may_revive(&self, job: &JobRecord) -> Result<(), Refusal> {
        match job.parent().filter(|parent| !self.has_place_for(parent, job.incarnation)) {
            Some(parent) => Err(Refusal::Conflict(format!("{parent} allows no more children to run at present"))),
            None => Ok(()),
        }
    }

    fn has_place_for(&self, parent: &JobKey, child: Incarnation) -> bool {
        // Children outlive a purged parent, and then go by the limit that they were launched under.
        let owner = self.job_named(parent).map_or(child, |job| job.incarnation);
        self.current_spec(owner).is_none_or(|spec| self.has_place(parent, spec))
    }

    /// Whether `prohibit_overlap` and `max_concurrent` let one more child start.
    fn has_place(&self, parent: &JobKey, spec: &Job) -> bool {
        let exclusive = spec.periodic.as_ref().is_some_and(|periodic| periodic.prohibit_overlap);
        let limit =
            if exclusive { Some(1) } else { spec.parameterized.as_ref().and_then(|rules| rules.max_concurrent) };
        let active = self.indexes.children.get(parent).map_or(0, |children| children.active());
        limit.is_none_or(|limit| active < limit as usize)
    }
}

fn check_input(rules: &Parameterized, input: &DispatchInput) -> Result<(), String> {
    /// The refusal is kept, for a request that is sent again.
    const KEYS_NAMED: usize = 10;
    let known = BTreeSet::from_iter(rules.meta_required.iter().chain(&rules.meta_optional));
    let missing: Vec<_> =
        rules.meta_required.iter().filter(|key| !input.meta.contains_key(*key)).take(KEYS_NAMED).collect();
    let unknown: Vec<_> = input.meta.keys().filter(|key| !known.contains(key)).take(KEYS_NAMED).collect();
    match (rules.payload, input.payload.is_empty()) {
        (PayloadRule::Required, true) => Err("requires a payload".to_owned()),
        (PayloadRule::Forbidden, false) => Err("takes no payload".to_owned()),
        _ if !missing.is_empty() => Err(format!("requires meta {missing:?}")),
        _ if !unknown.is_empty() => Err(format!("takes no meta {unknown:?}")),
        _ => Ok(()),
    }
}
