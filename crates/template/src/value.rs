//! Making the library's values, and turning them to and from JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;
use serde_json::Value as Json;

use crate::functions::Halt;
use crate::run::MAX_DEPTH;

pub type Map = BTreeMap<Arc<str>, Value>;

pub fn text(text: impl AsRef<str>) -> Value {
    Value::String(text.as_ref().into())
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::List(items.into_iter().collect())
}

pub fn map<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
    Value::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

/// None, of anything but a list.
pub fn items(value: &Value) -> &[Value] {
    if let Value::List(items) = value { items } else { &[] }
}

/// None, of anything but a map.
pub fn entries(value: &Value) -> &Map {
    static NONE: Map = Map::new();
    if let Value::Map(map) = value { map } else { &NONE }
}

pub fn text_field<'a>(value: &'a Value, name: &str) -> &'a str {
    value.field(name).and_then(Value::as_str).unwrap_or_default()
}

/// The same for a value and its clones, and for no other that lives.
pub fn address(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => Some(Arc::as_ptr(text).addr()),
        Value::Map(map) => Some(Arc::as_ptr(map).addr()),
        _ => None,
    }
}

pub fn too_deep() -> Halt {
    format!("a value is nested more than {MAX_DEPTH} deep").into()
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(0.0)), Value::Int)
        }
        Json::String(value) => text(value),
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(fields) => map(fields.iter().map(|(key, value)| (key.as_str(), from_json(value)))),
    }
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        // Go writes a whole number without a point.
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e18 => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => map.iter().map(|(key, value)| (&**key, to_json(value))).collect(),
        _ => Json::Null,
    }
}
