//! This process's terminal, while it stands in for a remote command's.

use std::io;
use std::str::FromStr;

use drover_proto::v1::TerminalSize;
use rustix::termios::{self, OptionalActions, Termios};

pub fn size() -> TerminalSize {
    match termios::tcgetwinsize(io::stdin()) {
        Ok(size) if size.ws_row > 0 => TerminalSize { rows: size.ws_row.into(), columns: size.ws_col.into() },
        _ => TerminalSize { rows: 24, columns: 80 },
    }
}

/// Every key goes to the command, Ctrl-C included, until this is dropped.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// Watches what is typed for the way out of a session that hangs.
#[derive(Clone)]
pub struct Escape {
    key: Option<u8>,
    at: Column,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    First,
    AfterKey,
    Other,
}

impl Escape {
    pub const NONE: Self = Self { key: None, at: Column::First };

    /// What to pass on, or `None` to hang up. The key is held back until the next, and typed twice it counts once.
    pub fn filter(&mut self, typed: &[u8]) -> Option<Vec<u8>> {
        let Some(key) = self.key else { return Some(typed.to_vec()) };
        let mut passed = Vec::new();
        for &byte in typed {
            match self.at {
                Column::First if byte == key => {
                    self.at = Column::AfterKey;
                    continue;
                }
                Column::AfterKey if byte == b'.' => return None,
                Column::AfterKey if byte != key => passed.extend([key, byte]),
                _ => passed.push(byte),
            }
            self.at = if matches!(byte, b'\r' | b'\n') { Column::First } else { Column::Other };
        }
        Some(passed)
    }
}

impl FromStr for Escape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.as_bytes() {
            b"none" => Ok(Self::NONE),
            &[key] => Ok(Self { key: Some(key), ..Self::NONE }),
            _ => Err("expected one ASCII character, or none"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_and_a_dot_at_the_start_of_a_line_hang_up() {
        let mut escape: Escape = "~".parse().unwrap();
        assert_eq!(escape.filter(b"cd ~.\r~/bin\r~~.\r~").unwrap(), b"cd ~.\r~/bin\r~.\r");
        assert_eq!(escape.filter(b"."), None);
        assert_eq!("none".parse::<Escape>().unwrap().filter(b"~.").unwrap(), b"~.");
    }
}
