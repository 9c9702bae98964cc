//! Taking a copy of a disk from a tunnel: how large it may be, how long it may take, and how often it is begun.

use std::time::Duration;

use drover_proto::internal::open_response::Input;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Status};

use super::blocking;
use super::unpack::Unpacker;

pub const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_COPY_TIME: Duration = Duration::from_secs(3600);
/// A copy that a node or a gateway breaks off is begun again, since they may only be restarting.
const MAX_COPIES: u32 = 3;
pub const PAUSE_BETWEEN_COPIES: Duration = Duration::from_secs(2);
/// `size` is what a group is scheduled by, and nothing holds it to that, so a copy may be this large in any case.
const ALWAYS_ALLOWED_BYTES: u64 = 10 << 30;

pub fn allowed_bytes(size_mb: u64, free_bytes: u64) -> u64 {
    size_mb.saturating_mul(1 << 20).max(ALWAYS_ALLOWED_BYTES).min(free_bytes / 10 * 9)
}

/// `copy` is given the deadline that all tries share.
pub async fn persist<F: Future<Output = Result<u64, Status>>>(copy: impl Fn(Instant) -> F) -> Result<u64, Status> {
    let (deadline, mut copies) = (Instant::now() + MAX_COPY_TIME, 1);
    loop {
        match copy(deadline).await {
            Err(status) if status.code() == Code::Unavailable && copies < MAX_COPIES => copies += 1,
            copied => return copied,
        }
        sleep(PAUSE_BETWEEN_COPIES).await;
    }
}

/// Returns how many bytes the disk's files hold.
pub async fn receive(
    mut inputs: mpsc::Receiver<Input>,
    mut unpacker: Unpacker,
    deadline: Instant,
) -> Result<u64, Status> {
    loop {
        match timeout_at(deadline.min(Instant::now() + MAX_SILENCE), inputs.recv()).await {
            Ok(Some(Input::Disk(piece))) if Instant::now() < deadline => {
                unpacker = blocking(move || unpacker.take(piece).map(|()| unpacker)).await?;
            }
            Ok(Some(Input::Done(_))) => return blocking(move || unpacker.finish()).await,
            Ok(Some(Input::Error(error))) => return Err(Status::new(error.code.into(), error.message)),
            Ok(Some(Input::Typed(_)) | None) => return Err(Status::unavailable("the gateway hung up")),
            Err(_) if Instant::now() < deadline => return Err(Status::unavailable("the copy stalled")),
            Ok(Some(Input::Disk(_))) | Err(_) => {
                return Err(Status::deadline_exceeded(format!("the copy took over {MAX_COPY_TIME:?}")));
            }
        }
    }
}
