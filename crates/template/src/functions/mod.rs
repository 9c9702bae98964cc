//! The functions that templates call, and how they take their arguments.

mod collections;
mod encoding;
mod go;
mod lookups;
mod numbers;
mod text;
mod time;
mod yaml;

use std::ops::RangeInclusive;

use gotmpl::Value;

use crate::Need;
use crate::run::Run;
use crate::value::{self, Map};

pub(crate) type Outcome<T = Value> = Result<T, Halt>;

pub(crate) enum Halt {
    Waiting(Need),
    /// It never repeats a value.
    Failed(String),
}

impl<T: Into<String>> From<T> for Halt {
    fn from(message: T) -> Self {
        Self::Failed(message.into())
    }
}

const MANY: usize = usize::MAX;

pub(crate) struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    body: fn(&mut Call) -> Outcome,
    /// Whether it may read or copy all of its arguments. If so they are paid for first, and its result afterwards.
    /// One whose result can be far larger than its arguments pays for that itself, before it makes it.
    is_weighed: bool,
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, body: fn(&mut Call) -> Outcome) -> Function {
    Function { name, arity, body, is_weighed: true }
}

/// One that only picks out a part of something.
const fn accessor(name: &'static str, arity: RangeInclusive<usize>, body: fn(&mut Call) -> Outcome) -> Function {
    Function { name, arity, body, is_weighed: false }
}

static TABLES: [&[Function]; 8] =
    [go::ALL, lookups::ALL, text::ALL, collections::ALL, numbers::ALL, encoding::ALL, yaml::ALL, time::ALL];

pub(crate) fn all() -> impl Iterator<Item = &'static Function> + Clone {
    TABLES.into_iter().flatten()
}

pub(crate) fn why_missing(name: &str) -> String {
    match name {
        "plugin" | "writeToFile" => format!("the function {name} is not allowed: it would reach outside the task"),
        "connect" | "caLeaf" | "caRoots" => format!("the function {name} is not supported: it needs Consul Connect"),
        _ => format!("{}{name:?}", crate::NO_SUCH_FUNCTION),
    }
}

impl Function {
    pub fn call(&self, call: Call) -> Outcome {
        self.weigh_and_call(call).map_err(|halt| match halt {
            Halt::Failed(why) => Halt::Failed(format!("{}: {why}", self.name)),
            waiting => waiting,
        })
    }

    fn weigh_and_call(&self, mut call: Call) -> Outcome {
        if !self.arity.contains(&call.args.len()) {
            let wanted = match (*self.arity.start(), *self.arity.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(format!("it takes {wanted} arguments, and was given {}", call.args.len()).into());
        } else if !self.is_weighed {
            return (self.body)(&mut call);
        }
        call.args.iter().try_for_each(|arg| call.run.weigh(arg).map(drop))?;
        let result = (self.body)(&mut call)?;
        call.run.weigh(&result).map(|_| result)
    }
}

pub(crate) struct Call<'a> {
    pub run: &'a mut Run,
    pub args: &'a [Value],
}

impl<'a> Call<'a> {
    fn mismatch(&self, position: usize, wanted: &str) -> Halt {
        format!("argument {} must be {wanted}, not {}", position + 1, self.args[position].type_name()).into()
    }

    /// Empty if it is absent.
    fn text(&self, position: usize) -> Outcome<&'a str> {
        match self.args.get(position) {
            Some(arg) => arg.as_str().ok_or_else(|| self.mismatch(position, "text")),
            None => Ok(""),
        }
    }

    fn integer(&self, position: usize) -> Outcome<i64> {
        self.args[position].as_int().ok_or_else(|| self.mismatch(position, "a number"))
    }

    /// A negative one is zero.
    fn count(&self, position: usize) -> Outcome<usize> {
        Ok(self.integer(position)?.try_into().unwrap_or(0))
    }

    fn list(&self, position: usize) -> Outcome<&'a [Value]> {
        match &self.args[position] {
            arg @ (Value::List(_) | Value::Nil) => Ok(value::items(arg)),
            _ => Err(self.mismatch(position, "a list")),
        }
    }

    fn map(&self, position: usize) -> Outcome<&'a Map> {
        match &self.args[position] {
            arg @ (Value::Map(_) | Value::Nil) => Ok(value::entries(arg)),
            _ => Err(self.mismatch(position, "a map")),
        }
    }
}
