//! Works out from the change stream which jobs are ready to be planned.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use drover_model::{
    Change, EvalId, EvalStatus, Evaluation, Incarnation, Index, Record, SchedulerConfig, SharedAccount, Span, Timestamp,
};

use super::waitlist::Waitlist;
use super::{Edit, Work};

/// Blocked work is woken by room that appears. This often it is tried anyway, in case a scheduler was wrong about it.
const RETRY_BLOCKED_EVERY: Span = Span::minutes(1);

#[derive(Default)]
pub struct Tracker {
    index: Index,
    config: SchedulerConfig,
    open: BTreeMap<(Incarnation, EvalId), Arc<Evaluation>>,
    account: SharedAccount,
    /// Those that are not due yet.
    delayed: BTreeSet<(Timestamp, Incarnation)>,
    waitlist: Waitlist,
    blocked_retried: Timestamp,
    /// What the queue has been told, and the jobs for which that may be out of date.
    offered: BTreeMap<Incarnation, Work>,
    unsure: BTreeSet<Incarnation>,
}

/// How many jobs are in each situation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    pub ready: usize,
    pub delayed: usize,
    pub blocked: usize,
}

impl Tracker {
    /// `index` is that of the command that made the change, or of the reset that it is part of.
    pub fn observe(&mut self, index: Index, change: &Change) {
        self.index = index;
        match change {
            Change::Put(Record::Eval(eval)) => self.observe_eval(eval),
            Change::Put(Record::SchedulerConfig(config)) => {
                self.config = **config;
                self.unsure.extend(self.open.keys().map(|&(job, _)| job));
            }
            Change::Room(room) => self.waitlist.observe_room(index, room),
            // Only evaluations that have ended are removed.
            Change::Put(_) | Change::Remove(_) => {}
        }
    }

    /// If `change`, which is yet to be observed, completes a pending evaluation: how long that took by the ledger's clock.
    pub fn wait_ended_by(&self, change: &Change) -> Option<Span> {
        let Change::Put(Record::Eval(eval)) = change else { return None };
        let was_pending = || self.open.get(&(eval.job, eval.id)).is_some_and(|old| old.status == EvalStatus::Pending);
        (eval.status == EvalStatus::Complete && was_pending())
            .then(|| eval.stamp.modified_at.since(eval.stamp.created_at))
    }

    fn observe_eval(&mut self, eval: &Arc<Evaluation>) {
        let (job, key) = (eval.job, (eval.job, eval.id));
        let old = if eval.status.is_open() {
            self.open.insert(key, self.account.share(eval.clone()))
        } else {
            self.open.remove(&key)
        };
        match old.map(|old| old.status) {
            Some(EvalStatus::Delayed(due)) => {
                self.delayed.remove(&(due, job));
            }
            Some(EvalStatus::Blocked) if eval.status != EvalStatus::Blocked => self.waitlist.remove(job),
            _ => {}
        }
        match eval.status {
            EvalStatus::Delayed(due) => {
                self.delayed.insert((due, job));
            }
            EvalStatus::Blocked => self.waitlist.add(eval),
            _ => {}
        }
        self.unsure.insert(job);
    }

    /// Brings the queue up to date with what has been observed, and with the time.
    pub fn edits(&mut self, now: Timestamp) -> Vec<Edit> {
        while let Some(&(due, job)) = self.delayed.first().filter(|&&(due, _)| due <= now) {
            self.delayed.remove(&(due, job));
            self.unsure.insert(job);
        }
        // The second condition is a clock that stepped back.
        if now >= self.blocked_retried + RETRY_BLOCKED_EVERY || now < self.blocked_retried {
            self.blocked_retried = now;
            self.waitlist.take_all_room_for_new(self.index);
        }
        self.unsure.extend(self.waitlist.wake());

        let mut edits = Vec::new();
        for job in take(&mut self.unsure) {
            match self.work(job) {
                Some(work) if self.offered.get(&job) == Some(&work) => {}
                Some(work) => {
                    self.offered.insert(job, work.clone());
                    edits.push(Edit::Offer(work));
                }
                None => edits.extend(self.offered.remove(&job).map(|_| Edit::Withdraw(job))),
            }
        }
        edits
    }

    /// What an empty queue must be told, to be as all the edits so far would have left it.
    pub fn all_offers(&self) -> Vec<Edit> {
        self.offered.values().cloned().map(Edit::Offer).collect()
    }

    /// When [`Tracker::edits`] may next have something, unless a change comes first.
    pub fn next_due(&self) -> Timestamp {
        let retry = self.blocked_retried + RETRY_BLOCKED_EVERY;
        self.delayed.first().map_or(retry, |&(due, _)| due.min(retry))
    }

    pub fn census(&self) -> Census {
        Census { ready: self.offered.len(), delayed: self.delayed.len(), blocked: self.waitlist.len() }
    }

    /// One plan serves all of a job's evaluations, so they are one piece of work.
    fn work(&self, job: Incarnation) -> Option<Work> {
        if self.config.pause_eval_broker {
            return None;
        }
        let evals = self.open.range((job, EvalId::MIN)..=(job, EvalId::MAX)).map(|(_, eval)| eval);
        let ready_at = |eval: &Evaluation| match eval.status {
            EvalStatus::Delayed(due) if self.delayed.contains(&(due, job)) => None,
            // It may not have been allowed to preempt when it was planned.
            EvalStatus::Blocked if eval.planned < self.config.modified && self.config.preemption.include(eval.kind) => {
                Some(self.config.modified.max(eval.stamp.modified))
            }
            EvalStatus::Blocked => self.waitlist.woken_at(job).map(|index| index.max(eval.stamp.modified)),
            _ => Some(eval.stamp.modified),
        };
        let (index, eval) =
            evals.clone().filter_map(|eval| Some((ready_at(eval)?, eval))).max_by_key(|&(index, _)| index)?;
        let since = evals.map(|eval| eval.stamp.created).min()?;
        Some(Work { job, namespace: eval.key.namespace.clone(), priority: eval.priority, since, index })
    }
}
