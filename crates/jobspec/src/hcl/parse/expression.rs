//! Expressions in HCL2.

use super::{Parsed, Scanner};
use crate::hcl::syntax::{Call, Expr, For, Form, Loop, Operator, Reference, Step};
use crate::hcl::value::Value;

/// Each with its precedence. A token comes before any that it starts with.
const OPERATORS: [(&str, Operator, u8); 13] = [
    ("||", Operator::Or, 0),
    ("&&", Operator::And, 1),
    ("==", Operator::Equal, 2),
    ("!=", Operator::NotEqual, 2),
    ("<=", Operator::LessOrEqual, 3),
    (">=", Operator::GreaterOrEqual, 3),
    ("<", Operator::Less, 3),
    (">", Operator::Greater, 3),
    ("+", Operator::Add, 4),
    ("-", Operator::Subtract, 4),
    ("*", Operator::Multiply, 5),
    ("/", Operator::Divide, 5),
    ("%", Operator::Remainder, 5),
];

impl Scanner<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let condition = self.operations(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        self.nested(self.skips_newlines, |scanner| {
            let then = scanner.expression()?;
            scanner.expect(":")?;
            let otherwise = scanner.expression()?;
            Ok(Expr {
                at: condition.at.to(otherwise.at),
                form: Form::Conditional(Box::new([condition, then, otherwise])),
            })
        })
    }

    /// Operators of at least that precedence.
    fn operations(&mut self, least: u8) -> Parsed<Expr> {
        let first = self.unary()?;
        let mut rest = Vec::new();
        while let Some(&(_, operator, precedence)) =
            OPERATORS.iter().find(|(token, _, precedence)| *precedence >= least && self.eat(token))
        {
            rest.push((operator, self.nested(self.skips_newlines, |scanner| scanner.operations(precedence + 1))?));
        }
        Ok(match rest.last() {
            Some((_, last)) => Expr { at: first.at.to(last.at), form: Form::Operations(Box::new(first), rest) },
            None => first,
        })
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let form: fn(Box<Expr>) -> Form = match () {
            _ if self.eat("!") => Form::Not,
            _ if self.eat("-") => Form::Negative,
            _ => return self.traversal(),
        };
        let operand = self.nested(self.skips_newlines, Self::unary)?;
        Ok(Expr { at: self.since(start), form: form(Box::new(operand)) })
    }

    fn traversal(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let is_name = self.peek_name().is_some();
        let term = self.term()?;
        let steps = self.steps(true)?;
        let at = self.since(start);
        let form = match term.form {
            Form::Reference(Reference { name, .. }) if is_name => {
                let is_constant =
                    steps.iter().all(|step| matches!(step, Step::Key(Expr { form: Form::Literal(_), .. })));
                let verbatim = is_constant.then(|| format!("${{{}}}", &self.source.text[at.range()]));
                Form::Reference(Reference { name, steps, verbatim })
            }
            _ if steps.is_empty() => return Ok(term),
            _ => Form::Traversal(Box::new(term), steps),
        };
        Ok(Expr { at, form })
    }

    /// After `.*`, only steps with a dot apply to each element.
    fn steps(&mut self, with_brackets: bool) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            self.count_node()?;
            let start = self.start();
            steps.push(if self.eat(".*") {
                Step::Splat(self.nested(self.skips_newlines, |scanner| scanner.steps(false))?)
            } else if with_brackets && self.eat("[*]") {
                Step::Splat(self.nested(self.skips_newlines, |scanner| scanner.steps(true))?)
            } else if with_brackets && self.eat("[") {
                Step::Key(self.enclosed("]")?)
            } else if !self.rest().starts_with("...") && self.eat(".") {
                let digits = self.take_while(|c| c.is_ascii_digit());
                let key = if digits.is_empty() { self.name("a name")? } else { digits };
                Step::Key(Expr::literal(self.since(start), key))
            } else {
                return Ok(steps);
            });
        }
    }

    fn enclosed(&mut self, closing: &str) -> Parsed<Expr> {
        self.nested(true, |scanner| {
            let inner = scanner.expression()?;
            scanner.expect(closing).map(|()| inner)
        })
    }

    fn term(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let form = match self.rest().as_bytes() {
            [b'"', ..] => return self.quoted(),
            [b'<', b'<', ..] => return self.heredoc(),
            [b'0'..=b'9', ..] => Form::Literal(self.number()?),
            // The empty traversal keeps `(name)` from being taken for a keyword.
            _ if self.eat("(") => Form::Traversal(Box::new(self.enclosed(")")?), Vec::new()),
            _ if self.eat("[") => self.nested(true, Self::list)?,
            _ if self.eat("{") => self.nested(false, Self::object)?,
            _ => self.named()?,
        };
        Ok(Expr { at: self.since(start), form })
    }

    pub(super) fn number(&mut self) -> Parsed<Value> {
        let start = self.offset;
        let is_digit = |c: char| c.is_ascii_digit();
        self.take_while(is_digit);
        for prefixes in [&["."][..], &["e", "e+", "e-", "E", "E+", "E-"]] {
            let continues =
                |prefix: &&&str| self.rest().strip_prefix(**prefix).is_some_and(|rest| rest.starts_with(is_digit));
            if let Some(prefix) = prefixes.iter().find(continues) {
                self.advance(prefix.len());
                self.take_while(is_digit);
            }
        }
        Value::parse_number(&self.source.text[start..self.offset])
            .ok_or_else(|| self.error_at(start, "this number is too large"))
    }

    fn named(&mut self) -> Parsed<Form> {
        let start = self.start();
        let name = self.name("a value")?;
        let name_at = self.since(start);
        Ok(match name {
            _ if self.eat("(") => {
                let (arguments, spreads) = self.nested(true, Self::arguments)?;
                Form::Call(Call { name: name.into(), name_at, arguments, spreads })
            }
            "true" | "false" => Form::Literal(Value::Bool(name == "true")),
            "null" => Form::Literal(Value::Null),
            _ => Form::Reference(Reference { name: name.into(), steps: Vec::new(), verbatim: None }),
        })
    }

    fn arguments(&mut self) -> Parsed<(Vec<Expr>, bool)> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression()?);
            if self.eat("...") {
                return self.expect(")").map(|()| (arguments, true));
            }
            self.separator(')')?;
        }
        Ok((arguments, false))
    }

    pub(super) fn separator(&mut self, closing: char) -> Parsed<()> {
        if self.eat(",") || self.peek().starts_with(closing) {
            Ok(())
        } else {
            Err(self.expected(&format!("`,` or `{closing}`")))
        }
    }

    fn list(&mut self) -> Parsed<Form> {
        if self.eat_keyword("for") {
            return self.for_expression("]");
        }
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(self.expression()?);
            self.separator(']')?;
        }
        Ok(Form::List(items))
    }

    fn object(&mut self) -> Parsed<Form> {
        self.skip_blank_lines();
        if self.eat_keyword("for") {
            self.skips_newlines = true;
            return self.for_expression("}");
        }
        let mut pairs = Vec::new();
        while !self.eat("}") {
            let key = self.key()?;
            if !self.eat("=") && !self.eat(":") {
                return Err(self.expected("`=`"));
            }
            pairs.push((key, self.expression()?));
            if !self.peek().starts_with('\n') {
                self.separator('}')?;
            }
            self.skip_blank_lines();
        }
        Ok(Form::Object(pairs))
    }

    /// A bare name is the key itself, not a variable.
    fn key(&mut self) -> Parsed<Expr> {
        let key = self.expression()?;
        match (key.keyword(), &key.form) {
            (Some(name), _) => Ok(Expr::literal(key.at, name)),
            (None, Form::Reference(_)) => Err(self.error_at(
                key.at.range().start,
                "this key is ambiguous: put it in quotes if it is text, or in parentheses if it is a reference",
            )),
            _ => Ok(key),
        }
    }

    /// After `for`.
    pub(super) fn loop_head(&mut self) -> Parsed<Loop> {
        let first = self.name("a name for each element")?.to_owned();
        let (key, value) =
            if self.eat(",") { (Some(first), self.name("a name for each element")?.into()) } else { (None, first) };
        if !self.eat_keyword("in") {
            return Err(self.expected("`in`"));
        }
        Ok(Loop { key, value, collection: self.expression()? })
    }

    fn for_expression(&mut self, closing: &str) -> Parsed<Form> {
        let head = self.loop_head()?;
        self.expect(":")?;
        let mut key = None;
        if closing == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let groups = key.is_some() && self.eat("...");
        let condition = if self.eat_keyword("if") { Some(self.expression()?) } else { None };
        self.expect(closing)?;
        Ok(Form::For(Box::new(For { head, key, value, groups, condition })))
    }
}
