//! Tests one record against an expression.

use std::cell::{Cell, OnceCell};

use serde_json::Value;

use super::{Binding, Budget, Expression, MAX_STEPS, Selector, Test};

/// The fields whose keys are the user's own. A key that one lacks is absent, where any other unknown name is a mistake.
#[rustfmt::skip]
const MAPS: &[&str] = &[
    "Attributes", "CanaryMeta", "ClassExhausted", "ClassFiltered", "Config", "ConstraintFiltered", "Details",
    "DimensionExhausted", "Drivers", "Env", "FailedTGAllocs", "GetterHeaders", "GetterOptions", "Header",
    "HostNetworks", "HostVolumes", "Meta", "NodesAvailable", "Policy", "QueuedAllocations", "ResourcesExhausted",
    "Summary", "TaskGroups", "TaskResources", "TaskStates", "Tasks", "Volumes",
];

struct Record<'a> {
    brief: &'a Value,
    whole: OnceCell<Value>,
    make_whole: &'a dyn Fn() -> Value,
    steps: Cell<usize>,
    budget: &'a Budget,
}

/// The names that `any` and `all` have bound, innermost first.
struct Scope<'a> {
    name: &'a str,
    value: &'a Value,
    outer: Option<&'a Scope<'a>>,
}

pub fn record(
    expression: &Expression,
    budget: &Budget,
    brief: &Value,
    make_whole: &dyn Fn() -> Value,
) -> Result<bool, String> {
    Record { brief, whole: OnceCell::new(), make_whole, steps: Cell::new(0), budget }.meets(expression, None)
}

impl Record<'_> {
    fn meets(&self, expression: &Expression, scope: Option<&Scope>) -> Result<bool, String> {
        if self.steps.replace(self.steps.get() + 1) > MAX_STEPS {
            return Err(format!("it takes more than the limit of {MAX_STEPS} steps for one record"));
        }
        self.budget.step()?;
        match expression {
            Expression::Or(parts) => any(parts, |part| self.meets(part, scope)),
            Expression::And(parts) => Ok(!any(parts, |part| Ok(!self.meets(part, scope)?))?),
            Expression::Not(inner) => Ok(!self.meets(inner, scope)?),
            Expression::Match(selector, test) => {
                test.passes(self.select(selector, scope)?).map_err(|why| format!("{selector} {why}"))
            }
            Expression::Any(selector, binding, body) => {
                let meets_with = |key: &Value, value: &Value, alone: &Value| match binding {
                    Binding::One(name) => self.meets(body, Some(&Scope { name, value: alone, outer: scope })),
                    Binding::Both { key: key_name, value: name } => {
                        let outer = Scope { name: key_name, value: key, outer: scope };
                        self.meets(body, Some(&Scope { name, value, outer: Some(&outer) }))
                    }
                };
                match self.select(selector, scope)? {
                    Value::Null => Ok(false),
                    Value::Array(items) => {
                        any(items.iter().enumerate(), |(position, item)| meets_with(&position.into(), item, item))
                    }
                    Value::Object(map) => any(map, |(key, value)| {
                        let key = Value::from(key.as_str());
                        meets_with(&key, value, &key)
                    }),
                    _ => Err(format!("{selector} is neither a list nor a map")),
                }
            }
        }
    }

    fn select<'a>(&'a self, selector: &Selector, scope: Option<&'a Scope<'a>>) -> Result<&'a Value, String> {
        let path = &selector.0[..];
        let found = match std::iter::successors(scope, |scope| scope.outer).find(|scope| scope.name == path[0]) {
            Some(scope) => descend(scope.value, &path[1..]),
            None => descend(self.brief, path).or_else(|| descend(self.whole.get_or_init(self.make_whole), path)),
        };
        found.ok_or_else(|| format!("{selector} is not a field of what is listed"))
    }
}

fn any<T>(items: impl IntoIterator<Item = T>, test: impl Fn(T) -> Result<bool, String>) -> Result<bool, String> {
    items.into_iter().map(test).find(|passed| *passed != Ok(false)).unwrap_or(Ok(false))
}

/// Null for what is absent, and `None` for what could not be there.
fn descend<'a>(mut value: &'a Value, path: &[String]) -> Option<&'a Value> {
    let mut parent = "";
    for part in path {
        value = match value {
            Value::Null if !parent.is_empty() => return Some(value),
            Value::Object(map) => map.get(part).or(MAPS.contains(&parent).then_some(&Value::Null))?,
            Value::Array(items) => items.get(part.parse::<usize>().ok()?).unwrap_or(&Value::Null),
            _ => return None,
        };
        parent = part;
    }
    Some(value)
}

impl Test {
    fn passes(&self, value: &Value) -> Result<bool, String> {
        Ok(match (self, value) {
            (_, Value::Null) => matches!(self, Self::IsEmpty),
            (Self::Equals(literal), _) => equals(value, literal)?,
            (Self::Contains(literal), Value::String(text)) => text.contains(literal),
            (Self::Contains(literal), Value::Object(map)) => map.contains_key(literal),
            (Self::Contains(literal), Value::Array(items)) => any(items, |item| equals(item, literal))?,
            (Self::Contains(_), _) => return Err("is not text, a list or a map, so it contains nothing".into()),
            (Self::Matches(regex), Value::String(text)) => regex.is_match(text),
            (Self::Matches(_), _) => return Err("is not text, so it can't be matched".into()),
            (Self::IsEmpty, Value::String(text)) => text.is_empty(),
            (Self::IsEmpty, Value::Object(map)) => map.is_empty(),
            (Self::IsEmpty, Value::Array(items)) => items.is_empty(),
            // A listing has a flag where the whole record has a block or none, as with `Periodic`.
            (Self::IsEmpty, Value::Bool(set)) => !set,
            (Self::IsEmpty, Value::Number(_)) => return Err("is a number, which is never empty".into()),
        })
    }
}

/// A literal has no type of its own, and is read as that of the value.
fn equals(value: &Value, literal: &str) -> Result<bool, String> {
    match value {
        Value::Null => Ok(false),
        Value::String(text) => Ok(text == literal),
        Value::Bool(set) => {
            go_flag(literal).map(|flag| flag == *set).ok_or_else(|| format!("is true or false, not {literal:?}"))
        }
        // A time in nanoseconds does not survive as a float.
        Value::Number(number) => match (number.as_i128(), literal.parse::<i128>(), literal.parse::<f64>()) {
            (Some(number), Ok(whole), _) => Ok(number == whole),
            (.., Ok(float)) => Ok(number.as_f64() == Some(float)),
            _ => Err(format!("is a number, not {literal:?}")),
        },
        Value::Array(_) | Value::Object(_) => Err("is a list or a map: use contains, or select a part of it".into()),
    }
}

/// In any of Go's spellings.
pub fn go_flag(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
