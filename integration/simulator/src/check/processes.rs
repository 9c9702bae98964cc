//! What processes really did, and the restart promise.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_client::lifecycle::{AttemptId, End, Launch, Status};
use drover_model::job::{Group, RestartMode};
use drover_model::{AllocId, Failure, Index, NodeId, NodeInfo, Outcome, Span, Timestamp};

use super::Step;

#[derive(Default)]
pub struct Processes {
    /// The true time, which the leader's clock may not show.
    pub now: Timestamp,
    /// Something has happened that can make a node's timers late.
    pub are_timers_upset: bool,
    histories: BTreeMap<AllocId, History>,
    /// The rolling restarts in which each allocation has had its turn.
    turns: BTreeMap<AllocId, BTreeSet<Index>>,
}

pub struct History {
    pub node: NodeId,
    pub launch: Launch,
    /// By task, then attempt.
    runs: BTreeMap<usize, BTreeMap<u64, Run>>,
    /// By task, how many of its starts only a rolling restart can explain.
    asked: BTreeMap<usize, usize>,
}

struct Run {
    started: Timestamp,
    ended: Option<(Timestamp, End)>,
}

impl Run {
    fn succeeded(&self) -> bool {
        matches!(&self.ended, Some((_, End::Exited(exit)))
            if exit.status == Status::Code(0) && !exit.out_of_memory && exit.signalled_at.is_none())
    }
}

impl History {
    pub fn group(&self) -> &Group {
        self.launch.spec.job.group(&self.launch.assignment.group).expect("a launch's specification has its group")
    }

    pub fn is_running(&self) -> bool {
        self.all_runs().any(|run| run.ended.is_none())
    }

    /// Every task exited 0 by itself, in time.
    pub fn succeeded(&self) -> bool {
        self.succeeded_counting(|end| !matches!(end, End::NotStarted(_)))
    }

    /// A loss of power can come before a start is on record, and then `max_run_duration` counts from the next.
    pub fn may_have_succeeded(&self) -> bool {
        self.succeeded_counting(|end| matches!(end, End::Exited(_)))
    }

    fn succeeded_counting(&self, counts: impl Fn(&End) -> bool) -> bool {
        let finished = self.runs.values().filter(|runs| runs.values().next_back().is_some_and(Run::succeeded));
        let spans = || {
            self.all_runs()
                .filter_map(|run| run.ended.as_ref().filter(|(_, end)| counts(end)).map(|(at, _)| (run.started, *at)))
        };
        let whole = spans().map(|(start, _)| start).min().zip(spans().map(|(_, end)| end).max());
        let in_time = self.group().max_run_duration.zip(whole).is_none_or(|(max, (start, end))| end.since(start) < max);
        finished.count() == self.group().tasks.len() && in_time
    }

    pub fn shows(&self, failure: Failure, now: Timestamp) -> bool {
        let ends = || self.all_runs().filter_map(|run| run.ended.as_ref()).map(|(_, end)| end);
        let exits = || ends().filter_map(|end| if let End::Exited(exit) = end { Some(exit) } else { None });
        match failure {
            Failure::Exit(code) => exits().any(|exit| exit.status == Status::Code(code) && !exit.out_of_memory),
            Failure::OutOfMemory => exits().any(|exit| exit.out_of_memory),
            Failure::StartError => ends().any(|end| matches!(end, End::NotStarted(_))),
            Failure::Signal(_) => ends().any(|end| matches!(end, End::Vanished(_))),
            // Nothing in this world asks a node for either.
            Failure::Unhealthy | Failure::Aborted => false,
            Failure::Timeout => {
                let first = self.all_runs().map(|run| run.started).min();
                first.zip(self.group().max_run_duration).is_some_and(|(first, max)| first + max <= now)
            }
        }
    }

    fn all_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().flat_map(BTreeMap::values)
    }
}

impl Processes {
    pub fn of(&self, alloc: AllocId) -> Option<&History> {
        self.histories.get(&alloc)
    }

    /// Whether a rolling restart has asked for its work to be done over.
    pub fn has_had_a_turn(&self, alloc: AllocId) -> bool {
        self.turns.contains_key(&alloc)
    }

    pub fn running(&self) -> impl Iterator<Item = (AllocId, &History)> {
        self.histories.iter().filter(|(_, history)| history.is_running()).map(|(&id, history)| (id, history))
    }

    pub fn launched(&mut self, node: &NodeInfo, launch: &Launch, now: Timestamp) -> Result<()> {
        let AttemptId { alloc, task, number } = launch.attempt;
        let new = || History { node: node.id, launch: launch.clone(), runs: BTreeMap::new(), asked: BTreeMap::new() };
        let history = self.histories.entry(alloc).or_insert_with(new);
        let policy = history.group().tasks[task].restart;
        let runs = history.runs.entry(task).or_default();
        ensure!(runs.keys().all(|&earlier| earlier < number), "attempt {} ran twice", launch.attempt);
        // Each turn allows each task one start that its policy does not explain.
        let (turns, asked) = (self.turns.get(&alloc).map_or(0, BTreeSet::len), history.asked.entry(task).or_default());
        let by_policy = |last: &Run| {
            let gap = last.ended.as_ref().map(|(at, _)| now.since(*at));
            ensure!(gap >= Some(policy.delay), "{alloc:?} restarted after {gap:?}, with a delay of {}", policy.delay);
            let pause = if policy.mode == RestartMode::Delay { policy.interval } else { Span::ZERO };
            let latest = pause + policy.delay + Span(policy.delay.0 / 4) + Span::millis(10);
            ensure!(self.are_timers_upset || gap <= Some(latest), "{alloc:?} restarted only after {gap:?}");
            ensure!(!(last.succeeded() && launch.spec.job.kind.runs_to_completion()), "{alloc:?} had succeeded");
            Ok(())
        };
        match runs.values().next_back().map_or(Ok(()), by_policy) {
            Err(_) if *asked < turns => *asked += 1,
            verdict => verdict?,
        }
        // Any stretch as long as an interval touches at most two of them.
        let recent = runs.values().filter(|run| now.since(run.started) < policy.interval).count() as u32;
        let allowed = if policy.mode == RestartMode::Fail { policy.attempts } else { 2 * policy.attempts + 1 };
        ensure!(
            recent <= allowed + turns as u32,
            "{alloc:?} restarted {recent} times in an interval, with {} attempts",
            policy.attempts
        );
        runs.insert(number, Run { started: now, ended: None });
        Ok(())
    }

    pub fn ended(&mut self, AttemptId { alloc, task, number }: AttemptId, end: &End, now: Timestamp) {
        if let Some(runs) = self.histories.get_mut(&alloc).map(|history| history.runs.entry(task).or_default()) {
            // An attempt that a reboot may have swallowed counts as one.
            if matches!(end, End::Vanished(_)) {
                runs.entry(number).or_insert(Run { started: now, ended: None });
            }
            runs.entry(number).and_modify(|run| run.ended = Some((now, end.clone())));
        }
    }

    pub(super) fn note_turns(&mut self, step: &Step) {
        for restart in step.jobs.iter().filter_map(|job| job.restart.as_deref()) {
            restart.batch.iter().for_each(|turn| self.turns.entry(turn.alloc).or_default().extend([restart.began]));
        }
    }

    /// A task is given up only when its policy says so.
    pub(super) fn check_restarts(&self, step: &Step) -> Result<()> {
        for alloc in
            step.ended().filter(|alloc| matches!(alloc.outcome, Some(Outcome::Failed(f)) if f != Failure::Timeout))
        {
            let Some(history) = self.of(alloc.id) else { continue };
            let is_permanent = |run: &Run| matches!(&run.ended, Some((_, End::NotStarted(error))) if error.permanent);
            let is_spent = history.runs.iter().any(|(&task, runs)| {
                let policy = history.group().tasks[task].restart;
                policy.mode == RestartMode::Fail && runs.keys().any(|&number| number > policy.attempts.into())
            });
            ensure!(is_spent || history.all_runs().any(is_permanent), "{:?} was given up with attempts left", alloc.id);
        }
        Ok(())
    }
}
