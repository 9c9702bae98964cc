//! How a job's work is really going. Nomad's three statuses can't tell success from failure, or placed from started.

use std::collections::BTreeSet;

use drover_model::job::Group;
use drover_model::{Failure, GroupSummary, JobStatus, Outcome, SlotState, Unplaced};

use super::JobView;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
    Stopping,
    Stopped,
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub state: State,
    pub reason: String,
    pub failure: Option<Failure>,
}

impl State {
    fn because(self, reason: impl Into<String>) -> Progress {
        Progress { state: self, reason: reason.into(), failure: None }
    }
}

impl JobView<'_> {
    /// The state needs only the summary. The reason says more if the excerpt has allocations and evaluations.
    pub fn progress(&self) -> Progress {
        let live = self.total(|group| group.starting + group.running + group.unknown);
        let (done, exhausted) = (self.total(|group| group.done), self.total(|group| group.exhausted));
        let unfinished = live + self.total(|group| group.queued + group.delayed);
        let unplanned = self.record.evals.pending.is_some() && self.record.status != JobStatus::Dead;
        match self.record.is_stopped() {
            true if live > 0 => State::Stopping.because(format!("stopping: {live} not yet exited")),
            true => State::Stopped.because("stopped"),
            _ if self.record.is_parent(self.spec) => State::Idle.because(self.launches()),
            _ if self.record.status == JobStatus::Held => {
                State::Waiting.because("waiting for its turn under max_concurrent")
            }
            _ if self.total(|group| group.running) > 0 => State::Running.because(self.breakdown()),
            _ if unfinished > 0 => State::Waiting.because(self.breakdown()),
            _ if self.wanted() == 0 => State::Idle.because("its count is 0"),
            _ if unplanned || done + exhausted == 0 => State::Waiting.because("waiting for a scheduler"),
            _ if exhausted > 0 => self.failed(exhausted),
            _ => State::Succeeded.because("succeeded"),
        }
    }

    /// Indexes that are unused although a higher one is in use, and that no waiting work will fill.
    pub fn index_gaps(&self, group: &Group) -> Vec<u32> {
        let slots = self.excerpt.slots.iter().filter(|slot| slot.key.group == group.name);
        let used: BTreeSet<_> = slots.filter(|slot| slot.state != SlotState::Retiring).map(|s| s.key.index).collect();
        drover_model::index_gaps(&used, group.count)
    }

    fn total(&self, count: fn(&GroupSummary) -> u64) -> u64 {
        self.summary().groups.values().map(count).sum()
    }

    pub(super) fn wanted(&self) -> u64 {
        let counted = self.spec.groups.iter().map(|group| u64::from(group.count)).sum();
        if self.spec.kind.is_per_node() && counted > 0 {
            self.total(|it| it.starting + it.running + it.unknown + it.queued + it.done + it.exhausted).max(1)
        } else {
            counted
        }
    }

    fn launches(&self) -> String {
        match self.record.next_tick {
            Some(tick) => format!("next launch at {tick}"),
            None if self.spec.parameterized.is_some() => "ready to be dispatched".to_owned(),
            None => "no launch is scheduled".to_owned(),
        }
    }

    /// A clause for each state that some of the work is in.
    fn breakdown(&self) -> String {
        // Where some nodes are allowed, what they lack is the cause, and not the rules that keep it off the others.
        let rules = |unplaced: &Unplaced| if unplaced.exhausted.is_empty() { 0 } else { unplaced.filtered.len() };
        let cause = self.unplaced().iter().find_map(|unplaced| unplaced.reasons().into_iter().nth(rules(unplaced)));
        let queued = match cause {
            Some(cause) => format!("waiting for a node: {cause}"),
            None if self.record.evals.blocked.is_some() => "waiting for a node".to_owned(),
            None if self.record.evals.iter().next().is_none() => "waiting for a predecessor to exit".to_owned(),
            None => "waiting for a scheduler".to_owned(),
        };
        let wanted = self.excerpt.allocs.iter().filter(|alloc| alloc.is_wanted());
        let awaited = wanted.flat_map(|alloc| &alloc.tasks).find_map(|task| task.awaited());
        let starting = awaited.map_or("waiting to start".to_owned(), |what| format!("waiting for {what}"));
        // Canaries run beside the count, and so does work that is still stopping.
        let running = match self.wanted() {
            count if count < self.total(|group| group.running) => format!("running for a count of {count}"),
            count => format!("of {count} running"),
        };
        let clauses = [
            (self.total(|group| group.running), running.as_str()),
            (self.total(|group| group.done), "succeeded"),
            (self.total(|group| group.exhausted), "failed"),
            (self.total(|group| group.starting), &starting),
            (self.total(|group| group.unknown), "waiting for a silent node"),
            (self.total(|group| group.delayed), "waiting to retry after a failure"),
            (self.total(|group| group.queued), &queued),
        ];
        match &clauses.into_iter().filter(|&(count, _)| count > 0).collect::<Vec<_>>()[..] {
            &[(count, all)] if count == self.wanted() && all != running => all.to_owned(),
            clauses => clauses.iter().map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", "),
        }
    }

    fn failed(&self, exhausted: u64) -> Progress {
        let last_tries = self.excerpt.allocs.iter().filter(|alloc| alloc.next.is_none());
        let failures = last_tries.filter_map(|alloc| match alloc.outcome {
            Some(Outcome::Failed(failure)) => Some((alloc.stamp.modified, failure)),
            _ => None,
        });
        let failure = failures.max_by_key(|&(index, _)| index).map(|(_, failure)| failure);
        let mut reason = failure.map_or_else(|| "failed".to_owned(), |failure| Outcome::Failed(failure).to_string());
        if exhausted < self.wanted() {
            reason += &format!(" ({exhausted} of {})", self.wanted());
        }
        Progress { state: State::Failed, reason, failure }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::{EvalId, Excerpt, Slot};

    use super::*;
    use crate::sample;

    fn progress(count: u32, summary: GroupSummary, adjust: impl FnOnce(&mut Excerpt)) -> (State, String) {
        let mut excerpt = sample::job_excerpt(sample::job(count), summary);
        adjust(&mut excerpt);
        let Progress { state, reason, .. } = JobView::all(&excerpt).next().unwrap().progress();
        (state, reason)
    }

    #[test]
    fn placed_is_not_running() {
        let starting = GroupSummary { starting: 2, ..GroupSummary::default() };
        assert_eq!(progress(2, starting, |_| ()), (State::Waiting, "waiting to start".into()));
        let mixed = GroupSummary { running: 1, ..starting };
        assert_eq!(progress(3, mixed, |_| ()), (State::Running, "1 of 3 running, 2 waiting to start".into()));
        let with_a_canary = GroupSummary { running: 4, ..GroupSummary::default() };
        assert_eq!(progress(3, with_a_canary, |_| ()).1, "4 running for a count of 3");
    }

    #[test]
    fn blocked_work_says_what_it_lacks() {
        let queued = GroupSummary { queued: 1, ..GroupSummary::default() };
        let unplanned = |excerpt: &mut Excerpt| Arc::make_mut(&mut excerpt.jobs[0]).evals.pending = Some(EvalId::MIN);
        assert_eq!(progress(1, queued, unplanned).1, "waiting for a scheduler");
        assert_eq!(progress(1, queued, |_| ()).1, "waiting for a predecessor to exit");
        let blocked = progress(1, queued, |excerpt| {
            let mut eval = sample::blocked_eval();
            Arc::make_mut(&mut eval.unplaced)[0].filtered.insert("a constraint".into(), 1);
            excerpt.evals.push(Arc::new(eval));
            Arc::make_mut(&mut excerpt.jobs[0]).evals.blocked = Some(excerpt.evals[0].id);
        });
        assert_eq!(blocked.1, "waiting for a node: needs 9000 MiB of memory; the largest node has 4096 MiB");
    }

    #[test]
    fn failure_is_told_from_success_and_from_a_retry_to_come() {
        let exit_7 = |excerpt: &mut Excerpt| sample::add_alloc(excerpt, 1, Some(Outcome::Failed(Failure::Exit(7))));
        let none = GroupSummary::default();
        assert_eq!(progress(2, GroupSummary { done: 2, ..none }, exit_7), (State::Succeeded, "succeeded".into()));
        let failed = GroupSummary { exhausted: 1, ..none };
        assert_eq!(progress(1, failed, exit_7), (State::Failed, "failed: exit 7".into()));
        assert_eq!(progress(3, GroupSummary { done: 2, ..failed }, exit_7).1, "failed: exit 7 (1 of 3)");
        assert_eq!(progress(1, GroupSummary { delayed: 1, ..none }, exit_7).0, State::Waiting);

        let resubmitted = |excerpt: &mut Excerpt| Arc::make_mut(&mut excerpt.jobs[0]).evals.pending = Some(EvalId::MAX);
        assert_eq!(progress(1, failed, resubmitted).0, State::Waiting);
    }

    #[test]
    fn asked_to_stop_is_not_stopped() {
        let stop = |excerpt: &mut Excerpt| Arc::make_mut(&mut excerpt.jobs[0]).version.stopped = true;
        assert_eq!(progress(1, GroupSummary { running: 1, ..GroupSummary::default() }, stop).0, State::Stopping);
        assert_eq!(progress(1, GroupSummary { complete: 1, ..GroupSummary::default() }, stop).0, State::Stopped);
    }

    #[test]
    fn an_index_that_waiting_work_will_fill_is_no_gap() {
        let gaps = |count| {
            let mut excerpt = sample::job_excerpt(sample::job(count), GroupSummary::default());
            let slots = [(0, SlotState::Retiring), (1, SlotState::Filled), (4, SlotState::Filled)];
            excerpt.slots = slots.map(|(index, state)| Arc::new(Slot { state, ..sample::slot(index) })).into();
            let job = JobView::all(&excerpt).next().unwrap();
            job.index_gaps(&job.spec.groups[0])
        };
        assert_eq!(gaps(2), [0, 2, 3]);
        assert_eq!(gaps(4), [3]);
    }
}
