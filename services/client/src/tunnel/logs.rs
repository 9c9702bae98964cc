//! Sends a task's log.

use std::io::ErrorKind;

use drover_model::TaskPhase;
use drover_proto::internal::open_request::Item;
use drover_proto::v1::stream_logs_request::Start;
use drover_proto::v1::{LogPosition, StreamLogsRequest, StreamLogsResponse};
use tokio::sync::watch;
use tonic::Status;

use super::{Line, Usher, alloc_id, no_directory};
use crate::lifecycle::View;
use crate::logs::{LogFiles, LogReader, Stream};
use crate::threads::blocking;

/// What becomes of a task. One whose allocation has ended is dead.
struct Fate<'a> {
    view: Option<watch::Receiver<View>>,
    task: &'a str,
}

impl Usher {
    pub(super) async fn send_log(&self, request: StreamLogsRequest, line: &Line) -> Result<(), Status> {
        let StreamLogsRequest { allocation_id, task, stderr, follow, start } = request;
        let (alloc, stream) = (alloc_id(&allocation_id)?, if stderr { Stream::Stderr } else { Stream::Stdout });
        let mut fate = Fate { view: self.residents.get(alloc).map(|resident| resident.view()), task: &task };
        let (was_live, mut start) = (fate.view.is_some(), start.unwrap_or(Start::SkipBytes(0)));
        let mark =
            |position| line.send(Item::Log(StreamLogsResponse { position: Some(position), ..Default::default() }));

        let mut waited = false;
        let files = loop {
            let may_come = follow && fate.phase() == TaskPhase::Pending;
            let (dir, task) = (self.residents.host.allocs.join(alloc.to_string()), task.clone());
            match blocking(move || LogFiles::open(&dir, &task, stream)).await {
                Err(error) if error.kind() == ErrorKind::NotFound && was_live => {}
                Err(error) if error.kind() == ErrorKind::NotFound => return Err(no_directory(alloc)),
                opened => break opened?,
            }
            // All that the task writes comes after the request.
            start = Start::SkipBytes(0);
            if !std::mem::replace(&mut waited, true) {
                mark(LogPosition::default()).await?;
            }
            if !may_come {
                return Ok(());
            }
            fate.changed().await;
        };
        let mut writes = follow.then(|| self.changes.watch(files.dir())).transpose()?;
        let mut reader = blocking(move || LogReader::open(files, start)).await?;
        if !waited {
            mark(reader.position()).await?;
        }
        loop {
            // Looked at before reading: a task is dead only once all its output is written.
            let dead = fate.phase() == TaskPhase::Dead;
            loop {
                let chunk;
                (reader, chunk) = blocking(move || reader.next_chunk().map(|chunk| (reader, chunk))).await?;
                let Some(chunk) = chunk else { break };
                line.send(Item::Log(chunk)).await?;
            }
            let Some(writes) = writes.as_mut().filter(|_| !dead) else { return Ok(()) };
            tokio::select! {
                () = writes.next() => {}
                () = fate.changed() => {}
            }
        }
    }
}

impl Fate<'_> {
    fn phase(&mut self) -> TaskPhase {
        let phase = self.view.as_mut().and_then(|view| Some(view.borrow_and_update().task(self.task)?.0.phase));
        phase.unwrap_or(TaskPhase::Dead)
    }

    async fn changed(&mut self) {
        if let Some(view) = &mut self.view
            && view.changed().await.is_err()
        {
            self.view = None;
        }
    }
}
