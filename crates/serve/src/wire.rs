//! Model values as the internal interfaces carry them.

use bytes::Bytes;
use drover_model::codec::Wire;
use drover_model::{Cursor, Epoch, Feed, Index};
use drover_proto::internal as proto;
use tonic::Status;
use uuid::Uuid;

pub fn uuid_to_bytes(id: Uuid) -> Bytes {
    Bytes::copy_from_slice(id.as_bytes())
}

pub fn uuid_from_bytes(bytes: &[u8]) -> Result<Uuid, Status> {
    Uuid::from_slice(bytes).map_err(|_| Status::invalid_argument(format!("an ID has 16 bytes, not {}", bytes.len())))
}

pub fn cursor_to_proto(cursor: Cursor) -> proto::Cursor {
    proto::Cursor { epoch: uuid_to_bytes(cursor.epoch.0), index: cursor.index.0 }
}

pub fn cursor_from_proto(cursor: &proto::Cursor) -> Result<Cursor, Status> {
    Ok(Cursor { epoch: Epoch(uuid_from_bytes(&cursor.epoch)?), index: Index(cursor.index) })
}

pub fn feed_to_proto(feed: Feed) -> proto::Feed {
    match feed {
        Feed::Planning => proto::Feed::Planning,
        Feed::Queue => proto::Feed::Queue,
        Feed::Events => proto::Feed::Events,
        Feed::Recent => proto::Feed::Recent,
    }
}

pub fn feed_from_proto(feed: proto::Feed) -> Result<Feed, Status> {
    match feed {
        proto::Feed::Planning => Ok(Feed::Planning),
        proto::Feed::Queue => Ok(Feed::Queue),
        proto::Feed::Events => Ok(Feed::Events),
        proto::Feed::Recent => Ok(Feed::Recent),
        proto::Feed::Unspecified => Err(Status::invalid_argument("unknown feed")),
    }
}

/// Reads a field that holds a model value.
pub fn decode<T: Wire>(bytes: &[u8]) -> Result<T, Status> {
    T::decode(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}
