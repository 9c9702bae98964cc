//! Functions on lists and maps, and the scratch pad.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gotmpl::Value;

use super::{Call, Function, MANY, Outcome, accessor, function};
use crate::run::{MAX_DEPTH, STEP_COST};
use crate::value::{self, Map, entries, items, list, text, text_field};

pub(super) const ALL: &[Function] = &[
    function("contains", 2..=2, |call| Ok(Value::Bool(holds(&call.args[1], &call.args[0])))),
    function("in", 2..=2, |call| Ok(Value::Bool(holds(&call.args[0], &call.args[1])))),
    function("containsAll", 2..=2, |call| judge(call, |found, sought| found == sought)),
    function("containsAny", 2..=2, |call| judge(call, |found, _| found > 0)),
    function("containsNone", 2..=2, |call| judge(call, |found, _| found == 0)),
    function("containsNotAll", 2..=2, |call| judge(call, |found, sought| found < sought)),
    function("loop", 1..=2, sequence),
    function("byTag", 1..=1, by_tag),
    function("byKey", 1..=1, by_key),
    function("explode", 1..=1, |call| {
        explode(call.list(0)?.iter().filter_map(|pair| Some((text_field(pair, "Key"), pair.field("Value")?))))
    }),
    function("explodeMap", 1..=1, |call| explode(call.map(0)?.iter().map(|(path, value)| (&**path, value)))),
    function("mergeMap", 2..=2, |call| Ok(merge(call.map(1)?, call.map(0)?))),
    function("mergeMapWithOverride", 2..=2, |call| Ok(merge(call.map(0)?, call.map(1)?))),
    accessor("scratch.Key", 1..=1, |call| Ok(Value::Bool(call.run.scratch.contains_key(call.text(0)?)))),
    accessor("scratch.Get", 1..=1, |call| Ok(call.run.scratch.get(call.text(0)?).cloned().unwrap_or(Value::Nil))),
    function("scratch.Set", 2..=2, |call| note(call, true)),
    function("scratch.SetX", 2..=2, |call| note(call, false)),
    function("scratch.MapSet", 3..=3, |call| note(call, true)),
    function("scratch.MapSetX", 3..=3, |call| note(call, false)),
    function("scratch.MapValues", 1..=1, |call| {
        Ok(list(call.run.scratch.get(call.text(0)?).into_iter().flat_map(|map| entries(map).values().cloned())))
    }),
    function("sprig_list", 0..=MANY, |call| Ok(list(call.args.iter().cloned()))),
    function("sprig_append", 2..=2, |call| Ok(list(call.list(0)?.iter().chain(&call.args[1..]).cloned()))),
    function("sprig_concat", 0..=MANY, |call| Ok(list(call.args.iter().flat_map(items).cloned()))),
    accessor("sprig_first", 1..=1, |call| Ok(call.list(0)?.first().cloned().unwrap_or(Value::Nil))),
    accessor("sprig_last", 1..=1, |call| Ok(call.list(0)?.last().cloned().unwrap_or(Value::Nil))),
    function("sprig_rest", 1..=1, |call| Ok(list(call.list(0)?.iter().skip(1).cloned()))),
    function("sprig_reverse", 1..=1, |call| Ok(list(call.list(0)?.iter().rev().cloned()))),
    function("sprig_compact", 1..=1, |call| Ok(list(call.list(0)?.iter().filter(|item| item.is_truthy()).cloned()))),
    function("sprig_has", 2..=2, |call| Ok(Value::Bool(call.list(1)?.contains(&call.args[0])))),
    function("sprig_uniq", 1..=1, |call| {
        let mut seen = BTreeSet::new();
        Ok(list(call.list(0)?.iter().filter(|item| seen.insert(format!("{item:?}"))).cloned()))
    }),
    function("sprig_sortAlpha", 1..=1, |call| {
        let mut words = Vec::from_iter(call.list(0)?.iter().map(Value::to_string));
        words.sort();
        Ok(list(words.iter().map(text)))
    }),
    function("sprig_until", 1..=1, sequence),
    function("sprig_dict", 0..=MANY, |call| {
        Ok(value::map(call.args.chunks(2).map(|pair| (pair[0].to_string(), pair.get(1).cloned().unwrap_or(text(""))))))
    }),
    accessor("sprig_get", 2..=2, |call| Ok(call.map(0)?.get(call.text(1)?).cloned().unwrap_or(text("")))),
    accessor("sprig_hasKey", 2..=2, |call| Ok(Value::Bool(call.map(0)?.contains_key(call.text(1)?)))),
    function("sprig_keys", 1..=MANY, |call| Ok(list(call.args.iter().flat_map(|map| entries(map).keys()).map(text)))),
    function("sprig_values", 1..=1, |call| Ok(list(call.map(0)?.values().cloned()))),
    accessor("sprig_empty", 1..=1, |call| Ok(Value::Bool(!call.args[0].is_truthy()))),
    accessor("sprig_default", 1..=2, |call| {
        Ok(call.args.get(1).filter(|it| it.is_truthy()).unwrap_or(&call.args[0]).clone())
    }),
    accessor("sprig_coalesce", 0..=MANY, |call| {
        Ok(call.args.iter().find(|it| it.is_truthy()).cloned().unwrap_or(Value::Nil))
    }),
    accessor("sprig_ternary", 3..=3, |call| Ok(call.args[usize::from(!call.args[2].is_truthy())].clone())),
];

fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => whole.contains(&**part),
        _ => items(whole).contains(part),
    }
}

fn judge(call: &mut Call, verdict: fn(usize, usize) -> bool) -> Outcome {
    let (sought, whole) = (call.list(0)?, &call.args[1]);
    call.run.spend(sought.len().saturating_mul(whole.len().unwrap_or(0)))?;
    Ok(Value::Bool(verdict(sought.iter().filter(|part| holds(whole, part)).count(), sought.len())))
}

/// Its bounds may be text, as they are when they come from a key.
fn sequence(call: &mut Call) -> Outcome {
    let bound = |position: usize| {
        call.args[position].as_str().and_then(|it| it.parse().ok()).map_or_else(|| call.integer(position), Ok)
    };
    let (start, end) = if call.args.len() == 1 { (0, bound(0)?) } else { (bound(0)?, bound(1)?) };
    call.run.spend(usize::try_from(end.saturating_sub(start)).unwrap_or(0).saturating_mul(STEP_COST))?;
    Ok(list((start..end).map(Value::Int)))
}

fn by_tag(call: &mut Call) -> Outcome {
    let mut groups = BTreeMap::<String, Vec<Value>>::new();
    for service in call.list(0)? {
        for tag in service.field("Tags").into_iter().flat_map(items) {
            groups.entry(tag.to_string()).or_default().push(service.clone());
        }
    }
    Ok(value::map(groups.into_iter().map(|(tag, services)| (tag, list(services)))))
}

/// By the first part of their keys, which they lose.
fn by_key(call: &mut Call) -> Outcome {
    let mut groups = BTreeMap::<&str, Map>::new();
    for pair in call.list(0)? {
        if let Some((group, key)) = text_field(pair, "Key").split_once('/') {
            let inner = entries(pair).clone().into_iter().chain([("Key".into(), text(key))]);
            groups.entry(group).or_default().insert(key.into(), value::map(inner));
        }
    }
    Ok(value::map(groups.into_iter().map(|(group, pairs)| (group, pairs.into()))))
}

fn explode<'a>(pairs: impl Iterator<Item = (&'a str, &'a Value)>) -> Outcome {
    let mut root = Map::new();
    for (path, leaf) in pairs {
        let mut parts = Vec::from_iter(path.split('/'));
        if parts.len() > MAX_DEPTH {
            return Err(value::too_deep());
        }
        let (last, mut level) = (parts.pop().unwrap_or_default(), &mut root);
        for part in parts {
            let Value::Map(inner) = level.entry(part.into()).or_insert_with(|| Map::new().into()) else {
                return Err("a key is both a value and a folder".into());
            };
            level = Arc::make_mut(inner);
        }
        level.insert(last.into(), leaf.clone());
    }
    Ok(root.into())
}

fn merge(weaker: &Map, stronger: &Map) -> Value {
    let merged = stronger.iter().map(|(key, value)| match (weaker.get(key), value) {
        (Some(Value::Map(weaker)), Value::Map(stronger)) => (key.clone(), merge(weaker, stronger)),
        _ => (key.clone(), value.clone()),
    });
    value::map(weaker.clone().into_iter().chain(merged))
}

/// Sets a key of the scratch pad, or with three arguments a key of one of its maps.
fn note(call: &mut Call, overwrites: bool) -> Outcome {
    let last = call.args.len() - 1;
    let (outer, key) = (call.text(0)?, call.text(last - 1)?);
    let mut map = &mut call.run.scratch;
    if last == 2 {
        let Value::Map(inner) = map.entry(outer.into()).or_insert_with(|| Map::new().into()) else {
            return Err("that key does not hold a map".into());
        };
        map = Arc::make_mut(inner);
    }
    if overwrites || !map.contains_key(key) {
        map.insert(key.into(), call.args[last].clone());
    }
    let copied = if last == 2 { map.len() } else { 0 };
    call.run.spend(copied).map(|()| text(""))
}
