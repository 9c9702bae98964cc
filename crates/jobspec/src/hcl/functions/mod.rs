//! Nomad's functions. `try`, `can` and `convert` look at their arguments' syntax, so the evaluator has those.

mod collections;
mod encoding;
mod files;
mod format;
mod network;
mod numbers;
mod text;
mod time;
mod yaml;

use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use super::budget::Budget;
use super::value::{Map, Value};

type Outcome<T = Value> = Result<T, String>;

pub(super) struct Function {
    name: &'static str,
    arity: RangeInclusive<usize>,
    body: fn(&Arguments) -> Outcome,
}

const ANY: usize = usize::MAX;

const fn function(name: &'static str, arity: RangeInclusive<usize>, body: fn(&Arguments) -> Outcome) -> Function {
    Function { name, arity, body }
}

fn all() -> impl Iterator<Item = &'static Function> {
    use {
        collections as c, encoding as e, files as f, format as m, network as w, numbers as n, text as t, time as d,
        yaml as y,
    };
    [c::ALL, t::ALL, m::ALL, n::ALL, e::ALL, f::ALL, w::ALL, d::ALL, y::ALL].into_iter().flatten()
}

pub(super) fn named(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    all().map(|function| function.name).chain(["can", "convert", "try"])
}

impl Function {
    pub fn apply(&self, arguments: &Arguments) -> Outcome {
        let (least, most, given) = (*self.arity.start(), *self.arity.end(), arguments.values.len());
        if !self.arity.contains(&given) {
            let wanted = match most {
                ANY => format!("at least {least}"),
                _ if most == least => least.to_string(),
                _ => format!("{least} to {most}"),
            };
            return Err(format!("the number of arguments must be {wanted}, not {given}"));
        }
        // These only look into their first argument, and are common in loops over it.
        let looks_up = matches!(self.name, "element" | "index" | "lookup" | "length")
            && !matches!(arguments.values[0], Value::Text(_));
        arguments.values.iter().skip(looks_up.into()).try_for_each(|value| arguments.budget.weigh(value))?;
        (self.body)(arguments)
    }
}

pub(super) struct Arguments<'a> {
    pub values: &'a [Value],
    pub budget: &'a Budget,
    pub base_dir: Option<&'a Path>,
}

impl<'a> Arguments<'a> {
    fn convert<T>(&self, position: usize, convert: impl FnOnce(&'a Value) -> Outcome<T>) -> Outcome<T> {
        convert(&self.values[position]).map_err(|error| format!("argument {}: {error}", position + 1))
    }

    fn text(&self, position: usize) -> Outcome<Rc<str>> {
        self.convert(position, Value::to_text)
    }

    fn float(&self, position: usize) -> Outcome<f64> {
        self.convert(position, Value::to_float)
    }

    fn integer(&self, position: usize) -> Outcome<i128> {
        self.convert(position, Value::to_integer)
    }

    fn count(&self, position: usize) -> Outcome<usize> {
        self.convert(position, |value| value.to_integer()?.try_into().map_err(|_| value.mismatch("a number from 0 up")))
    }

    fn list(&self, position: usize) -> Outcome<&'a [Value]> {
        self.convert(position, Value::items)
    }

    fn texts(&self, position: usize) -> Outcome<Vec<Rc<str>>> {
        self.convert(position, |list| list.items()?.iter().map(Value::to_text).collect())
    }

    fn map(&self, position: usize) -> Outcome<&'a Map> {
        self.convert(position, Value::map)
    }

    fn lists(&self) -> Outcome<Vec<&'a [Value]>> {
        (0..self.values.len()).map(|position| self.list(position)).collect()
    }
}
