//! Everything that is written for people. Whatever passes through here is safe to show on a terminal.

pub mod json;
mod page;
pub mod words;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use drover_jobspec::Problems;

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

fn takes_colour(stream: &impl IsTerminal) -> bool {
    let declined = ["NO_COLOR", "NOMAD_CLI_NO_COLOR"].map(std::env::var_os).iter().flatten().any(|v| !v.is_empty());
    stream.is_terminal() && !declined
}

/// `text` on one line, with whatever could move the cursor or reorder the line spelt out.
fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push_str("    "),
            c if steers_terminal(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown
}

fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out_and_other_text_is_left() {
        assert_eq!(harmless("a\x1b[2J\r\n\u{9b}\u{202e}é 日本"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é 日本");
    }
}
