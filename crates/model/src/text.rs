//! Showing text that came from a user or a task.

/// `text` on one line, with whatever could move the cursor or reorder the line spelt out.
pub fn harmless(text: &str) -> String {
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

/// `text`, or if that is longer than `limit` bytes, its start and three dots.
pub fn abridged(text: impl Into<String>, limit: usize) -> String {
    let text = text.into();
    if text.len() <= limit { text } else { format!("{}...", &text[..text.floor_char_boundary(limit)]) }
}

pub fn steers_terminal(c: char) -> bool {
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
