//! Steering a deployment, and going back to an earlier version.

use drover_model::access::Sight;
use drover_model::{Deployment, DeploymentId, JobKey, JobParts, OperatorCommand, Query, RequestId, Steer};

use super::{Gateway, Purpose, Stored, at_once};
use crate::error::{Error, Result};
use crate::view::{self, JobView};

/// Each may cost a read.
const MAX_JUDGED: usize = 1000;

impl Gateway {
    /// Also gives the deployment as it then stands.
    pub async fn steer(&self, request: RequestId, named: &str, steer: Steer) -> Result<(Stored, Deployment)> {
        let id = self.find_deployment(named, Purpose::Change).await?;
        let job = self.deployment_to_steer(id).await?.key;
        let stored = self.order(request, OperatorCommand::SteerDeployment { job, id, steer }).await?;
        Ok((stored, self.deployment_to_steer(id).await?))
    }

    async fn deployment_to_steer(&self, id: DeploymentId) -> Result<Deployment> {
        let excerpt =
            self.read_with(Sight::TO_ACT, Query::Deployment { id, with_allocs: false }, at_once(false)).await?;
        view::only_deployment(&excerpt, id).cloned()
    }

    /// Going back to a version takes all that submitting it would, such as the right to its volumes.
    pub async fn revert_command(&self, job: JobKey, version: u64, expect: Option<u64>) -> Result<OperatorCommand> {
        let query = Query::Job { key: job.clone(), with: JobParts::VERSIONS };
        let excerpt = self.read_with(Sight::TO_ACT, query, at_once(false)).await?;
        let kept = JobView::only(&excerpt, &job)?.versions().find(|kept| kept.version.number == version);
        self.require(
            &kept.ok_or_else(|| Error::not_found(format_args!("version {version} of {job}")))?.job.spec.need(),
        )?;
        Ok(OperatorCommand::RevertJob { job, version, expect })
    }

    pub async fn verdicts(&self, healthy: &[String], unhealthy: &[String]) -> Result<Steer> {
        if !(1..=MAX_JUDGED).contains(&(healthy.len() + unhealthy.len())) {
            return Err(Error::invalid(format!("name from 1 to {MAX_JUDGED} allocations as healthy or unhealthy")));
        }
        let mut ids = Vec::new();
        for named in healthy.iter().chain(unhealthy) {
            ids.push(self.find_alloc(named, Purpose::Change).await?);
        }
        let unhealthy = ids.split_off(healthy.len());
        Ok(Steer::Judge { healthy: ids, unhealthy })
    }
}
