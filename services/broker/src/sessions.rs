//! The gRPC service: one session for each scheduler.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Incarnation, Index, Role};
use drover_proto::internal::broker_service_server::BrokerService;
use drover_proto::internal::{self as proto, WorkRequest, WorkResponse};
use drover_serve::caller;
use prometheus::IntGauge;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::core::{Lease, Release};
use crate::metrics::Metrics;
use crate::queue::Queue;

const MAX_LEASES_PER_CALL: u32 = 4096;

/// A scheduler is sent on to the next broker within this long of this one losing its way to the queue.
const CUT_OFF_CHECK: Duration = Duration::from_secs(1);

type Replies = mpsc::Sender<Result<WorkResponse, Status>>;

pub struct Sessions<Q> {
    pub queue: Arc<Q>,
    pub metrics: Metrics,
    pub shutdown: CancellationToken,
}

#[tonic::async_trait]
impl<Q: Queue> BrokerService for Sessions<Q> {
    type WorkStream = ReceiverStream<Result<WorkResponse, Status>>;

    async fn work(&self, request: Request<Streaming<WorkRequest>>) -> Result<Response<Self::WorkStream>, Status> {
        if caller(&request)? != Role::Scheduler {
            return Err(Status::permission_denied("only a scheduler may lease work"));
        }
        let (replies, stream) = mpsc::channel(1);
        let session = Session { queue: self.queue.clone(), metrics: self.metrics.clone(), held: Vec::new() };
        tokio::spawn(session.run(request.into_inner(), replies, self.shutdown.clone()).in_current_span());
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

struct Session<Q> {
    queue: Arc<Q>,
    metrics: Metrics,
    held: Vec<Lease>,
}

impl<Q: Queue> Session<Q> {
    async fn run(mut self, requests: Streaming<WorkRequest>, replies: Replies, shutdown: CancellationToken) {
        self.metrics.schedulers.inc();
        let queue_up = self.metrics.queue_up.clone();
        tokio::select! {
            () = until_cut_off(queue_up) => {}
            () = self.serve(requests, &replies) => {}
            () = replies.closed() => {}
            () = shutdown.cancelled() => {}
        }
        // The scheduler can move on while the release waits for a queue that is away.
        drop(replies);
        self.metrics.schedulers.dec();
        self.queue.release(self.held.iter().map(|lease| lease.release(None)).collect()).await;
    }

    async fn serve(&mut self, mut requests: Streaming<WorkRequest>, replies: &Replies) {
        // A broken stream is a scheduler that went away, which they may do at any time.
        while let Ok(Some(request)) = requests.message().await {
            self.queue.release(request.releases.iter().map(release_from_proto).collect()).await;
            self.held.clear();
            self.held = self.queue.lease(request.capacity.clamp(1, MAX_LEASES_PER_CALL) as usize).await;
            self.metrics.leases.inc_by(self.held.len() as u64);
            let leases = self.held.iter().map(lease_to_proto).collect();
            if replies.send(Ok(WorkResponse { leases })).await.is_err() {
                break;
            }
        }
    }
}

async fn until_cut_off(queue_up: IntGauge) {
    loop {
        tokio::time::sleep(CUT_OFF_CHECK).await;
        if queue_up.get() == 0 {
            return;
        }
    }
}

fn lease_to_proto(&Lease { job, token, index }: &Lease) -> proto::Lease {
    proto::Lease { job: job.0, token, index: index.0 }
}

fn release_from_proto(&proto::Release { job, token, planned }: &proto::Release) -> Release {
    Release { job: Incarnation(job), token, planned: planned.map(Index) }
}
