//! The lines of `KEY=value` that a template with `env = true` makes.

use std::collections::BTreeMap;
use std::str::Chars;

use crate::Mistake;

/// A value may mix bare text, `'literal text'` and `"text with JSON's escapes"`. A `#` outside quotes starts a comment.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>, Mistake> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let assignments = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    assignments.map(|(text, line)| assignment(text).map_err(|why| Mistake { line, message: why.to_owned() })).collect()
}

fn assignment(line: &str) -> Result<(String, String), &'static str> {
    let (name, rest) = line.split_once('=').ok_or("it has no = (write a value of several lines with toJSON)")?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "_./-".contains(c));
    if !is_word || !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return Err("a name must start with a letter or _, and go on with letters, digits, _, ., / and -");
    }
    let value = value(rest.trim_start().chars())?;
    if value.contains('\0') { Err("no process can be given a NUL character") } else { Ok((name.to_owned(), value)) }
}

fn value(mut rest: Chars) -> Result<String, &'static str> {
    // `kept` leaves out the bare space at the end.
    let (mut value, mut kept) = (String::new(), 0);
    while let Some(c) = rest.next() {
        match c {
            '#' => break,
            '\'' => {
                let (quoted, after) = rest.as_str().split_once('\'').ok_or("a ' is not closed")?;
                value.push_str(quoted);
                rest = after.chars();
            }
            '"' => value += &double_quoted(&mut rest)?,
            c => value.push(c),
        }
        if !c.is_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    Ok(value)
}

fn double_quoted(rest: &mut Chars) -> Result<String, &'static str> {
    let mut json = String::from('"');
    loop {
        match rest.next().ok_or("a \" is not closed (write a value of several lines with toJSON)")? {
            '"' => return serde_json::from_str(&(json + "\"")).map_err(|_| "a \\ starts none of JSON's escapes"),
            '\\' => json.extend(std::iter::once('\\').chain(rest.next())),
            '\t' => json.push_str("\\t"),
            c => json.push(c),
        }
    }
}
