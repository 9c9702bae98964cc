//! `OperatorService` and `RegionService`.

use drover_link::{MAX_SNAPSHOT_BYTES, Rearrangement};
use drover_model::access::Need;
use drover_model::{Index, OperatorCommand, Query};
use drover_proto::v1::operator_service_server::OperatorService;
use drover_proto::v1::region_service_server::RegionService;
use drover_proto::v1::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::{Request, Response, Streaming};

use super::{Answer, Api, Stream, convert, request_id};
use crate::error::{Kind, Result};

pub fn member(member: drover_link::Member) -> Member {
    let drover_link::Member { name, address, leader, voter, .. } = member;
    Member { name, address, leader, voter }
}

impl Api {
    async fn rearrange(&self, change: Rearrangement) -> Result<Option<Member>> {
        Ok(Some(member(self.0.rearrange(change).await?)))
    }
}

#[tonic::async_trait]
impl OperatorService for Api {
    type SaveSnapshotStream = Stream<SaveSnapshotResponse>;

    async fn add_replica(&self, request: Request<AddReplicaRequest>) -> Answer<AddReplicaResponse> {
        let AddReplicaRequest { name, address } = request.into_inner();
        let member = self.rearrange(Rearrangement::Add(format!("{name}={address}"))).await?;
        Ok(Response::new(AddReplicaResponse { member }))
    }

    async fn remove_replica(&self, request: Request<RemoveReplicaRequest>) -> Answer<RemoveReplicaResponse> {
        let member = self.rearrange(Rearrangement::Remove(request.into_inner().replica)).await?;
        Ok(Response::new(RemoveReplicaResponse { member }))
    }

    async fn transfer_leadership(
        &self,
        request: Request<TransferLeadershipRequest>,
    ) -> Answer<TransferLeadershipResponse> {
        let member = match request.into_inner().replica {
            any if any.is_empty() => Some(member(self.0.replace_leader().await?)),
            heir => self.rearrange(Rearrangement::Lead(heir)).await?,
        };
        Ok(Response::new(TransferLeadershipResponse { member }))
    }

    async fn save_snapshot(&self, request: Request<SaveSnapshotRequest>) -> Answer<Self::SaveSnapshotStream> {
        let saved = self.0.save_snapshot(request.into_inner().stale).await?;
        let (index, size_bytes, sha256) = (saved.index.0, saved.size, saved.sha256);
        let first = SaveSnapshotResponse { index, size_bytes, sha256, ..Default::default() };
        let rest = saved.pieces.map_ok(|data| SaveSnapshotResponse { data, ..Default::default() });
        Ok(Response::new(stream::iter([Ok(first)]).chain(rest).boxed()))
    }

    async fn restore_snapshot(
        &self,
        request: Request<Streaming<RestoreSnapshotRequest>>,
    ) -> Answer<RestoreSnapshotResponse> {
        self.0.require(&Need::Management)?;
        let (mut messages, mut snapshot, mut id) = (request.into_inner(), Vec::new(), None);
        while let Some(RestoreSnapshotRequest { data, request_id }) = messages.message().await? {
            id.get_or_insert(request_id);
            snapshot.extend_from_slice(&data);
            if snapshot.len() > MAX_SNAPSHOT_BYTES {
                let why = format!("a snapshot is at most {} MiB", MAX_SNAPSHOT_BYTES >> 20);
                return Err(Kind::TooLarge.because(why).into());
            }
        }
        let index = self.0.restore_snapshot(request_id(&id.unwrap_or_default()), snapshot.into()).await?;
        Ok(Response::new(RestoreSnapshotResponse { index: index.0 }))
    }

    async fn get_scheduler_config(
        &self,
        request: Request<GetSchedulerConfigRequest>,
    ) -> Answer<GetSchedulerConfigResponse> {
        self.answer(Query::SchedulerConfig, request.into_inner().stale, |excerpt| {
            let config = excerpt.scheduler_config.unwrap_or_default();
            let modify_index = config.modified.0;
            Ok(GetSchedulerConfigResponse { config: Some(convert::scheduler_config(config)), modify_index })
        })
        .await
    }

    async fn set_scheduler_config(
        &self,
        request: Request<SetSchedulerConfigRequest>,
    ) -> Answer<SetSchedulerConfigResponse> {
        let SetSchedulerConfigRequest { config, check_index, request_id } = request.into_inner();
        let (config, expect) = (convert::asked_scheduler_config(config.unwrap_or_default())?, check_index.map(Index));
        let stored = self.order(&request_id, OperatorCommand::ConfigureScheduler { config, expect }).await?;
        Ok(Response::new(SetSchedulerConfigResponse { index: stored.index.0 }))
    }
}

#[tonic::async_trait]
impl RegionService for Api {
    async fn list_regions(&self, _: Request<ListRegionsRequest>) -> Answer<ListRegionsResponse> {
        let mut regions = vec![Region { name: self.0.region.clone(), gateways: Vec::new() }];
        self.answer(Query::Regions, false, move |excerpt| {
            let others = excerpt.regions.iter();
            regions.extend(others.map(|it| Region { name: it.name.to_string(), gateways: it.gateways.clone() }));
            regions.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(ListRegionsResponse { regions })
        })
        .await
    }

    async fn join_region(&self, request: Request<JoinRegionRequest>) -> Answer<JoinRegionResponse> {
        let JoinRegionRequest { name, gateway, request_id: id } = request.into_inner();
        let stored = self.0.join_region(request_id(&id), &name, &gateway).await?;
        Ok(Response::new(JoinRegionResponse { index: stored.index.0 }))
    }

    async fn forget_region(&self, request: Request<ForgetRegionRequest>) -> Answer<ForgetRegionResponse> {
        let ForgetRegionRequest { name, request_id } = request.into_inner();
        let stored = self.order(&request_id, OperatorCommand::ForgetRegion(name.into())).await?;
        Ok(Response::new(ForgetRegionResponse { index: stored.index.0 }))
    }
}
