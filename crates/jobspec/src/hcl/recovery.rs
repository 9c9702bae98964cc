//! Finds the syntax errors that follow the first.
//!
//! A line whose mistake is all its own is blanked, and the file is read again, in whichever dialect then fits. After any
//! other mistake, such as a missing brace, what the grammar made of the rest would be guesswork.

use std::ops::Range;

use crate::document::Options;
use crate::limits::MAX_SYNTAX_ERRORS;
use crate::problem::Problem;
use crate::source::{Source, Sources};

pub(crate) fn syntax_errors(first: Problem, source: &Source, options: &Options) -> Vec<Problem> {
    let options = Options { hcl1: options.hcl1, ..Options::default() };
    let error_in = |text: &str| super::read(&source.with_text(text.into()), &mut Sources::default(), &options).err();
    let (mut text, mut errors) = (source.text.clone(), vec![first]);
    while let Some(last) = errors.last().filter(|_| errors.len() < MAX_SYNTAX_ERRORS) {
        let range = line_around(&text, last.at.range().start);
        let line = &text[range.clone()];
        if !is_closed(line) || error_in(&format!("{line}\n")).is_none_or(|alone| alone.message != last.message) {
            break;
        }
        text.replace_range(range.clone(), &" ".repeat(range.len()));
        let Some(next) = error_in(&text) else { break };
        errors.push(next);
    }
    errors
}

fn line_around(text: &str, offset: usize) -> Range<usize> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    before.rfind('\n').map_or(0, |newline| newline + 1)..before.len() + after.find('\n').unwrap_or(after.len())
}

/// Whether nothing that starts on the line goes on in the next, or the other way round.
fn is_closed(line: &str) -> bool {
    let count = |mark| line.matches(mark).count();
    let brackets_pair = [("{", "}"), ("[", "]"), ("(", ")"), ("/*", "*/")].iter().all(|&(a, b)| count(a) == count(b));
    brackets_pair && (count("\"") - count("\\\"")).is_multiple_of(2) && !line.contains("<<")
}
