//! What raft-log is given to store.

use std::io::{self, Read, Write};

use bytes::Bytes;
use openraft::EntryPayload;
use prost::Message;
use raft_log::codeq::{Decode, Encode};
use tokio::sync::oneshot;

use super::convert::Convert;
use super::{Entry, LogId, Vote};

pub(super) const READ_BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Records;

impl raft_log::Types for Records {
    type LogId = Stored<LogId>;
    type LogPayload = Stored<Entry>;
    type Vote = Stored<Vote>;
    type Callback = Synced;
    type UserData = String;

    fn log_index(id: &Stored<LogId>) -> u64 {
        id.0.index
    }

    fn payload_size(entry: &Stored<Entry>) -> u64 {
        size(&entry.0)
    }
}

pub(super) fn size(entry: &Entry) -> u64 {
    match &entry.payload {
        EntryPayload::Normal(batch) => batch.0.len() as u64,
        EntryPayload::Blank | EntryPayload::Membership(_) => 0,
    }
}

pub(super) struct Synced(pub oneshot::Sender<io::Result<()>>);

impl raft_log::Callback for Synced {
    fn send(self, result: io::Result<()>) {
        // Nobody listens once the replica is shutting down.
        let _ = self.0.send(result);
    }
}

/// A value as the log's files hold it: a four-byte length, then its message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stored<T>(pub T);

impl<T: Convert + Clone> Encode for Stored<T> {
    fn encode<W: Write>(&self, mut writer: W) -> io::Result<usize> {
        write_frame(&mut writer, &self.0.clone().into_proto().encode_to_vec())
    }
}

impl<T: Convert> Decode for Stored<T> {
    fn decode<R: Read>(mut reader: R) -> io::Result<Self> {
        T::from_proto(T::Proto::decode(read_frame(&mut reader)?)?).map(Self)
    }
}

pub(super) fn write_frame(writer: &mut impl Write, frame: &[u8]) -> io::Result<usize> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?.to_be_bytes();
    writer.write_all(&length)?;
    writer.write_all(frame)?;
    Ok(length.len() + frame.len())
}

pub(super) fn read_frame(reader: &mut impl Read) -> io::Result<Bytes> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    // The length may be damaged, so memory is taken only for what is really there.
    let mut frame = Vec::with_capacity((length as usize).min(READ_BUFFER_BYTES));
    if reader.take(length.into()).read_to_end(&mut frame)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(frame.into())
}
