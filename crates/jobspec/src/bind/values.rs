//! Numbers, text, collections and options.

use std::collections::BTreeMap;

use drover_model::job::Opaque;
use drover_model::{Name, Span};
use serde_json::Value;

use super::{Bound, Record, encode};
use crate::json::{self, Absent};
use crate::place::Place;
use crate::schema::Field;
use crate::setting::{self, Setting};
use crate::tree::{Block, Entry};

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Bound for $integer {
            fn decode(&mut self, place: &Place, entry: &Entry) {
                let Setting::Number(number) = entry.value else { return };
                match number.try_into() {
                    Ok(number) => *self = number,
                    Err(_) => refuse_number(place, entry.field.word, number),
                }
            }

            fn encode(&self, _: &Field) -> Option<Setting> {
                Some(Setting::Number(i128::from(*self).min(i64::MAX.into()) as i64))
            }
        }
    )+};
}

integers!(i8, i32, u8, u16, u32, u64);

fn refuse_number(place: &Place, word: &str, number: i64) {
    place.error(word, format!("{word} can't be as {} as {number}", if number < 0 { "low" } else { "high" }));
}

/// Binds a type to the variant of `Setting` that holds it.
macro_rules! held {
    ($($variant:ident: $held:ty),+) => {$(
        impl Bound for $held {
            fn decode(&mut self, _: &Place, entry: &Entry) {
                if let Setting::$variant(value) = &entry.value {
                    self.clone_from(value);
                }
            }

            fn encode(&self, _: &Field) -> Option<Setting> {
                match Setting::$variant(self.to_owned()) {
                    scalar @ (Setting::Flag(_) | Setting::Duration(_)) => Some(scalar),
                    other => Some(other).filter(|other| !other.is_zero()),
                }
            }
        }
    )+};
}

held!(Flag: bool, Duration: Span, Text: String, List: Vec<String>, Map: BTreeMap<String, String>);

impl Bound for Name {
    fn decode(&mut self, _: &Place, entry: &Entry) {
        if let Setting::Text(text) = &entry.value {
            *self = text.into();
        }
    }

    fn encode(&self, _: &Field) -> Option<Setting> {
        Some(Setting::Text(self.to_string()))
    }
}

impl Bound for BTreeMap<String, Value> {
    fn decode(&mut self, _: &Place, entry: &Entry) {
        if let Setting::Free(Value::Object(map)) = &entry.value {
            self.extend(map.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
    }

    fn encode(&self, _: &Field) -> Option<Setting> {
        (!self.is_empty()).then(|| Setting::Free(Value::from_iter(self.clone())))
    }
}

impl Bound for BTreeMap<String, Vec<String>> {
    fn decode(&mut self, _: &Place, entry: &Entry) {
        if let Setting::Free(Value::Object(map)) = &entry.value {
            self.extend(map.iter().map(|(key, list)| (key.clone(), setting::list(list.clone()).unwrap_or_default())));
        }
    }

    fn encode(&self, _: &Field) -> Option<Setting> {
        (!self.is_empty()).then(|| Setting::Free(Value::from_iter(self.clone())))
    }
}

impl<T: Bound + Default> Bound for Option<T> {
    fn decode(&mut self, place: &Place, entry: &Entry) {
        self.get_or_insert_default().decode(place, entry);
    }

    fn encode(&self, field: &Field) -> Option<Setting> {
        self.as_ref()?.encode(field)
    }
}

impl<T: Record> Bound for T {
    fn decode(&mut self, place: &Place, entry: &Entry) {
        Record::decode(self, &place.one(entry.field.word));
    }

    fn encode(&self, field: &Field) -> Option<Setting> {
        Some(Setting::Blocks(vec![encode(field.schema()?, self)]))
    }
}

impl<T: Record + Default> Bound for Vec<T> {
    fn decode(&mut self, place: &Place, entry: &Entry) {
        for place in place.each(entry.field.word) {
            Record::decode(self.push_mut(T::default()), &place);
        }
    }

    fn encode(&self, field: &Field) -> Option<Setting> {
        let schema = field.schema().filter(|_| !self.is_empty())?;
        Some(Setting::Blocks(self.iter().map(|record| encode(schema, record)).collect()))
    }
}

impl<T: Record> Record for Box<T> {
    fn decode(&mut self, place: &Place) {
        Record::decode(&mut **self, place);
    }

    fn encode(&self, block: &mut Block) {
        Record::encode(&**self, block);
    }
}

impl Record for Opaque {
    fn decode(&mut self, place: &Place) {
        self.0 = place.block().map(|block| json::write(block, Absent::Pruned)).unwrap_or_default();
    }

    fn encode(&self, block: &mut Block) {
        if let Some(read) = json::read_block(block.schema, self.0.clone()) {
            *block = read;
        }
    }
}
