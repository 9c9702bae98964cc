use super::{ANY, Arguments, Function, Outcome, function};
use crate::hcl::types::unify;
use crate::hcl::value::{Map, Value};
use crate::limits::STEP_COST;
use crate::problem::quoted;

pub(super) const ALL: &[Function] = &[
    function("chunklist", 2..=2, chunklist),
    function("coalesce", 1..=ANY, |args| {
        unify(args.values)
            .into_iter()
            .find(|value| *value != Value::Null)
            .ok_or_else(|| "every argument is null".into())
    }),
    function("coalescelist", 1..=ANY, |args| {
        let found = args.values.iter().find(|list| list.items().is_ok_and(|items| !items.is_empty()));
        found.cloned().ok_or_else(|| "no argument is a list with something in it".into())
    }),
    function("compact", 1..=1, |args| {
        let kept = args.list(0)?.iter().filter(|item| **item != Value::Null && **item != Value::from(""));
        kept.map(|item| item.to_text().map(Value::Text)).collect()
    }),
    function("concat", 1..=ANY, |args| Ok(args.lists()?.into_iter().flatten().cloned().collect())),
    function("contains", 2..=2, |args| Ok(args.list(0)?.contains(&args.values[1]).into())),
    function("distinct", 1..=1, distinct),
    function("element", 2..=2, |args| {
        let (items, index) = (args.list(0)?, args.count(1)?);
        Ok(items[index.checked_rem(items.len()).ok_or("the list is empty")?].clone())
    }),
    function("flatten", 1..=1, |args| Ok(flatten(args.list(0)?).into_iter().collect())),
    function("index", 2..=2, index),
    function("keys", 1..=1, |args| Ok(args.map(0)?.keys().cloned().map(Value::Text).collect())),
    function("length", 1..=1, |args| match &args.values[0] {
        Value::Map(map) => Ok(map.len().into()),
        _ => Ok(args.list(0)?.len().into()),
    }),
    function("lookup", 2..=3, index),
    function("merge", 0..=ANY, merge),
    // Nomad documents this for lists, and its version 1.6 takes text.
    function("reverse", 1..=1, |args| match &args.values[0] {
        Value::Text(text) => Ok(text.chars().rev().collect::<String>().into()),
        _ => Ok(args.list(0)?.iter().rev().cloned().collect()),
    }),
    function("setintersection", 1..=ANY, intersection),
    function("setproduct", 2..=ANY, product),
    function("setunion", 1..=ANY, |args| Ok(Value::set(unify(&args.lists()?.concat())))),
    function("slice", 3..=3, |args| {
        let slice =
            args.list(0)?.get(args.count(1)?..args.count(2)?).ok_or("those indexes are not a part of the list")?;
        Ok(Value::List(slice.into()))
    }),
    function("sort", 1..=1, |args| {
        let mut texts = args.texts(0)?;
        texts.sort();
        Ok(texts.into_iter().map(Value::Text).collect())
    }),
    function("values", 1..=1, |args| Ok(args.map(0)?.values().cloned().collect())),
    function("zipmap", 2..=2, |args| match (args.texts(0)?, args.list(1)?) {
        (keys, values) if keys.len() == values.len() => {
            Ok(keys.into_iter().zip(values.to_vec()).collect::<Map>().into())
        }
        (keys, values) => Err(format!("there are {} keys and {} values", keys.len(), values.len())),
    }),
];

fn chunklist(args: &Arguments) -> Outcome {
    let size = Some(args.count(1)?).filter(|&size| size > 0).unwrap_or(usize::MAX);
    Ok(args.list(0)?.chunks(size).map(|chunk| Value::List(chunk.into())).collect())
}

fn distinct(args: &Arguments) -> Outcome {
    let mut items: Vec<_> = unify(args.list(0)?).into_iter().enumerate().collect();
    items.sort_by(|(_, a), (_, b)| a.order(b));
    items.dedup_by(|(_, a), (_, b)| a == b);
    items.sort_by_key(|(position, _)| *position);
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

fn flatten(items: &[Value]) -> Vec<Value> {
    items.iter().flat_map(|item| item.items().map_or_else(|_| vec![item.clone()], flatten)).collect()
}

/// The element at a key, or else the third argument. Unlike Terraform's, Nomad's `index` does not search.
fn index(args: &Arguments) -> Outcome {
    let found = match &args.values[0] {
        Value::Map(map) => map.get(&args.text(1)?),
        _ => args.list(0)?.get(args.count(1)?),
    };
    let key = args.text(1)?;
    found.or(args.values.get(2)).cloned().ok_or_else(|| format!("there is nothing at {}", quoted(&key)))
}

fn merge(args: &Arguments) -> Outcome {
    let mut merged = Map::new();
    for position in (0..args.values.len()).filter(|&position| args.values[position] != Value::Null) {
        merged.extend(args.map(position)?.clone());
    }
    Ok(merged.into())
}

fn intersection(args: &Arguments) -> Outcome {
    let mut common = unify(args.list(0)?);
    for list in args.lists()? {
        let mut sorted = unify(list);
        sorted.sort_by(Value::order);
        args.budget.spend(common.len() * STEP_COST)?;
        common.retain(|item| sorted.binary_search_by(|other| other.order(item)).is_ok());
    }
    Ok(Value::set(common))
}

fn product(args: &Arguments) -> Outcome {
    let mut rows = vec![Vec::new()];
    for (width, list) in args.lists()?.into_iter().enumerate() {
        args.budget.spend(rows.len().saturating_mul(list.len()).saturating_mul((width + 1) * STEP_COST))?;
        let list = unify(list);
        rows = rows
            .iter()
            .flat_map(|row| list.iter().map(move |item| [row, std::slice::from_ref(item)].concat()))
            .collect();
    }
    let rows: Value = rows.into_iter().map(Value::from_iter).collect();
    if !args.values.iter().any(|value| matches!(value, Value::Set(_))) {
        return Ok(rows);
    }
    args.budget.weigh(&rows)?;
    Ok(Value::set(rows.items()?.to_vec()))
}
