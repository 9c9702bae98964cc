//! Snapshots for operators. A restore goes through the log, so every replica makes it at the same point or not at all.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use anyhow::Context;
use bytes::Bytes;
use drover_ledger::{Findings, Frozen};
use drover_link::{MAX_SNAPSHOT_BYTES, SNAPSHOT_PIECE_BYTES};
use drover_model::codec::{self, Wire};
use drover_model::{Command, Cursor, OperatorCommand, Timestamp, Upkeep};
use drover_proto::internal::{Batch, Order, Restoration, RestoreRequest, SaveResponse};
use drover_serve::wire;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use prost::Message;
use ring::digest;
use tokio_util::io::ReaderStream;
use tonic::{Status, Streaming};
use uuid::Uuid;

use crate::leader::not_leader;
use crate::machine::BATCH_FORMAT;
use crate::raft::{EncodedBatch, Replies, snapshots};
use crate::replica::Replica;
use crate::{blocking, in_background};

/// What a snapshot file holds.
pub struct Inventory {
    pub cursor: Cursor,
    /// Of its last change.
    pub time: Timestamp,
    pub records: Vec<(&'static str, usize)>,
    /// Those that its variables are sealed with.
    pub keys: Vec<String>,
}

/// Reads all of it, so a file that passes can be restored.
pub fn inspect_snapshot(path: &Path) -> anyhow::Result<Inventory> {
    let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    let ledger = snapshots::import(BufReader::new(file), |header| header).map_err(damaged).map_err(anyhow::Error::msg);
    let ledger = ledger.with_context(|| path.display().to_string())?;
    let keys = ledger.sealing_keys().map(|key| key.to_string()).collect();
    let records = [ledger.sizes(), ledger.sizes_of_settings()].concat();
    Ok(Inventory { cursor: ledger.cursor(), time: ledger.time(), records, keys })
}

fn damaged(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the snapshot can't be used: it is cut short".to_owned(),
        _ => format!("the snapshot can't be used: {error}"),
    }
}

pub async fn save(replica: &Replica, stale: bool) -> Result<BoxStream<'static, Result<SaveResponse, Status>>, Status> {
    replica.ready_to_read(stale).await?;
    let (ledger, file) =
        (replica.keeper.with(|machine| machine.ledger.freeze()).await, replica.snapshots.scratch_file());
    let written = in_background(move || write(file?, &ledger)).await;
    let (file, first) = written.map_err(|error| Status::failed_precondition(format!("can't write it: {error}")))?;
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file), SNAPSHOT_PIECE_BYTES);
    let rest = pieces.map_ok(|piece| SaveResponse { piece, ..SaveResponse::default() }).map_err(Status::from);
    Ok(stream::iter([Ok(first)]).chain(rest).boxed())
}

/// The digest must come before the data, so the file is written whole first.
fn write(mut file: File, ledger: &Frozen) -> io::Result<(File, SaveResponse)> {
    snapshots::export(&file, ledger)?;
    let (size, mut hash) = (file.stream_position()?, digest::Context::new(&digest::SHA256));
    let mut buffer = vec![0; SNAPSHOT_PIECE_BYTES];
    file.rewind()?;
    while let length @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    file.rewind()?;
    let sha256 = Bytes::copy_from_slice(hash.finish().as_ref());
    Ok((file, SaveResponse { index: ledger.header().cursor.index.0, size, sha256, piece: Bytes::new() }))
}

/// Returns the encoded reply.
pub async fn restore(replica: &Replica, mut messages: Streaming<RestoreRequest>) -> Result<Bytes, Status> {
    replica.leadership()?;
    let _alone = replica.upkeep.lock().await;
    let first = messages.message().await?.ok_or_else(|| Status::invalid_argument("the snapshot is empty"))?;
    let RestoreRequest { request_id, actor, piece } = first;
    wire::uuid_from_bytes(&request_id)?;
    let mut snapshot = piece.to_vec();
    while let Some(message) = messages.message().await? {
        snapshot.extend_from_slice(&message.piece);
        if snapshot.len() > MAX_SNAPSHOT_BYTES {
            return Err(Status::invalid_argument(format!("a snapshot is at most {} MiB", MAX_SNAPSHOT_BYTES >> 20)));
        }
    }
    let (keyring, snapshot) = (replica.keyring.clone(), Bytes::from(snapshot));
    let file = snapshot.clone();
    let checked = blocking(move || {
        // Once it is in the log, a file that can't be read would halt every replica.
        let ledger = snapshots::import(&file[..], |header| header);
        let ledger = ledger.map_err(|error| Status::invalid_argument(damaged(error)))?;
        keyring.check_covers(&ledger).map_err(|why| Status::failed_precondition(format!("the snapshot's {why}")))?;
        Ok::<_, Status>(ledger.index())
    });
    let command = Command::from(OperatorCommand::Note(Upkeep::Restored(checked.await?))).encode();
    let order = Order { request_id, command, findings: codec::encode(&Findings { actor, ..Findings::default() }) };

    let epoch = wire::uuid_to_bytes(Uuid::new_v4());
    for start in (0..snapshot.len()).step_by(SNAPSHOT_PIECE_BYTES) {
        let piece = snapshot.slice(start..snapshot.len().min(start + SNAPSHOT_PIECE_BYTES));
        append(replica, Restoration { piece, epoch: epoch.clone(), offset: start as u64 }, Vec::new()).await?;
    }
    let end = Restoration { piece: Bytes::new(), epoch, offset: snapshot.len() as u64 };
    append(replica, end, vec![order]).await?.into_iter().next().ok_or_else(not_leader)
}

async fn append(replica: &Replica, restoration: Restoration, orders: Vec<Order>) -> Result<Replies, Status> {
    let (time, term) = (drover_serve::now().0, replica.view.borrow().term);
    let batch = Batch { format: BATCH_FORMAT, time, term, orders, restoration: Some(restoration) };
    let written = replica.raft.client_write(EncodedBatch(batch.encode_to_vec().into())).await;
    Ok(written.map_err(|_| not_leader())?.data)
}
