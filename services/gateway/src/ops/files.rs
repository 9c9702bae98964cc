//! An allocation's logs and other files, from its node. A stream that is cut short ends with an error.

use drover_proto::internal::open_response::Wanted;
use drover_proto::v1::collect_files_request::Target;
use drover_proto::v1::{
    CollectFilesRequest, ListFilesRequest, ListFilesResponse, ReadFileRequest, ReadFileResponse, StatFileRequest,
    StatFileResponse, StreamLogsRequest, StreamLogsResponse,
};
use futures_util::stream::BoxStream;

use super::tunnel::pick;
use super::{Gateway, Purpose};
use crate::error::{Error, Kind, Result};

const MAX_PATH_BYTES: usize = 4096;

type Answers<T> = BoxStream<'static, Result<T>>;

impl Gateway {
    /// It also gives the name of the task, which the request may leave out.
    pub async fn logs(&self, mut request: StreamLogsRequest) -> Result<(String, Answers<StreamLogsResponse>)> {
        let site = self.locate(&mut request.allocation_id, Purpose::READ).await?;
        let task = site.task(&request.task)?.name.to_string();
        request.task.clone_from(&task);
        Ok((task, self.visit(&site, Wanted::Log(request)).await?.answers(pick!(Log)).await?))
    }

    pub async fn list_files(&self, mut request: ListFilesRequest) -> Result<Answers<ListFilesResponse>> {
        check_path(&request.path)?;
        let site = self.locate(&mut request.allocation_id, Purpose::READ).await?;
        self.visit(&site, Wanted::List(request)).await?.answers(pick!(Files)).await
    }

    pub async fn stat_file(&self, mut request: StatFileRequest) -> Result<StatFileResponse> {
        check_path(&request.path)?;
        let site = self.locate(&mut request.allocation_id, Purpose::READ).await?;
        self.visit(&site, Wanted::Stat(request)).await?.answer(pick!(File)).await
    }

    pub async fn read_file(&self, mut request: ReadFileRequest) -> Result<Answers<ReadFileResponse>> {
        check_path(&request.path)?;
        let site = self.locate(&mut request.allocation_id, Purpose::READ).await?;
        self.visit(&site, Wanted::Read(request)).await?.answers(pick!(Contents)).await
    }

    pub async fn collect_files_of_alloc(&self, mut alloc: String) -> Result<()> {
        let site = self.locate(&mut alloc, Purpose::Change).await?;
        if site.require_live().is_ok() {
            return Err(Kind::Conflict.because(format!("allocation {alloc} has not ended")));
        }
        let wanted = Wanted::Collect(CollectFilesRequest { target: Some(Target::AllocationId(alloc)) });
        self.visit(&site, wanted).await?.next::<()>(|_| None).await.map(drop)
    }

    pub async fn collect_files_of_node(&self, node: &str) -> Result<()> {
        let wanted = Wanted::Collect(CollectFilesRequest { target: Some(Target::Node(node.to_owned())) });
        self.visit_node(node, Purpose::Change, wanted).await?.next::<()>(|_| None).await.map(drop)
    }
}

fn check_path(path: &str) -> Result<()> {
    if path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return Err(Error::invalid(format!("a path has at most {MAX_PATH_BYTES} bytes, and no null among them")));
    }
    Ok(())
}
