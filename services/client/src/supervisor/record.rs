//! The file in which a supervisor says what became of its attempt: lines of JSON, appended as things happen.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::container::Remains;
use super::protocol::line;
use super::tree::Process;
use crate::lifecycle::End;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
enum Line {
    Claimed {
        format: u32,
        boot: String,
    },
    Created(Remains),
    Spawned(Process),
    Ended(End),
    /// Of the next line. Earlier supervisors wrote none.
    Checksum(u64),
}

fn checked(fact: &Line) -> Vec<u8> {
    let text = line(fact);
    [line(&Line::Checksum(xxh3_64(text.trim_ascii_end()))), text].concat()
}

pub(super) struct Claim {
    file: File,
    dir: File,
}

impl Claim {
    /// Fails with `AlreadyExists` for all but the first to try. It needs no fsync: after a reboot, the client repeats
    /// no launch.
    pub fn take(path: &Path) -> io::Result<Self> {
        let dir = File::open(path.parent().unwrap_or(path))?;
        let claimed = Line::Claimed { format: FORMAT, boot: crate::fingerprint::boot_id()? };
        let mut file = File::create_new(path)?;
        file.write_all(&checked(&claimed))?;
        Ok(Self { file, dir })
    }

    pub fn created(&mut self, container: Remains) -> io::Result<()> {
        self.file.write_all(&checked(&Line::Created(container)))
    }

    pub fn spawned(&mut self, task: Process) -> io::Result<()> {
        self.file.write_all(&checked(&Line::Spawned(task)))
    }

    /// Durable on return. It may be called again after an error.
    pub fn ended(&self, end: &End) -> io::Result<()> {
        // The newline sets it apart from whatever a failed write left.
        let text = [b"\n".as_slice(), &checked(&Line::Ended(end.clone()))].concat();
        self.file.write_all_at(&text, self.file.metadata()?.len())?;
        self.file.sync_data()?;
        self.dir.sync_all()
    }
}

/// What a supervisor that is gone had written. A crash can cut it short anywhere.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub boot: Option<String>,
    pub container: Option<Remains>,
    pub task: Option<Process>,
    pub end: Option<End>,
}

impl Record {
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let (mut record, mut checksum) = (Self::default(), None);
        for text in text.split(|&byte| byte == b'\n') {
            let is_sound = checksum.take().is_none_or(|checksum| checksum == xxh3_64(text));
            let Ok(line) = serde_json::from_slice(text) else { continue };
            match line {
                Line::Checksum(next) => checksum = Some(next),
                _ if !is_sound => tracing::warn!("{} is damaged, and a line of it is ignored", path.display()),
                Line::Claimed { format: FORMAT, boot } => record.boot = Some(boot),
                Line::Claimed { format, .. } => {
                    return Err(io::Error::other(format!("its record has format {format}, of a newer Drover")));
                }
                Line::Created(container) => record.container = Some(container),
                Line::Spawned(task) => record.task = Some(task),
                Line::Ended(end) => record.end = Some(end),
            }
        }
        Ok(Some(record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_is_claimed_once_and_a_torn_end_is_no_end() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("attempt");
        assert!(Record::read(&path).unwrap().is_none());
        let claim = Claim::take(&path).unwrap();
        assert_eq!(Claim::take(&path).err().unwrap().kind(), ErrorKind::AlreadyExists);

        claim.ended(&End::Cancelled).unwrap();
        claim.file.set_len(claim.file.metadata().unwrap().len() - 3).unwrap();
        assert_eq!(Record::read(&path).unwrap().unwrap().end, None);
        claim.ended(&End::Cancelled).unwrap();
        assert_eq!(Record::read(&path).unwrap().unwrap().end, Some(End::Cancelled));

        fs::write(&path, r#"{"Claimed":{"format":2,"boot":""}}"#).unwrap();
        assert!(Record::read(&path).is_err());
    }

    #[test]
    fn a_flipped_bit_can_lose_an_end_but_not_change_it() {
        let dir = tempfile::tempdir().unwrap();
        let (path, end) = (dir.path().join("attempt"), End::NotStarted(crate::lifecycle::StartError::passing("why")));
        Claim::take(&path).unwrap().ended(&end).unwrap();
        let (bytes, file) = (fs::read(&path).unwrap(), File::options().write(true).open(&path).unwrap());
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            file.write_all_at(&damaged, 0).unwrap();
            assert!(Record::read(&path).unwrap().unwrap().end.is_none_or(|read| read == end), "{bit}");
        }
    }
}
