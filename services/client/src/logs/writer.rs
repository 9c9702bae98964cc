//! Writing a log, with rotation.

use std::fs::File;
use std::io::{self, Write};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::LogFiles;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rotation {
    pub max_files: u32,
    pub max_bytes: u64,
}

#[derive(Debug)]
pub struct LogWriter {
    files: LogFiles,
    rotation: Rotation,
    number: u64,
    file: File,
    room: u64,
}

impl LogWriter {
    /// Carries on where an earlier attempt left off.
    pub fn open(files: LogFiles, rotation: Rotation) -> io::Result<Self> {
        let open = |number| append_to(&files, number).map(|file| (number, file));
        let newest = files.numbers()?.last().copied().unwrap_or(0);
        // The task may have put something else in the newest one's place.
        let (number, file) = open(newest).or_else(|_| open(newest.saturating_add(1)))?;
        let room = rotation.max_bytes.saturating_sub(file.metadata()?.len());
        Ok(Self { files, rotation, number, file, room })
    }

    pub fn write(&mut self, mut data: &[u8]) -> io::Result<()> {
        while !data.is_empty() {
            if self.room == 0 {
                self.rotate()?;
            }
            let (fits, rest) = data.split_at(data.len().min(self.room.try_into().unwrap_or(usize::MAX)));
            self.room -= fits.len() as u64;
            self.file.write_all(fits)?;
            data = rest;
        }
        Ok(())
    }

    /// A file is complete before the next exists, which is how readers know to move on.
    fn rotate(&mut self) -> io::Result<()> {
        self.number = self.number.saturating_add(1);
        self.file = append_to(&self.files, self.number)?;
        self.room = self.rotation.max_bytes.max(1);
        let oldest_kept = self.number.saturating_sub(self.rotation.max_files.saturating_sub(1).into());
        for number in self.files.numbers()?.into_iter().take_while(|&number| number < oldest_kept) {
            // What can't be removed was put there by the task, and is no reason to lose its output.
            let _ = self.files.dir.remove_file(&self.files.name(number));
        }
        Ok(())
    }
}

fn append_to(files: &LogFiles, number: u64) -> io::Result<File> {
    files.dir.file(&files.name(number), OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE, 0o644)
}
