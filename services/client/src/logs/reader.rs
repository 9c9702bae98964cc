//! Reading a log while it is written and rotated.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use drover_proto::v1::stream_logs_request::Start;
use drover_proto::v1::{LogPosition, StreamLogsResponse};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::{CHUNK_BYTES, LogFiles, Tail};

#[derive(Debug)]
pub struct LogReader {
    files: LogFiles,
    /// Held open, so that it can be finished even if rotation removes it.
    current: Option<Position>,
}

#[derive(Debug)]
struct Position {
    number: u64,
    file: File,
    offset: u64,
}

impl LogReader {
    pub fn open(files: LogFiles, start: Start) -> io::Result<Self> {
        let mut reader = Self { files, current: None };
        let mut numbers = reader.files.numbers()?;
        match start {
            Start::SkipBytes(_) => {}
            Start::TailBytes(_) | Start::TailLines(_) => numbers.reverse(),
            Start::Resume(position) => {
                numbers.drain(..numbers.partition_point(|&number| number <= position.file).saturating_sub(1));
            }
        }
        let (mut passed, mut tail) = (0, Tail::new(if let Start::TailLines(lines) = start { lines } else { 0 }));
        for number in numbers {
            let Some(file) = reader.open_file(number)? else { continue };
            let length = file.metadata()?.len();
            let (offset, is_there) = match start {
                Start::SkipBytes(bytes) => (Some(length.min(bytes - passed)), bytes - passed <= length),
                Start::TailBytes(bytes) => (Some(length.saturating_sub(bytes - passed)), bytes - passed <= length),
                Start::TailLines(_) => (tail.rewind(&file, length, number == 0)?, tail.is_done()),
                Start::Resume(position) => match number.cmp(&position.file) {
                    Ordering::Less => (Some(length), true),
                    Ordering::Equal => (Some(length.min(position.offset)), true),
                    Ordering::Greater => (Some(0), true),
                },
            };
            if offset.is_some() || reader.current.is_none() {
                reader.current = Some(Position { number, file, offset: offset.unwrap_or(length) });
            }
            if is_there {
                break;
            }
            passed += length;
        }
        Ok(reader)
    }

    /// Where the next chunk begins, unless rotation takes it first.
    pub fn position(&self) -> LogPosition {
        self.current.as_ref().map(|at| LogPosition { file: at.number, offset: at.offset }).unwrap_or_default()
    }

    /// `None` when all that has been written so far has been read.
    pub fn next_chunk(&mut self) -> io::Result<Option<StreamLogsResponse>> {
        loop {
            if let Some(chunk) = self.read()? {
                return Ok(Some(chunk));
            }
            let Some(next) = self.following()? else { return Ok(None) };
            // The current file may have had its last bytes written since it was read.
            if let Some(chunk) = self.read()? {
                return Ok(Some(chunk));
            }
            self.current = Some(next);
        }
    }

    fn read(&mut self) -> io::Result<Option<StreamLogsResponse>> {
        let Some(Position { file, offset, .. }) = &mut self.current else { return Ok(None) };
        let mut data = vec![0; CHUNK_BYTES];
        let length = file.read_at(&mut data, *offset)?;
        data.truncate(length);
        *offset += length as u64;
        Ok((length > 0).then(|| StreamLogsResponse { data: data.into(), position: Some(self.position()) }))
    }

    fn following(&self) -> io::Result<Option<Position>> {
        let after = self.current.as_ref().map(|position| position.number);
        for number in self.files.numbers()?.into_iter().filter(|&number| Some(number) > after) {
            if let Some(file) = self.open_file(number)? {
                return Ok(Some(Position { number, file, offset: 0 }));
            }
        }
        Ok(None)
    }

    /// `None` if it has been rotated away, or is not a regular file.
    fn open_file(&self, number: u64) -> io::Result<Option<File>> {
        match self.files.dir.file(&self.files.name(number), OFlags::RDONLY, 0) {
            Ok(file) => Ok(Some(file)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Other) => Ok(None),
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::LOOP | Errno::NXIO)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
