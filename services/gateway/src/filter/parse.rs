//! Reads an expression. `not` binds tighter than `and`, and `and` than `or`.

use regex::RegexBuilder;

use super::{Binding, Expression, MAX_BYTES, MAX_COMPILED_PATTERN_BYTES, MAX_DEPTH, MAX_PATTERNS, Selector, Test};

type Parsed<T> = Result<T, String>;

/// Which it is depends on the operator, since `in` has its value first.
enum Operand {
    Literal(String),
    Words(Vec<String>),
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    patterns: usize,
}

pub fn expression(text: &str) -> Parsed<Expression> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than the limit of {} KiB", MAX_BYTES >> 10));
    }
    let mut parser = Parser { text, rest: text, patterns: 0 };
    let expression = parser.alternatives(0)?;
    if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("and, or, or the end")) }
}

fn negated_if(negate: bool, expression: Expression) -> Expression {
    if negate { Expression::Not(Box::new(expression)) } else { expression }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '/'
}

impl<'a> Parser<'a> {
    fn alternatives(&mut self, depth: usize) -> Parsed<Expression> {
        self.joined("or", |parser| parser.joined("and", |parser| parser.term(depth)).map(Expression::And))
            .map(Expression::Or)
    }

    fn joined(&mut self, by: &str, part: impl Fn(&mut Self) -> Parsed<Expression>) -> Parsed<Vec<Expression>> {
        let mut parts = vec![part(self)?];
        while self.keyword(by) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_DEPTH {
            Err(format!("it nests deeper than the limit of {MAX_DEPTH}"))
        } else if self.keyword("not") {
            Ok(negated_if(true, self.term(depth + 1)?))
        } else if self.symbol("(") {
            let inner = self.alternatives(depth + 1)?;
            self.require(")").map(|()| inner)
        } else if self.keyword("any") {
            self.quantified(false, depth)
        } else if self.keyword("all") {
            self.quantified(true, depth)
        } else {
            self.comparison()
        }
    }

    fn quantified(&mut self, all: bool, depth: usize) -> Parsed<Expression> {
        let collection = self.selector()?;
        if !self.keyword("as") {
            return Err(self.expected("as"));
        }
        let first = self.name()?;
        let binding =
            if self.symbol(",") { Binding::Both { key: first, value: self.name()? } } else { Binding::One(first) };
        self.require("{")?;
        let body = negated_if(all, self.alternatives(depth + 1)?);
        self.require("}")?;
        Ok(negated_if(all, Expression::Any(collection, binding, Box::new(body))))
    }

    fn comparison(&mut self) -> Parsed<Expression> {
        let first = self.operand("a selector")?;
        let mut negate = self.keyword("not");
        if self.keyword("in") {
            return Ok(negated_if(negate, Expression::Match(self.selector()?, Test::Contains(first.into_value()))));
        }
        let test = if self.keyword("contains") {
            Test::Contains(self.value()?)
        } else if self.keyword("matches") {
            self.pattern()?
        } else if negate {
            return Err(self.expected("in, contains or matches"));
        } else if self.symbol("==") {
            Test::Equals(self.value()?)
        } else if self.symbol("!=") {
            negate = true;
            Test::Equals(self.value()?)
        } else if self.keyword("is") {
            negate = self.keyword("not");
            self.keyword("empty").then_some(Test::IsEmpty).ok_or_else(|| self.expected("empty"))?
        } else {
            return Err(self.expected("==, !=, in, contains, matches, is or not"));
        };
        Ok(negated_if(negate, Expression::Match(first.into_selector()?, test)))
    }

    fn pattern(&mut self) -> Parsed<Test> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(format!("it has more than the limit of {MAX_PATTERNS} regular expressions"));
        }
        let text = self.value()?;
        let regex = RegexBuilder::new(&text)
            .size_limit(MAX_COMPILED_PATTERN_BYTES)
            .nest_limit(drover_model::Check::MAX_REGEX_NESTING)
            .build();
        regex.map(Test::Matches).map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{text:?} is not a usable regular expression: {why}")
        })
    }

    fn selector(&mut self) -> Parsed<Selector> {
        self.operand("a selector")?.into_selector()
    }

    fn value(&mut self) -> Parsed<String> {
        self.operand("a value").map(Operand::into_value)
    }

    fn operand(&mut self, what: &str) -> Parsed<Operand> {
        match self.rest.trim_start().chars().next() {
            Some('"' | '`') => self.quoted().map(Operand::Literal),
            Some('-' | '0'..='9') => {
                let number = self.take_while(|c| c.is_ascii_digit() || c == '-' || c == '.');
                number.parse::<f64>().map_err(|_| format!("{number} is not a number: put it in quotes"))?;
                Ok(Operand::Literal(number.to_owned()))
            }
            Some(first) if first.is_ascii_alphabetic() => {
                let mut words = vec![self.name()?];
                loop {
                    if self.symbol(".") {
                        words.push(self.name()?);
                    } else if self.symbol("[") {
                        words.push(self.quoted()?);
                        self.require("]")?;
                    } else {
                        return Ok(Operand::Words(words));
                    }
                }
            }
            _ => Err(self.expected(what)),
        }
    }

    /// In backticks it is taken as it stands, and in double quotes it has JSON's escapes.
    fn quoted(&mut self) -> Parsed<String> {
        self.rest = self.rest.trim_start();
        let found = match self.rest.strip_prefix('`') {
            Some(rest) => rest.split_once('`').map(|(text, rest)| (text.to_owned(), rest)),
            None => {
                let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
                strings.next().and_then(Result::ok).map(|text| (text, &self.rest[strings.byte_offset()..]))
            }
        };
        let (text, rest) = found.ok_or_else(|| self.expected("a closed string with valid escapes"))?;
        self.rest = rest;
        Ok(text)
    }

    fn name(&mut self) -> Parsed<String> {
        let name = self.take_while(is_in_word);
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name.to_owned()) }
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let taken;
        (taken, self.rest) = text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()));
        taken
    }

    fn keyword(&mut self, word: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(word).filter(|rest| !rest.starts_with(is_in_word));
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(symbol)) }
    }

    fn expected(&self, what: &str) -> String {
        let read = &self.text[..self.text.len() - self.rest.trim_start().len()];
        format!("expected {what} at character {}", read.chars().count() + 1)
    }
}

impl Operand {
    fn into_value(self) -> String {
        match self {
            Self::Literal(text) => text,
            Self::Words(words) => words.join("."),
        }
    }

    /// In quotes, a selector is a JSON pointer.
    fn into_selector(self) -> Parsed<Selector> {
        match self {
            Self::Words(words) => Ok(Selector(words)),
            Self::Literal(text) => {
                let pointer = text.strip_prefix('/').ok_or_else(|| format!("{text:?} is a value, not a selector"))?;
                Ok(Selector(pointer.split('/').map(|part| part.replace("~1", "/").replace("~0", "~")).collect()))
            }
        }
    }
}
