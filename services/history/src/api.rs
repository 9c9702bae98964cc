//! The gRPC service that gateways ask.

use std::sync::Arc;
use std::time::Duration;

use drover_model::codec::Wire;
use drover_model::{Archived, Inquiry, Role};
use drover_proto::internal::archive_service_server::ArchiveService;
use drover_proto::internal::{InquireRequest, InquireResponse};
use drover_serve::{caller, wire};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use crate::scribe::Errands;
use crate::store::{Error, Store};

const MAX_INQUIRY_BYTES: usize = 16 << 10;
const MAX_OPEN_INQUIRIES: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Api {
    store: Arc<Store>,
    scribe: Errands,
    places: Semaphore,
}

impl Api {
    pub fn new(store: Arc<Store>, scribe: Errands) -> Self {
        Self { store, scribe, places: Semaphore::new(MAX_OPEN_INQUIRIES) }
    }

    async fn answer(&self, inquiry: &Inquiry) -> Result<Archived, Error> {
        // There is no sense in waiting for the scribe if the database is away.
        self.store.check().await?;
        let behind = !self.scribe.catch_up().await;
        Ok(Archived { behind, ..self.store.answer(inquiry).await? })
    }
}

#[tonic::async_trait]
impl ArchiveService for Api {
    async fn inquire(&self, request: Request<InquireRequest>) -> Result<Response<InquireResponse>, Status> {
        if caller(&request)? != Role::Gateway {
            return Err(Status::permission_denied("only a gateway may read history"));
        }
        let inquiry = request.into_inner().inquiry;
        if inquiry.len() > MAX_INQUIRY_BYTES {
            return Err(Status::invalid_argument(format!("a filter may take at most {MAX_INQUIRY_BYTES} bytes")));
        }
        let busy = |_| Status::resource_exhausted(format!("history is answering {MAX_OPEN_INQUIRIES} requests"));
        let _place = self.places.try_acquire().map_err(busy)?;
        match timeout(READ_TIMEOUT, self.answer(&wire::decode(&inquiry)?)).await {
            Ok(Ok(archived)) => Ok(Response::new(InquireResponse { archived: archived.encode() })),
            Ok(Err(error @ Error::Bookmark)) => Err(Status::invalid_argument(error.to_string())),
            Ok(Err(error @ Error::Unreadable(_))) => Err(Status::internal(error.to_string())),
            Ok(Err(error @ Error::Database(_))) => Err(Status::unavailable(error.to_string())),
            Err(_) => Err(Status::unavailable(format!("the database gave no answer in {READ_TIMEOUT:?}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_link::StateLink;
    use drover_model::Sieve;
    use futures_util::FutureExt;

    use super::*;
    use crate::metrics::Metrics;
    use crate::scribe::Scribe;

    #[tokio::test]
    async fn an_inquiry_past_those_that_are_being_answered_is_refused_at_once() {
        let directory = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::sqlite(&directory.path().join("history.db")).unwrap());
        let (link, metrics) = (StateLink::new(["127.0.0.1:1"], Role::History), Metrics::new(&Default::default()));
        // It is not run, so every inquiry waits for it.
        let (_scribe, errands) = Scribe::new(link, store.clone(), 0, metrics);
        let (api, inquiry) = (Api::new(store, errands), Inquiry::Totals(Sieve::default()).encode());
        let inquire = |_| api.inquire(drover_serve::call(Role::Gateway, InquireRequest { inquiry: inquiry.clone() }));
        let mut calls = Vec::from_iter((0..=256).map(inquire));
        let answers = Vec::from_iter(calls.iter_mut().map(|call| Some(call.now_or_never()?.unwrap_err().code())));
        assert_eq!(answers, [&[None; 256][..], &[Some(tonic::Code::ResourceExhausted)]].concat());
    }
}
