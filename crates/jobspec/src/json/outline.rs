//! Where things are in a JSON file, which `serde_json` does not keep.

use std::collections::HashMap;

use crate::source::{At, Source};

#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// A member's key, with its value if that is a scalar. For an item of a list, its first token.
    pub at: At,
    pub members: HashMap<String, Outline>,
    /// Only the objects of a list.
    pub items: Vec<Outline>,
}

impl Outline {
    /// The text must be one that `serde_json` has accepted, which also bounds its depth.
    pub fn of(source: &Source) -> Self {
        let mut scanner = Scanner { source, offset: 0 };
        let first = scanner.token();
        scanner.value(first)
    }
}

struct Scanner<'a> {
    source: &'a Source,
    offset: usize,
}

impl<'a> Scanner<'a> {
    /// The next bracket, string or other scalar.
    fn token(&mut self) -> (&'a str, At) {
        let is_separator = |c: char| c.is_ascii_whitespace() || c == ',' || c == ':';
        let rest = self.source.text[self.offset..].trim_start_matches(is_separator);
        let length = match rest.bytes().next() {
            Some(b'{' | b'}' | b'[' | b']') => 1,
            Some(b'"') => string_length(rest),
            _ => rest.find(|c| is_separator(c) || c == '}' || c == ']').unwrap_or(rest.len()),
        };
        let start = self.source.text.len() - rest.len();
        self.offset = start + length;
        (&rest[..length], self.source.at(start..self.offset))
    }

    fn value(&mut self, (first, at): (&str, At)) -> Outline {
        let mut outline = Outline { at, ..Outline::default() };
        if !matches!(first, "{" | "[") {
            return outline;
        }
        loop {
            match self.token() {
                ("}" | "]" | "", _) => return outline,
                item @ ("{", _) if first == "[" => outline.items.push(self.value(item)),
                item if first == "[" => drop(self.value(item)),
                (key, key_at) => {
                    let value = self.token();
                    let at = if matches!(value.0, "{" | "[") { key_at } else { key_at.to(value.1) };
                    let member = Outline { at, ..self.value(value) };
                    outline.members.insert(serde_json::from_str(key).unwrap_or_default(), member);
                }
            }
        }
    }
}

fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let closes = |byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    text.bytes().skip(1).position(closes).map_or(text.len(), |position| position + 2)
}
