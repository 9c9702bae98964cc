//! The two grammars, over one scanner.

mod expression;
pub(super) mod hcl1;
pub(super) mod hcl2;
mod template;

use crate::limits::{MAX_DEPTH, MAX_SYNTAX_NODES};
use crate::problem::{Problem, quoted};
use crate::source::{At, Source};

#[derive(Debug)]
pub(super) struct SyntaxError {
    pub problem: Problem,
    /// How far the grammar got.
    pub offset: usize,
    pub in_template: bool,
}

type Parsed<T> = Result<T, Box<SyntaxError>>;

struct Scanner<'a> {
    source: &'a Source,
    offset: usize,
    /// Where the last token ended.
    token_end: usize,
    depth: usize,
    nodes: usize,
    /// Inside brackets a newline is like a space. Elsewhere it ends an expression.
    skips_newlines: bool,
}

impl<'a> Scanner<'a> {
    fn new(source: &'a Source) -> Self {
        Self { source, offset: 0, token_end: 0, depth: 0, nodes: 0, skips_newlines: false }
    }

    fn rest(&self) -> &'a str {
        &self.source.text[self.offset..]
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let taken = &self.rest()[..bytes];
        self.offset += bytes;
        self.token_end = self.offset;
        taken
    }

    fn take_while(&mut self, keep: fn(char) -> bool) -> &'a str {
        self.advance(self.rest().find(|c| !keep(c)).unwrap_or(self.rest().len()))
    }

    /// Moves to the next token, and gives the text from there on.
    fn peek(&mut self) -> &'a str {
        loop {
            let rest = self.rest();
            self.offset += match rest.as_bytes() {
                [b' ' | b'\t', ..] => 1,
                [b'\n', ..] if self.skips_newlines => 1,
                [b'#', ..] | [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => match rest[2..].find("*/") {
                    Some(length) => length + 4,
                    None => return rest,
                },
                _ => return rest,
            };
        }
    }

    fn skip_blank_lines(&mut self) -> &'a str {
        while self.peek().starts_with('\n') {
            self.offset += 1;
        }
        self.rest()
    }

    /// Where the next token starts.
    fn start(&mut self) -> usize {
        self.peek();
        self.offset
    }

    fn since(&self, start: usize) -> At {
        self.source.at(start..self.token_end.max(start))
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek().starts_with(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn peek_name(&mut self) -> Option<&'a str> {
        let rest = self.peek();
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').unwrap_or(rest.len());
        rest.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| &rest[..length])
    }

    fn name(&mut self, what: &str) -> Parsed<&'a str> {
        let name = self.peek_name().ok_or_else(|| self.expected(what))?;
        Ok(self.advance(name.len()))
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek_name() == Some(keyword) && self.eat(keyword)
    }

    /// One level deeper. This is what keeps every later recursion off the end of the stack.
    fn nested<T>(&mut self, skips_newlines: bool, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.error_at(self.offset, format!("this is nested more than {MAX_DEPTH} deep")));
        }
        let outer = std::mem::replace(&mut self.skips_newlines, skips_newlines);
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        self.skips_newlines = outer;
        parsed
    }

    /// Called for each piece of syntax, which takes far more memory than its text.
    fn count_node(&mut self) -> Parsed<()> {
        self.nodes += 1;
        if self.nodes > MAX_SYNTAX_NODES {
            return Err(
                self.error_at(self.offset, format!("the file has more than the limit of {MAX_SYNTAX_NODES} elements"))
            );
        }
        Ok(())
    }

    fn error(&self, problem: Problem) -> Box<SyntaxError> {
        Box::new(SyntaxError { problem, offset: self.offset, in_template: false })
    }

    fn error_at(&self, offset: usize, message: impl Into<String>) -> Box<SyntaxError> {
        self.error(Problem::error(self.source.at(offset..offset + 1), message))
    }

    fn expected(&mut self, what: &str) -> Box<SyntaxError> {
        let name = self.peek_name();
        let (found, length) = match (name, self.rest().chars().next()) {
            (Some(name), _) => (quoted(name), name.len()),
            (_, None) => ("the end of the file".into(), 0),
            (_, Some('\n')) => ("the end of the line".into(), 0),
            (_, Some('/')) if self.rest().starts_with("/*") => ("a comment that is never closed".into(), 2),
            (_, Some(other)) if other.is_ascii_graphic() => (format!("`{other}`"), 1),
            (_, Some(other)) => (format!("{other:?}"), 1),
        };
        let problem = Problem::error(
            self.source.at(self.offset..self.offset + length),
            format!("expected {what}, found {found}"),
        );
        let is_wrong_quote = self.rest().starts_with(['\'', '“', '”', '‘', '’']);
        self.error(if is_wrong_quote { problem.help("strings are written in plain double quotes") } else { problem })
    }

    /// After a backslash. The escapes that both dialects have.
    fn escape(&mut self) -> Parsed<char> {
        let start = self.offset - 1;
        let rest = self.rest();
        let hex = |digits: usize| char::from_u32(u32::from_str_radix(rest.get(1..=digits)?, 16).ok()?);
        let escaped = match rest.chars().next() {
            Some('n') => Some(('\n', 1)),
            Some('r') => Some(('\r', 1)),
            Some('t') => Some(('\t', 1)),
            Some(same @ ('"' | '\\')) => Some((same, 1)),
            Some('u') => hex(4).map(|c| (c, 5)),
            Some('U') => hex(8).map(|c| (c, 9)),
            _ => None,
        };
        let (escaped, length) = escaped.ok_or_else(|| {
            let problem = Problem::error(self.source.at(start..start + 2), "this is not an escape sequence");
            self.error(problem.help("a backslash of its own is written \\\\"))
        })?;
        self.advance(length);
        Ok(escaped)
    }

    /// After `<<`. Gives the marker that will end the text, and whether the text may be indented.
    fn heredoc_opening(&mut self) -> Parsed<(&'a str, bool)> {
        let indented = self.rest().starts_with('-');
        self.advance(indented.into());
        let marker = self.take_while(|c| c.is_alphanumeric() || c == '_' || c == '-');
        self.take_while(|c| c == ' ' || c == '\t');
        if marker.is_empty() || !self.rest().starts_with('\n') {
            return Err(
                self.error_at(self.offset, "a heredoc starts with a marker such as <<EOT, and nothing after it")
            );
        }
        self.advance(1);
        Ok((marker, indented))
    }

    fn line(&self) -> &'a str {
        self.rest().split('\n').next().unwrap_or_default()
    }
}
