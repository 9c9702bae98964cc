//! Arithmetic, and reading numbers from text.

use std::str::FromStr;

use gotmpl::Value;

use super::{Call, Function, MANY, Outcome, function};

const NO_RESULT: &str = "it divides by zero, or the result is too large";

/// Those of consul-template take the left operand last, so that it can be piped in.
pub(super) const ALL: &[Function] = &[
    function("add", 2..=2, |call| piped(call, i64::checked_add, |a, b| a + b)),
    function("subtract", 2..=2, |call| piped(call, i64::checked_sub, |a, b| a - b)),
    function("multiply", 2..=2, |call| piped(call, i64::checked_mul, |a, b| a * b)),
    function("divide", 2..=2, |call| piped(call, i64::checked_div, |a, b| a / b)),
    function("modulo", 2..=2, |call| piped(call, i64::checked_rem, |a, b| a % b)),
    function("minimum", 2..=2, |call| piped(call, |a, b| Some(a.min(b)), f64::min)),
    function("maximum", 2..=2, |call| piped(call, |a, b| Some(a.max(b)), f64::max)),
    function("parseInt", 1..=1, |call| parse(call).map(Value::Int)),
    function("parseUint", 1..=1, |call| parse(call).map(Value::Uint)),
    function("parseFloat", 1..=1, |call| parse(call).map(Value::Float)),
    function("parseBool", 1..=1, |call| match call.text(0)? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
        _ => Err("the text is neither true nor false".into()),
    }),
    function("sprig_add", 1..=MANY, |call| folded(call, i64::checked_add)),
    function("sprig_add1", 1..=1, |call| Ok(Value::Int(lenient(&call.args[0]).saturating_add(1)))),
    function("sprig_sub", 2..=2, |call| folded(call, i64::checked_sub)),
    function("sprig_mul", 1..=MANY, |call| folded(call, i64::checked_mul)),
    function("sprig_div", 2..=2, |call| folded(call, i64::checked_div)),
    function("sprig_mod", 2..=2, |call| folded(call, i64::checked_rem)),
    function("sprig_min", 1..=MANY, |call| folded(call, |a, b| Some(a.min(b)))),
    function("sprig_max", 1..=MANY, |call| folded(call, |a, b| Some(a.max(b)))),
    function("sprig_int", 1..=1, integer),
    function("sprig_int64", 1..=1, integer),
    function("sprig_atoi", 1..=1, integer),
];

fn piped(call: &mut Call, whole: fn(i64, i64) -> Option<i64>, real: fn(f64, f64) -> f64) -> Outcome {
    let (left, right) = (call.integer(1)?, call.integer(0)?);
    match (&call.args[1], &call.args[0]) {
        (Value::Float(left), Value::Float(right)) => Ok(Value::Float(real(*left, *right))),
        (Value::Float(left), _) => Ok(Value::Float(real(*left, right as f64))),
        (_, Value::Float(right)) => Ok(Value::Float(real(left as f64, *right))),
        _ => whole(left, right).map(Value::Int).ok_or(NO_RESULT.into()),
    }
}

/// Empty text is zero.
fn parse<T: FromStr + Default>(call: &Call) -> Outcome<T> {
    match call.text(0)? {
        "" => Ok(T::default()),
        text => text.parse().map_err(|_| "the text is not such a number".into()),
    }
}

/// Sprig takes anything that is no number for zero.
fn lenient(value: &Value) -> i64 {
    value.as_int().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

fn integer(call: &mut Call) -> Outcome {
    Ok(Value::Int(lenient(&call.args[0])))
}

fn folded(call: &mut Call, step: fn(i64, i64) -> Option<i64>) -> Outcome {
    call.args[1..].iter().map(lenient).try_fold(lenient(&call.args[0]), step).map(Value::Int).ok_or(NO_RESULT.into())
}
