//! The rewriting of a parsed template that gives us what the library lacks.
//!
//! It reports neither unknown functions before it runs nor lines after, has no methods, and does not count its steps.
//! So each action is preceded by a call of [`STEP`], and each `.Field` becomes a call of [`FIELD`].

use std::collections::BTreeMap;
use std::thread;

use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, SmolStr};

use crate::Mistake;
use crate::functions::{self, Function};
use crate::parse::parse;

// No template can spell these.
pub(crate) const STEP: &str = "<step>";
pub(crate) const FIELD: &str = "<field>";
pub(crate) const MAIN: &str = "";

/// The deepest template that is allowed takes the parser more than an ordinary thread has.
const PARSER_STACK_BYTES: usize = 16 << 20;

/// Go's own, which make no large value and so are left to the library.
const BUILT_IN: [&str; 11] = ["and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "len", "slice"];

#[derive(Clone)]
pub struct Template {
    /// [`MAIN`], and what it defines.
    pub(crate) trees: Vec<(SmolStr, ListNode)>,
    pub(crate) functions: BTreeMap<&'static str, &'static Function>,
}

impl Template {
    pub fn parse(text: &str, left_delimiter: &str, right_delimiter: &str) -> Result<Self, Mistake> {
        let work = || Self::parse_here(text, left_delimiter, right_delimiter);
        thread::scope(|scope| match thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work) {
            Ok(parser) => parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Err(Mistake { line: 1, message: format!("can't start the parser: {error}") }),
        })
    }

    pub(crate) fn parse_here(text: &str, left_delimiter: &str, right_delimiter: &str) -> Result<Self, Mistake> {
        let (main, defined) = parse(text, left_delimiter, right_delimiter)?;
        let mut trees = Vec::from_iter(defined.into_iter().map(|it| (it.name, it.body)).chain([(MAIN.into(), main)]));
        let mut rewriter = Rewriter::default();
        trees.iter_mut().try_for_each(|(_, tree)| rewriter.list(tree))?;
        Ok(Self { trees, functions: rewriter.functions })
    }

    /// Whether the function is named anywhere in it.
    pub fn calls(&self, function: &str) -> bool {
        self.functions.contains_key(function)
    }
}

#[derive(Default)]
struct Rewriter {
    functions: BTreeMap<&'static str, &'static Function>,
    /// How many expressions have been met.
    count: i64,
}

impl Rewriter {
    fn list(&mut self, list: &mut ListNode) -> Result<(), Mistake> {
        for mut node in std::mem::take(&mut list.nodes) {
            let (pos, pipe, bodies) = match &mut node {
                Node::Action(action) => (action.pos, Some(&mut action.pipe), [None, None]),
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    (branch.pos, Some(&mut branch.pipe), [Some(&mut branch.body), branch.else_body.as_mut()])
                }
                Node::Template(call) => (call.pos, call.pipe.as_mut(), [None, None]),
                Node::List(inner) => (inner.pos, None, [Some(inner), None]),
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {
                    list.nodes.push(node);
                    continue;
                }
            };
            let before = self.count;
            pipe.into_iter().try_for_each(|pipe| self.pipe(pipe))?;
            let numbers = [pos.line as i64, 1 + self.count - before].map(|n| Expr::Number(pos, Number::Int(n)));
            bodies.into_iter().flatten().try_for_each(|body| self.list(body))?;
            list.nodes.extend([Node::Action(ActionNode { pos, pipe: call(pos, STEP, numbers) }), node]);
        }
        Ok(())
    }

    fn pipe(&mut self, pipe: &mut PipeNode) -> Result<(), Mistake> {
        pipe.commands.iter_mut().flat_map(|command| &mut command.args).try_for_each(|arg| self.expression(arg))
    }

    fn expression(&mut self, expression: &mut Expr) -> Result<(), Mistake> {
        self.count += 1;
        let pos = expression.pos();
        let (base, fields) = match expression {
            Expr::Identifier(_, name) => return self.function(pos, name),
            Expr::Pipe(_, pipe) => return self.pipe(pipe),
            Expr::Field(_, fields) => (Expr::Dot(pos), fields),
            Expr::Variable(_, name, fields) if !fields.is_empty() => {
                (Expr::Variable(pos, name.clone(), Vec::new()), fields)
            }
            Expr::Chain(_, base, fields) if matches!(&**base, Expr::Identifier(_, name) if name == "scratch") => {
                *expression = Expr::Identifier(pos, format!("scratch.{}", fields.join(".")).into());
                return self.expression(expression);
            }
            Expr::Chain(_, base, fields) => {
                self.expression(base)?;
                (std::mem::replace(&mut **base, Expr::Nil(pos)), fields)
            }
            _ => return Ok(()),
        };
        self.count += fields.len() as i64;
        let names = fields.iter().map(|field| Expr::String(pos, field.as_str().into()));
        *expression = Expr::Pipe(pos, call(pos, FIELD, std::iter::once(base).chain(names)));
        Ok(())
    }

    fn function(&mut self, pos: Pos, name: &str) -> Result<(), Mistake> {
        match functions::all().find(|function| function.name == name) {
            Some(function) => _ = self.functions.insert(function.name, function),
            None if BUILT_IN.contains(&name) => {}
            None => return Err(Mistake { line: pos.line, message: functions::why_missing(name) }),
        }
        Ok(())
    }
}

fn call(pos: Pos, function: &'static str, args: impl IntoIterator<Item = Expr>) -> PipeNode {
    let args = std::iter::once(Expr::Identifier(pos, function.into())).chain(args).collect();
    PipeNode { pos, decl: Vec::new(), commands: vec![CommandNode { pos, args }], is_assign: false }
}
