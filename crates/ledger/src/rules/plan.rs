//! Fenced plans. A step applies only if the ledger finds by itself that it is called for, and that it fits.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    AllocId, Allocation, EvalId, GroupPlan, Growth, Incarnation, Job, Placement, Plan, PlanResult, Release, Slot,
    SlotKey, SlotState, StopReason, Tenancy, Trigger, Unplaced,
};

use crate::Cohort;
use crate::lookup::LINGERING;
use crate::separation::Separation;
use crate::tx::Tx;
use crate::{Findings, GroupWork};

/// What is the same for every step of one cohort.
pub(super) struct Context<'a> {
    pub job: Incarnation,
    cohort: Cohort,
    pub current: Release,
    /// What new allocations are placed with.
    pub placing: Release,
    pub spec: Arc<Job>,
    eval: EvalId,
    pub findings: &'a Findings,
}

pub(super) fn cohort_of(steps: &GroupPlan) -> Cohort {
    Cohort { group: steps.group.clone(), canaries: steps.canaries }
}

impl Tx<'_> {
    pub(crate) fn apply_plan(&mut self, plan: &Plan, findings: &Findings) -> PlanResult {
        let result = self.try_plan(plan, findings).unwrap_or(PlanResult::Stale);
        if matches!(result, PlanResult::Stale | PlanResult::Partial { .. }) {
            // The scheduler's next plans took this room for gone, and may have been blocked for want of it.
            plan.groups.iter().flat_map(|steps| &steps.place).for_each(|step| self.note_room(step.node, Growth::Freed));
        }
        result
    }

    fn try_plan(&mut self, plan: &Plan, findings: &Findings) -> Option<PlanResult> {
        let job = self.job(plan.job)?.clone();
        let is_fresh = job.revision == plan.revision && findings.revision == Some(job.revision);
        if !is_fresh
            || plan.seen > findings.at
            || findings.at < self.header.restored
            || !job.evals.iter().any(|open| open == plan.eval)
        {
            return None;
        }
        let mut work = self.reconcile(self.subject(&job)?, self.now, &|group, node| findings.allows(group, node));
        if self.spec(job.version.spec)?.all_at_once && !self.would_apply_whole(plan, &work, findings) {
            return Some(PlanResult::Partial { refused: plan.steps() as u32 });
        }
        self.record_scopes(plan.job, &work);

        let mut taken = 0;
        for steps in &plan.groups {
            let Some(work) = work.get_mut(&cohort_of(steps)) else { continue };
            let Some(context) = self.context(plan, steps, work, findings) else { continue };
            let open = work.open.len();
            taken += self.take_steps(&context, steps, work);
            // Where it has landed, a fallback may need no more than an update in place.
            if context.placing != context.current && work.open.len() < open {
                self.trigger(plan.job, Trigger::DeploymentMoved);
            }
        }
        if job.kind.is_per_node() {
            self.record_survey(plan.job, &work, findings.at);
        }
        self.edit_job(plan.job, |job| job.revision = job.revision.next());
        if taken < plan.steps() {
            return Some(PlanResult::Partial { refused: (plan.steps() - taken) as u32 });
        }

        // A step can itself call for another plan, so the trigger is read again.
        let has_seen_all = plan.seen >= self.job(plan.job)?.triggered;
        let Some(unplaced) = explained(plan, &work).filter(|_| has_seen_all) else {
            return Some(PlanResult::Unfinished);
        };
        let reserved = self.job_allocs(plan.job, LINGERING).filter(|alloc| alloc.tenancy == Tenancy::Reserved);
        reserved.map(|alloc| alloc.id).collect::<Vec<_>>().into_iter().for_each(|id| self.release(id));
        unplaced.iter().for_each(|unplaced| self.give_up_starting_first(plan.job, &unplaced.group));
        self.end_evals(plan.job, plan.seen, &unplaced, work.values().filter_map(|work| work.next_due).min());
        Some(PlanResult::Settled)
    }

    pub(super) fn context<'a>(
        &self,
        plan: &Plan,
        steps: &GroupPlan,
        work: &GroupWork,
        findings: &'a Findings,
    ) -> Option<Context<'a>> {
        let current = self.job(plan.job)?.version.release();
        let placing = work.fallback.unwrap_or(current);
        let spec = self.spec(placing.spec)?.clone();
        Some(Context { job: plan.job, cohort: cohort_of(steps), current, placing, spec, eval: plan.eval, findings })
    }

    fn record_scopes(&mut self, job: Incarnation, work: &BTreeMap<Cohort, GroupWork>) {
        let Some(id) = self.deployment_of(job).map(|deployment| deployment.id) else { return };
        self.unsettled.deployments.insert(id);
        for (cohort, work) in work.iter().filter(|(_, work)| work.scope.is_some()) {
            self.set_scope(id, &cohort.group, work.scope);
            if let Some(fallback) = work.fallback {
                self.judge_failures_by(fallback, job, &cohort.group);
                self.trigger(job, Trigger::DeploymentMoved);
            }
        }
    }

    /// Strikes each step that is taken off `work`, so that none is taken twice. Returns how many were.
    fn take_steps(&mut self, context: &Context, steps: &GroupPlan, work: &mut GroupWork) -> usize {
        let slot = |tx: &Self, index| tx.seat(context.job, &context.cohort, index).cloned();
        let why_retired = if steps.canaries { StopReason::Withdrawn } else { StopReason::ScaledDown };
        let mut taken = 0;
        for &index in steps.retire.iter().filter(|index| work.retire.remove(index).is_some()) {
            slot(self, index).into_iter().for_each(|slot| self.retire(&slot.key, why_retired));
            taken += 1;
        }
        for &index in steps.update.iter().filter(|index| work.update.remove(index)) {
            slot(self, index).into_iter().for_each(|slot| self.update_in_place(&slot, context.current));
            taken += 1;
        }
        for &index in steps.replace.iter().filter(|index| work.replace.remove(index).is_some()) {
            slot(self, index).into_iter().for_each(|slot| self.ask_to_stop(slot.current, StopReason::Updated));
            taken += 1;
        }
        let Some(group) = context.spec.group(&steps.group).filter(|_| !steps.place.is_empty()) else { return taken };
        let mut separation = Separation::of(self, context.job, &context.spec, group);
        for placement in &steps.place {
            let Some(&opening) = work.open.get(&placement.index) else { continue };
            let seat = slot(self, placement.index).map(|slot| slot.key.clone());
            let Some(key) = seat.or_else(|| self.free_place(context.job, &group.name, placement.index)) else {
                continue;
            };
            let usage = self.usage(placement.node);
            if separation.allows(self, placement.node)
                && let Some(displaced) = self.admit(context, group, placement, opening, usage)
            {
                separation.add(self, &group.name, placement.node);
                work.open.remove(&placement.index);
                opening.reserved.into_iter().for_each(|id| self.release(id));
                self.place(context, group, key, placement, displaced);
                taken += 1;
            }
        }
        taken
    }

    fn place(
        &mut self,
        context: &Context,
        group: &Group,
        key: SlotKey,
        placement: &Placement,
        displaced: Vec<AllocId>,
    ) {
        let (id, canary) = (AllocId(self.mint()), context.cohort.canaries);
        let preemption = self.displace(displaced, id);
        let before = self.copy_slot(&key);
        let previous = before.as_ref().and_then(Slot::latest);
        let slot = match before {
            Some(slot) => {
                let retries = self.retries_once_refilled(&slot, &group.reschedule).into();
                Slot { state: SlotState::Filled, current: id, retries, ..slot }
            }
            None => Slot { canary, ..Slot::filled(key.clone(), id) },
        };
        if let Some(previous) = previous {
            self.edit_alloc(previous, |alloc| alloc.next = Some(id));
        }
        self.put_alloc(Allocation {
            id,
            slot: key,
            spec: context.placing.spec,
            version: context.placing.version,
            node: placement.node,
            eval: context.eval,
            resources: self.charge(group, placement.node),
            ports: placement.ports.clone(),
            hardware: placement.hardware.clone(),
            previous,
            next: None,
            retries: slot.retries.clone(),
            stop: None,
            no_shutdown_delay: false,
            outcome: None,
            tenancy: Tenancy::Holding,
            running_since: None,
            trial: self.open_trial(context.job, &group.name, canary).filter(|_| context.placing == context.current),
            cut_off: None,
            reported: 0,
            tasks: Vec::new(),
            services: None,
            passing_since: None,
            delisted: Default::default(),
            preemption,
            stamp: self.stamp(),
        });
        self.put_slot(slot);
        self.note_room(placement.node, Growth::None);
        self.reassigned.push((placement.node, id));
    }

    fn update_in_place(&mut self, slot: &Slot, release: Release) {
        if let Some(mut alloc) = self.copy_alloc(slot.current) {
            self.unsettled.specs.insert(alloc.spec);
            self.reassigned.push((alloc.node, alloc.id));
            (alloc.spec, alloc.version) = (release.spec, release.version);
            alloc.trial = self.open_trial(slot.key.job, &slot.key.group, slot.canary);
            self.examine(&mut alloc, false);
            self.put_alloc(alloc);
        }
    }
}

/// The plan's account of the work that is left, or `None` if some of it has no excuse. The counts are the ledger's.
fn explained(plan: &Plan, left: &BTreeMap<Cohort, GroupWork>) -> Option<Vec<Unplaced>> {
    let mut unplaced = Vec::new();
    for (cohort, work) in left {
        if !work.retire.is_empty() || !work.update.is_empty() {
            return None;
        }
        let count = work.waiting();
        if count > 0 {
            let why = plan.groups.iter().find(|steps| cohort_of(steps) == *cohort)?.unplaced.clone()?;
            unplaced.push(Unplaced { group: cohort.group.clone(), count, ..why });
        }
    }
    Some(unplaced)
}
