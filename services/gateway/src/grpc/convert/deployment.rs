use drover_model::{Deployment, DeploymentStatus, Name, Rollout};
use drover_proto::v1::{self, DeploymentState};

use super::{stamp, time};

pub fn deployment(deployment: &Deployment) -> v1::Deployment {
    let state = match deployment.status {
        DeploymentStatus::Running => DeploymentState::Running,
        DeploymentStatus::Paused => DeploymentState::Paused,
        DeploymentStatus::Successful => DeploymentState::Successful,
        DeploymentStatus::Failed => DeploymentState::Failed,
        DeploymentStatus::Cancelled => DeploymentState::Cancelled,
    };
    let group = |(name, rollout): (&Name, &Rollout)| v1::Rollout {
        group: name.to_string(),
        desired: rollout.count,
        desired_canaries: rollout.canary_count(),
        promoted: rollout.promoted,
        placed: rollout.placed,
        healthy: rollout.healthy,
        unhealthy: rollout.unhealthy,
        trouble: rollout.trouble.clone(),
        progress_deadline: rollout.progress_by.filter(|_| state == DeploymentState::Running).map(time),
        auto_revert: rollout.policy.auto_revert,
        auto_promote: rollout.policy.auto_promote,
    };
    v1::Deployment {
        id: deployment.id.to_string(),
        namespace: deployment.key.namespace.to_string(),
        job_id: deployment.key.id.to_string(),
        job_version: deployment.version,
        state: state.into(),
        description: deployment.description(),
        reverted_to_version: deployment.reverted_to,
        groups: deployment.groups.iter().map(group).collect(),
        stamp: stamp(deployment.stamp),
    }
}
