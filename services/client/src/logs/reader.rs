//! Reading a log while it is written and rotated.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use drover_proto::internal::LogChunk;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::LogFiles;

const CHUNK_BYTES: usize = 64 << 10;

/// Where reading starts: so many bytes after the start of what is kept, or before its end.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Start(u64),
    End(u64),
}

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
    pub fn open(files: LogFiles, origin: Origin) -> io::Result<Self> {
        let mut reader = Self { files, current: None };
        let mut numbers = reader.files.numbers()?;
        let (Origin::Start(mut skip) | Origin::End(mut skip)) = origin;
        if let Origin::End(_) = origin {
            numbers.reverse();
        }
        for number in numbers {
            let Some(file) = reader.open_file(number)? else { continue };
            let length = file.metadata()?.len();
            let offset = match origin {
                Origin::Start(_) => skip.min(length),
                Origin::End(_) => length.saturating_sub(skip),
            };
            reader.current = Some(Position { number, file, offset });
            if skip <= length {
                break;
            }
            skip -= length;
        }
        Ok(reader)
    }

    /// `None` when all that has been written so far has been read.
    pub fn next_chunk(&mut self) -> io::Result<Option<LogChunk>> {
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

    fn read(&mut self) -> io::Result<Option<LogChunk>> {
        let Some(Position { number, file, offset }) = &mut self.current else { return Ok(None) };
        let mut data = vec![0; CHUNK_BYTES];
        let length = file.read_at(&mut data, *offset)?;
        data.truncate(length);
        *offset += length as u64;
        let name = format!("alloc/logs/{}", self.files.name(*number));
        Ok((length > 0).then(|| LogChunk { file: name, offset: *offset, data: data.into() }))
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
