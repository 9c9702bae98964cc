//! What is done about a log whose end can't be read.
//!
//! raft-log cuts off any record that seems to run past the end of the file. One flipped bit in a length makes a record
//! seem so, and takes every later entry and vote with it. Nor can it know of a tail that is gone altogether. So the
//! replica notes how far it has synced, and cuts only what lies beyond that and looks torn.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use drover_serve::looks_torn;
use raft_log::RaftLogRecord;
use raft_log::chunked_wal::Config;
use raft_log::codeq::Decode;

use super::log_records::Records;
use super::trouble::{damaged, unreadable, unwritable};

/// Beside the log's directory, so that it tells of the loss of that too.
const MARK: &str = "log.synced";

/// An offset up to which the log is durable, and its complement.
///
/// It is written after each sync and is never synced itself. So it costs no wait, and can only be behind.
pub(super) struct SyncMark(File);

impl SyncMark {
    /// With the offset, which is 0 if the file is new or can't be trusted.
    pub fn open(data_dir: &Path) -> io::Result<(Self, u64)> {
        let path = data_dir.join(MARK);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let (mut file, mut words) = (file.map_err(|error| unwritable(&path, error))?, [[0; 8]; 2]);
        let is_whole = file.read_exact(words.as_flattened_mut()).is_ok();
        let [offset, complement] = words.map(u64::from_be_bytes);
        Ok((Self(file), if is_whole && offset == !complement { offset } else { 0 }))
    }

    pub fn advance(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at([offset, !offset].map(u64::to_be_bytes).as_flattened(), 0)
    }
}

/// One file of the log. Offsets run on from each file to the next, and its name says where it starts.
struct Piece {
    path: PathBuf,
    start: u64,
    /// How many of its bytes are sound records.
    sound: u64,
    rest: Rest,
}

#[derive(PartialEq)]
enum Rest {
    Nothing,
    Torn,
    Damaged,
}

impl Piece {
    fn read(directory: &Path, start: u64) -> io::Result<Self> {
        let path = file_at(directory, start);
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        let (mut unread, mut sound, mut rest) = (&bytes[..], 0, Rest::Nothing);
        while rest == Rest::Nothing && !unread.is_empty() {
            let record = RaftLogRecord::<Records>::decode(&mut unread);
            let reached = bytes.len() - unread.len();
            match record {
                Ok(_) => sound = reached,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => rest = Rest::Torn,
                Err(_) if looks_torn(&bytes, sound..reached) => rest = Rest::Torn,
                Err(_) => rest = Rest::Damaged,
            }
        }
        Ok(Self { path, start, sound: sound as u64, rest })
    }

    fn end(&self) -> u64 {
        self.start + self.sound
    }

    fn damage(&self) -> io::Error {
        damaged(&self.path, format_args!("it can't be read past byte {}", self.sound))
    }

    /// The log should go on past its end.
    fn shortfall(&self) -> io::Error {
        damaged(&self.path, format_args!("it is cut short at byte {}, or the next file is missing", self.sound))
    }

    fn cut(&self) -> io::Result<()> {
        tracing::warn!("cutting a half-written end off {}, at byte {}", self.path.display(), self.sound);
        let file = File::options().write(true).open(&self.path);
        let cut = file.and_then(|file| file.set_len(self.sound).and_then(|()| file.sync_all()));
        cut.map_err(|error| unwritable(&self.path, error))
    }
}

fn file_at(directory: &Path, start: u64) -> PathBuf {
    directory.join(Config::chunk_file_name(start.into()))
}

/// Of the files, in order.
fn starts(directory: &Path) -> io::Result<Vec<u64>> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let names = entries.map_err(|error| unreadable(directory, error))?.into_iter().map(|entry| entry.file_name());
    let mut starts = Vec::from_iter(names.filter_map(|name| Config::parse_chunk_file_name(name.to_str()?).ok()));
    starts.sort_unstable();
    Ok(starts)
}

/// Changes nothing if it finds damage, or less than was `synced`.
pub(super) fn cut_torn_tail(directory: &Path, synced: u64) -> io::Result<()> {
    let (mut starts, mut torn) = (starts(directory)?, Vec::new());
    if starts.is_empty() && synced > 0 {
        return Err(damaged(directory, "its files are missing"));
    }
    // A file is made before the one before it has been synced, and gets its first record afterwards.
    while let Some(start) = starts.pop() {
        let piece = Piece::read(directory, start)?;
        let holds_the_end = piece.sound > 0;
        match piece.rest {
            Rest::Nothing if piece.end() < synced => return Err(piece.shortfall()),
            Rest::Nothing => {}
            Rest::Torn if piece.end() >= synced => torn.push(piece),
            Rest::Torn | Rest::Damaged => return Err(piece.damage()),
        }
        if holds_the_end {
            break;
        }
    }
    torn.iter().try_for_each(Piece::cut)
}

/// Reads the whole log, to name the file that keeps raft-log from opening it.
pub(super) fn find_damage(directory: &Path) -> Option<io::Error> {
    let check = || {
        let starts = starts(directory)?;
        for (position, &start) in starts.iter().enumerate() {
            let piece = Piece::read(directory, start)?;
            if piece.rest != Rest::Nothing {
                return Err(piece.damage());
            } else if starts.get(position + 1).is_some_and(|&next| next != piece.end()) {
                return Err(piece.shortfall());
            }
        }
        Ok(())
    };
    check().err()
}
