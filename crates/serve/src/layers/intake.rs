//! Bounds the memory of all the request bodies that a service has read and not yet answered.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http::StatusCode;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

use super::Protocol;

const MAX_BYTES: usize = 128 << 20;
/// This much of each body is not counted, so that large ones can't keep out the small.
const FREE_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct Intake {
    room: Arc<Semaphore>,
    unmetered: &'static [&'static str],
}

#[derive(Default)]
struct Tab {
    read: usize,
    held: Vec<OwnedSemaphorePermit>,
    is_refused: bool,
}

impl Intake {
    pub fn new(unmetered: &'static [&'static str]) -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_BYTES)), unmetered }
    }

    fn charge(&self, tab: &mut Tab, bytes: usize) -> bool {
        tab.read += bytes;
        let owed = bytes.min(tab.read.saturating_sub(FREE_BYTES));
        if owed > 0 {
            match u32::try_from(owed).ok().and_then(|owed| self.room.clone().try_acquire_many_owned(owed).ok()) {
                Some(permit) => tab.held.push(permit),
                None => tab.is_refused = true,
            }
        }
        !tab.is_refused
    }
}

pub async fn meter(State(intake): State<Intake>, request: Request, next: Next) -> Response {
    let is_small = request.body().size_hint().upper().is_some_and(|most| most <= FREE_BYTES as u64);
    if is_small || intake.unmetered.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    let (protocol, tab) = (Protocol::of(request.headers()), Arc::<Mutex<Tab>>::default());
    // What a stream sends once its response has begun is passed on as it comes, and is not counted.
    let open = Arc::downgrade(&tab);
    let charge = move |bytes| open.upgrade().is_none_or(|tab| intake.charge(&mut tab.lock(), bytes));
    let response = next.run(request.map(|body| Body::new(Metered { body, charge }))).await;
    if !tab.lock().is_refused {
        return response;
    }
    let status = Status::resource_exhausted("too many large requests are open; try again later");
    protocol.refuse(StatusCode::TOO_MANY_REQUESTS, status)
}

struct Metered<F> {
    body: Body,
    charge: F,
}

impl<F: Fn(usize) -> bool + Unpin> HttpBody for Metered<F> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Poll::Ready(match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            Some(Ok(frame)) if !(self.charge)(frame.data_ref().map_or(0, Bytes::len)) => {
                Some(Err(axum::Error::new("there is no room for the body")))
            }
            polled => polled,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    /// A body that says it is too large is refused before it arrives.
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
