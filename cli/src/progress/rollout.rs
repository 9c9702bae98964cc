//! What a deployment adds to the following of a change.

use drover_proto::v1::{Deployment, DeploymentState, Job, Rollout};

use super::verdict::Verdict;

pub fn of(job: &Job, version: u64) -> Option<&Deployment> {
    job.deployments.iter().find(|deployment| deployment.job_version == version)
}

/// `plain` is the verdict on the job's allocations alone.
pub fn judge(deployment: &Deployment, plain: Option<Verdict>) -> Option<Verdict> {
    let unpromoted = || deployment.groups.iter().filter(|group| group.desired_canaries > 0 && !group.promoted);
    let is_ready = |group: &Rollout| group.healthy >= group.desired_canaries;
    match (deployment.state(), plain) {
        (DeploymentState::Failed, _) => Some(Verdict::RolloutFailed),
        (DeploymentState::Paused, _) => Some(Verdict::RolloutWaits),
        (DeploymentState::Running, _) if unpromoted().any(|it| !it.auto_promote) && unpromoted().all(is_ready) => {
            Some(Verdict::RolloutWaits)
        }
        (DeploymentState::Running, Some(Verdict::Running)) => None,
        // An update may yet recover or be reverted, and its deadline will tell. A first version has nothing to lose.
        (DeploymentState::Running, Some(Verdict::Failing | Verdict::Failed(_))) if deployment.job_version > 0 => None,
        _ => plain,
    }
}

/// A line for each group that has got anywhere.
pub fn standing(deployment: &Deployment) -> impl Iterator<Item = String> {
    deployment.groups.iter().filter(|group| group.healthy + group.unhealthy > 0).map(|group| {
        let Rollout { group: name, healthy, unhealthy, trouble, .. } = group;
        let (wanted, what) = match group.desired_canaries {
            canaries if canaries > 0 && !group.promoted => (canaries, "canaries healthy"),
            _ => (group.desired, "healthy"),
        };
        let ill = if *unhealthy > 0 { format!(", {unhealthy} unhealthy: {trouble}") } else { String::new() };
        format!("group {name:?}: {healthy} of {wanted} {what}{ill}")
    })
}
