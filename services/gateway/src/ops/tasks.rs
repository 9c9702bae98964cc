//! Signals, restarts and measurements, which a node makes when it is asked.

use std::time::SystemTime;

use drover_proto::internal::open_response::Wanted;
use drover_proto::v1::{
    GetAllocationUsageRequest, GetAllocationUsageResponse, GetNodeUsageRequest, GetNodeUsageResponse,
    RestartTasksRequest, RestartTasksResponse, SignalTasksRequest, SignalTasksResponse,
};

use super::tunnel::pick;
use super::{Gateway, Purpose};
use crate::error::{Error, Result};

impl Gateway {
    pub async fn signal_tasks(&self, mut request: SignalTasksRequest) -> Result<SignalTasksResponse> {
        let site = self.locate(&mut request.allocation_id, Purpose::Change).await?;
        site.check_task(&request.task)?;
        site.require_live()?;
        self.visit(&site, Wanted::Signal(request)).await?.answer(pick!(Signalled)).await
    }

    pub async fn restart_tasks(&self, mut request: RestartTasksRequest) -> Result<RestartTasksResponse> {
        if request.all_tasks && !request.task.is_empty() {
            return Err(Error::invalid("restart either one task or all tasks, not both"));
        }
        let site = self.locate(&mut request.allocation_id, Purpose::Change).await?;
        site.check_task(&request.task)?;
        site.require_live()?;
        self.visit(&site, Wanted::Restart(request)).await?.answer(pick!(Restarted)).await
    }

    pub async fn alloc_usage(&self, mut request: GetAllocationUsageRequest) -> Result<GetAllocationUsageResponse> {
        let site = self.locate(&mut request.allocation_id, Purpose::READ).await?;
        site.check_task(&request.task)?;
        if site.require_live().is_err() {
            return Ok(GetAllocationUsageResponse { time: Some(SystemTime::now().into()), tasks: Vec::new() });
        }
        self.visit(&site, Wanted::AllocationUsage(request)).await?.answer(pick!(AllocationUsage)).await
    }

    pub async fn node_usage(&self, node: &str) -> Result<GetNodeUsageResponse> {
        let wanted = Wanted::NodeUsage(GetNodeUsageRequest::default());
        self.visit_node(node, Purpose::READ, wanted).await?.answer(pick!(NodeUsage)).await
    }
}
