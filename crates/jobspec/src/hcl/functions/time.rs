//! Timestamps in RFC 3339. They keep the offset that they were written with.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::{Arguments, Function, Outcome, function};
use crate::problem::quoted;
use crate::setting::parse_duration;

pub(super) const ALL: &[Function] = &[function("formatdate", 2..=2, format_date), function("timeadd", 2..=2, add)];

/// The time on the clock, and the offset as `+01:00`.
fn parse(text: &str) -> Outcome<(DateTime, &str)> {
    let split = match text.strip_suffix('Z') {
        Some(clock) => Some((clock, "+00:00")),
        None => {
            text.split_at_checked(text.len().saturating_sub(6)).filter(|(_, offset)| offset.starts_with(['+', '-']))
        }
    };
    let parsed = split
        .filter(|_| text.parse::<jiff::Timestamp>().is_ok())
        .and_then(|(clock, offset)| Some((clock.parse().ok()?, offset)));
    parsed.ok_or_else(|| format!("{} is not a timestamp such as 2030-01-31T12:00:00Z", quoted(text)))
}

fn or_utc<'a>(offset: &'a str, utc: &'a str) -> &'a str {
    if offset.ends_with("00:00") { utc } else { offset }
}

fn add(args: &Arguments) -> Outcome {
    let text = args.text(0)?;
    let (clock, offset) = parse(&text)?;
    let nanos = parse_duration(&args.text(1)?).ok_or_else(|| args.values[1].mismatch("a duration such as \"90m\""))?;
    let clock = clock.checked_add(SignedDuration::from_nanos(nanos)).map_err(|error| error.to_string())?;
    Ok(format!("{}{}", clock.strftime("%Y-%m-%dT%H:%M:%S"), or_utc(offset, "Z")).into())
}

fn format_date(args: &Arguments) -> Outcome {
    let (pattern, text) = (args.text(0)?, args.text(1)?);
    let (clock, offset) = parse(&text)?;
    let (mut out, mut rest, mut in_quotes) = (String::new(), &*pattern, false);
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        if rest.starts_with("''") {
            out.push('\'');
            length = 2;
        } else if next == '\'' {
            in_quotes = !in_quotes;
        } else if in_quotes || !next.is_ascii_alphabetic() {
            out.push(next);
        } else {
            length = rest.find(|c| c != next).unwrap_or(rest.len());
            out.push_str(&spell(&rest[..length], clock, offset)?);
        }
        rest = &rest[length..];
    }
    Ok(out.into())
}

fn spell(letters: &str, clock: DateTime, offset: &str) -> Outcome<String> {
    let conversion = match letters {
        "YYYY" => "%Y",
        "YY" => "%y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DD" => "%d",
        "D" => "%-d",
        "EEEE" => "%A",
        "EEE" => "%a",
        "hh" => "%H",
        "h" => "%-H",
        "HH" => "%I",
        "H" => "%-I",
        "AA" => "%p",
        "aa" => "%P",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        "ZZZZZ" => return Ok(offset.into()),
        "ZZZZ" => return Ok(offset.replace(':', "")),
        "ZZZ" => return Ok(or_utc(offset, "UTC").replace(':', "")),
        "Z" => return Ok(or_utc(offset, "Z").into()),
        _ => return Err(format!("{} is not a part of a date; put plain text in single quotes", quoted(letters))),
    };
    Ok(clock.strftime(conversion).to_string())
}
