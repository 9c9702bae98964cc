//! `drover alloc logs`.

use anyhow::Result;
use drover_proto::v1::StreamLogsRequest;
use drover_proto::v1::stream_logs_request::Start;

use super::Choice;
use crate::output::{Page, write_bytes};
use crate::session::{Allocations, Session, Target};

const DEFAULT_TAIL_LINES: u64 = 10;
/// A line that grows longer than this is passed on in parts.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    choice: Choice,
    /// The task, if the group has several
    #[arg(id = "task-argument", value_name = "TASK", conflicts_with = "task")]
    task_argument: Option<String>,
    /// The task, given as a flag
    #[arg(long)]
    task: Option<String>,
    /// Standard output, which is the default
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Standard error, in place of standard output
    #[arg(long)]
    stderr: bool,
    /// Go on until the task has ended
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    tail: Tail,
    #[command(flatten)]
    target: Target,
}

/// The flags that ask for the end of a log or a file.
#[derive(clap::Args)]
pub struct Tail {
    /// Only the last ten lines, or as much as -n or -c says
    #[arg(long)]
    tail: bool,
    /// Only this many lines from the end
    #[arg(short = 'n', conflicts_with = "bytes")]
    lines: Option<u64>,
    /// Only this many bytes from the end
    #[arg(short = 'c')]
    bytes: Option<u64>,
}

impl Tail {
    pub fn start<T>(&self, in_lines: fn(u64) -> T, in_bytes: fn(u64) -> T) -> Option<T> {
        self.bytes.map(in_bytes).or(self.lines.or(self.tail.then_some(DEFAULT_TAIL_LINES)).map(in_lines))
    }
}

impl Logs {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let request = StreamLogsRequest {
            allocation_id: self.choice.find(&session).await?.id,
            task: self.task.or(self.task_argument).unwrap_or_default(),
            stderr: self.stderr,
            follow: self.follow,
            start: self.tail.start(Start::TailLines, Start::TailBytes),
        };
        read(&session, request, write_bytes).await
    }
}

/// Hands each piece of a log to `take`, once, through restarts of the gateway and of the node's client.
async fn read(
    session: &Session,
    mut request: StreamLogsRequest,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    loop {
        let mut stream = session.call(Allocations::stream_logs, request.clone()).await?;
        let broken = loop {
            match stream.message().await {
                Ok(Some(piece)) => {
                    take(&piece.data)?;
                    request.start = piece.position.map(Start::Resume);
                }
                Ok(None) => return Ok(()),
                Err(status) => break status,
            }
        };
        session.may_resume(broken).await?;
    }
}

/// Prints a log a line at a time, each after `label`, so that several can share a terminal.
pub async fn print_labelled(session: &Session, request: StreamLogsRequest, label: &str) -> Result<()> {
    let print = |text: &[u8]| {
        Page::new().lines(String::from_utf8_lossy(text).lines().map(|line| format!("{label} | {line}"))).print()
    };
    let mut unfinished = Vec::new();
    let read = read(session, request, |data| {
        unfinished.extend_from_slice(data);
        let whole = unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        let ready = if unfinished.len() - whole > MAX_LINE_BYTES { unfinished.len() } else { whole };
        print(unfinished.drain(..ready).as_slice())
    });
    let read = read.await;
    print(&unfinished).and(read)
}
