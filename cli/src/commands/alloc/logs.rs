//! `drover alloc logs`.

use anyhow::{Context, Result};
use drover_proto::v1::stream_logs_request::Start;
use drover_proto::v1::{Allocation, ListAllocationsRequest, StreamLogsRequest};

use super::{find, sort};
use crate::commands::job;
use crate::output::write_bytes;
use crate::session::{Allocations, Session, Target};

const DEFAULT_TAIL_LINES: usize = 10;
/// How far from the end `-n` looks for its lines.
const MAX_TAIL_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Logs {
    /// The allocation's ID, or the start of it; with -job, a job's ID
    allocation: String,
    /// The task, if the group has several
    #[arg(id = "task-argument", value_name = "TASK", conflicts_with = "task")]
    task_argument: Option<String>,
    /// The task, given as a flag
    #[arg(long)]
    task: Option<String>,
    /// Take the job's first live allocation, or else the last that ended
    #[arg(long)]
    job: bool,
    /// Standard output, which is the default
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Standard error, in place of standard output
    #[arg(long)]
    stderr: bool,
    /// Go on until the task has ended
    #[arg(short, long)]
    follow: bool,
    /// Only the last ten lines, or as much as -n or -c says
    #[arg(long)]
    tail: bool,
    /// Only this many lines from the end
    #[arg(short = 'n', conflicts_with = "bytes")]
    lines: Option<usize>,
    /// Only this many bytes from the end
    #[arg(short = 'c')]
    bytes: Option<u64>,
    #[command(flatten)]
    target: Target,
}

impl Logs {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let alloc =
            if self.job { first_of(&session, &self.allocation).await } else { find(&session, &self.allocation).await };
        let mut request = StreamLogsRequest {
            allocation_id: alloc?.id,
            task: self.task.or(self.task_argument).unwrap_or_default(),
            stderr: self.stderr,
            follow: self.follow,
            start: self.bytes.map(Start::TailBytes),
        };
        if let Some(lines) = self.lines.or((self.tail && self.bytes.is_none()).then_some(DEFAULT_TAIL_LINES)) {
            // The API counts bytes, so the end of the log is read first to find out how many those lines are.
            let mut end = Vec::new();
            let peek =
                StreamLogsRequest { follow: false, start: Some(Start::TailBytes(MAX_TAIL_BYTES)), ..request.clone() };
            read(&session, peek, |data| {
                end.extend_from_slice(data);
                Ok(())
            })
            .await?;
            let tail = last_lines(&end, lines);
            if !self.follow {
                return write_bytes(tail);
            }
            request.start = Some(Start::TailBytes(tail.len() as u64));
        }
        read(&session, request, write_bytes).await
    }
}

/// Hands each piece of a log to `take`.
pub async fn read(
    session: &Session,
    request: StreamLogsRequest,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut stream = session.call(Allocations::stream_logs, request).await?;
    while let Some(piece) = stream.message().await.map_err(|status| session.broken(status))? {
        take(&piece.data)?;
    }
    Ok(())
}

async fn first_of(session: &Session, job: &str) -> Result<Allocation> {
    let job = job::find(session, job).await?;
    let request = ListAllocationsRequest { namespace: job.namespace, job_id: job.id.clone(), ..Default::default() };
    let mut allocations = session.list_allocations(request).await?;
    sort(&mut allocations);
    allocations.into_iter().next().with_context(|| format!("job {:?} has no allocations", job.id))
}

fn last_lines(text: &[u8], count: usize) -> &[u8] {
    let length: usize = text.split_inclusive(|&byte| byte == b'\n').rev().take(count).map(<[u8]>::len).sum();
    &text[text.len() - length..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_line_counts_as_one() {
        assert_eq!(last_lines(b"a\nb\nc\n", 2), b"b\nc\n");
        assert_eq!(last_lines(b"a\nb\nc", 2), b"b\nc");
        assert_eq!(last_lines(b"a\n", 5), b"a\n");
        assert_eq!(last_lines(b"a\n", 0), b"");
    }
}
