//! Those of Go's own functions that must be paid for, or that know of our annexes.

use gotmpl::Value;

use super::{Call, Function, MANY, Outcome, accessor, function};
use crate::value::{self, text};

/// The library pads nothing wider.
const MAX_WIDTH: usize = u16::MAX as usize;

pub(super) const ALL: &[Function] = &[
    accessor("index", 1..=MANY, index),
    function("print", 0..=MANY, |call| built_in("print", call)),
    function("println", 0..=MANY, |call| built_in("println", call)),
    function("printf", 1..=MANY, printf),
    function("html", 0..=MANY, |call| built_in("html", call)),
    function("js", 0..=MANY, |call| built_in("js", call)),
    function("urlquery", 0..=MANY, |call| built_in("urlquery", call)),
];

fn index(call: &mut Call) -> Outcome {
    call.args[1..].iter().try_fold(call.args[0].clone(), |base, key| match (&base, key) {
        (Value::Map(map), Value::String(key)) if !map.contains_key(key) => call.run.zero_of(&base),
        _ => base.index(key).map_err(|error| error.to_string().into()),
    })
}

/// Any verb may name the largest argument, and pad it or each of its parts.
fn printf(call: &mut Call) -> Outcome {
    let (format, mut largest, mut parts) = (call.text(0)?, 0, 1);
    for arg in &call.args[1..] {
        let weight = call.run.weigh(arg)?;
        largest = largest.max(weight);
        if matches!(arg, Value::List(_) | Value::Map(_)) {
            parts = parts.max(weight / crate::run::STEP_COST);
        }
    }
    for verb in format.split('%').skip(1) {
        let flags = verb.split(char::is_alphabetic).next().unwrap_or_default();
        let widths = flags.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let widths = widths.map(|digits| digits.parse().unwrap_or(MAX_WIDTH).min(MAX_WIDTH));
        let width = if flags.contains('*') { MAX_WIDTH } else { widths.sum() };
        call.run.spend(width.saturating_mul(parts).saturating_add(if flags.contains('[') { largest } else { 0 }))?;
    }
    built_in("printf", call)
}

/// The library offers its functions only to templates.
fn built_in(name: &str, call: &mut Call) -> Outcome {
    let args: String = (0..call.args.len()).map(|position| format!(" (index . {position})")).collect();
    let result = gotmpl::execute(&format!("{{{{{name}{args}}}}}"), &value::list(call.args.iter().cloned()));
    result.map(text).map_err(|error| error.to_string().into())
}
