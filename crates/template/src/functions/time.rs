//! The time, in UTC.

use super::{Call, Function, Outcome, function};
use crate::value::text;

pub(super) const ALL: &[Function] = &[function("timestamp", 0..=1, timestamp)];

/// Go lays a time out by example. Of those that start alike, the longest is first.
const LAYOUT: &[(&str, &str)] = &[
    ("January", "%B"),
    ("Monday", "%A"),
    ("Jan", "%b"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("Z07:00", "Z"),
    ("Z0700", "Z"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    (".000000000", ".%9f"),
    (".000000", ".%6f"),
    (".000", ".%3f"),
    ("2006", "%Y"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("PM", "%p"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
];

fn timestamp(call: &mut Call) -> Outcome {
    call.run.read_clock = true;
    let now = jiff::Timestamp::try_from(call.run.inputs.now).map_err(|error| error.to_string())?;
    let mut layout = match call.text(0)? {
        "unix" => return Ok(text(now.as_second().to_string())),
        "" => "2006-01-02T15:04:05Z07:00",
        layout => layout,
    };
    let mut out = String::new();
    while let Some(first) = layout.chars().next() {
        let (part, length) = match LAYOUT.iter().find(|(example, _)| layout.starts_with(example)) {
            Some((example, format)) => (now.strftime(format).to_string(), example.len()),
            None => (first.to_string(), first.len_utf8()),
        };
        out += &part;
        layout = &layout[length..];
    }
    Ok(text(out))
}
