//! Reads a task's log from its node.

use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{Name, Query};
use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::Wanted;
use drover_proto::internal::{LogChunk, ReadLog};
use drover_serve::wire;
use futures_util::stream::{self, BoxStream, StreamExt};

use super::tunnel::Tunnel;
use super::{Gateway, Purpose, at_once};
use crate::error::{Error, Kind, Result};
use crate::view::AllocView;

pub struct LogRequest {
    /// An ID, or the start of one.
    pub alloc: String,
    /// Empty for the group's only task.
    pub task: String,
    pub stderr: bool,
    pub follow: bool,
    /// Bytes from the start of what is kept, or before its end.
    pub offset: u64,
    pub from_end: bool,
}

impl Gateway {
    /// A log that is cut short ends with an error.
    pub async fn logs(self: Arc<Self>, request: LogRequest) -> Result<BoxStream<'static, Result<LogChunk>>> {
        let LogRequest { alloc, task, stderr, follow, offset, from_end } = request;
        let id = self.find_alloc(&alloc, Purpose::READ).await?;
        let excerpt = self.read(Query::Alloc(id), at_once(false)).await?;
        let view = AllocView::only(&excerpt, id)?;
        let task = choose_task(view.group().ok_or_else(|| Error::not_found("the allocation's group"))?, &task)?.into();
        let node = view.node.ok_or_else(|| Error::not_found(format_args!("the node of allocation {}", id.short())))?;

        let wanted = ReadLog { alloc_id: wire::uuid_to_bytes(id.0), task, stderr, offset, from_end, follow };
        let tunnel = self.open_tunnel(view.alloc.node, &node.name, Wanted::Log(wanted)).await?;
        let chunks = stream::try_unfold((self, tunnel), async |(gateway, mut tunnel)| {
            let chunk = gateway.unless_shut_down(next_chunk(&mut tunnel)).await?;
            Ok(chunk.map(|chunk| (chunk, (gateway, tunnel))))
        });
        Ok(chunks.boxed())
    }
}

fn choose_task(group: &Group, wanted: &str) -> Result<Name> {
    let names = || group.tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>().join(", ");
    match (&group.tasks[..], group.task(wanted)) {
        (_, Some(task)) => Ok(task.name.clone()),
        ([only], None) if wanted.is_empty() => Ok(only.name.clone()),
        _ if wanted.is_empty() => Err(Error::invalid(format!("name a task of group {:?}: {}", group.name, names()))),
        _ => Err(Kind::NotFound.because(format!("group {:?} has no task {wanted:?}, only {}", group.name, names()))),
    }
}

async fn next_chunk(tunnel: &mut Tunnel) -> Result<Option<LogChunk>> {
    match tunnel.from_node.message().await.ok().flatten().and_then(|request| request.item) {
        Some(Item::Chunk(chunk)) => Ok(Some(chunk)),
        Some(Item::Done(_)) => Ok(None),
        Some(Item::Error(error)) if error.not_found => Err(Kind::NotFound.because(error.message)),
        Some(Item::Error(error)) => Err(Kind::Unavailable.because(error.message)),
        Some(Item::Ticket(_)) | None => Err(Kind::Unavailable.because("the node hung up before the end of the log")),
    }
}
