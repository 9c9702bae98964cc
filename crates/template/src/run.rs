//! One rendering: its budget, what it has asked for, and where it has got to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use gotmpl::{TemplateError, Value};
use parking_lot::Mutex;
use regex::Regex;

use crate::functions::{Call, Halt, Outcome};
use crate::syntax::{FIELD, MAIN, STEP};
use crate::value::{self, Map};
use crate::{Inputs, MAX_OUTPUT_BYTES, Mistake, Need, Rendering, Stop, Template};

/// In bytes that functions read or make. It bounds both time and memory.
const BUDGET: usize = 128 << 20;
/// What an expression costs, and a value beside its text.
pub(crate) const STEP_COST: usize = 24;
pub(crate) const MAX_DEPTH: usize = 64;
const MAX_LOOP_TURNS: u64 = 1_000_000;

pub(crate) struct Run {
    pub inputs: Inputs,
    pub read_clock: bool,
    pub scratch: Map,
    pub regexes: BTreeMap<String, Regex>,
    needs: BTreeSet<Need>,
    /// By the address of a value, which is kept so that no other gets the address.
    annexes: HashMap<usize, (Value, Annex)>,
    budget: usize,
    line: usize,
    halt: Option<Halt>,
}

/// What Go's types would say of a value, where the library has only text, lists and maps.
#[derive(Default)]
pub(crate) struct Annex {
    /// Such as an item's `.Value` and a variable's `.Keys`.
    pub fields: Map,
    /// Whether a key that a map lacks reads as empty text, and not as no value.
    pub of_text: bool,
}

impl Template {
    pub fn render(&self, inputs: Inputs) -> Rendering {
        let run = Arc::new(Mutex::new(Run::new(inputs)));
        let mut engine = gotmpl::Template::new("").max_range_iters(MAX_LOOP_TURNS);
        engine = engine.func(STEP, bound(&run, Run::step)).func(FIELD, bound(&run, Run::fields));
        for &function in self.functions.values() {
            engine = engine.func(function.name, bound(&run, move |run, args| function.call(Call { run, args })));
        }
        for (name, tree) in &self.trees {
            engine = engine.add_parse_tree(name, tree.clone());
        }
        let mut output = Output(String::new());
        let result = engine.execute_template_fmt(&mut output, MAIN, &Value::Nil);

        let mut run = run.lock();
        let output =
            result.map(|()| output.0).map_err(|error| match run.halt.take().unwrap_or_else(|| explain(error)) {
                Halt::Waiting(need) => Stop::Waiting(need),
                Halt::Failed(message) => Stop::Failed(Mistake { line: run.line, message }),
            });
        Rendering { output, needs: std::mem::take(&mut run.needs), read_clock: run.read_clock }
    }
}

fn bound<F>(run: &Arc<Mutex<Run>>, body: F) -> impl Fn(&[Value]) -> gotmpl::Result<Value> + use<F>
where
    F: Fn(&mut Run, &[Value]) -> Outcome,
{
    let run = run.clone();
    move |args| {
        let mut run = run.lock();
        body(&mut run, args).map_err(|halt| {
            run.halt = Some(halt);
            TemplateError::Exec(String::new())
        })
    }
}

fn explain(error: TemplateError) -> Halt {
    Halt::Failed(match error {
        TemplateError::Write => format!("the output is longer than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20),
        TemplateError::RangeIterLimit => format!("loops have taken the limit of {MAX_LOOP_TURNS} turns"),
        TemplateError::Exec(message) => message,
        other => other.to_string(),
    })
}

struct Output(String);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() + text.len() <= MAX_OUTPUT_BYTES).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

impl Run {
    fn new(inputs: Inputs) -> Self {
        Self {
            inputs,
            read_clock: false,
            scratch: Map::new(),
            regexes: BTreeMap::new(),
            needs: BTreeSet::new(),
            annexes: HashMap::new(),
            budget: BUDGET,
            line: 1,
            halt: None,
        }
    }

    pub fn spend(&mut self, cost: usize) -> Outcome<()> {
        self.budget = self.budget.checked_sub(cost).ok_or("the template does more work than the limit allows")?;
        Ok(())
    }

    /// Pays for all of a value, as if it shared nothing, and says how much that was.
    pub fn weigh(&mut self, value: &Value) -> Outcome<usize> {
        let before = self.budget;
        self.weigh_within(value, MAX_DEPTH).map(|()| before - self.budget)
    }

    fn weigh_within(&mut self, value: &Value, room: usize) -> Outcome<()> {
        let room = room.checked_sub(1).ok_or_else(value::too_deep)?;
        self.spend(STEP_COST + value.as_str().map_or(0, str::len))?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| self.weigh_within(item, room)),
            Value::Map(map) => map.iter().try_for_each(|(key, item)| {
                self.spend(key.len())?;
                self.weigh_within(item, room)
            }),
            _ => Ok(()),
        }
    }

    /// What is known of `need`, which is `Nil` if it does not exist.
    pub fn ask(&mut self, need: &Need) -> Outcome {
        self.needs.insert(need.clone());
        let known = value::from_json(self.inputs.known.get(need).ok_or_else(|| Halt::Waiting(need.clone()))?);
        self.weigh(&known)?;
        if !matches!(need, Need::Secret { .. }) {
            self.type_maps(&known);
        }
        Ok(known)
    }

    /// Waits until it exists.
    pub fn insist(&mut self, need: Need) -> Outcome {
        Some(self.ask(&need)?).filter(|known| !matches!(known, Value::Nil)).ok_or(Halt::Waiting(need))
    }

    /// So that `index .Meta "absent"` is empty text.
    fn type_maps(&mut self, value: &Value) {
        match value {
            Value::List(items) => items.iter().for_each(|item| self.type_maps(item)),
            Value::Map(map) if map.values().all(|item| item.as_str().is_some()) => {
                self.annex(value, Annex { of_text: true, ..Annex::default() });
            }
            Value::Map(map) => map.values().for_each(|item| self.type_maps(item)),
            _ => {}
        }
    }

    pub fn annex(&mut self, value: &Value, annex: Annex) {
        self.annexes.extend(value::address(value).map(|address| (address, (value.clone(), annex))));
    }

    fn annex_of(&self, value: &Value) -> Option<&Annex> {
        self.annexes.get(&value::address(value)?).map(|(_, annex)| annex)
    }

    /// What a map gives for a key that it lacks.
    pub fn zero_of(&mut self, map: &Value) -> Outcome {
        if !self.annex_of(map).is_some_and(|annex| annex.of_text) {
            return Ok(Value::Nil);
        }
        self.spend(8 * STEP_COST)?;
        let empty = value::text("");
        self.annex(&empty, Annex { fields: [("Value".into(), value::text(""))].into(), of_text: false });
        Ok(empty)
    }

    fn step(&mut self, args: &[Value]) -> Outcome {
        let number = |position: usize| args[position].as_int().unwrap_or(0) as usize;
        self.line = number(0);
        self.spend(number(1) * STEP_COST)?;
        if (self.inputs.is_out_of_time)() { Err("the template takes too long".into()) } else { Ok(value::text("")) }
    }

    fn fields(&mut self, args: &[Value]) -> Outcome {
        args[1..].iter().filter_map(Value::as_str).try_fold(args[0].clone(), |base, name| {
            let found = self.annex_of(&base).and_then(|annex| annex.fields.get(name)).or_else(|| base.field(name));
            match (found, &base) {
                (Some(found), _) => Ok(found.clone()),
                (None, Value::Map(_) | Value::Nil) if self.inputs.error_on_missing_key => {
                    Err(format!("there is no key {name:?}").into())
                }
                (None, Value::Map(_) | Value::Nil) => self.zero_of(&base),
                (None, other) => Err(format!("a {} has no field {name}", other.type_name()).into()),
            }
        })
    }
}
