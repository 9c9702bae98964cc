//! Mangles any value that serde can write, a part at a time, so that most results still have its type.

use std::collections::BTreeMap;

use fastrand::Rng;
use rmpv::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::text::{NUMBERS, mangle, mangle_text};

/// Of each field.
const MAX_DONORS: usize = 256;
const MAX_TRIES: usize = 20;

#[derive(Default)]
pub struct Mangler {
    /// The values that fields have had, by the field's name. They make for IDs that exist, in the wrong place.
    donors: BTreeMap<String, Vec<Value>>,
}

fn tree(value: &impl Serialize) -> Value {
    let bytes = rmp_serde::to_vec_named(value).expect("it can be written");
    rmpv::decode::read_value(&mut &bytes[..]).expect("it can be read back")
}

/// Calls `visit` with each part and the name of its field, until that returns true.
fn walk(name: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut Value) -> bool) -> bool {
    visit(name, value)
        || match value {
            Value::Array(items) => items.iter_mut().any(|item| walk(&format!("{name}[]"), item, visit)),
            Value::Map(map) => map.iter_mut().any(|(key, item)| walk(key.as_str().unwrap_or(name), item, visit)),
            _ => false,
        }
}

fn number(rng: &mut Rng) -> Value {
    let number = NUMBERS[rng.usize(..NUMBERS.len())];
    u64::try_from(number).map_or((number as i64).into(), Value::from)
}

impl Mangler {
    pub fn learn(&mut self, sample: &impl Serialize) {
        walk("", &mut tree(sample), &mut |name, part| {
            let known = self.donors.entry(name.to_owned()).or_default();
            if known.len() < MAX_DONORS && !known.contains(part) {
                known.push(part.clone());
            }
            false
        });
    }

    /// `sample` after a few edits. Those that would make it something of another type are left out.
    pub fn mangle<T: Serialize + DeserializeOwned + Clone>(&self, rng: &mut Rng, sample: &T) -> T {
        let (mut whole, mut mangled, mut edits) = (tree(sample), sample.clone(), [1, 1, 2, 4][rng.usize(..4)]);
        for _ in 0..MAX_TRIES {
            let (mut edited, mut parts, mut bytes) = (whole.clone(), 0, Vec::new());
            walk("", &mut edited, &mut |_, _| {
                parts += 1;
                false
            });
            let mut before = 0..rng.usize(..parts);
            walk("", &mut edited, &mut |name, part| {
                before.next().is_none().then(|| self.edit(rng, name, part)).is_some()
            });
            rmpv::encode::write_value(&mut bytes, &edited).expect("it can be written");
            if let Ok(value) = rmp_serde::from_slice(&bytes) {
                (whole, mangled, edits) = (edited, value, edits - 1);
            }
            if edits == 0 {
                break;
            }
        }
        mangled
    }

    fn edit(&self, rng: &mut Rng, name: &str, part: &mut Value) {
        let donor = |rng: &mut Rng, name: &str| rng.choice(self.donors.get(name)?).cloned();
        *part = match (rng.u8(..12), &mut *part) {
            (0..=3, _) if let Some(other) = donor(rng, name) => other,
            (4, _) => {
                let anything = [Value::Nil, true.into(), number(rng), 0.5.into(), "".into(), Value::Array(Vec::new())];
                rng.choice(anything).unwrap_or(Value::Nil)
            }
            (5 | 6, Value::Integer(old)) => old.as_u64().unwrap_or(0).wrapping_add_signed(rng.i64(-2..=2)).into(),
            (_, Value::Boolean(old)) => (!*old).into(),
            (_, Value::String(old)) => mangle_text(rng, &[old.as_str().unwrap_or_default()]).into(),
            (_, Value::Binary(old)) => mangle(rng, &[old]).into(),
            (_, Value::Array(items)) => {
                let new = donor(rng, &format!("{name}[]")).unwrap_or_else(|| number(rng));
                return edit_list(rng, items, new);
            }
            (_, Value::Map(entries)) => {
                let key = rng.choice(self.donors.keys()).map_or("", String::as_str);
                let new = (key.into(), donor(rng, key).unwrap_or(Value::Nil));
                return edit_list(rng, entries, new);
            }
            _ => number(rng),
        };
    }
}

fn edit_list<T: Clone>(rng: &mut Rng, items: &mut Vec<T>, new: T) {
    match rng.u8(..5) {
        0 => items.clear(),
        1 if !items.is_empty() => drop(items.remove(rng.usize(..items.len()))),
        2 => items.extend(rng.choice(&*items).cloned()),
        3 => rng.shuffle(items),
        _ => items.push(new),
    }
}
