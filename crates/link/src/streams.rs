//! Streams that outlive any connection and any leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{Assignments, Change, Commit, Cursor, Feed, Index, Role, Spec, SpecId};
use drover_proto::internal::{
    AttendRequest, AttendResponse, RelayRequest, RelayResponse, SpecPiece, SubscribeRequest, SubscribeResponse,
    attend_response, subscribe_response,
};
use drover_serve::{call, wire};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;
use tonic::{Response, Status, Streaming};

use crate::error::{cause, is_transient};
use crate::replicas::{Client, Leader, Target};
use crate::{Backoff, StateLink, Summons};

#[derive(Clone, Debug, PartialEq)]
pub enum FeedItem {
    /// Forget everything. Records follow, then `Restored`, unless another `Reset` comes first.
    Reset(Cursor),
    /// Part of the ledger as of the reset.
    Records(Vec<Change>),
    Restored(Cursor),
    /// Those that have something for this feed, and perhaps none. Everything up to `through` has now been seen.
    Commits {
        commits: Vec<Commit>,
        through: Index,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attendance {
    /// The first of each connection is complete.
    Assignments(Assignments),
    Summons(Summons),
}

impl StateLink {
    /// Every change after `after`, once and in order. It starts with a reset if there is no cursor or it has expired.
    ///
    /// The stream never ends, and dropping a call of `next` loses nothing.
    pub fn follow(&self, feed: Feed, after: Option<Cursor>) -> BoxStream<'static, FeedItem> {
        self.keep_open(Following { feed, after })
    }

    /// What the leader has to say to the node whose role this link has.
    ///
    /// The stream never ends, and dropping a call of `next` loses nothing.
    pub fn attend(&self) -> BoxStream<'static, Attendance> {
        self.keep_open(Attending::default())
    }

    /// The disks that the leader wants this gateway to carry between nodes. The stream never ends.
    pub fn relay(&self) -> BoxStream<'static, RelayResponse> {
        self.keep_open(Relaying)
    }

    fn keep_open<S: Source>(&self, source: S) -> BoxStream<'static, S::Item> {
        let session = Session { link: self.clone(), source, open: None, backoff: Backoff::default() };
        let items = stream::unfold((session, None), |(mut session, changes)| async move {
            let mut changes = changes.unwrap_or_else(|| session.link.replicas.changes(session.link.role));
            Some((session.next(&mut changes).await, (session, Some(changes))))
        });
        items.boxed()
    }
}

/// One kind of stream: how to open it where it left off, and how to read it.
trait Source: Send + Sync + 'static {
    type Message: Send;
    type Item: Send;

    fn open(&mut self, client: Client, role: Role) -> impl Future<Output = Opened<Self::Message>> + Send;

    /// `None` for a message that only prepares for a later one.
    fn read(&mut self, message: Self::Message) -> Result<Option<Self::Item>, Status>;
}

type Opened<M> = Result<Response<Streaming<M>>, Status>;

struct Session<S: Source> {
    link: StateLink,
    source: S,
    open: Option<Streaming<S::Message>>,
    backoff: Backoff,
}

impl<S: Source> Session<S> {
    async fn next(&mut self, changes: &mut watch::Receiver<Option<Leader>>) -> S::Item {
        loop {
            let result = tokio::select! {
                biased;
                _ = changes.changed() => {
                    self.open = None;
                    continue;
                }
                result = self.receive() => result,
            };
            match result {
                Ok(item) => {
                    self.backoff.reset();
                    return item;
                }
                Err(status) if is_transient(&status) => {
                    tracing::debug!("a stream from state broke: {}", cause(&status))
                }
                Err(status) => tracing::warn!("a stream from state failed: {}", cause(&status)),
            }
            self.open = None;
            tokio::select! {
                _ = changes.changed() => {}
                () = self.backoff.wait() => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<S::Item, Status> {
        let stream = match &mut self.open {
            Some(stream) => stream,
            None => {
                // With no leader, there is nothing to do until one is chosen.
                let Some(client) = self.link.replicas.pick(Target::Leader) else { return std::future::pending().await };
                self.open.insert(self.source.open(client, self.link.role).await?.into_inner())
            }
        };
        loop {
            let message = stream.message().await?.ok_or_else(|| Status::unavailable("the replica ended it"))?;
            if let Some(item) = self.source.read(message)? {
                return Ok(item);
            }
        }
    }
}

struct Following {
    feed: Feed,
    /// `None` during a reset, which can't be resumed.
    after: Option<Cursor>,
}

impl Source for Following {
    type Message = SubscribeResponse;
    type Item = FeedItem;

    async fn open(&mut self, mut client: Client, role: Role) -> Opened<SubscribeResponse> {
        let (feed, after) = (wire::feed_to_proto(self.feed).into(), self.after.map(wire::cursor_to_proto));
        client.subscribe(call(role, SubscribeRequest { feed, after })).await
    }

    fn read(&mut self, message: SubscribeResponse) -> Result<Option<FeedItem>, Status> {
        use subscribe_response::Item;
        Ok(Some(match message.item.ok_or_else(unknown_item)? {
            Item::Reset(cursor) => {
                self.after = None;
                FeedItem::Reset(wire::cursor_from_proto(&cursor)?)
            }
            Item::Records(records) => FeedItem::Records(wire::decode(&records)?),
            Item::Restored(cursor) => FeedItem::Restored(*self.after.insert(wire::cursor_from_proto(&cursor)?)),
            Item::Commits(batch) => {
                let (commits, through) = (wire::decode(&batch.commits)?, Index(batch.through));
                self.after = self.after.map(|cursor| Cursor { index: through, ..cursor });
                FeedItem::Commits { commits, through }
            }
        }))
    }
}

#[derive(Default)]
struct Attending {
    /// The pieces so far of the next specification.
    arriving: Vec<u8>,
    /// Those that the last assignments named, and those that have come since.
    specs: BTreeMap<SpecId, Arc<Spec>>,
}

impl Source for Attending {
    type Message = AttendResponse;
    type Item = Attendance;

    async fn open(&mut self, mut client: Client, role: Role) -> Opened<AttendResponse> {
        *self = Self::default();
        client.attend(call(role, AttendRequest {})).await
    }

    fn read(&mut self, message: AttendResponse) -> Result<Option<Attendance>, Status> {
        use attend_response::Item;
        Ok(match message.item.ok_or_else(unknown_item)? {
            Item::Spec(SpecPiece { piece, last }) => {
                self.arriving.extend_from_slice(&piece);
                if last {
                    let spec: Spec = wire::decode(&std::mem::take(&mut self.arriving))?;
                    self.specs.insert(spec.id, Arc::new(spec));
                }
                None
            }
            Item::Assignments(encoded) => {
                let mut set: Assignments = wire::decode(&encoded)?;
                let named = BTreeSet::from_iter(set.allocs.iter().map(|alloc| alloc.spec));
                self.specs.retain(|id, _| named.contains(id));
                set.specs.extend(self.specs.values().cloned());
                Some(Attendance::Assignments(set))
            }
            Item::Summons(summons) => Some(Attendance::Summons(summons)),
        })
    }
}

struct Relaying;

impl Source for Relaying {
    type Message = RelayResponse;
    type Item = RelayResponse;

    async fn open(&mut self, mut client: Client, role: Role) -> Opened<RelayResponse> {
        client.relay(call(role, RelayRequest {})).await
    }

    fn read(&mut self, message: RelayResponse) -> Result<Option<RelayResponse>, Status> {
        Ok(Some(message))
    }
}

fn unknown_item() -> Status {
    Status::unimplemented("the replica sent an item that this version does not know")
}
