//! `DeploymentService`.

use drover_model::{DeploymentId, JobKey, JobParts, Name, Query, Steer};
use drover_proto::v1;
use drover_proto::v1::deployment_service_server::DeploymentService;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging, request_id};
use crate::error::Result;
use crate::filter::Filter;
use crate::nomad::sift;
use crate::ops::{self, Purpose};
use crate::view;

impl Api {
    async fn steer(&self, request: &str, named: &str, steer: Steer) -> Result<Option<v1::DeploymentChange>> {
        let (stored, deployment) = self.0.steer(request_id(request), named, steer).await?;
        Ok(Some(v1::DeploymentChange {
            deployment: Some(convert::deployment(&deployment)),
            evaluation_id: convert::or_empty(stored.eval()),
            index: stored.index.0,
        }))
    }
}

#[tonic::async_trait]
impl DeploymentService for Api {
    async fn get_deployment(&self, request: Request<v1::GetDeploymentRequest>) -> Answer<v1::GetDeploymentResponse> {
        let v1::GetDeploymentRequest { deployment_id, stale } = request.into_inner();
        let id = self.0.find_deployment(&deployment_id, Purpose::Read { stale }).await?;
        self.answer(Query::Deployment { id, with_allocs: false }, stale, move |excerpt| {
            Ok(v1::GetDeploymentResponse { deployment: Some(convert::deployment(view::only_deployment(excerpt, id)?)) })
        })
        .await
    }

    async fn list_deployments(
        &self,
        request: Request<v1::ListDeploymentsRequest>,
    ) -> Answer<v1::ListDeploymentsResponse> {
        let v1::ListDeploymentsRequest { namespace, job_id, page_size, page_token, stale, filter } =
            request.into_inner();
        let filter = Filter::parse(&filter)?;
        let after = paging::after::<DeploymentId>(&page_token)?;
        let query = match ops::namespace_or_all(&namespace) {
            Some(namespace) if !job_id.is_empty() => {
                Query::Job { key: JobKey::new(namespace, &job_id), with: JobParts::NONE }
            }
            namespace => Query::Deployments { namespace, prefix: Name::default() },
        };
        self.list(query, stale, filter.is_some(), move |excerpt| {
            let found = excerpt.deployments.iter().filter(|it| job_id.is_empty() || it.key.id == job_id);
            let mut found = sift(found.filter(|it| Some(it.id) > after), filter.as_ref())?;
            found.sort_unstable_by_key(|deployment| deployment.id);
            let found = found.iter().map(|deployment| convert::deployment(deployment));
            let (deployments, next_page_token) = paging::page(found, page_size, |deployment| deployment.id.clone());
            Ok(v1::ListDeploymentsResponse { deployments, next_page_token })
        })
        .await
    }

    async fn promote_deployment(
        &self,
        request: Request<v1::PromoteDeploymentRequest>,
    ) -> Answer<v1::PromoteDeploymentResponse> {
        let v1::PromoteDeploymentRequest { deployment_id, request_id, groups } = request.into_inner();
        let change =
            self.steer(&request_id, &deployment_id, Steer::Promote(groups.iter().map(Name::new).collect())).await?;
        Ok(Response::new(v1::PromoteDeploymentResponse { change }))
    }

    async fn pause_deployment(
        &self,
        request: Request<v1::PauseDeploymentRequest>,
    ) -> Answer<v1::PauseDeploymentResponse> {
        let v1::PauseDeploymentRequest { deployment_id, request_id } = request.into_inner();
        let change = self.steer(&request_id, &deployment_id, Steer::Pause).await?;
        Ok(Response::new(v1::PauseDeploymentResponse { change }))
    }

    async fn resume_deployment(
        &self,
        request: Request<v1::ResumeDeploymentRequest>,
    ) -> Answer<v1::ResumeDeploymentResponse> {
        let v1::ResumeDeploymentRequest { deployment_id, request_id } = request.into_inner();
        let change = self.steer(&request_id, &deployment_id, Steer::Resume).await?;
        Ok(Response::new(v1::ResumeDeploymentResponse { change }))
    }

    async fn fail_deployment(&self, request: Request<v1::FailDeploymentRequest>) -> Answer<v1::FailDeploymentResponse> {
        let v1::FailDeploymentRequest { deployment_id, request_id } = request.into_inner();
        let change = self.steer(&request_id, &deployment_id, Steer::Fail).await?;
        Ok(Response::new(v1::FailDeploymentResponse { change }))
    }

    async fn judge_deployment(
        &self,
        request: Request<v1::JudgeDeploymentRequest>,
    ) -> Answer<v1::JudgeDeploymentResponse> {
        let v1::JudgeDeploymentRequest { deployment_id, request_id, healthy_allocation_ids, unhealthy_allocation_ids } =
            request.into_inner();
        let verdicts = self.0.verdicts(&healthy_allocation_ids, &unhealthy_allocation_ids).await?;
        let change = self.steer(&request_id, &deployment_id, verdicts).await?;
        Ok(Response::new(v1::JudgeDeploymentResponse { change }))
    }
}
