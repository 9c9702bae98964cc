use std::cmp::Ordering;

use super::{ANY, Arguments, Function, Outcome, function};
use crate::hcl::arithmetic::arithmetic;
use crate::hcl::syntax::Operator;
use crate::hcl::value::Value;
use crate::limits::MAX_RANGE;
use crate::problem::quoted;

const ZERO: Value = Value::Integer(0);

pub(super) const ALL: &[Function] = &[
    function("abs", 1..=1, |args| {
        arithmetic(if args.float(0)? < 0.0 { Operator::Subtract } else { Operator::Add }, &ZERO, &args.values[0])
    }),
    function("ceil", 1..=1, |args| round(args, f64::ceil)),
    function("floor", 1..=1, |args| round(args, f64::floor)),
    function("log", 2..=2, |args| Value::number(args.float(0)?.ln() / args.float(1)?.ln())),
    function("max", 1..=ANY, |args| extreme(args, Ordering::Greater)),
    function("min", 1..=ANY, |args| extreme(args, Ordering::Less)),
    function("parseint", 2..=2, parse_integer),
    function("pow", 2..=2, |args| Value::number(args.float(0)?.powf(args.float(1)?))),
    function("range", 1..=3, range),
    function("signum", 1..=1, |args| Ok(Value::Integer(args.convert(0, Value::to_number)?.order(&ZERO) as i128))),
];

fn round(args: &Arguments, round: fn(f64) -> f64) -> Outcome {
    match args.convert(0, Value::to_number)? {
        Value::Float(number) => Value::number(round(number)),
        whole => Ok(whole),
    }
}

fn extreme(args: &Arguments, wanted: Ordering) -> Outcome {
    (1..args.values.len()).try_fold(args.convert(0, Value::to_number)?, |best, position| {
        let next = args.convert(position, Value::to_number)?;
        Ok(if next.order(&best) == wanted { next } else { best })
    })
}

fn parse_integer(args: &Arguments) -> Outcome {
    let (text, base) = (args.text(0)?, args.count(1)?);
    if !(2..=36).contains(&base) {
        return Err("the base must be from 2 to 36".into());
    }
    let number = i128::from_str_radix(&text, base as u32);
    number.map(Value::Integer).map_err(|_| format!("{} is not a number in base {base}", quoted(&text)))
}

fn range(args: &Arguments) -> Outcome {
    let number = |position| args.convert(position, Value::to_number);
    let (mut next, end) = if args.values.len() == 1 { (ZERO, number(0)?) } else { (number(0)?, number(1)?) };
    let direction = end.order(&next);
    let step = if args.values.len() == 3 { number(2)? } else { Value::Integer(direction as i128) };
    if direction.is_ne() && step.order(&ZERO) != direction {
        return Err("that step never reaches the end".into());
    }
    let mut numbers = Vec::new();
    while direction.is_ne() && end.order(&next) == direction {
        if numbers.len() == MAX_RANGE {
            // So that `try` can't do this over and over for nothing.
            args.budget.weigh(&Value::List(numbers.into()))?;
            return Err(format!("this is more than the limit of {MAX_RANGE} numbers"));
        }
        let following = arithmetic(Operator::Add, &next, &step)?;
        numbers.push(std::mem::replace(&mut next, following));
    }
    Ok(Value::List(numbers.into()))
}
