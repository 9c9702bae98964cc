//! Everything that is written for people. Whatever passes through here is safe to show on a terminal.

mod colour;
pub mod json;
mod page;
pub mod words;

use std::fmt::Display;
use std::io::{self, Write};

use drover_jobspec::Problems;
use drover_model::{harmless, steers_terminal};

pub use colour::Colour;
use colour::takes_colour;
pub use page::{Page, Tone};

/// Standard output was closed, as by `head`. That ends a command without a message.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

/// Writes one line to standard output.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    Page::new().line(line).print()
}

/// Writes to standard error, where a failure has nowhere to be reported.
pub fn remark(text: impl Display) {
    let lines: String = text.to_string().lines().map(|line| harmless(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// Writes what is wrong with a job file to standard error, with its lines underlined.
pub fn report(problems: &Problems) {
    if !problems.is_empty() && takes_colour(&io::stderr()) {
        // The renderer spells out the file's control characters itself, and its own must pass.
        let _ = writeln!(io::stderr(), "{}", problems.render(true));
    } else {
        remark(problems.render(false));
    }
}

/// Writes to standard output, unchanged and at once.
pub fn write_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => anyhow::Context::context(written, "can't write to standard output"),
    }
}
