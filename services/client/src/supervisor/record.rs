//! The file in which a supervisor says what became of its attempt: lines of JSON, appended as things happen.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container::Remains;
use super::protocol::line;
use super::tree::Process;
use crate::lifecycle::End;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
enum Line {
    Claimed { format: u32, boot: String },
    Created(Remains),
    Spawned(Process),
    Ended(End),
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
        file.write_all(&line(&claimed))?;
        Ok(Self { file, dir })
    }

    pub fn created(&mut self, container: Remains) -> io::Result<()> {
        self.file.write_all(&line(&Line::Created(container)))
    }

    pub fn spawned(&mut self, task: Process) -> io::Result<()> {
        self.file.write_all(&line(&Line::Spawned(task)))
    }

    /// Durable on return. It may be called again after an error.
    pub fn ended(&self, end: &End) -> io::Result<()> {
        // The newline sets it apart from whatever a failed write left.
        let text = [b"\n".as_slice(), &line(&Line::Ended(end.clone()))].concat();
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
        let mut record = Self::default();
        for line in text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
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
}
