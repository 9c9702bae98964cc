//! Lists, describes and sends the files in an allocation's directory, and has directories removed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use drover_proto::internal::open_request::Item;
use drover_proto::v1::collect_files_request::Target;
use drover_proto::v1::read_file_request::Start;
use drover_proto::v1::{
    CollectFilesRequest, FileEvent, ListFilesRequest, ListFilesResponse, ReadFileRequest, ReadFileResponse,
    StatFileRequest, StatFileResponse,
};
use tonic::{Code, Status};

use super::browse::Place;
use super::{Line, Usher, alloc_id, no_directory};
use crate::dir::Dir;
use crate::lifecycle::{Collect, Event};
use crate::logs::{CHUNK_BYTES, Tail};
use crate::threads::blocking;

const FILES_IN_A_MESSAGE: usize = 1000;

impl Usher {
    pub(super) async fn list_files(&self, request: ListFilesRequest, line: &Line) -> Result<(), Status> {
        let mut files = self.at(&request.allocation_id, &request.path, Place::list).await?.into_iter();
        loop {
            line.send(Item::Files(ListFilesResponse { files: files.by_ref().take(FILES_IN_A_MESSAGE).collect() }))
                .await?;
            if files.as_slice().is_empty() {
                return Ok(());
            }
        }
    }

    pub(super) async fn stat_file(&self, request: StatFileRequest) -> Result<StatFileResponse, Status> {
        Ok(StatFileResponse { file: Some(self.at(&request.allocation_id, &request.path, Place::describe).await?) })
    }

    pub(super) async fn read_file(&self, request: ReadFileRequest, line: &Line) -> Result<(), Status> {
        let ReadFileRequest { allocation_id, path, follow, limit_bytes, start } = request;
        let resident = self.residents.get(alloc_id(&allocation_id)?).filter(|_| follow);
        let opening = move |place: &Place| place.open().and_then(|file| Ok((seek(&file, start)?, Arc::new(file))));
        let (mut offset, file) = self.at(&allocation_id, &path, opening).await?;
        let mut following = resident.map(|it| io::Result::Ok((it.view(), self.changes.watch(&file)?))).transpose()?;
        let send = |data: Vec<u8>, offset, event: FileEvent| {
            line.send(Item::Contents(ReadFileResponse { data: data.into(), offset, event: event.into() }))
        };
        send(Vec::new(), offset, FileEvent::Unspecified).await?;

        let mut left = if limit_bytes == 0 { u64::MAX } else { limit_bytes };
        while left > 0 {
            let file = file.clone();
            let (metadata, data) =
                blocking(move || std::io::Result::Ok((file.metadata()?, read(&file, offset, left)?))).await?;
            if !data.is_empty() {
                (offset, left) = (offset + data.len() as u64, left - data.len() as u64);
                send(data, offset, FileEvent::Unspecified).await?;
                continue;
            }
            let Some((view, writes)) = &mut following else { break };
            if metadata.nlink() == 0 {
                return send(Vec::new(), offset, FileEvent::Deleted).await;
            } else if metadata.len() < offset {
                offset = 0;
                send(Vec::new(), offset, FileEvent::Truncated).await?;
                continue;
            }
            tokio::select! {
                () = writes.next() => {}
                changed = view.changed() => following = following.filter(|_| changed.is_ok()),
            }
        }
        Ok(())
    }

    pub(super) async fn collect(&self, request: CollectFilesRequest) -> Result<(), Status> {
        let which = match request.target {
            Some(Target::AllocationId(text)) => Collect::One(alloc_id(&text)?),
            Some(Target::Node(_)) | None => Collect::Oldest(usize::MAX),
        };
        if matches!(which, Collect::One(alloc) if self.residents.get(alloc).is_some()) {
            return Err(Status::failed_precondition("the allocation's tasks have not all ended"));
        }
        let asked = self.residents.host.events.send(Event::Collect(which)).await;
        asked.map_err(|_| Status::unavailable("the node's client is shutting down"))
    }

    async fn at<T: Send + 'static>(
        &self,
        alloc: &str,
        path: &str,
        look: impl FnOnce(&Place) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let alloc = alloc_id(alloc)?;
        let (root_path, wanted) = (self.residents.host.allocs.join(alloc.to_string()), path.to_owned());
        let looking = blocking(move || match Dir::open(&root_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            root => look(&Place::find(root?, &root_path, &wanted)?).map(Some),
        });
        looking.await.map_err(|error| refusal(path, &error))?.ok_or_else(|| no_directory(alloc))
    }
}

fn refusal(path: &str, error: &io::Error) -> Status {
    let (code, why) = match error.kind() {
        ErrorKind::NotFound => (Code::NotFound, "there is no such file or directory".to_owned()),
        ErrorKind::NotADirectory => (Code::InvalidArgument, "it is not a directory".to_owned()),
        ErrorKind::IsADirectory => (Code::InvalidArgument, "it is a directory".to_owned()),
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename => (Code::InvalidArgument, error.to_string()),
        ErrorKind::PermissionDenied => (Code::PermissionDenied, error.to_string()),
        _ => (Code::Internal, error.to_string()),
    };
    Status::new(code, format!("can't read {path:?}: {why}"))
}

fn seek(file: &File, start: Option<Start>) -> io::Result<u64> {
    let length = file.metadata()?.len();
    Ok(match start.unwrap_or(Start::SkipBytes(0)) {
        Start::SkipBytes(bytes) => bytes.min(length),
        Start::TailBytes(bytes) => length.saturating_sub(bytes),
        Start::TailLines(lines) => Tail::new(lines).rewind(file, length, true)?.unwrap_or(length),
    })
}

fn read(file: &File, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut data = vec![0; most.min(CHUNK_BYTES as u64) as usize];
    let length = file.read_at(&mut data, offset)?;
    data.truncate(length);
    Ok(data)
}
