//! The session with a broker, opened again for as long as it takes.

use drover_link::Backoff;
use drover_model::Role;
use drover_proto::internal::broker_service_client::BrokerServiceClient;
use drover_proto::internal::{Lease, Release, WorkRequest, WorkResponse};
use drover_serve::{call, dial};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

/// Enough to share the cost of a round trip, and few enough to leave work for other schedulers.
const LEASES_AT_ONCE: u32 = 256;

pub struct Brokers {
    /// The one in use comes first.
    addresses: Vec<String>,
    session: Option<(mpsc::Sender<WorkRequest>, Streaming<WorkResponse>)>,
}

impl Brokers {
    /// Schedulers that are given the same list begin at different places in it.
    pub fn new(mut addresses: Vec<String>) -> Self {
        fastrand::shuffle(&mut addresses);
        Self { addresses, session: None }
    }

    /// Gives back the last leases, and waits for more.
    pub async fn exchange(&mut self, releases: Vec<Release>) -> Vec<Lease> {
        let mut backoff = Backoff::default();
        loop {
            let was_open = self.session.is_some();
            // A broker that was killed has released nothing, and the next may share its queue.
            match self.try_exchange(releases.clone()).await {
                Ok(leases) => return leases,
                Err(status) if was_open => tracing::warn!("lost broker {}: {}", self.addresses[0], status.message()),
                Err(status) => tracing::debug!("can't reach broker {}: {}", self.addresses[0], status.message()),
            }
            if self.session.take().is_some() {
                backoff.reset();
            }
            self.addresses.rotate_left(1);
            backoff.wait().await;
        }
    }

    /// The broker then offers the last leases to others.
    pub fn hang_up(&mut self) {
        self.session = None;
    }

    async fn try_exchange(&mut self, releases: Vec<Release>) -> Result<Vec<Lease>, Status> {
        let (requests, responses) = match &mut self.session {
            Some(session) => session,
            None => {
                let (requests, stream) = mpsc::channel(1);
                let mut broker = BrokerServiceClient::new(dial(&self.addresses[0], Role::Broker)?);
                let responses = broker.work(call(Role::Scheduler, ReceiverStream::new(stream))).await?;
                self.session.insert((requests, responses.into_inner()))
            }
        };
        let ended = || Status::unavailable("it ended the session");
        requests.send(WorkRequest { releases, capacity: LEASES_AT_ONCE }).await.map_err(|_| ended())?;
        Ok(responses.message().await?.ok_or_else(ended)?.leases)
    }
}
