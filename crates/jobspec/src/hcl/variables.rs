//! Input variables and locals.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::evaluate::{Binding, Evaluated, Evaluator, Failure, Locate};
use super::parse::hcl2;
use super::syntax::{Content, Expr, Item};
use super::types::Type;
use super::value::Value;
use crate::document::{Options, VarFile};
use crate::json;
use crate::problem::{Problem, quoted};
use crate::source::{At, Sources};

pub(super) const DECLARATIONS: [&str; 3] = ["variable", "variables", "locals"];

pub(super) fn is_declaration(item: &Item) -> bool {
    DECLARATIONS.contains(&item.name.as_str())
}

#[derive(Default)]
struct Variable<'a> {
    at: At,
    /// Without one, a value from outside is taken as text.
    kind: Option<Type>,
    /// The value that wins so far, and where it is from.
    value: Option<(Value, At)>,
    /// A condition, and the message for when it is false.
    validations: Vec<(&'a Expr, &'a Expr)>,
    is_broken: bool,
}

type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

pub(super) fn define(evaluator: &mut Evaluator, items: &[Item], sources: &mut Sources, options: &Options) {
    let (mut variables, mut locals) = (Variables::new(), BTreeMap::new());
    for item in items.iter().filter(|item| is_declaration(item)) {
        let outcome = declare(evaluator, item, &mut variables, &mut locals);
        evaluator.settle(outcome);
    }
    let mut inputs =
        Inputs { evaluator, variables: &mut variables, sources, allow_undeclared: options.allow_undeclared };
    inputs.take(options);
    bind_variables(evaluator, &variables);
    bind_locals(evaluator, &locals);
}

fn declare<'a>(
    evaluator: &mut Evaluator,
    item: &'a Item,
    variables: &mut Variables<'a>,
    locals: &mut BTreeMap<&'a str, &'a Expr>,
) -> Evaluated<()> {
    let twice = |name: &str, at| Problem::error(at, format!("{} is declared twice", quoted(name)));
    let Content::Block { labels, body } = &item.content else {
        return Err(format!("{} is a block", item.name)).at(item.at);
    };
    match (item.name.as_str(), labels.as_slice()) {
        ("variable", [name]) => {
            let variable = variable(evaluator, item.at, body);
            variables.insert(name, variable).map_or(Ok(()), |_| Err(twice(name, item.at).into()))
        }
        ("variable", _) => Err("variable needs one label: its name".to_owned()).at(item.at),
        (word, [_, ..]) => Err(format!("{word} takes no label")).at(item.at),
        (word, []) => body.iter().try_for_each(|item| {
            let expression = attribute(item)?;
            if word == "locals" {
                if locals.insert(&item.name, expression).is_some() {
                    let message = format!("{} is set again, and only this counts", quoted(&item.name));
                    evaluator.warnings.add(Problem::warning(item.at, message));
                }
                return Ok(());
            }
            let mut variable = Variable { at: item.at, ..Variable::default() };
            variable.set_default(evaluator, expression);
            variables.insert(&item.name, variable).map_or(Ok(()), |_| Err(twice(&item.name, item.at).into()))
        }),
    }
}

fn attribute(item: &Item) -> Evaluated<&Expr> {
    match &item.content {
        Content::Attribute(expression) => Ok(expression),
        Content::Block { .. } => Err(format!("{} needs `=` here: it can't be a block", item.name)).at(item.at),
    }
}

fn variable<'a>(evaluator: &mut Evaluator, at: At, body: &'a [Item]) -> Variable<'a> {
    let mut variable = Variable { at, ..Variable::default() };
    let mut default = None;
    for item in body {
        let outcome = match item.name.as_str() {
            "type" => attribute(item).and_then(|kind| Ok(Type::parse(kind)?)).map(|kind| variable.kind = Some(kind)),
            "default" => attribute(item).map(|expression| default = Some(expression)),
            "description" => attribute(item).map(drop),
            "validation" => validation(item).map(|validation| variable.validations.push(validation)),
            other => {
                let problem = Problem::error(item.at, format!("a variable has no setting {}", quoted(other)));
                Err(problem.suggest(other, ["type", "default", "description", "validation"]).into())
            }
        };
        variable.is_broken |= evaluator.settle(outcome).is_none();
    }
    if let Some(default) = default {
        variable.set_default(evaluator, default);
    }
    variable
}

fn validation(item: &Item) -> Evaluated<(&Expr, &Expr)> {
    if let Content::Block { body, .. } = &item.content
        && let [first, second] = body.as_slice()
    {
        match (first.name.as_str(), second.name.as_str()) {
            ("condition", "error_message") => return Ok((attribute(first)?, attribute(second)?)),
            ("error_message", "condition") => return Ok((attribute(second)?, attribute(first)?)),
            _ => {}
        }
    }
    Err("validation is a block with a condition and an error_message".to_owned()).at(item.at)
}

impl Variable<'_> {
    fn set_default(&mut self, evaluator: &mut Evaluator, default: &Expr) {
        let outcome = evaluator.evaluate(default);
        self.value = evaluator.settle(outcome).map(|value| (value, default.at));
        self.is_broken |= self.value.is_none();
        self.kind = self.kind.take().or_else(|| Type::of(&self.value.as_ref()?.0));
    }

    fn resolve(&self, name: &str) -> Evaluated {
        if self.is_broken {
            return Err(Failure::Told);
        }
        let (value, at) = self.value.as_ref().ok_or_else(|| {
            let problem = Problem::error(self.at, format!("variable {} has no value", quoted(name)));
            problem.help(format!("give it a default, or pass -var {}=VALUE", name.escape_debug()))
        })?;
        let converted = self.kind.as_ref().unwrap_or(&Type::Any).convert(value);
        converted.map_err(|error| format!("variable {}: {error}", quoted(name))).at(at.or(self.at))
    }
}

/// The values that come from outside the file.
struct Inputs<'a, 'e, 'v> {
    evaluator: &'a mut Evaluator<'e>,
    variables: &'a mut Variables<'v>,
    sources: &'a mut Sources,
    allow_undeclared: bool,
}

impl Inputs<'_, '_, '_> {
    /// Each wins over those before it.
    fn take(&mut self, options: &Options) {
        for prefix in ["NOMAD_VAR_", "DROVER_VAR_"] {
            for (key, text) in &options.env {
                if let Some(name) = key.strip_prefix(prefix).filter(|name| self.variables.contains_key(name)) {
                    self.text(key, name, text);
                }
            }
        }
        for file in &options.var_files {
            let outcome = self.file(file);
            self.evaluator.settle(outcome);
        }
        for assignment in &options.vars {
            match assignment.split_once('=') {
                Some((name, text)) if self.variables.contains_key(name) => {
                    self.text(&format!("-var {name}"), name, text)
                }
                Some(_) if self.allow_undeclared => {}
                Some((name, _)) => self.evaluator.errors.add(self.undeclared(name, At::default())),
                None => {
                    let message = format!("-var {} must have the form NAME=VALUE", quoted(assignment));
                    self.evaluator.errors.add(Problem::error(At::default(), message));
                }
            }
        }
    }

    fn undeclared(&self, name: &str, at: At) -> Problem {
        let problem = Problem::error(at, format!("the job declares no variable {}", quoted(name)));
        problem.suggest(name, self.variables.keys().copied())
    }

    /// Text is taken as it is, unless the variable's type is one that has to be written as an expression.
    fn text(&mut self, origin: &str, name: &str, text: &str) {
        let outcome = match self.variables.get(name).and_then(|variable| variable.kind.as_ref()) {
            None | Some(Type::Text | Type::Number | Type::Bool) => Ok((text.into(), At::default())),
            Some(_) => self.expression(origin, text),
        };
        self.assign(name, outcome);
    }

    fn expression(&mut self, origin: &str, text: &str) -> Evaluated<(Value, At)> {
        let source = self.sources.add(origin, text.as_bytes())?;
        let expression = hcl2::lone_expression(&source).map_err(|error| error.problem)?;
        Ok((self.evaluator.evaluate(&expression)?, expression.at))
    }

    fn file(&mut self, file: &VarFile) -> Evaluated<()> {
        let source = self.sources.add(&file.name, &file.text)?;
        let items = if json::is_json(&source) {
            let at = source.at(0..1);
            let values = Value::from(json::parse(&source)?);
            self.evaluator.budget.weigh(&values).at(at)?;
            let item = |(name, value): (&Rc<str>, &Value)| Item {
                name: name.to_string(),
                at,
                content: Content::Attribute(Expr::literal(at, value.clone())),
            };
            values.map().at(at)?.iter().map(item).collect()
        } else {
            hcl2::file(&source).map_err(|error| error.problem)?
        };
        for item in &items {
            if self.variables.contains_key(item.name.as_str()) {
                let outcome = attribute(item).and_then(|value| Ok((self.evaluator.evaluate(value)?, value.at)));
                self.assign(&item.name, outcome);
            } else if !self.allow_undeclared && !self.evaluator.is_finished() {
                self.evaluator.errors.add(self.undeclared(&item.name, item.at));
            }
        }
        Ok(())
    }

    fn assign(&mut self, name: &str, outcome: Evaluated<(Value, At)>) {
        let value = self.evaluator.settle(outcome);
        if let Some(variable) = self.variables.get_mut(name) {
            variable.is_broken |= value.is_none();
            variable.value = value;
        }
    }
}

fn bind_variables(evaluator: &mut Evaluator, variables: &Variables) {
    for (&name, variable) in variables {
        let value = evaluator.settle(variable.resolve(name));
        evaluator.variables.insert(name.into(), value.map_or(Binding::Broken, Binding::Known));
    }
    for (name, variable) in variables {
        for &(condition, message) in &variable.validations {
            let outcome = evaluator.flag(condition).and_then(|holds| {
                if holds {
                    return Ok(());
                }
                let message = evaluator.text(message)?.split_whitespace().collect::<Vec<_>>().join(" ");
                Err(format!("variable {} is not valid: {message}", quoted(name))).at(condition.at)
            });
            evaluator.settle(outcome);
        }
    }
}

/// Locals may refer to each other in any order. They wait on a stack of their own, so a long chain is no danger.
fn bind_locals(evaluator: &mut Evaluator, locals: &BTreeMap<&str, &Expr>) {
    evaluator.locals.extend(locals.keys().map(|&name| (name.into(), Binding::Pending)));
    let mut stack: Vec<Rc<str>> = evaluator.locals.keys().cloned().collect();
    // Most locals refer only to earlier ones, and then none is started twice.
    stack.sort_by_key(|name| Reverse(locals[&**name].at.order()));
    let mut waiting = BTreeSet::new();
    while let Some(name) = stack.pop() {
        if !matches!(evaluator.locals[&name], Binding::Pending) {
            continue;
        }
        let expression = locals[&*name];
        waiting.insert(name.clone());
        let outcome = match evaluator.evaluate(expression) {
            Err(Failure::Needs(other)) if waiting.contains(&other) => {
                Err(format!("local {} depends on itself", quoted(&other))).at(expression.at)
            }
            Err(Failure::Needs(other)) => {
                stack.extend([name, other]);
                continue;
            }
            outcome => outcome,
        };
        let value = evaluator.settle(outcome);
        evaluator.locals.insert(name, value.map_or(Binding::Broken, Binding::Known));
    }
}
