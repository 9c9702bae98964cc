//! Finds where the last lines of a text begin, going back through the files that hold it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::CHUNK_BYTES;

/// How far back lines are looked for.
const MAX_TAIL_BYTES: u64 = 64 << 20;

pub struct Tail {
    lines_left: u64,
    bytes_passed: u64,
}

impl Tail {
    pub fn new(lines: u64) -> Self {
        Self { lines_left: lines, bytes_passed: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.lines_left == 0 || self.bytes_passed >= MAX_TAIL_BYTES
    }

    /// Goes back from `end`, and returns the earliest start of a line that it passed. Only in the `first` file of the
    /// text is the beginning known to be one.
    pub fn rewind(&mut self, file: &File, mut end: u64, first: bool) -> io::Result<Option<u64>> {
        let (mut found, mut buffer) = (None, vec![0; CHUNK_BYTES]);
        while end > 0 && !self.is_done() {
            let start = end.saturating_sub(CHUNK_BYTES as u64);
            let chunk = &mut buffer[..(end - start) as usize];
            file.read_exact_at(chunk, start)?;
            // The text's very last byte ends a line, and begins none.
            let searched = &chunk[..chunk.len() - usize::from(self.bytes_passed == 0)];
            for (at, _) in searched.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'\n') {
                (found, self.lines_left) = (Some(start + at as u64 + 1), self.lines_left - 1);
                if self.lines_left == 0 {
                    break;
                }
            }
            (self.bytes_passed, end) = (self.bytes_passed + (end - start), start);
        }
        Ok(if first && end == 0 && self.lines_left > 0 { Some(0) } else { found })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_looked_for_no_further_back_than_the_limit() {
        let file = tempfile::tempfile().unwrap();
        for at in [0, CHUNK_BYTES as u64] {
            file.write_all_at(b"\n", at).unwrap();
        }
        let end = MAX_TAIL_BYTES + CHUNK_BYTES as u64;
        file.set_len(end).unwrap();
        assert_eq!(Tail::new(2).rewind(&file, end, true).unwrap(), Some(CHUNK_BYTES as u64 + 1));
    }
}
