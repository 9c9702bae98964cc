//! The value of one field, and the conversions that both HCL and JSON allow.

use std::collections::BTreeMap;

use drover_model::Span;
use serde_json::Value;

use crate::limits::MAX_DEPTH;
use crate::problem::quoted;
use crate::schema::Kind;
use crate::tree::Block;

#[derive(Clone, Debug)]
pub(crate) enum Setting {
    Flag(bool),
    Number(i64),
    Duration(Span),
    Text(String),
    List(Vec<String>),
    Map(BTreeMap<String, String>),
    Free(Value),
    Blocks(Vec<Block>),
}

impl Setting {
    /// The error completes a sentence that starts with the field's name.
    pub fn convert(kind: Kind, value: Value) -> Result<Self, String> {
        match kind {
            Kind::Flag => flag(&value).map(Self::Flag).ok_or_else(|| mismatch("true or false", &value)),
            Kind::Number => integer(&value).map(Self::Number).ok_or_else(|| mismatch("a whole number", &value)),
            Kind::Duration => duration(&value).map(Self::Duration),
            Kind::Text => text(value).map(Self::Text).map_err(|value| mismatch("text", &value)),
            Kind::List => list(value).map(Self::List),
            Kind::Map => pairs(value, |value| text(value).map_err(|value| mismatch("text", &value))).map(Self::Map),
            Kind::Headers => pairs(value, list).map(|headers| Self::Free(Value::from_iter(headers))),
            Kind::Free if !value.is_object() => Err(mismatch("a map", &value)),
            Kind::Free | Kind::Any if is_deeper(&value, MAX_DEPTH) => {
                Err(format!("is nested more than {MAX_DEPTH} deep"))
            }
            Kind::Free | Kind::Any => Ok(Self::Free(value)),
            Kind::One(_) | Kind::Many(_) | Kind::Keyed(_) => Err(mismatch("a block", &value)),
        }
    }

    /// Whether this is what Go writes for a field that was not set.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Flag(flag) => !flag,
            Self::Number(number) => *number == 0,
            Self::Duration(span) => *span == Span::ZERO,
            Self::Text(text) => text.is_empty(),
            Self::List(list) => list.is_empty(),
            Self::Map(map) => map.is_empty(),
            Self::Free(value) => *value == false || *value == 0 || *value == "",
            Self::Blocks(blocks) => blocks.is_empty(),
        }
    }
}

pub(crate) fn mismatch(expected: &str, found: &Value) -> String {
    let found = match found {
        Value::String(text) => quoted(text),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        scalar => scalar.to_string(),
    };
    format!("must be {expected}, not {found}")
}

fn is_deeper(value: &Value, room: usize) -> bool {
    match value {
        Value::Array(items) => room == 0 || items.iter().any(|item| is_deeper(item, room - 1)),
        Value::Object(map) => room == 0 || map.values().any(|item| is_deeper(item, room - 1)),
        _ => false,
    }
}

fn flag(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) => parse_flag(text),
        _ => integer(value).and_then(|number| parse_flag(&number.to_string())),
    }
}

pub(crate) fn parse_flag(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "1" => Some(true),
        "false" | "False" | "FALSE" | "0" => Some(false),
        _ => None,
    }
}

fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
    })
}

fn duration(value: &Value) -> Result<Span, String> {
    let nanos = match value {
        Value::String(text) => parse_duration(text),
        number => integer(number),
    };
    let nanos = nanos.ok_or_else(|| mismatch(r#"a duration such as "30s" or "1h30m""#, value))?;
    nanos.try_into().map(Span).map_err(|_| "can't be negative".into())
}

/// Go's notation, in nanoseconds.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    let (sign, mut rest) =
        text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit: i64 = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let number: f64 = number.parse().ok()?;
        let fraction = (number.fract() * unit as f64).round() as i64;
        total = total.checked_add((number as i64).checked_mul(unit)?)?.checked_add(fraction)?;
        rest = tail;
        if rest.is_empty() {
            return Some(sign * total);
        }
    }
}

/// Gives the value back if it is a collection.
pub(crate) fn text(value: Value) -> Result<String, Value> {
    match value {
        Value::String(text) => Ok(text),
        Value::Null => Ok(String::new()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => Err(value),
    }
}

pub(crate) fn list(value: Value) -> Result<Vec<String>, String> {
    let Value::Array(items) = value else { return Err(mismatch("a list", &value)) };
    items.into_iter().map(text).collect::<Result<_, _>>().map_err(|_| "must be a list of strings".into())
}

fn pairs<T>(value: Value, convert: fn(Value) -> Result<T, String>) -> Result<BTreeMap<String, T>, String> {
    let Value::Object(map) = value else { return Err(mismatch("a map", &value)) };
    let pair = |(key, value): (String, Value)| match convert(value) {
        Ok(value) => Ok((key, value)),
        Err(error) => Err(format!("key {} {error}", quoted(&key))),
    };
    map.into_iter().map(pair).collect()
}
