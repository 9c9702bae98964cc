//! The tree, to and from the model.
//!
//! Decoding lays what the file says over a value that starts as the default, which is also how a group inherits from
//! its job and a task from its group. `record!` takes each struct apart in full, so that a new field of the model does
//! not compile until it is bound.

/// Binds a struct to a block. A field has the word of its own name, unless another is given.
macro_rules! record {
    (
        $name:ident { $($field:ident $(: $word:literal)?),* $(,)? }
        $(and { $($other:ident),* } by $decode:ident, $encode:ident)?
    ) => {
        impl $crate::bind::Record for $name {
            fn decode(&mut self, place: &$crate::place::Place) {
                $($crate::bind::fill(place, record!(@word $field $($word)?), &mut self.$field);)*
                $($decode(self, place);)?
            }

            fn encode(&self, block: &mut $crate::tree::Block) {
                let Self { $($field,)* $($($other: _,)*)? } = self;
                $($crate::bind::put(block, record!(@word $field $($word)?), $field);)*
                $($encode(self, block);)?
            }
        }
    };
    (@word $field:ident) => { stringify!($field) };
    (@word $field:ident $word:literal) => { $word };
}

/// Binds an enum to the words that name its variants. Words after `|` are read, but never written.
macro_rules! choice {
    ($name:ident { $($variant:ident = $word:literal $(| $alias:literal)*),+ $(,)? }) => {
        impl $crate::bind::Bound for $name {
            fn decode(&mut self, place: &$crate::place::Place, entry: &$crate::tree::Entry) {
                match place.text(entry.field.word).unwrap_or_default() {
                    $($word $(| $alias)* => *self = Self::$variant,)+
                    other => $crate::bind::refuse_choice(place, entry.field.word, other, &[$($word),+]),
                }
            }

            fn encode(&self, _: &$crate::schema::Field) -> Option<$crate::setting::Setting> {
                Some($crate::setting::Setting::Text(match self { $(Self::$variant => $word),+ }.into()))
            }
        }
    };
}

mod job;
mod task;
mod values;

use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::schema::{Field, Schema};
use crate::setting::Setting;
use crate::source::At;
use crate::tree::{Block, Entry};

/// A part of the model that is one field of a block.
pub(crate) trait Bound {
    fn decode(&mut self, place: &Place, entry: &Entry);
    /// `None` leaves the field unset.
    fn encode(&self, field: &Field) -> Option<Setting>;
}

/// A part of the model that is a block.
pub(crate) trait Record {
    fn decode(&mut self, place: &Place);
    fn encode(&self, block: &mut Block);
}

/// Leaves `target` as it is if the field is not set.
pub(crate) fn fill(place: &Place, word: &str, target: &mut dyn Bound) {
    if let Some(entry) = place.entry(word) {
        target.decode(place, entry);
    }
}

pub(crate) fn get<T: Bound + Default>(place: &Place, word: &str) -> Option<T> {
    let mut value = None;
    fill(place, word, &mut value);
    value
}

pub(crate) fn put(block: &mut Block, word: &str, value: &dyn Bound) {
    let field = block.schema.field(word);
    if let Some(setting) = value.encode(field) {
        block.insert(Entry::new(field, At::default(), setting));
    }
}

pub(crate) fn encode(schema: &'static Schema, record: &dyn Record) -> Block {
    let mut block = Block::new(schema, At::default());
    record.encode(&mut block);
    block.sort_twins();
    block
}

pub(crate) fn refuse_choice(place: &Place, word: &str, given: &str, choices: &[&str]) {
    let listed = choices.iter().map(|choice| quoted(choice)).collect::<Vec<_>>().join(", ");
    let problem = Problem::error(place.at(word), format!("{word} can't be {}", quoted(given)));
    place.report(problem.help(format!("it is one of {listed}")).suggest(given, choices.iter().copied()));
}
