use drover_model::{Allocation, Deployment, Rollout};
use serde_json::{Map, Value, json};

use super::{Text, unless_empty};

pub fn deployment(deployment: &Deployment) -> Value {
    let groups = deployment.groups.iter().map(|(name, rollout)| (name.to_string(), group(rollout)));
    json!({
        "ID": deployment.id,
        "Namespace": deployment.key.namespace,
        "JobID": deployment.key.id,
        "JobVersion": deployment.version,
        "JobModifyIndex": deployment.version_index,
        "JobSpecModifyIndex": deployment.version_index,
        "JobCreateIndex": deployment.job.0,
        "IsMultiregion": false,
        "TaskGroups": Map::from_iter(groups),
        "Status": deployment.status.name(),
        "StatusDescription": deployment.description(),
        "CreateIndex": deployment.stamp.created,
        "ModifyIndex": deployment.stamp.modified,
    })
}

fn group(rollout: &Rollout) -> Value {
    json!({
        "AutoRevert": rollout.policy.auto_revert,
        "AutoPromote": rollout.policy.auto_promote,
        "ProgressDeadline": rollout.policy.progress_deadline,
        "RequireProgressBy": rollout.progress_by.map(Text),
        "Promoted": rollout.promoted,
        "PlacedCanaries": unless_empty(&rollout.canaries),
        "DesiredCanaries": rollout.canary_count(),
        "DesiredTotal": rollout.count,
        "PlacedAllocs": rollout.placed,
        "HealthyAllocs": rollout.healthy,
        "UnhealthyAllocs": rollout.unhealthy,
    })
}

/// Nomad has none until there is something to say.
pub(super) fn deployment_status(alloc: &Allocation) -> Option<Value> {
    let trial = alloc.trial.as_ref().filter(|trial| trial.canary || trial.verdict.is_some())?;
    Some(json!({
        "Healthy": trial.is_healthy(),
        "Timestamp": trial.verdict.map(|verdict| Text(verdict.at)),
        "Canary": trial.canary,
        "ModifyIndex": trial.verdict.map_or(alloc.stamp.created, |verdict| verdict.index),
    }))
}
