//! The `filter` of a listing: go-bexpr's language, over a record's JSON.

mod evaluate;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::Value;

pub use self::evaluate::go_flag;
use crate::error::{Error, Result};

const MAX_BYTES: usize = 8 << 10;
const MAX_DEPTH: usize = 32;
const MAX_PATTERNS: usize = 16;
const MAX_COMPILED_PATTERN_BYTES: usize = 2 << 20;
/// For one record. Only `any` and `all` inside each other can come near it.
const MAX_STEPS: usize = 20_000;
const MAX_STEPS_IN_ALL: usize = 50_000_000;
/// A regular expression can make one step long.
const MAX_TIME: Duration = Duration::from_secs(30);

/// It serves one request.
#[derive(Debug)]
pub struct Filter {
    expression: Expression,
    budget: Budget,
}

#[derive(Debug, Default)]
struct Budget {
    steps: AtomicUsize,
    /// From the first record on.
    deadline: OnceLock<Instant>,
}

impl Budget {
    fn step(&self) -> Result<(), String> {
        let now = Instant::now();
        if self.steps.fetch_add(1, Ordering::Relaxed) >= MAX_STEPS_IN_ALL {
            Err(format!("it takes more than the limit of {MAX_STEPS_IN_ALL} steps for the listing"))
        } else if now > *self.deadline.get_or_init(|| now + MAX_TIME) {
            Err(format!("it takes longer than the limit of {MAX_TIME:?}"))
        } else {
            Ok(())
        }
    }
}

#[derive(Debug)]
enum Expression {
    Or(Vec<Expression>),
    And(Vec<Expression>),
    Not(Box<Expression>),
    Match(Selector, Test),
    /// `all` is written as no item failing.
    Any(Selector, Binding, Box<Expression>),
}

#[derive(Debug)]
enum Test {
    Equals(String),
    Contains(String),
    IsEmpty,
    Matches(Regex),
}

/// It has at least one part.
#[derive(Debug)]
struct Selector(Vec<String>);

#[derive(Debug)]
enum Binding {
    /// A list's item, or a map's key.
    One(String),
    Both {
        key: String,
        value: String,
    },
}

impl Filter {
    /// `None` if `text` is blank.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let expression = (!text.trim().is_empty()).then(|| parse::expression(text)).transpose();
        Ok(expression.map_err(mistake)?.map(|expression| Self { expression, budget: Budget::default() }))
    }

    /// `whole` is called only for a selector that `brief` can't answer.
    pub fn admits(&self, brief: &Value, whole: &dyn Fn() -> Value) -> Result<bool> {
        evaluate::record(&self.expression, &self.budget, brief, whole).map_err(mistake)
    }
}

fn mistake(why: String) -> Error {
    Error::invalid(format!("filter: {why}"))
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.join("."))
    }
}
