//! Values as job files give them: a block is a list of maps, and a number or a flag may be text.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

/// What is wrong with an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Such as `mount.target`.
    path: String,
    /// It completes a sentence that starts with the path.
    complaint: String,
    /// The value has a `${...}` in it, and may be right once that is filled in.
    pub provisional: bool,
}

pub(crate) type Read<T> = Result<T, Fault>;

impl Fault {
    pub(crate) fn new(complaint: impl Into<String>) -> Self {
        Self { path: String::new(), complaint: complaint.into(), provisional: false }
    }

    pub(crate) fn mismatch(expected: &str, found: &Value) -> Self {
        let shown = match found {
            Value::String(text) => quoted(text),
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "a map".into(),
            scalar => scalar.to_string(),
        };
        let provisional = found.as_str().is_some_and(|text| text.contains("${"));
        Self { provisional, ..Self::new(format!("must be {expected}, not {shown}")) }
    }

    pub(crate) fn within(self, name: &str) -> Self {
        let path = if self.path.is_empty() { name.into() } else { format!("{name}.{}", self.path) };
        Self { path, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.complaint)
    }
}

impl std::error::Error for Fault {}

fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    match text.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

pub(crate) fn text(value: &Value) -> Read<String> {
    match value {
        Value::String(text) if text.contains('\0') => Err(Fault::new("can't have a NUL character")),
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(Fault::mismatch("text", value)),
    }
}

/// Empty text is how files say that an option is not set.
pub(crate) fn some_text(value: &Value) -> Read<Option<String>> {
    text(value).map(|text| Some(text).filter(|text| !text.is_empty()))
}

/// Text that `parse` makes sense of.
pub(crate) fn parsed<T>(value: &Value, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Read<T> {
    text(value).ok().and_then(|text| parse(&text)).ok_or_else(|| Fault::mismatch(expected, value))
}

/// Text that is empty, or that `is_valid`.
pub(crate) fn checked(value: &Value, expected: &str, is_valid: fn(&str) -> bool) -> Read<Option<String>> {
    parsed(value, expected, |text| if text.is_empty() { Some(None) } else { is_valid(text).then(|| Some(text.into())) })
}

pub(crate) fn flag(value: &Value) -> Read<bool> {
    parsed(value, "true or false", |text| match text {
        "true" | "True" | "TRUE" | "1" => Some(true),
        "false" | "False" | "FALSE" | "0" => Some(false),
        _ => None,
    })
}

pub(crate) fn number(value: &Value, range: RangeInclusive<i64>) -> Read<i64> {
    let expected = format!("a whole number from {} to {}", range.start(), range.end());
    // JSON that has been through other tools may say 80.0.
    parsed(value, &expected, |text| text.trim_end_matches(".0").parse().ok().filter(|number| range.contains(number)))
}

pub(crate) fn duration(value: &Value) -> Read<Duration> {
    let parse = |text: &str| humantime::parse_duration(text).ok().filter(|span| !span.is_zero());
    parsed(value, "a duration such as \"10m\"", parse)
}

pub(crate) fn list<T>(value: &Value, item: impl Fn(&Value) -> Read<T>) -> Read<Vec<T>> {
    let items = value.as_array().ok_or_else(|| Fault::mismatch("a list", value))?;
    items.iter().filter(|item| !item.is_null()).map(item).collect()
}

/// A block that may be repeated.
pub(crate) fn blocks<T>(value: &Value, block: impl Fn(&Value) -> Read<T>) -> Read<Vec<T>> {
    if value.is_object() { block(value).map(|only| vec![only]) } else { list(value, block) }
}

/// Visits what is set in a block, or in each of a repeated one.
pub(crate) fn fields(value: &Value, mut field: impl FnMut(&str, &Value) -> Read<()>) -> Read<()> {
    for block in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        // What was given in the block's place is not shown, since it may be a password.
        let block = block.as_object().ok_or_else(|| Fault::new("must be a block"))?;
        for (name, value) in block.iter().filter(|(_, value)| !value.is_null()) {
            field(name, value).map_err(|fault| fault.within(quoted(name).trim_matches('"')))?;
        }
    }
    Ok(())
}

pub(crate) fn map<T>(value: &Value, entry: impl Fn(&Value) -> Read<T>) -> Read<BTreeMap<String, T>> {
    let mut map = BTreeMap::new();
    fields(value, |key, value| entry(value).map(|value| drop(map.insert(key.into(), value))))?;
    Ok(map)
}

pub(crate) fn unknown(known: &str) -> Fault {
    Fault::new(format!("is not an option: there are {known}"))
}
