//! Event streams. Each API says how it tells a change, and all the rest is shared.

mod directory;
mod narration;
mod outlet;
mod stretch;
mod tail;

use std::sync::{Arc, Weak};

use drover_model::access::Capability::{Read, ReadJob};
use drover_model::access::{Need, Subject};
use drover_model::{Change, Cursor, Index, JobKey, Record, Referenced};
use futures_util::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::narration::Narration;
#[cfg(test)]
pub use self::stretch::Stretch;
use self::tail::Tail;
use super::{Allowance, Gateway};
use crate::error::{Kind, Result};

const MAX_STREAMS: usize = 4096;
/// Each can leave a stream's window unread for a while, and together they must leave room on the connection.
const MAX_RESETS: usize = 16;
/// Streams that make a piece before other requests have had the runtime again.
const MAX_SERVED_AT_ONCE: usize = 8;

/// How an API tells changes to one caller. It is given only those that the caller may see.
pub trait Teller: Send + 'static {
    type Piece: Send + 'static;

    /// Adds what it has to say of a change to the piece under way, and returns how many bytes that has now.
    fn tell(&mut self, index: Index, change: &Change, known: &Referenced) -> usize;

    /// Ends the piece under way. With `reached`, everything up to there has been told.
    fn take_piece(&mut self, reached: Option<Cursor>) -> Option<Self::Piece>;

    /// What comes next can't be told. Returns the piece that says so, or the error that ends the stream.
    fn start_over(&mut self) -> Result<Self::Piece>;

    /// Whether it is then told of every record that exists.
    fn wants_records(&self) -> bool;

    /// About how much memory it takes to remember what it has told.
    fn bytes_kept(&self) -> usize;
}

#[derive(Clone, Copy)]
pub enum Start {
    /// If that has expired, the teller starts over.
    After(Cursor),
    /// After a cursor that the leader has reached, or else the nearest that it remembers.
    Near(Cursor),
    Over,
}

pub struct Streams {
    places: Arc<Semaphore>,
    resets: Semaphore,
    serving: Semaphore,
    /// There is one while any stream is open.
    tail: Mutex<Weak<Tail>>,
}

impl Streams {
    pub fn new(max_requests: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(MAX_STREAMS.min(max_requests.div_ceil(4)))),
            resets: Semaphore::new(MAX_RESETS),
            serving: Semaphore::new(MAX_SERVED_AT_ONCE),
            tail: Mutex::default(),
        }
    }
}

impl Gateway {
    /// What `teller` makes of the changes that the caller may see.
    pub fn events<T: Teller>(self: Arc<Self>, start: Start, teller: T) -> Result<BoxStream<'static, Result<T::Piece>>> {
        self.require(&need_to_follow())?;
        let place = self.streams.places.clone().try_acquire_owned();
        let place = place.map_err(|_| Kind::Busy.because("too many event streams are open; try again later"))?;
        let mut allowance = Allowance::default();
        allowance.resize(teller.bytes_kept())?;
        let ((outlet, pieces), tail, caller) = (outlet::outlet(), self.tail(), self.caller()?);
        let mut narration = Narration { gateway: self.clone(), tail, caller, teller, allowance, outlet };
        // A task of its own, since a response that is not read would never give back a turn that it had taken.
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let Err(error) = self.unless_shut_down(narration.run(start)).await;
            let mut outlet = narration.into_outlet();
            outlet.send(Err(error)).await;
        }));
        let held = (task, place);
        let pieces = pieces.inspect(move |_| {
            let _as_long_as_the_stream = &held;
        });
        Ok(pieces.boxed())
    }

    /// The earliest and the latest cursor from which a stream can go on.
    pub async fn reach_of_events(&self) -> Result<[Cursor; 2]> {
        self.require(&need_to_follow())?;
        self.unless_shut_down(async { Ok(self.link.reach().await?) }).await
    }

    fn tail(&self) -> Arc<Tail> {
        let mut shared = self.streams.tail.lock();
        let tail = shared.upgrade().unwrap_or_else(|| Arc::new(Tail::start(self.stream_link.clone())));
        *shared = Arc::downgrade(&tail);
        tail
    }
}

fn need_to_follow() -> Need {
    Need::Any(vec![Need::within(None, ReadJob), Need::of(Subject::Node, Read)])
}

/// The job that a record belongs to.
pub fn owner<'a>(record: &'a Record, known: &'a Referenced) -> Option<&'a JobKey> {
    match record {
        Record::Job(job) => Some(&job.key),
        Record::Eval(eval) => Some(&eval.key),
        Record::Deployment(deployment) => Some(&deployment.key),
        Record::Alloc(alloc) => known.jobs.get(&alloc.slot.job).map(|job| &job.key),
        _ => None,
    }
}
