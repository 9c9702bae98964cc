//! The text of the files being read, and positions in it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::limits::MAX_FILE_BYTES;
use crate::problem::Problem;

/// A stretch of one of the [`Sources`]. The default is nowhere: JSON that came without its text has no positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct At {
    file: Option<u32>,
    start: u32,
    end: u32,
}

impl At {
    /// From the start of this stretch to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end.max(self.end), ..self }
    }

    pub fn or(self, other: Self) -> Self {
        if self.file.is_some() { self } else { other }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn order(self) -> (Option<u32>, u32) {
        (self.file, self.start)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    index: u32,
    pub name: String,
    /// Without a byte order mark, and with `\n` for every line ending.
    pub text: String,
}

impl Source {
    /// Another text, whose positions stand for the same ones in this file.
    pub fn with_text(&self, text: String) -> Self {
        Self { index: self.index, name: self.name.clone(), text }
    }

    pub fn at(&self, range: Range<usize>) -> At {
        At { file: Some(self.index), start: range.start as u32, end: range.end as u32 }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources(Vec<Arc<Source>>);

impl Sources {
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<Arc<Source>, Problem> {
        if bytes.len() > MAX_FILE_BYTES {
            let message = format!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Problem::error(At::default(), message));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() + 1;
            Problem::error(At::default(), format!("{name}:{line}: this is not UTF-8 text")).help("save it as UTF-8")
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let source = Arc::new(Source { index: self.0.len() as u32, name: name.to_owned(), text });
        self.0.push(source.clone());
        Ok(source)
    }

    pub fn locate(&self, at: At) -> Option<Location> {
        let source = self.0.get(at.file? as usize)?.clone();
        let Range { start, end } = at.range();
        let range = source.text.floor_char_boundary(start)..source.text.ceil_char_boundary(end);
        let before = &source.text[..range.start];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Some(Location { source, range, line, column })
    }
}

/// Where in a file a problem is. Lines and columns count from 1.
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    pub(crate) source: Arc<Source>,
    pub(crate) range: Range<usize>,
    pub line: usize,
    pub column: usize,
}

impl Location {
    pub fn file(&self) -> &str {
        &self.source.name
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line, self.column)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
