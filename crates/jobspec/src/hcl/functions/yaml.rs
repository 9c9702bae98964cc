//! YAML. It is decoded from the parser's events, so that nesting and aliases stay within the limits.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Arguments, Function, Outcome, function};
use crate::hcl::budget::Budget;
use crate::hcl::value::{Map, Value};
use crate::limits::{MAX_DEPTH, STEP_COST};

pub(super) const ALL: &[Function] = &[function("yamldecode", 1..=1, decode), function("yamlencode", 1..=1, encode)];

fn decode(args: &Arguments) -> Outcome {
    let text = args.text(0)?;
    let mut decoder = Decoder { events: Parser::new_from_str(&text), anchors: HashMap::new(), budget: args.budget };
    let document = decoder.node(MAX_DEPTH)?;
    if document.is_some() && decoder.node(MAX_DEPTH)?.is_some() {
        return Err("there is more than one document".into());
    }
    Ok(document.unwrap_or(Value::Null))
}

struct Decoder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: &'a Budget,
}

impl Decoder<'_> {
    /// `None` at the end of a collection or of the text.
    fn node(&mut self, room: usize) -> Outcome<Option<Value>> {
        let room = room.checked_sub(1).ok_or_else(|| format!("this is nested more than {MAX_DEPTH} deep"))?;
        self.budget.spend(STEP_COST)?;
        while let Some((event, _)) = self.events.next().transpose().map_err(|error| error.to_string())? {
            let (value, anchor) = match event {
                Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (plain(&text), anchor),
                Event::Scalar(text, _, anchor, _) => (Value::from(&*text), anchor),
                Event::SequenceStart(anchor, _) => {
                    (std::iter::from_fn(|| self.node(room).transpose()).collect::<Outcome>()?, anchor)
                }
                Event::MappingStart(anchor, _) => (self.mapping(room)?, anchor),
                Event::Alias(anchor) => {
                    let value = self.anchors.get(&anchor).ok_or("an alias is inside what it names")?;
                    return self.budget.weigh(value).map(|()| Some(value.clone()));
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
            let (key, value) = (key.to_text()?, self.node(room)?.unwrap_or(Value::Null));
            if &*key != "<<" {
                map.insert(key, value);
                continue;
            }
            for merged in value.items().unwrap_or(std::slice::from_ref(&value)) {
                for (key, value) in merged.map()? {
                    map.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        Ok(map.into())
    }
}

/// By the rules of YAML 1.1, as in Nomad.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => {
            let in_radix = |(prefix, radix)| i128::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
            let integer = [("0x", 16), ("0o", 8), ("0", 8)].into_iter().find_map(in_radix);
            integer.map(Value::Integer).or_else(|| Value::parse_number(text)).unwrap_or_else(|| text.into())
        }
    }
}

fn encode(args: &Arguments) -> Outcome {
    let mut out = String::new();
    write(&args.values[0], 0, &mut out, args.budget)?;
    Ok(out.into())
}

/// The first line is indented already. Every string is quoted, unless it has several lines.
fn write(value: &Value, depth: usize, out: &mut String, budget: &Budget) -> Outcome<()> {
    let indent = |out: &mut String, depth: usize| budget.spend(2 * depth).map(|()| out.push_str(&"  ".repeat(depth)));
    match value {
        Value::List(items) | Value::Set(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                indent(out, if position == 0 { 0 } else { depth })?;
                out.push_str("- ");
                write(item, depth + 1, out, budget)?;
            }
        }
        Value::Map(map) if !map.is_empty() => {
            for (position, (key, value)) in map.iter().enumerate() {
                indent(out, if position == 0 { 0 } else { depth })?;
                let is_list = value.items().is_ok_and(|items| !items.is_empty());
                let starts_line = is_list || value.map().is_ok_and(|map| !map.is_empty());
                let depth = if is_list { depth } else { depth + 1 };
                out.push_str(&format!("{}:{}", serde_json::Value::from(&**key), if starts_line { '\n' } else { ' ' }));
                indent(out, if starts_line { depth } else { 0 })?;
                write(value, depth, out, budget)?;
            }
        }
        Value::Text(text) if fits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                indent(out, if line.is_empty() { 0 } else { depth.max(1) })?;
                out.extend([line, "\n"]);
            }
        }
        scalar => out.push_str(&format!("{}\n", scalar.to_json())),
    }
    Ok(())
}

fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with(' ')
        && !text.ends_with("\n\n")
        && !text.contains(" \n")
        && !text.contains(|c: char| c.is_control() && c != '\n')
}
