//! The types of variables.

use std::rc::Rc;

use super::syntax::{Call, Expr, Form};
use super::value::{Map, Value};
use crate::problem::{Problem, quoted};

#[derive(Debug, PartialEq)]
pub(super) enum Type {
    Any,
    Text,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(Vec<(Rc<str>, Type)>),
}

impl Type {
    pub fn parse(expression: &Expr) -> Result<Self, Problem> {
        let wrong = || {
            let problem = Problem::error(expression.at, "this is not a type");
            problem.help("types are written without quotes, such as string, list(number) or object({ a = bool })")
        };
        let Form::Call(Call { name, arguments, .. }) = &expression.form else {
            return match expression.keyword().ok_or_else(wrong)? {
                "any" => Ok(Self::Any),
                "string" => Ok(Self::Text),
                "number" => Ok(Self::Number),
                "bool" => Ok(Self::Bool),
                other => Err(wrong().suggest(other, ["any", "string", "number", "bool"])),
            };
        };
        let [argument] = arguments.as_slice() else { return Err(wrong()) };
        let element = || Self::parse(argument).map(Box::new);
        let attribute = |(key, value): &(Expr, Expr)| match &key.form {
            Form::Literal(Value::Text(key)) => Ok((key.clone(), Self::parse(value)?)),
            _ => Err(wrong()),
        };
        match (name.as_str(), &argument.form) {
            ("list", _) => element().map(Self::List),
            ("set", _) => element().map(Self::Set),
            ("map", _) => element().map(Self::Map),
            ("tuple", Form::List(items)) => items.iter().map(Self::parse).collect::<Result<_, _>>().map(Self::Tuple),
            ("object", Form::Object(pairs)) => pairs.iter().map(attribute).collect::<Result<_, _>>().map(Self::Object),
            _ => Err(wrong()),
        }
    }

    /// For a variable that has a default but no type.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Text(_) => Some(Self::Text),
            Value::Integer(_) | Value::Float(_) => Some(Self::Number),
            Value::Bool(_) => Some(Self::Bool),
            Value::List(_) | Value::Set(_) | Value::Map(_) => Some(Self::Any),
        }
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let at_key = |key: &Rc<str>, kind: &Self, value| match kind.convert(value) {
            Ok(value) => Ok((key.clone(), value)),
            Err(error) => Err(format!("at {}: {error}", quoted(key))),
        };
        match self {
            _ if matches!(value, Value::Null) => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::Text => value.to_text().map(Value::Text),
            Self::Number => value.to_number(),
            Self::Bool => value.to_bool().map(Value::Bool),
            Self::List(kind) => unify(value.items()?).iter().map(|item| kind.convert(item)).collect(),
            Self::Set(kind) => {
                unify(value.items()?).iter().map(|item| kind.convert(item)).collect::<Result<_, _>>().map(Value::set)
            }
            Self::Map(kind) => value
                .map()?
                .iter()
                .map(|(key, value)| at_key(key, kind, value))
                .collect::<Result<Map, _>>()
                .map(Value::from),
            Self::Tuple(kinds) if kinds.len() != value.items()?.len() => {
                Err(format!("expected {} elements", kinds.len()))
            }
            Self::Tuple(kinds) => kinds.iter().zip(value.items()?).map(|(kind, item)| kind.convert(item)).collect(),
            Self::Object(attributes) => {
                let map = value.map()?;
                let attribute = |(key, kind): &(Rc<str>, Self)| {
                    at_key(key, kind, map.get(key).ok_or_else(|| format!("the key {} is missing", quoted(key)))?)
                };
                attributes.iter().map(attribute).collect::<Result<Map, _>>().map(Value::from)
            }
        }
    }
}

/// The elements of a list or set have one type, so beside text, numbers and booleans become text.
pub(super) fn unify(items: &[Value]) -> Vec<Value> {
    let has_text = items.iter().any(|item| matches!(item, Value::Text(_)));
    let as_text = |item: &Value| item.to_text().ok().filter(|_| has_text).map(Value::Text);
    items.iter().map(|item| as_text(item).unwrap_or_else(|| item.clone())).collect()
}
