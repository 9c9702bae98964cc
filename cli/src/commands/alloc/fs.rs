//! `drover alloc fs`.

use anyhow::{Result, ensure};
use drover_proto::v1::read_file_request::Start;
use drover_proto::v1::{FileEvent, FileInfo, ListFilesRequest, ReadFileRequest, StatFileRequest};

use super::Choice;
use super::logs::Tail;
use crate::output::{Page, json, remark, words, write_bytes};
use crate::session::{Files, Session, Target, required};

#[derive(clap::Args)]
pub struct Fs {
    #[command(flatten)]
    choice: Choice,
    /// A directory or a file, relative to the allocation's directory
    #[arg(default_value = "/")]
    path: String,
    /// Describe it, in place of listing or printing it
    #[arg(long, conflicts_with_all = ["follow", "tail", "lines", "bytes"])]
    stat: bool,
    /// Give sizes in bytes
    #[arg(short = 'H')]
    exact: bool,
    /// Print the listing or description as the gRPC API's records, in JSON
    #[arg(long, conflicts_with_all = ["follow", "tail", "lines", "bytes"])]
    json: bool,
    /// Go on as the file grows, until it is removed or the allocation ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    tail: Tail,
    #[command(flatten)]
    target: Target,
}

impl Fs {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let (allocation_id, path) = (self.choice.find(&session).await?.id, self.path.clone());
        let request = StatFileRequest { allocation_id: allocation_id.clone(), path: path.clone() };
        let file = required(session.call_once(Files::stat_file, request).await?.file)?;
        let start = self.tail.start(Start::TailLines, Start::TailBytes);
        if self.stat {
            return if self.json { json::print(&json::of(&file)?) } else { self.show(&[file]) };
        } else if !file.directory || self.follow || start.is_some() {
            ensure!(!self.json, "-json is for a directory, or for -stat");
            let request = ReadFileRequest { allocation_id, path, follow: self.follow, limit_bytes: 0, start };
            return self.print(&session, request).await;
        }
        let mut parts = session.call_once(Files::list_files, ListFilesRequest { allocation_id, path }).await?;
        let mut files = Vec::new();
        while let Some(part) = parts.message().await.map_err(|status| session.broken(status))? {
            files.extend(part.files);
        }
        if self.json { json::print(&json::of_all(&files)?) } else { self.show(&files) }
    }

    fn show(&self, files: &[FileInfo]) -> Result<()> {
        let rows = files.iter().map(|file| {
            let size = if self.exact { file.size.to_string() } else { words::bytes(file.size) };
            let slash = words::when(file.directory && file.name != "/", "/");
            [file.mode.clone(), size, words::date(file.modify_time), file.name.clone() + &slash]
        });
        Page::new().listing("No files", ["Mode", "Size", "Modified", "Name"], rows).print()
    }

    async fn print(&self, session: &Session, request: ReadFileRequest) -> Result<()> {
        let mut parts = session.call_once(Files::read_file, request).await?;
        while let Some(part) = parts.message().await.map_err(|status| session.broken(status))? {
            match part.event() {
                FileEvent::Unspecified => write_bytes(&part.data)?,
                event => remark(format_args!("{} was {}", self.path, words::last_word(event.as_str_name()))),
            }
        }
        Ok(())
    }
}
