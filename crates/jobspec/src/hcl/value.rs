//! The values of HCL2. They are cheap to clone, and convert as HCL does: `"1"` is a number where one is needed.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;

use crate::problem::quoted;

pub(super) type Map = BTreeMap<Rc<str>, Value>;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    /// Finite, and not a whole number that `Integer` can hold.
    Float(f64),
    Text(Rc<str>),
    List(Rc<[Value]>),
    /// In order, and with no two alike.
    Set(Rc<[Value]>),
    Map(Rc<Map>),
}

impl Value {
    pub fn number(number: f64) -> Result<Self, String> {
        match number {
            _ if !number.is_finite() => Err("the result is not a finite number".into()),
            _ if number.fract() == 0.0 && number.abs() < i128::MAX as f64 => Ok(Self::Integer(number as i128)),
            _ => Ok(Self::Float(number)),
        }
    }

    pub fn parse_number(text: &str) -> Option<Self> {
        text.parse().map(Self::Integer).ok().or_else(|| Self::number(text.parse().ok()?).ok())
    }

    pub fn set(mut items: Vec<Self>) -> Self {
        items.sort_by(Self::order);
        items.dedup();
        Self::Set(items.into())
    }

    /// A total order, in which numbers go by size.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Float(b)) => (*a as f64).total_cmp(b).then(Ordering::Less),
            (Self::Float(a), Self::Integer(b)) => a.total_cmp(&(*b as f64)).then(Ordering::Greater),
            _ => self.partial_cmp(other).unwrap_or(Ordering::Equal),
        }
    }

    pub fn mismatch(&self, expected: &str) -> String {
        let found = match self {
            Self::Null => "null".into(),
            Self::Text(text) => quoted(text),
            Self::List(_) => "a list".into(),
            Self::Set(_) => "a set".into(),
            Self::Map(_) => "a map".into(),
            scalar => scalar.to_json().to_string(),
        };
        format!("expected {expected}, found {found}")
    }

    pub fn to_text(&self) -> Result<Rc<str>, String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Bool(flag) => Ok(flag.to_string().into()),
            Self::Integer(number) => Ok(number.to_string().into()),
            Self::Float(number) => Ok(number.to_string().into()),
            other => Err(other.mismatch("text")),
        }
    }

    pub fn to_bool(&self) -> Result<bool, String> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            Self::Text(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::Text(text) if matches!(&**text, "false" | "0") => Ok(false),
            other => Err(other.mismatch("true or false")),
        }
    }

    /// An `Integer` or a `Float`.
    pub fn to_number(&self) -> Result<Self, String> {
        /// No number is longer, and parsing is not charged for.
        const MAX_DIGITS: usize = 400;
        match self {
            Self::Integer(_) | Self::Float(_) => Some(self.clone()),
            Self::Text(text) if text.len() <= MAX_DIGITS => Self::parse_number(text),
            _ => None,
        }
        .ok_or_else(|| self.mismatch("a number"))
    }

    pub fn to_float(&self) -> Result<f64, String> {
        match self {
            Self::Integer(number) => Ok(*number as f64),
            Self::Float(number) => Ok(*number),
            other => other.to_number()?.to_float(),
        }
    }

    pub fn to_integer(&self) -> Result<i128, String> {
        match self.to_number() {
            Ok(Self::Integer(number)) => Ok(number),
            _ => Err(self.mismatch("a whole number")),
        }
    }

    pub fn items(&self) -> Result<&[Self], String> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            other => Err(other.mismatch("a list")),
        }
    }

    pub fn map(&self) -> Result<&Map, String> {
        match self {
            Self::Map(map) => Ok(map),
            other => Err(other.mismatch("a map")),
        }
    }

    /// The keys and values that a loop sees.
    pub fn elements(&self) -> Result<Box<dyn Iterator<Item = (Self, Self)> + '_>, String> {
        match self {
            Self::List(items) => Ok(Box::new((0..).map(Self::Integer).zip(items.iter().cloned()))),
            Self::Set(items) => Ok(Box::new(items.iter().map(|item| (item.clone(), item.clone())))),
            Self::Map(map) => Ok(Box::new(map.iter().map(|(key, value)| (Self::Text(key.clone()), value.clone())))),
            other => Err(other.mismatch("a list, a set or a map")),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Integer(number) => {
                serde_json::Number::from_i128(*number).map_or(Json::from(*number as f64), Json::Number)
            }
            Self::Float(number) => Json::from(*number),
            Self::Text(text) => Json::from(&**text),
            Self::List(items) | Self::Set(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => map.iter().map(|(key, value)| (&**key, value.to_json())).collect(),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::parse_number(&number.to_string()).unwrap_or(Self::Null),
            Json::String(text) => text.into(),
            Json::Array(items) => items.into_iter().map(Self::from).collect(),
            Json::Object(map) => map.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Map>().into(),
        }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Integer(number as i128)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self::Map(Rc::new(map))
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}
