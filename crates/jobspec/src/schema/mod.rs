//! Every block and field of the job specification, described once.
//!
//! This drives the reading of HCL and JSON, the writing of JSON, suggestions, diffs and the reference in the manual.

mod connect;
mod job;
mod service;
mod task;

use std::collections::VecDeque;
use std::fmt;

pub(crate) use job::*;
pub(crate) use service::*;
pub(crate) use task::*;

pub(crate) struct Schema {
    pub word: &'static str,
    pub fields: &'static [Field],
    pub twins: Option<Twins>,
}

/// Blocks that HCL writes with one word, and JSON in two fields: those `with` the setting `by`, and those `without`.
pub(crate) struct Twins {
    pub by: &'static str,
    pub with: &'static str,
    pub without: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    /// The name in HCL, and in messages.
    pub word: &'static str,
    pub json: &'static str,
    pub kind: Kind,
    pub role: Role,
    /// Zero is how Nomad's JSON says that this number is not set.
    pub zero_is_unset: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Flag,
    Number,
    Duration,
    Text,
    List,
    Map,
    /// A list of strings for each key.
    Headers,
    /// A map whose meaning belongs to a driver or another system.
    Free,
    Any,
    One(&'static Schema),
    Many(&'static Schema),
    /// As `Many`, but JSON has a map from each block's label.
    Keyed(&'static Schema),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Setting,
    /// HCL writes it after the block's word.
    Label,
    /// Only in HCL, where it stands for other fields.
    Shorthand,
    /// Read, to no effect, with a warning.
    Obsolete,
    /// Only in JSON, where a server fills it in.
    Bookkeeping,
    /// Only in the JSON of old versions, where it never had an effect.
    Retired,
}

impl Schema {
    const fn new(word: &'static str, fields: &'static [Field]) -> Self {
        Self { word, fields, twins: None }
    }

    const fn twins(self, by: &'static str, with: &'static str, without: &'static str) -> Self {
        Self { twins: Some(Twins { by, with, without }), ..self }
    }

    /// For names in this crate's code, not for a user's.
    pub fn field(&self, name: &str) -> &'static Field {
        let found = self.fields.iter().find(|field| field.is(name));
        found.unwrap_or_else(|| panic!("the schema of {} has no field {name}", self.word))
    }

    pub fn label(&self) -> Option<&'static Field> {
        self.fields.first().filter(|field| field.role == Role::Label)
    }

    /// The blocks, from this one down, that have a field of that word. Nearest first, and not those of Connect.
    pub fn homes_of(&'static self, word: &str) -> Vec<&'static str> {
        let (mut homes, mut queue) = (Vec::new(), VecDeque::from([self]));
        while let Some(schema) = queue.pop_front() {
            let has_it = schema.fields.iter().any(|field| field.word == word && field.role == Role::Setting);
            if has_it && !homes.contains(&schema.word) {
                homes.push(schema.word);
            }
            queue.extend(schema.fields.iter().filter_map(Field::schema).filter(|inner| inner.word != "connect"));
        }
        homes
    }

    pub fn json_fields(&self) -> impl Iterator<Item = &'static Field> + Clone + use<> {
        self.fields.iter().filter(|field| field.role != Role::Shorthand)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word)
    }
}

impl Field {
    /// By word or by JSON name. They can't be confused, since only the second has capitals.
    pub fn is(&self, name: &str) -> bool {
        self.word == name || self.json == name
    }

    pub fn schema(&self) -> Option<&'static Schema> {
        match self.kind {
            Kind::One(schema) | Kind::Many(schema) | Kind::Keyed(schema) => Some(schema),
            _ => None,
        }
    }

    const fn or_zero(self) -> Self {
        Self { zero_is_unset: true, ..self }
    }

    const fn obsolete(self) -> Self {
        Self { role: Role::Obsolete, zero_is_unset: true, ..self }
    }
}

const fn field(word: &'static str, json: &'static str, kind: Kind) -> Field {
    Field { word, json, kind, role: Role::Setting, zero_is_unset: false }
}

const fn label(word: &'static str, json: &'static str) -> Field {
    Field { role: Role::Label, ..field(word, json, Kind::Text) }
}

const fn shorthand(word: &'static str, kind: Kind) -> Field {
    Field { role: Role::Shorthand, ..field(word, "", kind) }
}

const fn bookkeeping(json: &'static str) -> Field {
    Field { role: Role::Bookkeeping, ..field("", json, Kind::Any) }
}

const fn retired(json: &'static str) -> Field {
    Field { role: Role::Retired, ..field("", json, Kind::Any) }
}
