//! Opening and ending evaluations. A job with work to plan always has an open one, so that no work is stranded.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    Claim, DeploymentId, Effect, EvalId, EvalStatus, Evaluation, Growth, Incarnation, Index, NodeId, OpenEvals, Record,
    Refusal, Timestamp, Trigger, Unplaced,
};

use super::scaling::eval_of;
use crate::lookup::LIVE;
use crate::tx::Tx;

impl Tx<'_> {
    /// Has the job planned again, unless it is to have no allocations. Triggers share one pending evaluation.
    pub(crate) fn trigger(&mut self, id: Incarnation, trigger: Trigger) -> Option<EvalId> {
        let (index, job) = (self.index(), self.job(id)?);
        self.subject(job)?;
        let pending = match job.evals.pending {
            Some(pending) if job.triggered == index => return Some(pending),
            Some(pending) => pending,
            None => self.add_eval(id, trigger, EvalStatus::Pending, |_| {})?,
        };
        self.edit_job(id, |job| (job.triggered, job.evals.pending) = (index, Some(pending)));
        Some(pending)
    }

    pub(crate) fn completed_eval(&mut self, id: Incarnation, trigger: Trigger) -> Option<EvalId> {
        self.add_eval(id, trigger, EvalStatus::Complete, |_| {})
    }

    pub(crate) fn cancel_evals(&mut self, id: Incarnation) {
        for eval in self.open_evals(id).iter() {
            self.edit_eval(eval, |eval| eval.status = EvalStatus::Canceled);
        }
        self.edit_job(id, |job| job.evals = OpenEvals::default());
    }

    /// Open evaluations carry on for the job's new version.
    pub(crate) fn refresh_evals(&mut self, id: Incarnation, priority: u8) {
        let deployment = self.active_deployment(id);
        for eval in self.open_evals(id).iter() {
            if self.eval(eval).is_some_and(|eval| (eval.priority, eval.deployment) != (priority, deployment)) {
                self.edit_eval(eval, |eval| (eval.priority, eval.deployment) = (priority, deployment));
            }
        }
    }

    /// Gives the evaluation that a command answers with the priority that it asked for, if any.
    pub(crate) fn prioritize(&mut self, effect: Effect, priority: Option<u8>) -> Effect {
        if let Some((eval, priority)) = eval_of(&effect).zip(priority) {
            self.edit_eval(eval, |eval| eval.priority = priority);
        }
        effect
    }

    pub(crate) fn evaluate_node(&mut self, node: NodeId) -> Result<Effect, Refusal> {
        self.require_node(node)?;
        let there = self.node_allocs(node, LIVE).map(|alloc| alloc.slot.job);
        let jobs = BTreeSet::from_iter(there.chain(self.indexes.per_node.jobs.iter().copied()));
        Ok(Effect::Evaluations(jobs.into_iter().filter_map(|job| self.trigger(job, Trigger::NodeChanged)).collect()))
    }

    /// An open one stays, since its job's work would be stranded without it.
    pub(crate) fn delete_evals(&mut self, ids: Vec<EvalId>) -> Result<Effect, Refusal> {
        let ended = |id: EvalId| match self.eval(id) {
            None => Err(Refusal::NotFound(format!("evaluation {id}"))),
            Some(eval) if eval.status.is_open() => Err(Refusal::Conflict(format!(
                "evaluation {id} is {}: it ends with its work, or its job",
                eval.status.name()
            ))),
            Some(eval) => Ok(Record::Eval(eval.clone())),
        };
        let records = BTreeSet::from_iter(ids).into_iter().map(ended).collect::<Result<Vec<_>, _>>()?;
        records.into_iter().for_each(|record| self.remove(record));
        Ok(Effect::Done)
    }

    /// A plan has done all that can be done now. What it could not place is left to the job's one blocked evaluation,
    /// and what is not yet due to its one delayed evaluation.
    pub(crate) fn end_evals(&mut self, id: Incarnation, seen: Index, unplaced: &[Unplaced], due: Option<Timestamp>) {
        let open = self.open_evals(id);
        let previous = open.pending.or(open.delayed);
        let unplaced = Arc::<[Unplaced]>::from(unplaced);
        let explain = |eval: &mut Evaluation| (eval.unplaced, eval.planned) = (unplaced.clone(), seen);

        let blocked = match (open.blocked, unplaced.is_empty()) {
            (None, true) => None,
            (None, false) => self.add_eval(id, Trigger::QueuedAllocs, EvalStatus::Blocked, |eval| {
                explain(eval);
                eval.previous = previous;
            }),
            (Some(blocked), false) => {
                self.edit_eval(blocked, explain);
                Some(blocked)
            }
            (Some(blocked), true) => {
                self.edit_eval(blocked, |eval| {
                    explain(eval);
                    eval.status = if open.pending.is_some() { EvalStatus::Canceled } else { EvalStatus::Complete };
                });
                None
            }
        };

        let waits_until = |eval: &EvalId| self.eval(*eval).map(|eval| eval.status) == due.map(EvalStatus::Delayed);
        let still_delayed = open.delayed.filter(waits_until);
        for ended in open.pending.into_iter().chain(open.delayed.filter(|_| still_delayed.is_none())) {
            self.edit_eval(ended, |eval| {
                explain(eval);
                (eval.status, eval.blocked) = (EvalStatus::Complete, blocked);
            });
        }
        // A job that runs on each node is never rescheduled, so what it waits out is a stagger.
        let is_staggered = self.job(id).is_some_and(|job| job.kind.is_per_node());
        let cause = if is_staggered { Trigger::DeploymentMoved } else { Trigger::AllocFailed };
        let delayed = still_delayed
            .or_else(|| self.add_eval(id, cause, EvalStatus::Delayed(due?), |eval| eval.previous = previous));
        self.edit_job(id, |job| job.evals = OpenEvals { pending: None, blocked, delayed });
    }

    fn active_deployment(&self, job: Incarnation) -> Option<DeploymentId> {
        self.deployment_of(job).filter(|deployment| deployment.status.is_active()).map(|deployment| deployment.id)
    }

    fn open_evals(&self, id: Incarnation) -> OpenEvals {
        self.job(id).map(|job| job.evals).unwrap_or_default()
    }

    fn add_eval(
        &mut self,
        job: Incarnation,
        trigger: Trigger,
        status: EvalStatus,
        fill: impl FnOnce(&mut Evaluation),
    ) -> Option<EvalId> {
        let id = EvalId(self.mint());
        let spec = self.current_spec(job)?;
        let mut eval = Evaluation {
            id,
            request: self.request,
            job,
            key: self.job(job)?.key.clone(),
            kind: spec.kind,
            priority: spec.priority,
            trigger,
            status,
            deployment: self.active_deployment(job),
            previous: None,
            blocked: None,
            unplaced: Arc::default(),
            planned: Index::default(),
            stamp: self.stamp(),
        };
        fill(&mut eval);
        self.put(Record::Eval(Arc::new(eval)));
        Some(id)
    }

    fn edit_eval(&mut self, id: EvalId, edit: impl FnOnce(&mut Evaluation)) {
        if let Some(old) = self.eval(id).cloned() {
            let mut eval = Evaluation::clone(&old);
            edit(&mut eval);
            // Work that gave way to a claim may have room once that has ended or changed.
            let stands = |claim: &Claim| old.priority == eval.priority && eval.claims().any(|it| it == *claim);
            old.claims().filter(|claim| !stands(claim)).for_each(|claim| self.note_room(claim.node, Growth::Freed));
            eval.stamp.touch(self.index(), self.now);
            self.put(Record::Eval(Arc::new(eval)));
        }
    }
}
