//! Reads of the history service.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_link::{LinkError, cause};
use drover_model::access::{Capability, Need};
use drover_model::codec::Wire;
use drover_model::{Archived, FinishedAlloc, Inquiry, Name, Role};
use drover_proto::internal::InquireRequest;
use drover_proto::internal::archive_service_client::ArchiveServiceClient;
use drover_serve::{call, dial, wire};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::Gateway;
use crate::error::{Error, Kind, Result};

/// The history services. Any of them gives the same answer.
pub struct Archives {
    /// Each is dialled when it is first needed.
    services: Vec<(String, OnceLock<Result<Channel, Status>>)>,
    /// The one that answered last.
    favoured: AtomicUsize,
}

impl Archives {
    pub fn new(addresses: Vec<String>) -> Self {
        let services = addresses.into_iter().map(|address| (address, OnceLock::new())).collect();
        Self { services, favoured: AtomicUsize::new(0) }
    }

    pub(super) fn addresses(&self) -> Vec<String> {
        self.services.iter().map(|(address, _)| address.clone()).collect()
    }

    async fn ask(&self, inquiry: &Inquiry) -> Result<Archived> {
        let (inquiry, mut failures) = (inquiry.encode(), Vec::new());
        let in_turn = self.services.iter().enumerate().cycle().skip(self.favoured.load(Ordering::Relaxed));
        for (position, (address, channel)) in in_turn.take(self.services.len()) {
            let channel = channel.get_or_init(|| dial(address, Role::History)).clone().map_err(LinkError::from)?;
            // The service bounds its pages, and the limits on jobs bound what is on them.
            let mut service = ArchiveServiceClient::new(channel).max_decoding_message_size(usize::MAX);
            match service.inquire(call(Role::Gateway, InquireRequest { inquiry: inquiry.clone() })).await {
                Ok(answer) => {
                    self.favoured.store(position, Ordering::Relaxed);
                    return Ok(wire::decode(&answer.get_ref().archived).map_err(LinkError::from)?);
                }
                Err(status) if status.code() == Code::InvalidArgument => return Err(LinkError::from(status).into()),
                Err(status) => failures.push(format!("{address}: {}", cause(&status))),
            }
        }
        Err(Kind::Unavailable.because(format!("history is unavailable ({})", failures.join("; "))))
    }
}

impl Gateway {
    pub async fn inquire(&self, inquiry: Inquiry) -> Result<Archived> {
        self.require(&inquiry.need())?;
        let mut found = self.unless_shut_down(self.archives.ask(&inquiry)).await?;
        if let Inquiry::Alloc { .. } = inquiry {
            // Its namespace is known only now.
            let may_read = |namespace: &Name| self.require(&Need::within(Some(namespace), Capability::ReadJob)).is_ok();
            found.allocs.retain(|ended| may_read(&ended.job.namespace));
        }
        if !found.versions.is_empty() && self.require(&Need::Management).is_err() {
            found.versions.iter_mut().filter_map(|it| it.deed.as_mut()).for_each(|deed| deed.actor.clear());
        }
        Ok(found)
    }

    /// With exactly one allocation.
    pub async fn find_finished_alloc(&self, text: &str) -> Result<Archived> {
        if text.is_empty() {
            return Err(Error::invalid("an allocation must be named"));
        }
        let found = self.inquire(Inquiry::Alloc { prefix: text.into() }).await?;
        match &found.allocs[..] {
            [] => Err(Error::not_found(format_args!("allocation {text:?}"))),
            // Others that the caller may not see can have kept it from coming whole.
            [only] if found.spec.is_none() => {
                self.inquire(Inquiry::Alloc { prefix: only.alloc.id.to_string().into() }).await
            }
            [_] => Ok(found),
            several => {
                let ids = Vec::from_iter(several.iter().map(|FinishedAlloc { alloc, .. }| alloc.id.to_string()));
                Err(Error::invalid(format!("{text:?} could be any of several allocations, such as {}", ids.join(", "))))
            }
        }
    }
}
