//! YAML 1.1. It is read from the parser's events, so that nesting and aliases are paid for as they come.

use std::collections::HashMap;

use gotmpl::Value;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Call, Function, Outcome, function};
use crate::run::{MAX_DEPTH, Run, STEP_COST};
use crate::value::{self, Map, entries, items, text};

pub(super) const ALL: &[Function] = &[function("parseYAML", 1..=1, parse), function("toYAML", 1..=1, emit)];

fn parse(call: &mut Call) -> Outcome {
    let mut reader = Reader { events: Parser::new_from_str(call.text(0)?), anchors: HashMap::new(), run: call.run };
    Ok(reader.node(MAX_DEPTH)?.unwrap_or(Map::new().into()))
}

struct Reader<'a, 'r> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    run: &'r mut Run,
}

impl Reader<'_, '_> {
    /// `None` at the end of a collection or of the text.
    fn node(&mut self, room: usize) -> Outcome<Option<Value>> {
        let room = room.checked_sub(1).ok_or_else(value::too_deep)?;
        self.run.spend(STEP_COST)?;
        while let Some((event, _)) = self.events.next().transpose().map_err(|_| "the text is not YAML")? {
            let (value, anchor) = match event {
                Event::Scalar(word, ScalarStyle::Plain, anchor, None) => (plain(&word), anchor),
                Event::Scalar(word, _, anchor, _) => (text(word), anchor),
                Event::SequenceStart(anchor, _) => {
                    (Value::List(std::iter::from_fn(|| self.node(room).transpose()).collect::<Outcome<_>>()?), anchor)
                }
                Event::MappingStart(anchor, _) => (self.mapping(room)?, anchor),
                Event::Alias(anchor) => {
                    let value = self.anchors.get(&anchor).ok_or("an alias is inside what it names")?;
                    return self.run.weigh(value).map(|_| Some(value.clone()));
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                _ => continue,
            };
            self.anchors.insert(anchor, value.clone());
            return Ok(Some(value));
        }
        Ok(None)
    }

    fn mapping(&mut self, room: usize) -> Outcome {
        let mut map = Map::new();
        while let Some(key) = self.node(room)? {
            let value = self.node(room)?.unwrap_or(Value::Nil);
            if key.as_str() != Some("<<") {
                map.insert(key.to_string().into(), value);
                continue;
            }
            for (key, value) in std::iter::once(&value).chain(items(&value)).flat_map(entries) {
                map.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(map.into())
    }
}

fn plain(word: &str) -> Value {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Value::Nil,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        _ => {
            let in_radix = |(prefix, radix)| i64::from_str_radix(word.strip_prefix(prefix)?, radix).ok();
            let whole = [("0x", 16), ("0", 8), ("", 10)].into_iter().find_map(in_radix).map(Value::Int);
            whole
                .or_else(|| word.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Float))
                .unwrap_or(text(word))
        }
    }
}

fn emit(call: &mut Call) -> Outcome {
    let mut out = String::new();
    write(&call.args[0], "", &mut out);
    Ok(text(out.trim_end()))
}

/// The first line is indented already.
fn write(value: &Value, indent: &str, out: &mut String) {
    let deeper = format!("{indent}  ");
    let start = |position| if position == 0 { "" } else { indent };
    match value {
        Value::List(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                out.extend([start(position), "- "]);
                write(item, &deeper, out);
            }
        }
        Value::Map(map) if !map.is_empty() => {
            for (position, (key, item)) in map.iter().enumerate() {
                let inner = if matches!(item, Value::List(_)) { indent } else { &deeper };
                let starts_line = matches!(item, Value::List(_) | Value::Map(_)) && item.is_truthy();
                out.extend([start(position), &word(key), ":"]);
                out.extend(if starts_line { ["\n", inner] } else { [" ", ""] });
                write(item, inner, out);
            }
        }
        Value::String(text) => out.extend([&word(text), "\n"]),
        other => out.extend([&value::to_json(other).to_string(), "\n"]),
    }
}

/// Quoted, unless no reader could take it for anything but this text.
fn word(text: &str) -> String {
    let is_safe = text.chars().all(|c| c.is_alphanumeric() || " _-./@:=+".contains(c))
        && text.starts_with(|c: char| c.is_alphanumeric() || "_/".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ");
    let is_like_number = text.chars().all(|c| c.is_ascii_digit() || "_:-".contains(c));
    let is_bare = is_safe && !is_like_number && plain(text).as_str().is_some();
    if is_bare { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
