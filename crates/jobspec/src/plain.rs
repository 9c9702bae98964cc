//! Files that have no schema and no expressions, such as policies and node pools, in HCL or in JSON.

use serde_json::Value;

use crate::json::{self, Outline};
use crate::problem::Problem;
use crate::source::{At, Source};

pub(crate) struct Setting {
    pub name: String,
    pub at: At,
    pub value: Plain,
}

pub(crate) enum Plain {
    Text(String),
    List(Vec<String>),
    Block(Vec<Setting>),
    Other,
}

/// `what` names the kind of file, for a message.
pub(crate) fn settings(source: &Source, what: &str) -> Result<Vec<Setting>, Problem> {
    if !json::is_json(source) {
        return crate::hcl::plain::read(source);
    }
    match json::parse(source)? {
        Value::Object(members) => Ok(from_json(members, Some(&Outline::of(source)))),
        _ => Err(Problem::error(source.at(0..0), format!("{what} in JSON is an object"))),
    }
}

/// A list of objects is a repeated block, and null is nothing.
fn from_json(members: serde_json::Map<String, Value>, outline: Option<&Outline>) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (name, value) in members {
        let outline = outline.and_then(|outline| outline.members.get(&name));
        let at = outline.map_or_else(At::default, |outline| outline.at);
        let mut add = |value| settings.push(Setting { name: name.clone(), at, value });
        match value {
            Value::Null => {}
            Value::String(text) => add(Plain::Text(text)),
            Value::Object(inner) => add(Plain::Block(from_json(inner, outline))),
            Value::Array(items) if items.iter().all(Value::is_object) => {
                for (position, mut item) in items.into_iter().enumerate() {
                    let inner = item.as_object_mut().map(std::mem::take).unwrap_or_default();
                    add(Plain::Block(from_json(inner, outline.and_then(|outline| outline.items.get(position)))));
                }
            }
            other => add(serde_json::from_value(other).map_or(Plain::Other, Plain::List)),
        }
    }
    settings
}
