//! Decides, from one view of a job, whether a command has anything left to wait for.

use drover_model::job::Operator;
use drover_proto::v1::{
    Allocation, AllocationState, EvaluationState, Failure, FailureCause, JobState, StopReason, TaskState, Unplaced,
};

use crate::exit::Exit;
use crate::session::JobView;

/// What a command waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The work runs, fails or can't be placed.
    Running,
    /// The job has ended, however long it has to wait for room.
    Ended,
    /// As `Ended`, in a cluster that will get no more nodes.
    EndedOrHopeless,
    /// No task of the job is left.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The job has no work of its own.
    Idle,
    /// A child that waits its turn under `max_concurrent`.
    Held,
    Running,
    Succeeded,
    Unplaced,
    /// Some work has failed, though it may be tried again.
    Failing,
    Failed(Option<Failure>),
    RolloutFailed,
    /// It is paused, or its canaries are healthy and need a promotion.
    RolloutWaits,
    Stopped,
    /// It was to stop, and was submitted again.
    Revived,
}

impl Verdict {
    /// Whether the next moment often tells otherwise: a task that has just started exits, or freed room is taken up.
    pub fn is_tentative(self) -> bool {
        matches!(self, Self::Running | Self::Unplaced)
    }

    pub fn exit(self, goal: Goal) -> Exit {
        match (self, goal) {
            (Self::Idle | Self::Held | Self::Running | Self::Succeeded | Self::RolloutWaits, _)
            | (Self::Stopped, Goal::Stopped) => Exit::SUCCESS,
            (Self::Unplaced, _) => Exit::UNPLACED,
            (Self::Failed(Some(failure)), Goal::Ended | Goal::EndedOrHopeless) => as_a_shell_would(failure),
            (Self::Failing | Self::Failed(_) | Self::RolloutFailed | Self::Stopped | Self::Revived, _) => Exit::FAILURE,
        }
    }
}

fn as_a_shell_would(failure: Failure) -> Exit {
    let code = match failure.cause() {
        FailureCause::Exit => failure.exit_code,
        FailureCause::Signal => failure.signal.saturating_add(128),
        _ => 0,
    };
    u8::try_from(code).ok().filter(|&code| code != 0).map_or(Exit::FAILURE, Exit)
}

/// `since` is the index of the change that the command made.
pub fn judge(view: &JobView, goal: Goal, since: u64) -> Option<Verdict> {
    let planning = view.evaluations.values().any(|eval| eval.state() == EvaluationState::Pending);
    let is_child = !view.job.parent_id.is_empty();
    match (view.job.state(), goal) {
        (JobState::Stopped, _) => Some(Verdict::Stopped),
        // An allocation on a silent node may keep the job stopping for hours.
        (JobState::Stopping, _) => (!planning && !view.allocations.values().any(is_live)).then_some(Verdict::Stopped),
        (_, Goal::Stopped) => Some(Verdict::Revived),
        _ if planning => None,
        (JobState::Succeeded, _) => Some(Verdict::Succeeded),
        (JobState::Failed, _) => Some(Verdict::Failed(view.job.failure)),
        (JobState::Idle, _) => (!view.allocations.values().any(is_live)).then_some(Verdict::Idle),
        (JobState::Waiting, Goal::Running)
            if view.evaluations.is_empty() && view.allocations.is_empty() && is_child =>
        {
            Some(Verdict::Held)
        }
        (_, Goal::Running) => judge_start(view, since),
        (_, Goal::EndedOrHopeless) => unplaced(view).any(is_hopeless).then_some(Verdict::Unplaced),
        (_, Goal::Ended) => None,
    }
}

fn judge_start(view: &JobView, since: u64) -> Option<Verdict> {
    let live = || view.allocations.values().filter(|alloc| is_live(alloc));
    let summaries = || view.job.groups.iter().filter_map(|group| group.summary);
    if live().any(|alloc| !is_stopping(alloc) && is_restarting(alloc, since)) {
        Some(Verdict::Failing)
    } else if live().any(|alloc| is_stopping(alloc) || alloc.state() == AllocationState::Pending) {
        None
    } else if summaries().any(|summary| summary.delayed + summary.exhausted > 0) {
        Some(Verdict::Failing)
    } else if unplaced(view).next().is_some() {
        Some(Verdict::Unplaced)
    } else {
        summaries().all(|summary| summary.queued == 0).then_some(Verdict::Running)
    }
}

pub fn unplaced(view: &JobView) -> impl Iterator<Item = &Unplaced> {
    view.job.groups.iter().filter_map(|group| group.unplaced.as_ref())
}

/// No node would do even if it were empty.
fn is_hopeless(work: &Unplaced) -> bool {
    let (need, largest) = (work.need.unwrap_or_default(), work.largest.unwrap_or_default());
    let too_large =
        need.cpu_mhz > largest.cpu_mhz || need.memory_mb > largest.memory_mb || need.disk_mb > largest.disk_mb;
    // The figures leave out a node that `distinct_hosts` rules out, which it does only until a task there ends.
    let takes_turns = work.filtered_by_constraint.contains_key(Operator::DistinctHosts.name());
    !takes_turns && (work.shortages.is_empty() || too_large)
}

pub fn is_live(alloc: &Allocation) -> bool {
    matches!(alloc.state(), AllocationState::Pending | AllocationState::Running)
}

pub fn is_stopping(alloc: &Allocation) -> bool {
    is_live(alloc) && alloc.stop_reason() != StopReason::Unspecified
}

/// A task waits to be started again, or is new and has been already.
pub fn is_restarting(alloc: &Allocation, since: u64) -> bool {
    let is_new = alloc.stamp.is_some_and(|stamp| stamp.create_index >= since);
    alloc.tasks.iter().any(|task| {
        let waits = task.events.last().is_some_and(|event| event.restart_delay.is_some());
        (waits && task.state() == TaskState::Pending) || (is_new && task.restarts > 0)
    })
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Evaluation, Group, GroupSummary, Job, Resources, Shortage, Stamp, Task};

    use super::*;

    const SINCE: u64 = 10;

    fn view(state: JobState, group: Group, allocations: &[Allocation]) -> JobView {
        JobView {
            job: Job { state: state.into(), groups: vec![group], ..Job::default() },
            allocations: allocations.iter().cloned().enumerate().map(|(n, alloc)| (n.to_string(), alloc)).collect(),
            ..JobView::default()
        }
    }

    fn alloc(state: AllocationState, create_index: u64) -> Allocation {
        let stamp = Some(Stamp { create_index, ..Stamp::default() });
        Allocation { state: state.into(), stamp, ..Allocation::default() }
    }

    fn short_of_memory(need: u64, largest: u64) -> Group {
        let memory = |memory_mb| Some(Resources { memory_mb, ..Resources::default() });
        let (need, largest, shortages) = (memory(need), memory(largest), vec![Shortage::default()]);
        Group { unplaced: Some(Unplaced { need, largest, shortages, ..Unplaced::default() }), ..Group::default() }
    }

    #[test]
    fn an_old_version_that_still_runs_is_not_success() {
        let old = alloc(AllocationState::Running, 1);
        let mut unplanned = view(JobState::Running, Group::default(), std::slice::from_ref(&old));
        let pending = Evaluation { state: EvaluationState::Pending.into(), ..Evaluation::default() };
        unplanned.evaluations.insert("e".into(), pending);
        assert_eq!(judge(&unplanned, Goal::Running, SINCE), None);

        let stopping = Allocation { stop_reason: StopReason::Updated.into(), ..old };
        assert_eq!(judge(&view(JobState::Running, Group::default(), &[stopping]), Goal::Running, SINCE), None);
    }

    #[test]
    fn only_restarts_since_the_change_count_against_it() {
        for (created, verdict) in [(1, Verdict::Running), (SINCE + 1, Verdict::Failing)] {
            let tasks = vec![Task { restarts: 1, ..Task::default() }];
            let restarted = Allocation { tasks, ..alloc(AllocationState::Running, created) };
            let view = view(JobState::Running, Group::default(), &[restarted]);
            assert_eq!(judge(&view, Goal::Running, SINCE), Some(verdict));
        }
    }

    #[test]
    fn a_failure_that_will_be_retried_ends_a_start_but_not_a_wait() {
        let group = Group { summary: Some(GroupSummary { delayed: 1, ..GroupSummary::default() }), ..Group::default() };
        let view = view(JobState::Waiting, group, &[alloc(AllocationState::Failed, SINCE)]);
        assert_eq!(judge(&view, Goal::Running, SINCE), Some(Verdict::Failing));
        assert_eq!(judge(&view, Goal::Ended, SINCE), None);
    }

    #[test]
    fn work_waits_for_room_unless_no_node_could_ever_take_it() {
        let (later, never) = (short_of_memory(5, 8), short_of_memory(9, 8));
        let verdicts = |group| {
            let view = view(JobState::Waiting, group, &[]);
            [Goal::Running, Goal::EndedOrHopeless, Goal::Ended].map(|goal| judge(&view, goal, SINCE))
        };
        assert_eq!(verdicts(later), [Some(Verdict::Unplaced), None, None]);
        assert_eq!(verdicts(never), [Some(Verdict::Unplaced), Some(Verdict::Unplaced), None]);
    }

    #[test]
    fn a_failed_job_never_exits_zero() {
        let exit = |cause: FailureCause, exit_code, signal| {
            Verdict::Failed(Some(Failure { cause: cause.into(), exit_code, signal })).exit(Goal::Ended).0
        };
        assert_eq!([7, 0, 256, -1].map(|code| exit(FailureCause::Exit, code, 0)), [7, 1, 1, 1]);
        assert_eq!([exit(FailureCause::Signal, 0, 9), exit(FailureCause::OutOfMemory, 0, 0)], [137, 1]);
    }
}
