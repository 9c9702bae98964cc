//! What submitting a job would do. A long preview is made on a copy of the ledger, so that writes don't wait for it.

use bytes::Bytes;
use drover_model::Job;
use drover_model::codec::Wire;
use drover_planner::preview_effort;
use drover_serve::{now, wire};
use tokio::sync::Semaphore;
use tonic::Status;

use crate::replica::Replica;
use crate::{blocking, in_background};

/// Some tens of milliseconds. It takes in a few groups on the largest fleet, where a copy would cost far more.
const MAX_EFFORT_FOR_KEEPER: usize = 1_000_000;

/// Each has indexes of its own.
static COPIES: Semaphore = Semaphore::const_new(1);

/// From the encoded job to the encoded preview.
pub async fn preview(replica: &Replica, job: Bytes) -> Result<Bytes, Status> {
    replica.leadership()?.quorum.confirm().await?;
    let job: Job = blocking(move || wire::decode(&job)).await?;
    job.check_size().map_err(Status::invalid_argument)?;
    let short = replica.keeper.read(move |machine| {
        let is_short = preview_effort(&machine.ledger, &job) <= MAX_EFFORT_FOR_KEEPER;
        (is_short.then(|| drover_planner::preview(&machine.ledger, &job, now()).encode()), job)
    });
    let job = match short.await {
        (Some(preview), _) => return Ok(preview),
        (None, job) => job,
    };
    // The thread keeps its turn, since it goes on even if the caller hangs up.
    let turn = COPIES.acquire().await;
    let ledger = replica.keeper.read(|machine| machine.ledger.freeze()).await;
    Ok(in_background(move || (drover_planner::preview(&ledger.thaw(), &job, now()).encode(), turn).0).await)
}
