//! The promises, judged from the outside: from the change stream, the answers to queries, and what processes did.
//!
//! Nothing here calls the ledger's or the planner's logic, or the model's judgement of constraints and changes. It has
//! its own, which needs to understand only the jobs that `recipe` can make.

mod blocked;
mod claims;
mod drain;
mod facts;
mod history;
mod launch;
mod per_node;
mod preemption;
mod processes;
mod reschedule;
mod restarts;
mod rollout;
mod scale;
mod settled;
mod summary;
mod survive;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use drover_client::lifecycle::{AttemptId, End, Launch};
use drover_ledger::{Applied, Ledger, Order};
use drover_model::{
    Allocation, Change, Command, Deployment, Incarnation, JobRecord, NodeInfo, Record, Span, Timestamp,
};

pub use facts::Facts;

#[derive(Default)]
pub struct Checker {
    facts: Facts,
    /// One command behind `facts` while that command is checked.
    earlier: Facts,
    processes: processes::Processes,
    survive: survive::Survive,
    drain: drain::Drains,
    reschedule: reschedule::Retries,
    launch: launch::Launches,
    blocked: blocked::Waits,
    disturbed_until: Timestamp,
}

/// One command, and the ledger on either side of it.
struct Step<'a> {
    before: &'a Facts,
    after: &'a Facts,
    command: &'a Command,
    /// By the ledger's clock.
    now: Timestamp,
    /// Those that were written, as they were and as they are.
    allocs: Vec<(Option<&'a Allocation>, &'a Allocation)>,
    /// Those of which anything was written.
    jobs: Vec<&'a JobRecord>,
}

impl Step<'_> {
    fn placed(&self) -> impl Iterator<Item = &Allocation> {
        self.allocs.iter().filter(|(old, _)| old.is_none()).map(|&(_, new)| new)
    }

    fn ended(&self) -> impl Iterator<Item = &Allocation> {
        self.newly(|alloc| alloc.outcome.is_some())
    }

    fn promotes(&self, job: Incarnation, group: &str) -> bool {
        let Some(deployment) = self.after.deployment(job) else { return false };
        let is_promoted = |it: &Deployment| it.groups.get(group).is_some_and(|rollout| rollout.promoted);
        is_promoted(deployment) && !self.before.deployments.get(&deployment.id).is_some_and(|it| is_promoted(it))
    }

    fn newly(&self, is: impl Fn(&Allocation) -> bool) -> impl Iterator<Item = &Allocation> {
        self.allocs.iter().filter(move |(old, new)| is(new) && !old.is_some_and(&is)).map(|&(_, new)| new)
    }
}

impl Checker {
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn committed(&mut self, order: &Order, applied: &Applied, ledger: &Ledger, now: Timestamp) -> Result<()> {
        self.processes.now = now;
        applied.commit.changes.iter().for_each(|change| self.facts.note(change));
        self.check(order, applied, ledger)?;
        applied.commit.changes.iter().for_each(|change| self.earlier.note(change));
        Ok(())
    }

    fn check(&mut self, order: &Order, applied: &Applied, ledger: &Ledger) -> Result<()> {
        let (before, changes) = (&self.earlier, &applied.commit.changes);
        let (mut allocs, mut jobs) = (BTreeMap::new(), BTreeSet::<Incarnation>::new());
        for change in changes {
            match change {
                Change::Put(Record::Alloc(alloc)) => {
                    allocs.insert(alloc.id, (before.allocs.get(&alloc.id).map(|old| &**old), &**alloc));
                    jobs.extend([alloc.slot.job]);
                }
                Change::Remove(Record::Alloc(alloc)) => jobs.extend([alloc.slot.job]),
                Change::Put(Record::Job(job)) | Change::Remove(Record::Job(job)) => jobs.extend([job.incarnation]),
                Change::Put(Record::Slot(slot)) | Change::Remove(Record::Slot(slot)) => jobs.extend([slot.key.job]),
                Change::Put(Record::Deployment(deployment)) => jobs.extend([deployment.job]),
                _ => {}
            }
        }
        let after = &self.facts;
        let step = Step {
            before,
            after,
            command: &order.command,
            now: ledger.time(),
            allocs: allocs.into_values().collect(),
            jobs: jobs.iter().filter_map(|id| after.jobs.get(id).or(before.jobs.get(id))).map(|job| &**job).collect(),
        };
        self.survive.check(&step, order, applied, &self.processes).context("survive")?;
        self.processes.check_restarts(&step).context("restart")?;
        scale::check(&step).context("scale")?;
        per_node::check(&step).context("system")?;
        self.drain.check(&step, &self.processes).context("drain")?;
        preemption::check(&step).context("preemption")?;
        self.reschedule.check(&step).context("reschedule")?;
        rollout::check(&step).context("rollout")?;
        restarts::check(&step).context("rolling restart")?;
        self.processes.note_turns(&step);
        self.launch.check(&step).context("periodic")?;
        history::check(&step, applied.commit.index).context("history")?;
        summary::check(&step, ledger).context("summary")?;
        blocked::check(&step).context("blocked")
    }

    pub fn launched(&mut self, node: &NodeInfo, launch: &Launch, now: Timestamp) -> Result<()> {
        self.processes.launched(node, launch, now).context("restart")?;
        self.survive.check_start(node, launch, &self.processes).context("survive")
    }

    pub fn ended(&mut self, attempt: AttemptId, end: &End, now: Timestamp) {
        self.processes.ended(attempt, end, now);
    }

    /// Until then, a fault excuses lateness.
    pub fn disturbed_until(&mut self, time: Timestamp) {
        self.disturbed_until = self.disturbed_until.max(time);
    }

    /// A client was down, a clock stepped or a heartbeat's answer came late, so a node may stop its tasks late.
    pub fn distrust_timers(&mut self) {
        self.processes.are_timers_upset = true;
    }

    pub fn time_passed(&mut self, now: Timestamp) -> Result<()> {
        if now <= self.disturbed_until {
            self.blocked = blocked::Waits::default();
            return Ok(());
        }
        // A moment's grace, for what a fault held up to get through.
        let due_by = now - Span::seconds(2);
        if due_by > self.disturbed_until {
            launch::check_ticks_are_handled(&self.facts, due_by).context("periodic")?;
            drain::check_deadlines(&self.facts, due_by).context("drain")?;
        }
        self.blocked.check_promptness(&self.facts, now).context("blocked")
    }

    /// Why the cluster has not come to rest, if it has not.
    pub fn settled(&self) -> Result<()> {
        settled::check(&self.facts, &self.processes)
    }
}
