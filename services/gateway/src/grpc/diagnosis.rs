//! `DiagnosisService`.

use drover_model::JobKey;
use drover_proto::v1::diagnosis_service_server::DiagnosisService;
use drover_proto::v1::{ExplainJobRequest, ExplainJobResponse, GetDemandRequest, GetDemandResponse};
use tonic::{Request, Response};

use super::{Answer, Api, convert};
use crate::ops;

#[tonic::async_trait]
impl DiagnosisService for Api {
    async fn explain_job(&self, request: Request<ExplainJobRequest>) -> Answer<ExplainJobResponse> {
        let ExplainJobRequest { namespace, job_id, skip_logs, stale } = request.into_inner();
        let key = JobKey::new(ops::namespace(&namespace), job_id);
        let (_, diagnosis) = self.0.explain_job(key, !skip_logs, ops::at_once(stale)).await?;
        Ok(Response::new(convert::diagnosis(diagnosis)))
    }

    async fn get_demand(&self, request: Request<GetDemandRequest>) -> Answer<GetDemandResponse> {
        let GetDemandRequest { namespace, stale } = request.into_inner();
        let (_, demand) = self.0.demand(ops::namespace_or_all(&namespace), ops::at_once(stale)).await?;
        Ok(Response::new(convert::demand(demand)))
    }
}
