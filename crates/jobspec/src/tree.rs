//! What a job file says, in the shape of the schema.

use serde_json::Value;

use crate::problem::{Problem, quoted};
use crate::schema::{Field, Schema};
use crate::setting::Setting;
use crate::source::At;

/// As much of a job as could be read, and what was wrong with the rest.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub job: Block,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub schema: &'static Schema,
    pub at: At,
    /// One for each field that is set.
    pub entries: Vec<Entry>,
    /// Some of the block could not be read, so what seems to be missing from it may not be.
    pub damaged: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub field: &'static Field,
    pub at: At,
    pub value: Setting,
    /// Where the keys are, if the value is a map.
    pub keys: Vec<(String, At)>,
}

impl Entry {
    pub fn new(field: &'static Field, at: At, value: Setting) -> Self {
        Self { field, at, value, keys: Vec::new() }
    }

    /// False if it only says, in Go's way, that the field is not set.
    pub fn is_set(&self) -> bool {
        let is_scalar = matches!(self.value, Setting::Flag(_) | Setting::Number(_) | Setting::Duration(_));
        !self.value.is_zero() || (is_scalar && !self.field.zero_is_unset)
    }

    pub fn into_blocks(self) -> Vec<Block> {
        if let Setting::Blocks(blocks) = self.value { blocks } else { Vec::new() }
    }

    pub fn blocks(&self) -> &[Block] {
        if let Setting::Blocks(blocks) = &self.value { blocks } else { &[] }
    }
}

impl Block {
    pub fn new(schema: &'static Schema, at: At) -> Self {
        Self { schema, at, entries: Vec::new(), damaged: false }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.field.is(name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match &self.entry(name)?.value {
            Setting::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Two fields can share a word, so this goes in the schema's order, whatever the file's was.
    pub fn blocks<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Block> {
        let fields = self.schema.fields.iter().filter(move |field| field.is(name));
        fields.filter_map(|field| self.entry_of(field)).flat_map(Entry::blocks)
    }

    pub fn entry_of(&self, field: &Field) -> Option<&Entry> {
        self.entries.iter().find(|entry| std::ptr::eq(entry.field, field))
    }

    pub fn take(&mut self, name: &str) -> Option<Entry> {
        let position = self.entries.iter().position(|entry| entry.field.is(name))?;
        Some(self.entries.remove(position))
    }

    pub fn insert(&mut self, entry: Entry) {
        self.entries.retain(|other| !std::ptr::eq(other.field, entry.field));
        self.entries.push(entry);
    }

    /// As `insert`, but a map adds to the one that is there.
    pub fn merge(&mut self, mut entry: Entry) {
        let Some(earlier) = self.entries.iter_mut().find(|other| std::ptr::eq(other.field, entry.field)) else {
            return self.entries.push(entry);
        };
        earlier.keys.append(&mut entry.keys);
        match (&mut earlier.value, entry.value) {
            (Setting::Map(map), Setting::Map(more)) => map.extend(more),
            (Setting::Free(Value::Object(map)), Setting::Free(Value::Object(more))) => map.extend(more),
            (earlier, value) => *earlier = value,
        }
    }

    pub fn set(&mut self, name: &str, at: At, value: Setting) {
        self.insert(Entry::new(self.schema.field(name), at, value));
    }

    /// Adds to the blocks that the field already has.
    pub fn push(&mut self, name: &str, block: Block) {
        let field = self.schema.field(name);
        match self.entries.iter_mut().find(|entry| std::ptr::eq(entry.field, field)) {
            Some(Entry { value: Setting::Blocks(blocks), .. }) => blocks.push(block),
            _ => self.entries.push(Entry::new(field, block.at, Setting::Blocks(vec![block]))),
        }
    }

    /// Sorts blocks that HCL writes alike into the two fields that JSON has for them.
    pub fn sort_twins(&mut self) {
        let Some(twins) = &self.schema.twins else { return };
        for block in self.take(twins.with).into_iter().flat_map(Entry::into_blocks) {
            let has_it = block.entry(twins.by).is_some_and(|entry| !entry.value.is_zero());
            self.push(if has_it { twins.with } else { twins.without }, block);
        }
    }

    pub fn label(&self) -> Option<&str> {
        self.text(self.schema.label()?.word).filter(|label| !label.is_empty())
    }

    /// As a job file starts it: `task "server"`, `resources`.
    pub fn heading(&self) -> String {
        heading(self.schema, self.label())
    }
}

pub(crate) fn heading(schema: &Schema, label: Option<&str>) -> String {
    label.map_or_else(|| schema.word.to_owned(), |label| format!("{} {}", schema.word, quoted(label)))
}
