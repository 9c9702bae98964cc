//! Bounds the memory of the answers that callers have yet to read.
//!
//! The large parts of answers are kept here, and handed to the connection in slices as it takes them. When there is no
//! room, those that have gone unread for longest are dropped, and their responses fail if they are read again.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::{Buf, Bytes};
use http::Method;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;

use crate::error::Kind;

const MAX_BYTES: usize = 256 << 20;
const SLICE_BYTES: usize = 64 << 10;
/// A read is refused rather than cut off an answer that has moved within this long.
const STALL: Duration = Duration::from_secs(5);
/// How the names of gRPC methods start that change nothing, and so can still be refused once they have an answer.
const READS: [&str; 5] = ["Get", "List", "Parse", "Plan", "Search"];

pub struct Unsent {
    capacity: usize,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    parts: BTreeMap<u64, Part>,
    bytes: usize,
    last_ticket: u64,
}

struct Part {
    rest: Bytes,
    /// None of it is freed until all is.
    size: usize,
    moved: Instant,
}

impl Default for Unsent {
    fn default() -> Self {
        Self { capacity: MAX_BYTES, shelf: Mutex::default() }
    }
}

impl Shelf {
    fn remove(&mut self, ticket: u64) {
        self.bytes -= self.parts.remove(&ticket).map_or(0, |part| part.size);
    }
}

impl Unsent {
    /// `None` if there is no room without dropping what has moved within `spared`. A lone part always has room.
    fn keep(&self, data: Bytes, spared: Duration) -> Option<u64> {
        let (mut shelf, size) = (self.shelf.lock(), data.len());
        while shelf.bytes + size > self.capacity
            && let Some((&ticket, stalest)) = shelf.parts.iter().min_by_key(|(_, part)| part.moved)
        {
            if stalest.moved.elapsed() < spared {
                return None;
            }
            shelf.remove(ticket);
        }
        let ticket = shelf.last_ticket + 1;
        (shelf.last_ticket, shelf.bytes) = (ticket, shelf.bytes + size);
        shelf.parts.insert(ticket, Part { rest: data, size, moved: Instant::now() });
        Some(ticket)
    }

    /// A copy, so that it keeps nothing else in memory. `None` if the part has been dropped.
    fn next_slice(&self, ticket: u64) -> Option<Bytes> {
        let mut shelf = self.shelf.lock();
        let part = shelf.parts.get_mut(&ticket)?;
        let slice = Bytes::copy_from_slice(&part.rest[..part.rest.len().min(SLICE_BYTES)]);
        part.rest.advance(slice.len());
        part.moved = Instant::now();
        if part.rest.is_empty() {
            shelf.remove(ticket);
        }
        Some(slice)
    }
}

/// Whether its path is `prefix`, a service, and a method that changes nothing.
fn is_read_under(request: &Request, prefix: &str) -> bool {
    let method = request.uri().path().strip_prefix(prefix).and_then(|path| path.split_once('/'));
    method.is_some_and(|(_, name)| READS.iter().any(|verb| name.starts_with(verb)))
}

pub async fn bound(State(unsent): State<Arc<Unsent>>, request: Request, next: Next) -> Response {
    let is_grpc_read = is_read_under(&request, "/drover.v1.");
    let is_read = is_grpc_read || is_read_under(&request, "/ui/api/") || request.method() == Method::GET;
    let spared = if is_read { STALL } else { Duration::ZERO };
    let (head, body) = next.run(request).await.into_parts();
    if body.size_hint().upper().is_some_and(|most| most <= SLICE_BYTES as u64) {
        return Response::from_parts(head, body);
    }
    // A stream is left alone until its connection asks, since what it begins it could not finish.
    let is_whole = is_grpc_read || body.size_hint().exact().is_some();
    let body =
        if is_whole { Sliced::new(unsent, body, spared) } else { Some(Sliced { unsent, body, ahead: Ahead::Nothing }) };
    match body {
        Some(body) => Response::from_parts(head, Body::new(body)),
        None => {
            let busy = Kind::Busy.because("too many answers are waiting to be read; try again later");
            busy.respond(is_grpc_read)
        }
    }
}

type Polled = Option<Result<Frame<Bytes>, axum::Error>>;

struct Sliced {
    unsent: Arc<Unsent>,
    body: Body,
    ahead: Ahead,
}

/// What has been taken from the body, and not yet passed on.
enum Ahead {
    Nothing,
    Small(Polled),
    Kept { ticket: u64, left: usize },
}

impl Sliced {
    /// Takes what the body has ready, since a connection that is not read would never ask for it.
    fn new(unsent: Arc<Unsent>, body: Body, spared: Duration) -> Option<Self> {
        let mut sliced = Self { unsent, body, ahead: Ahead::Nothing };
        if let Poll::Ready(polled) = Pin::new(&mut sliced.body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            sliced.ahead = sliced.put_by(polled, spared)?;
        }
        Some(sliced)
    }

    fn put_by(&self, polled: Polled, spared: Duration) -> Option<Ahead> {
        let data = polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        Some(match data.filter(|data| data.len() > SLICE_BYTES) {
            Some(data) => Ahead::Kept { ticket: self.unsent.keep(data.clone(), spared)?, left: data.len() },
            None => Ahead::Small(polled),
        })
    }
}

impl HttpBody for Sliced {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Polled> {
        let this = self.get_mut();
        let ahead = match std::mem::replace(&mut this.ahead, Ahead::Nothing) {
            Ahead::Nothing => {
                let polled = ready!(Pin::new(&mut this.body).poll_frame(context));
                this.put_by(polled, Duration::ZERO)
            }
            ahead => Some(ahead),
        };
        let slice = match ahead {
            Some(Ahead::Small(polled)) => return Poll::Ready(polled),
            Some(Ahead::Kept { ticket, left }) => this.unsent.next_slice(ticket).inspect(|slice| {
                if left > slice.len() {
                    this.ahead = Ahead::Kept { ticket, left: left - slice.len() };
                }
            }),
            Some(Ahead::Nothing) | None => None,
        };
        Poll::Ready(Some(slice.map(Frame::data).ok_or_else(|| axum::Error::new("the answer went unread for too long"))))
    }

    fn is_end_stream(&self) -> bool {
        match self.ahead {
            Ahead::Nothing | Ahead::Small(None) => self.body.is_end_stream(),
            Ahead::Small(Some(_)) | Ahead::Kept { .. } => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        let ahead = match &self.ahead {
            Ahead::Small(Some(Ok(frame))) => frame.data_ref().map_or(0, Bytes::len),
            Ahead::Kept { left, .. } => *left,
            Ahead::Nothing | Ahead::Small(_) => 0,
        };
        self.body.size_hint().exact().map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + ahead as u64))
    }
}

impl Drop for Sliced {
    fn drop(&mut self) {
        if let Ahead::Kept { ticket, .. } = self.ahead {
            self.unsent.shelf.lock().remove(ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    const SIZE: usize = 3 * SLICE_BYTES + 1;

    fn text() -> Bytes {
        (0..SIZE).map(|at| (at % 251) as u8).collect()
    }

    #[tokio::test]
    async fn without_room_a_read_is_refused_or_the_answer_that_has_gone_unread_for_longest_is_cut() {
        let unsent = Arc::new(Unsent { capacity: 2 * SIZE, shelf: Mutex::default() });
        let answer = |spared| Sliced::new(unsent.clone(), Body::from(text()), spared);
        let (mut read, unread) = (answer(Duration::MAX).unwrap(), answer(Duration::MAX).unwrap());
        assert_eq!(read.size_hint().exact(), Some(SIZE as u64));
        read.frame().await.unwrap().unwrap();
        assert!(answer(Duration::MAX).is_none());

        let (latest, rest) = (answer(Duration::ZERO).unwrap(), text().slice(SLICE_BYTES..));
        assert!(unread.collect().await.is_err());
        assert_eq!(read.collect().await.unwrap().to_bytes(), rest);
        drop(latest);
        assert_eq!(unsent.shelf.lock().bytes, 0);
    }
}
