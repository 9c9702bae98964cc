//! Operators on numbers.

use super::syntax::Operator;
use super::value::Value;

/// Also the comparisons of size. Whole numbers stay exact for as long as they can.
pub(super) fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    type Exact = fn(i128, i128) -> Option<i128>;

    let (left, right) = (left.to_number()?, right.to_number()?);
    let (exact, inexact): (Exact, fn(f64, f64) -> f64) = match operator {
        Operator::Divide | Operator::Remainder if right == Value::Integer(0) => {
            return Err("this divides by zero".into());
        }
        Operator::Add => (i128::checked_add, |a, b| a + b),
        Operator::Subtract => (i128::checked_sub, |a, b| a - b),
        Operator::Multiply => (i128::checked_mul, |a, b| a * b),
        Operator::Divide => (|a, b| a.checked_div(b).filter(|quotient| quotient * b == a), |a, b| a / b),
        Operator::Remainder => (i128::checked_rem, |a, b| a % b),
        Operator::Less => return Ok(left.order(&right).is_lt().into()),
        Operator::LessOrEqual => return Ok(left.order(&right).is_le().into()),
        Operator::Greater => return Ok(left.order(&right).is_gt().into()),
        _ => return Ok(left.order(&right).is_ge().into()),
    };
    match (&left, &right) {
        (&Value::Integer(a), &Value::Integer(b)) if let Some(result) = exact(a, b) => Ok(Value::Integer(result)),
        _ => {
            // Fifteen digits are what a float is sure of. Without the rounding, 1.1 * 100 would not be a whole number.
            let result = inexact(left.to_float()?, right.to_float()?);
            let rounded = format!("{result:.14e}").parse().unwrap_or(result);
            Value::number(if operator == Operator::Divide && f64::fract(rounded) != 0.0 { result } else { rounded })
        }
    }
}
