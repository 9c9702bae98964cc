//! A task's output, kept as `alloc/logs/TASK.stdout.N` and `TASK.stderr.N`. The highest `N` is the newest.

mod reader;
mod tail;
mod writer;

use std::io;
use std::path::Path;

pub use reader::LogReader;
pub use tail::Tail;
pub use writer::{LogWriter, Rotation};

use crate::dir::Dir;

/// How much of a file is read and sent at a time.
pub const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The numbered files of one stream of one task.
#[derive(Debug)]
pub struct LogFiles {
    dir: Dir,
    prefix: String,
}

impl LogFiles {
    pub fn open(alloc_dir: &Path, task: &str, stream: Stream) -> io::Result<Self> {
        let prefix = match stream {
            Stream::Stdout => format!("{task}.stdout."),
            Stream::Stderr => format!("{task}.stderr."),
        };
        Ok(Self { dir: Dir::open(alloc_dir)?.child("alloc")?.child("logs")?, prefix })
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    fn name(&self, number: u64) -> String {
        format!("{}{number}", self.prefix)
    }

    /// Oldest first.
    fn numbers(&self) -> io::Result<Vec<u64>> {
        let number_of = |name: String| name.strip_prefix(&self.prefix)?.parse().ok().filter(|&n| self.name(n) == name);
        let mut numbers: Vec<_> = self.dir.names()?.into_iter().filter_map(number_of).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::LogPosition;
    use drover_proto::v1::stream_logs_request::Start;
    use tempfile::TempDir;

    use super::*;

    fn alloc_dir() -> TempDir {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("alloc/logs")).unwrap();
        dir
    }

    fn files(dir: &TempDir) -> LogFiles {
        LogFiles::open(dir.path(), "web", Stream::Stdout).unwrap()
    }

    fn writer(dir: &TempDir, max_files: u32) -> LogWriter {
        LogWriter::open(files(dir), Rotation { max_files, max_bytes: 4 }).unwrap()
    }

    fn rest(reader: &mut LogReader) -> String {
        let chunks = std::iter::from_fn(|| reader.next_chunk().unwrap());
        String::from_utf8(chunks.flat_map(|chunk| chunk.data).collect()).unwrap()
    }

    #[test]
    fn only_the_newest_files_are_kept_and_a_restart_carries_on() {
        let dir = alloc_dir();
        writer(&dir, 3).write(b"abcdefghij").unwrap();
        writer(&dir, 3).write(b"klmnopqr").unwrap();
        assert_eq!(files(&dir).numbers().unwrap(), [2, 3, 4]);
        for (origin, expected) in [
            (Start::SkipBytes(0), "ijklmnopqr"),
            (Start::SkipBytes(5), "nopqr"),
            (Start::SkipBytes(99), ""),
            (Start::TailBytes(0), ""),
            (Start::TailBytes(3), "pqr"),
            (Start::TailBytes(99), "ijklmnopqr"),
            (Start::Resume(LogPosition { file: 3, offset: 1 }), "nopqr"),
            (Start::Resume(LogPosition { file: 3, offset: 4 }), "qr"),
            (Start::Resume(LogPosition { file: 1, offset: 2 }), "ijklmnopqr"),
            (Start::Resume(LogPosition { file: 9, offset: u64::MAX }), ""),
        ] {
            assert_eq!(rest(&mut LogReader::open(files(&dir), origin).unwrap()), expected, "{origin:?}");
        }
    }

    #[test]
    fn a_tail_starts_on_a_line_wherever_the_files_are_cut() {
        for (written, max_files, lines, expected) in [
            ("one\ntwo\nthree\n", 9, 0, ""),
            ("one\ntwo\nthree\n", 9, 1, "three\n"),
            ("one\ntwo\nthree\n", 9, 2, "two\nthree\n"),
            ("one\ntwo\nthree\n", 9, 7, "one\ntwo\nthree\n"),
            ("one\n\nunfinished", 9, 2, "\nunfinished"),
            ("rotated away\nkept\n", 3, 7, "kept\n"),
        ] {
            let dir = alloc_dir();
            writer(&dir, max_files).write(written.as_bytes()).unwrap();
            assert_eq!(rest(&mut LogReader::open(files(&dir), Start::TailLines(lines)).unwrap()), expected);
        }
    }

    #[test]
    fn a_follower_crosses_rotations_and_skips_only_what_was_removed_unread() {
        let dir = alloc_dir();
        let mut reader = LogReader::open(files(&dir), Start::SkipBytes(0)).unwrap();
        assert_eq!(rest(&mut reader), "");
        let mut writer = writer(&dir, 1);
        for (written, read) in [("ab", "ab"), ("cdef", "cdef"), ("gh", "gh"), ("ijklmn", "mn")] {
            writer.write(written.as_bytes()).unwrap();
            assert_eq!(rest(&mut reader), read);
        }
    }

    #[test]
    fn a_link_in_place_of_a_log_is_neither_read_nor_written() {
        let dir = alloc_dir();
        std::fs::write(dir.path().join("private"), "private").unwrap();
        std::os::unix::fs::symlink("../../private", dir.path().join("alloc/logs/web.stdout.0")).unwrap();
        writer(&dir, 2).write(b"own").unwrap();
        assert_eq!(rest(&mut LogReader::open(files(&dir), Start::SkipBytes(0)).unwrap()), "own");
        assert_eq!(std::fs::read(dir.path().join("private")).unwrap(), b"private");
    }
}
