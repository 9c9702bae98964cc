//! Writes the tree as JSON.

use serde_json::{Map, Value};

use crate::schema::{Field, Kind, Role};
use crate::setting::Setting;
use crate::tree::Block;

/// What becomes of a field that is not set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absent {
    Omitted,
    /// Omitted, as is a field that is only there to say so.
    Pruned,
    /// Written as Go writes it, for clients that expect every field.
    Zero,
}

pub(crate) fn write(block: &Block, absent: Absent) -> Value {
    let mut members = Map::new();
    for field in block.schema.json_fields() {
        let value = match block.entry_of(field).filter(|entry| absent != Absent::Pruned || entry.is_set()) {
            Some(entry) => setting(field, &entry.value, absent),
            None if absent == Absent::Zero && !matches!(field.role, Role::Bookkeeping | Role::Retired) => zero(field),
            None => continue,
        };
        members.insert(field.json.to_owned(), value);
    }
    Value::Object(members)
}

pub(crate) fn setting(field: &Field, value: &Setting, absent: Absent) -> Value {
    let block = |block| write(block, absent);
    match value {
        Setting::Flag(flag) => Value::Bool(*flag),
        Setting::Number(number) => Value::from(*number),
        Setting::Duration(span) => Value::from(span.0),
        Setting::Text(text) => Value::from(text.as_str()),
        Setting::List(list) => Value::from(list.as_slice()),
        Setting::Map(map) => Value::from_iter(map.clone()),
        Setting::Free(value) => value.clone(),
        Setting::Blocks(blocks) => match field.kind {
            Kind::One(_) => blocks.last().map_or(Value::Null, block),
            Kind::Keyed(_) => blocks.iter().map(|each| (each.label().unwrap_or_default(), block(each))).collect(),
            _ => blocks.iter().map(block).collect(),
        },
    }
}

fn zero(field: &Field) -> Value {
    match field.kind {
        Kind::Text => Value::from(""),
        Kind::Number | Kind::Duration if field.zero_is_unset => Value::from(0),
        _ => Value::Null,
    }
}
