//! Attributes and blocks in HCL2.

use std::collections::HashSet;

use super::{Parsed, Scanner};
use crate::hcl::syntax::{Content, Expr, Form, Item};
use crate::hcl::value::Value;
use crate::problem::{Problem, quoted};
use crate::source::Source;

pub fn file(source: &Source) -> Parsed<Vec<Item>> {
    let mut scanner = Scanner::new(source);
    let items = scanner.body()?;
    if scanner.rest().is_empty() { Ok(items) } else { Err(scanner.error_at(scanner.offset, "this `}` closes nothing")) }
}

/// A text that is one expression, such as the value of a `-var`.
pub fn lone_expression(source: &Source) -> Parsed<Expr> {
    let mut scanner = Scanner { skips_newlines: true, ..Scanner::new(source) };
    let expression = scanner.expression()?;
    if scanner.peek().is_empty() { Ok(expression) } else { Err(scanner.expected("the end of the value")) }
}

impl Scanner<'_> {
    fn at_body_end(&mut self) -> bool {
        matches!(self.peek().as_bytes(), [] | [b'}', ..])
    }

    fn body(&mut self) -> Parsed<Vec<Item>> {
        let (mut items, mut attributes) = (Vec::new(), HashSet::new());
        loop {
            self.skip_blank_lines();
            if self.at_body_end() {
                return Ok(items);
            }
            let item = self.item()?;
            if matches!(item.content, Content::Attribute(_)) && !attributes.insert(item.name.clone()) {
                return Err(self.error(Problem::error(item.at, format!("{} is set twice", quoted(&item.name)))));
            }
            items.push(item);
            if !matches!(self.peek().as_bytes(), [] | [b'\n', ..]) {
                return Err(self.expected("a new line"));
            }
        }
    }

    /// A block that does not start a new line has at most one attribute, and ends on the same line.
    fn block_body(&mut self) -> Parsed<Vec<Item>> {
        if self.at_body_end() || self.rest().starts_with('\n') {
            return self.body();
        }
        let item = self.item()?;
        if matches!(item.content, Content::Attribute(_)) && self.at_body_end() {
            return Ok(vec![item]);
        }
        let problem = Problem::error(item.at, "only a block with a single setting can be written on one line");
        Err(self.error(problem.help("start a new line after `{`")))
    }

    fn item(&mut self) -> Parsed<Item> {
        self.count_node()?;
        let start = self.start();
        let name = self.name("the name of a setting or a block")?.to_owned();
        let mut at = self.since(start);
        if self.eat("=") {
            return Ok(Item { name, at, content: Content::Attribute(self.expression()?) });
        }
        let mut labels = Vec::new();
        while !self.eat("{") {
            if self.rest().starts_with('\n') && !labels.is_empty() {
                let problem = Problem::error(at, "this is neither a setting nor a block");
                return Err(self.error(problem.help("a setting needs `=`, and a block needs `{` on the same line")));
            }
            labels.push(self.label(if labels.is_empty() { "`=` or `{`" } else { "`{`" })?);
            at = self.since(start);
        }
        let body = self.nested(false, Self::block_body)?;
        if !self.eat("}") {
            return Err(self.error(Problem::error(at, "this block is never closed").help("a `}` is missing")));
        }
        Ok(Item { name, at, content: Content::Block { labels, body } })
    }

    fn label(&mut self, expected: &str) -> Parsed<String> {
        self.count_node()?;
        if !self.peek().starts_with('"') {
            return self.name(expected).map(str::to_owned);
        }
        match self.quoted()? {
            Expr { form: Form::Literal(Value::Text(label)), .. } => Ok(label.to_string()),
            Expr { at, .. } => {
                let problem = Problem::error(at, "a label can't have an interpolation");
                let mut error = self.error(problem.help("set a job's `id`, or use a dynamic block with `labels`"));
                error.in_template = true;
                Err(error)
            }
        }
    }
}
