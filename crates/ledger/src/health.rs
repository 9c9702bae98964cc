//! Whether an allocation is sound, from what its node last reported.

use drover_model::job::{Group, HealthCheck, Hook, Lifecycle, Task};
use drover_model::{Allocation, CheckResult, CheckStatus, TaskPhase};

/// What keeps an allocation from being sound.
pub(crate) enum Ailment<'a> {
    Silent,
    TaskDown(&'a Task),
    Check(&'a CheckResult),
    ChecksUnreported,
}

pub(crate) fn ailment<'a>(alloc: &'a Allocation, group: &'a Group, by: HealthCheck) -> Option<Ailment<'a>> {
    let silent = alloc.cut_off.map(|_| Ailment::Silent);
    let down = || group.tasks.iter().find(|task| !is_up(alloc, task)).map(Ailment::TaskDown);
    silent.or_else(down).or_else(|| failing_check(alloc, group).filter(|_| by == HealthCheck::Checks))
}

/// A hook that has done its work is as good as a task that runs.
fn is_up(alloc: &Allocation, task: &Task) -> bool {
    let state = alloc.tasks.iter().find(|state| state.name == task.name);
    let (phase, failed) = state.map_or((TaskPhase::Pending, false), |state| (state.phase, state.failed));
    match task.lifecycle {
        Some(Lifecycle { hook: Hook::Poststop, .. }) => true,
        Some(Lifecycle { sidecar: false, .. }) => phase != TaskPhase::Pending && !failed,
        _ => phase == TaskPhase::Running,
    }
}

pub(crate) fn failing_check<'a>(alloc: &'a Allocation, group: &Group) -> Option<Ailment<'a>> {
    let announced = alloc.services.iter().filter(|announcement| announcement.spec == alloc.spec);
    let mut checks = announced.flat_map(|announcement| &announcement.instances).flat_map(|service| &service.checks);
    let unreported = (checks.clone().count() < group.lasting_checks()).then_some(Ailment::ChecksUnreported);
    checks.find(|check| !check.allows_update()).map(Ailment::Check).or(unreported)
}

/// How it ended, if it has, and which task brought that about.
pub(crate) fn cause_of_end(alloc: &Allocation) -> Option<String> {
    let outcome = alloc.outcome?;
    let culprit = alloc.tasks.iter().find(|task| task.failed);
    Some(culprit.map_or_else(|| outcome.to_string(), |task| format!("task {:?} {outcome}", task.name)))
}

impl Ailment<'_> {
    pub fn describe(&self, alloc: &Allocation) -> String {
        match self {
            Self::Silent => "its node is silent".into(),
            Self::TaskDown(Task { name, .. }) => {
                let last = alloc.tasks.iter().find(|state| state.name == *name).and_then(|state| state.events.last());
                format!(
                    "task {name:?} is not running{}",
                    last.map(|it| format!(": {}", it.message)).unwrap_or_default()
                )
            }
            Self::Check(check) if check.status == CheckStatus::Pending => {
                format!("check {:?} has no result", check.name)
            }
            Self::Check(check) => check.to_string(),
            Self::ChecksUnreported => "its checks have no result".into(),
        }
    }
}
