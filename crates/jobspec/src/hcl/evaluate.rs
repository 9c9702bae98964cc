//! Expressions, to values.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::arithmetic::arithmetic;
use super::budget::Budget;
use super::functions::{self, Arguments};
use super::syntax::{Call, Expr, For, Form, Loop, Operator, Part, Reference, Step};
use super::types::Type;
use super::value::{Map, Value};
use crate::limits::STEP_COST;
use crate::problem::{Problem, Report, quoted};
use crate::source::At;

pub(super) enum Failure {
    Problem(Box<Problem>),
    /// The cause has been reported already.
    Told,
    /// That local has to be worked out first.
    Needs(Rc<str>),
}

pub(super) type Evaluated<T = Value> = Result<T, Failure>;

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(Box::new(problem))
    }
}

pub(super) trait Locate<T> {
    fn at(self, at: At) -> Evaluated<T>;
}

impl<T> Locate<T> for Result<T, String> {
    fn at(self, at: At) -> Evaluated<T> {
        self.map_err(|message| Problem::error(at, message).into())
    }
}

/// A variable or a local.
pub(super) enum Binding {
    Known(Value),
    Pending,
    Broken,
}

pub(super) struct Evaluator<'a> {
    pub variables: BTreeMap<Rc<str>, Binding>,
    pub locals: BTreeMap<Rc<str>, Binding>,
    /// The names that loops have bound, innermost last.
    pub scope: Vec<(Rc<str>, Value)>,
    pub budget: Budget,
    pub errors: &'a Report,
    pub warnings: &'a Report,
    base_dir: Option<&'a Path>,
    has_given_up: bool,
    /// Inside `try` or `can`, where a failure is common and is not shown.
    is_attempting: bool,
    /// Where an operator or an index failed on a bare name, as in a shell's `${PATH%/bin}` or `${hosts[i]}`.
    pub shell_syntax: Option<At>,
}

impl<'a> Evaluator<'a> {
    pub fn new(base_dir: Option<&'a Path>, errors: &'a Report, warnings: &'a Report) -> Self {
        let (variables, locals, scope, budget) = Default::default();
        Self {
            variables,
            locals,
            scope,
            budget,
            errors,
            warnings,
            base_dir,
            has_given_up: false,
            is_attempting: false,
            shell_syntax: None,
        }
    }

    /// Whether there is no point in going on.
    pub fn is_finished(&self) -> bool {
        self.has_given_up || self.errors.is_full()
    }

    pub fn give_up(&mut self, problem: Problem) {
        self.errors.add(problem);
        self.has_given_up = true;
    }

    /// Reports a failure. Once the budget is spent everything fails, so only the first of those is told.
    pub fn settle<T>(&mut self, outcome: Evaluated<T>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(Failure::Problem(problem)) if !self.has_given_up => self.errors.add(*problem),
            Err(_) => {}
        }
        self.has_given_up |= self.budget.is_spent();
        None
    }

    pub fn evaluate(&mut self, expression: &Expr) -> Evaluated {
        let at = expression.at;
        self.budget.spend(STEP_COST).at(at)?;
        let made = match &expression.form {
            Form::Literal(value) => return Ok(value.clone()),
            Form::Template(parts) => return self.template(parts, at),
            Form::Reference(reference) => return self.reference(reference, at),
            Form::Traversal(base, steps) => return self.evaluate(base).and_then(|base| self.follow(base, steps, at)),
            Form::Conditional(parts) => return self.conditional(parts),
            Form::Operations(first, rest) => {
                let outcome = self.operations(first, rest);
                return self.note_shell_syntax(first, at, outcome);
            }
            Form::Not(operand) => return self.flag(operand).map(|flag| Value::Bool(!flag)),
            Form::Negative(operand) => {
                return arithmetic(Operator::Subtract, &Value::Integer(0), &self.evaluate(operand)?).at(at);
            }
            Form::List(items) => items.iter().map(|item| self.evaluate(item)).collect(),
            Form::Object(pairs) => self.object(pairs),
            Form::For(expression) => self.for_expression(expression),
            Form::Call(call) => self.call(call, at),
        }?;
        self.budget.weigh(&made).at(at)?;
        Ok(made)
    }

    pub fn flag(&mut self, expression: &Expr) -> Evaluated<bool> {
        self.evaluate(expression)?.to_bool().at(expression.at)
    }

    pub fn text(&mut self, expression: &Expr) -> Evaluated<Rc<str>> {
        let text = self.evaluate(expression)?.to_text().at(expression.at)?;
        self.budget.spend(text.len()).at(expression.at)?;
        Ok(text)
    }

    fn object(&mut self, pairs: &[(Expr, Expr)]) -> Evaluated {
        let pairs = pairs.iter().map(|(key, value)| Ok((self.text(key)?, self.evaluate(value)?)));
        pairs.collect::<Evaluated<Map>>().map(Value::from)
    }

    fn conditional(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Evaluated {
        let (chosen, other) = if self.flag(condition)? { (then, otherwise) } else { (otherwise, then) };
        let value = self.evaluate(chosen)?;
        // Both results have one type.
        let other_is_text = matches!(other.form, Form::Literal(Value::Text(_)));
        Ok(value.to_text().ok().filter(|_| other_is_text).map_or(value, Value::Text))
    }

    fn operations(&mut self, first: &Expr, rest: &[(Operator, Expr)]) -> Evaluated {
        let mut left = self.evaluate(first)?;
        for (operator, operand) in rest {
            let at = first.at.to(operand.at);
            left = match operator {
                Operator::And => Value::Bool(left.to_bool().at(at)? && self.flag(operand)?),
                Operator::Or => Value::Bool(left.to_bool().at(at)? || self.flag(operand)?),
                Operator::Equal | Operator::NotEqual => {
                    let right = self.evaluate(operand)?;
                    self.budget.weigh(&right).at(at)?;
                    Value::Bool((left == right) == (*operator == Operator::Equal))
                }
                _ => arithmetic(*operator, &left, &self.evaluate(operand)?).at(at)?,
            };
        }
        Ok(left)
    }

    fn reference(&mut self, reference: &Reference, at: At) -> Evaluated {
        let Reference { name, steps, verbatim } = reference;
        self.budget.spend(name.len()).at(at)?;
        if let Some((_, value)) = self.scope.iter().rfind(|(bound, _)| **bound == **name) {
            return self.follow(value.clone(), steps, at);
        }
        match (name.as_str(), steps.split_first(), verbatim) {
            ("var" | "local", Some((Step::Key(key), rest)), _) => {
                let key = self.text(key)?;
                let value = self.binding(name, key, at)?;
                self.follow(value, rest, at)
            }
            ("var" | "local", ..) => Err(Problem::error(at, format!("{name} must be followed by a name")).into()),
            // Anything else is left for the scheduler or the client: `${node.class}`, `${NOMAD_PORT_http}`.
            (_, _, Some(verbatim)) => {
                if !steps.is_empty() && matches!(name.as_str(), "vars" | "variable" | "variables" | "locals") {
                    let problem =
                        Problem::warning(at, format!("nothing is named {name}, so this stays as it is written"));
                    self.warnings.add(problem.help(if name == "locals" {
                        "did you mean local?"
                    } else {
                        "did you mean var?"
                    }));
                }
                self.budget.spend(verbatim.len()).at(at)?;
                Ok(verbatim.as_str().into())
            }
            _ => {
                if !self.is_attempting {
                    self.shell_syntax = Some(at);
                }
                Err(format!("{} is only known at run time, and can't be computed with", quoted(name))).at(at)
            }
        }
    }

    fn binding(&self, namespace: &str, name: Rc<str>, at: At) -> Evaluated {
        let (bindings, noun) = if namespace == "var" { (&self.variables, "variable") } else { (&self.locals, "local") };
        match bindings.get(&name) {
            Some(Binding::Known(value)) => Ok(value.clone()),
            Some(Binding::Pending) => Err(Failure::Needs(name)),
            Some(Binding::Broken) => Err(Failure::Told),
            None => Err(self.unknown(at, noun, &name, &mut bindings.keys().map(|name| &**name))),
        }
    }

    fn unknown(&self, at: At, noun: &str, name: &str, known: &mut dyn Iterator<Item = &str>) -> Failure {
        let problem = Problem::error(at, format!("there is no {noun} {}", quoted(name)));
        if self.is_attempting { problem } else { problem.suggest(name, known) }.into()
    }

    fn note_shell_syntax(&mut self, operand: &Expr, at: At, outcome: Evaluated) -> Evaluated {
        if outcome.is_err() && operand.keyword().is_some() && !self.is_attempting {
            self.shell_syntax = Some(at);
        }
        outcome
    }

    fn follow(&mut self, mut value: Value, steps: &[Step], at: At) -> Evaluated {
        for step in steps {
            value = match step {
                Step::Key(key) => {
                    let looked_for = self.evaluate(key)?;
                    self.element(&value, &looked_for, key.at)?
                }
                Step::Splat(steps) => {
                    let alone = if matches!(value, Value::Null) { &[] } else { std::slice::from_ref(&value) };
                    let items = value.items().unwrap_or(alone).iter();
                    let list = items.map(|item| self.follow(item.clone(), steps, at)).collect::<Evaluated>()?;
                    self.budget.weigh(&list).at(at)?;
                    list
                }
            };
        }
        Ok(value)
    }

    pub fn element(&self, collection: &Value, key: &Value, at: At) -> Evaluated {
        match collection {
            Value::Map(map) => {
                let key = key.to_text().at(at)?;
                self.budget.spend(key.len()).at(at)?;
                map.get(&key).cloned().ok_or_else(|| self.unknown(at, "key", &key, &mut map.keys().map(|key| &**key)))
            }
            Value::List(items) => {
                let index = key.to_integer().at(at)?;
                let item = usize::try_from(index).ok().and_then(|index| items.get(index));
                item.cloned().ok_or_else(|| format!("a list of {} has no index {index}", items.len())).at(at)
            }
            other => Err(other.mismatch("a list or a map to look in")).at(at),
        }
    }

    fn repeat(&mut self, head: &Loop, body: &mut dyn FnMut(&mut Self) -> Evaluated<()>) -> Evaluated<()> {
        let at = head.collection.at;
        let collection = self.evaluate(&head.collection)?;
        self.budget.spend(head.value.len() + head.key.as_ref().map_or(0, String::len)).at(at)?;
        let (key_name, value_name) = (head.key.as_deref().map(Rc::from), Rc::<str>::from(&*head.value));
        let outer = self.scope.len();
        for (key, value) in collection.elements().at(at)? {
            self.budget.spend(STEP_COST).at(at)?;
            self.scope.extend(key_name.clone().map(|name| (name, key)));
            self.scope.push((value_name.clone(), value));
            let outcome = body(self);
            self.scope.truncate(outer);
            outcome?;
        }
        Ok(())
    }

    fn for_expression(&mut self, expression: &For) -> Evaluated {
        let For { head, key, value, groups, condition } = expression;
        let (mut list, mut map) = (Vec::new(), BTreeMap::<Rc<str>, Vec<Value>>::new());
        self.repeat(head, &mut |this| {
            if let Some(condition) = condition
                && !this.flag(condition)?
            {
                return Ok(());
            }
            let Some(key) = key else { return this.evaluate(value).map(|value| list.push(value)) };
            let name = this.text(key)?;
            if !groups && map.contains_key(&name) {
                let problem = Problem::error(key.at, format!("two elements have the key {}", quoted(&name)));
                return Err(problem.help("put ... after the value to gather them in a list").into());
            }
            map.entry(name).or_default().push(this.evaluate(value)?);
            Ok(())
        })?;
        let gather =
            |(key, mut values): (_, Vec<_>)| (key, if *groups { Value::List(values.into()) } else { values.remove(0) });
        Ok(if key.is_some() { map.into_iter().map(gather).collect::<Map>().into() } else { Value::List(list.into()) })
    }

    /// A string that is one interpolation and nothing else keeps the type of its value.
    fn template(&mut self, parts: &[Part], at: At) -> Evaluated {
        if let [Part::Insert(expression)] = parts {
            return self.evaluate(expression);
        }
        let mut text = String::new();
        self.write(parts, &mut text, at).map(|()| text.into())
    }

    fn write(&mut self, parts: &[Part], out: &mut String, at: At) -> Evaluated<()> {
        parts.iter().try_for_each(|part| match part {
            Part::Text(text) => self.budget.spend(text.len()).at(at).map(|()| out.push_str(text)),
            Part::Insert(expression) => self.text(expression).map(|text| out.push_str(&text)),
            Part::If { condition, then, otherwise } => {
                let parts = if self.flag(condition)? { then } else { otherwise };
                self.write(parts, out, at)
            }
            Part::For { head, body } => self.repeat(head, &mut |this| this.write(body, out, at)),
        })
    }

    /// `None` if the expression fails in a way that `try` and `can` may overlook.
    fn attempt(&mut self, expression: &Expr) -> Evaluated<Option<Value>> {
        let outer = std::mem::replace(&mut self.is_attempting, true);
        let outcome = self.evaluate(expression);
        self.is_attempting = outer;
        match outcome {
            Err(Failure::Problem(_)) if !self.budget.is_spent() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn call(&mut self, call: &Call, at: At) -> Evaluated {
        match (call.name.as_str(), call.arguments.as_slice()) {
            ("can", [expression]) => self.attempt(expression).map(|value| value.is_some().into()),
            ("try", [earlier @ .., last]) => {
                let found = earlier.iter().find_map(|expression| self.attempt(expression).transpose());
                found.unwrap_or_else(|| self.evaluate(last))
            }
            ("convert", [value, kind]) => {
                self.budget.spend(kind.at.range().len()).at(at)?;
                let value = self.evaluate(value)?;
                self.budget.weigh(&value).at(at)?;
                Type::parse(kind)?.convert(&value).at(at)
            }
            ("can" | "try" | "convert", _) => Err(format!("{} has the wrong number of arguments", call.name)).at(at),
            _ => self.call_function(call, at),
        }
    }

    fn call_function(&mut self, call: &Call, at: At) -> Evaluated {
        let Call { name, name_at, arguments, spreads } = call;
        let function =
            functions::named(name).ok_or_else(|| self.unknown(*name_at, "function", name, &mut functions::names()))?;
        let mut values = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Evaluated<Vec<_>>>()?;
        if let Some(last) = values.pop_if(|_| *spreads) {
            values.extend_from_slice(last.items().at(at)?);
        }
        let arguments = Arguments { values: &values, budget: &self.budget, base_dir: self.base_dir };
        function.apply(&arguments).map_err(|error| format!("{name}: {error}")).at(at)
    }
}
