//! A rollout that holds work back.

use drover_model::{Deployment, DeploymentStatus, Rollout};

use super::{Cause, Finding};
use crate::view::JobView;

pub(super) fn of_job(job: JobView<'_>) -> impl Iterator<Item = Finding> {
    let version = job.record.version;
    // A failure explains the version that it brought back, too.
    let is_relevant = move |it: &Deployment| {
        Some(it.id) == version.deployment || (it.reverted_to.is_some() && it.version + 1 == version.number)
    };
    job.excerpt.deployments.iter().filter(move |it| is_relevant(it)).filter_map(|it| of_deployment(it))
}

fn of_deployment(deployment: &Deployment) -> Option<Finding> {
    let id = deployment.id.short();
    let subject = format!("deployment {id} of version {}", deployment.version);
    let finding = match deployment.status {
        DeploymentStatus::Successful | DeploymentStatus::Cancelled => return None,
        DeploymentStatus::Failed => {
            let sequel = match deployment.reverted_to {
                Some(version) => format!("The job was rolled back to version {version}."),
                None => "It goes no further. Submit a new version, or go back with `drover job revert`.".to_owned(),
            };
            Cause::DeploymentFailed.says(format!("{subject} failed")).detail(&deployment.reason).detail(sequel)
        }
        DeploymentStatus::Paused => {
            let finding = Cause::DeploymentPaused.says(format!("{subject} is paused"));
            finding.detail(format!("`drover deployment resume {id}` lets it go on."))
        }
        DeploymentStatus::Running if deployment.awaits_promotion() => {
            let finding = Cause::AwaitsPromotion.says(format!("{subject} has healthy canaries, and awaits promotion"));
            finding.detail(format!("`drover deployment promote {id}` lets them take over."))
        }
        // A first version replaces nothing, so its deployment holds nothing back.
        DeploymentStatus::Running if deployment.version == 0 => return None,
        DeploymentStatus::Running => {
            let details = deployment.groups.iter().map(|(name, group)| format!("group {name:?}: {}", headway(group)));
            let finding = Cause::Deploying.says(format!("{subject} is under way"));
            return Some(Finding { details: details.collect(), next: deployment.deadline(), ..finding });
        }
    };
    Some(Finding { since: Some(deployment.stamp.modified_at), ..finding })
}

fn headway(group: &Rollout) -> String {
    match group.fallback() {
        Some(_) => format!("{} of {} canaries healthy", group.healthy, group.canary_count()),
        None => format!("{} of {} healthy", group.healthy, group.count),
    }
}
