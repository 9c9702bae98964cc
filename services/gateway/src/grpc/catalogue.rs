//! `CatalogueService`.

use drover_model::{OperatorCommand, Query};
use drover_proto::v1::catalogue_service_server::CatalogueService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging};
use crate::ops;

#[tonic::async_trait]
impl CatalogueService for Api {
    async fn list_services(&self, request: Request<ListServicesRequest>) -> Answer<ListServicesResponse> {
        let ListServicesRequest { namespace, page_size, page_token, stale } = request.into_inner();
        // The space sorts before anything in a namespace's name, so keys are in the order of the listing.
        let key = |service: &Service| format!("{} {}", service.namespace, service.name.to_ascii_lowercase());
        self.answer(Query::Services { namespace: ops::namespace_or_all(&namespace) }, stale, move |excerpt| {
            let found = excerpt.services.iter().map(convert::service).filter(|service| key(service) > page_token);
            let (services, next_page_token) = paging::page(found, page_size, key);
            Ok(ListServicesResponse { services, next_page_token })
        })
        .await
    }

    async fn list_service_instances(
        &self,
        request: Request<ListServiceInstancesRequest>,
    ) -> Answer<ListServiceInstancesResponse> {
        let ListServiceInstancesRequest { namespace, name, only_healthy, page_size, page_token, stale } =
            request.into_inner();
        let query = Query::Service { namespace: ops::namespace_or_all(&namespace), name: name.into() };
        self.answer(query, stale, move |excerpt| {
            let mut found =
                Vec::from_iter(excerpt.instances.iter().filter(|listing| {
                    listing.service.id > page_token && (!only_healthy || listing.service.is_healthy())
                }));
            found.sort_unstable_by_key(|listing| &listing.service.id);
            let key = |listing: &ServiceListing| convert::or_empty(listing.instance.as_ref().map(|it| &it.id));
            let (listings, next_page_token) = paging::page(found.into_iter().map(convert::listing), page_size, key);
            Ok(ListServiceInstancesResponse { listings, next_page_token })
        })
        .await
    }

    async fn delist_service_instance(
        &self,
        request: Request<DelistServiceInstanceRequest>,
    ) -> Answer<DelistServiceInstanceResponse> {
        let DelistServiceInstanceRequest { namespace, name, instance_id, request_id } = request.into_inner();
        let namespace = ops::namespace(&namespace);
        let delist = OperatorCommand::Delist { namespace, service: name.into(), instance: instance_id };
        Ok(Response::new(DelistServiceInstanceResponse { index: self.order(&request_id, delist).await?.index.0 }))
    }
}
