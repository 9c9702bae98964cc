//! HCL1: no expressions, free layout, and keys that may be quoted or repeated.

use super::{Parsed, Scanner};
use crate::hcl::syntax::{Content, Expr, Form, Item};
use crate::hcl::value::Value;

use crate::problem::Problem;
use crate::source::Source;

pub fn file(source: &Source) -> Parsed<Vec<Item>> {
    let mut scanner = Scanner { skips_newlines: true, ..Scanner::new(source) };
    let items = body(&mut scanner)?;
    if scanner.rest().is_empty() { Ok(items) } else { Err(scanner.error_at(scanner.offset, "this `}` closes nothing")) }
}

fn body(scanner: &mut Scanner) -> Parsed<Vec<Item>> {
    let mut items = Vec::new();
    while !matches!(scanner.peek().as_bytes(), [] | [b'}', ..]) {
        items.push(item(scanner)?);
        scanner.eat(",");
    }
    Ok(items)
}

fn item(scanner: &mut Scanner) -> Parsed<Item> {
    let start = scanner.start();
    let name = key(scanner, "the name of a setting or a block")?;
    let mut at = scanner.since(start);
    // With or without `=`, braces make a block.
    if scanner.eat("=") && !scanner.peek().starts_with('{') {
        return Ok(Item { name, at, content: Content::Attribute(value(scanner)?) });
    }
    let mut labels = Vec::new();
    while !scanner.eat("{") {
        // Where the `=` was forgotten, this would run on through the lines that follow, and seem to get far.
        if !labels.is_empty() && scanner.source.text[scanner.token_end..scanner.offset].contains('\n') {
            scanner.offset = scanner.token_end;
            return Err(scanner
                .error(Problem::error(at, "this is neither a setting nor a block").help("is `=` or `{` missing?")));
        }
        labels.push(key(scanner, if labels.is_empty() { "`=` or `{`" } else { "`{`" })?);
        at = scanner.since(start);
    }
    let body = scanner.nested(true, body)?;
    if !scanner.eat("}") {
        return Err(scanner.error(Problem::error(at, "this block is never closed").help("a `}` is missing")));
    }
    Ok(Item { name, at, content: Content::Block { labels, body } })
}

fn key(scanner: &mut Scanner, expected: &str) -> Parsed<String> {
    scanner.count_node()?;
    if scanner.peek().starts_with('"') {
        return quoted(scanner);
    }
    scanner.peek_name().ok_or_else(|| scanner.expected(expected))?;
    Ok(scanner.take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.')).to_owned())
}

fn value(scanner: &mut Scanner) -> Parsed<Expr> {
    scanner.count_node()?;
    let start = scanner.start();
    let form = match scanner.rest().as_bytes() {
        [b'"', ..] => Form::Literal(quoted(scanner)?.into()),
        [b'<', b'<', ..] => Form::Literal(heredoc(scanner)?.into()),
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => number(scanner)?,
        _ if scanner.eat_keyword("true") => Form::Literal(true.into()),
        _ if scanner.eat_keyword("false") => Form::Literal(false.into()),
        _ if scanner.eat("[") => Form::List(scanner.nested(true, list)?),
        _ if scanner.eat("{") => {
            let items = scanner.nested(true, body)?;
            scanner.expect("}")?;
            object(items).map_err(|problem| scanner.error(problem))?
        }
        _ => return Err(scanner.expected("a value")),
    };
    Ok(Expr { at: scanner.since(start), form })
}

fn list(scanner: &mut Scanner) -> Parsed<Vec<Expr>> {
    let mut items = Vec::new();
    while !scanner.eat("]") {
        items.push(value(scanner)?);
        scanner.separator(']')?;
    }
    Ok(items)
}

/// Braces inside a list. As everywhere in HCL1, a block in them is a list of one map.
fn object(items: Vec<Item>) -> Result<Form, Problem> {
    let pair = |Item { name, at, content }| {
        let value = match content {
            Content::Attribute(value) => value,
            Content::Block { labels, body } if labels.is_empty() => {
                Expr { at, form: Form::List(vec![Expr { at, form: object(body)? }]) }
            }
            Content::Block { .. } => return Err(Problem::error(at, "a block inside a list takes no label")),
        };
        Ok((Expr::literal(at, name), value))
    };
    items.into_iter().map(pair).collect::<Result<_, _>>().map(Form::Object)
}

fn number(scanner: &mut Scanner) -> Parsed<Form> {
    let start = scanner.offset;
    let is_negative = scanner.eat("-");
    let rest = scanner.rest();
    let word = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '.').unwrap_or(rest.len())];
    let in_radix = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => word.strip_prefix('0').and_then(|digits| i128::from_str_radix(digits, 8).ok()),
    };
    let magnitude = match in_radix {
        Some(number) => {
            scanner.advance(word.len());
            Value::Integer(number)
        }
        None => scanner.number()?,
    };
    let magnitude = Expr::literal(scanner.since(start), magnitude);
    Ok(if is_negative { Form::Negative(Box::new(magnitude)) } else { magnitude.form })
}

/// Whatever is between `${` and its `}` is kept as it is, quotes and backslashes included.
fn quoted(scanner: &mut Scanner) -> Parsed<String> {
    let start = scanner.start();
    scanner.advance(1);
    let (mut text, mut braces) = (String::new(), 0usize);
    loop {
        let next = scanner.rest().chars().next().filter(|&c| c != '\n' || braces > 0);
        let Some(next) = next else {
            // An unclosed `${` runs to the end of the file, which is no sign that the file is HCL1.
            let at = scanner.since(start);
            scanner.offset = start;
            return Err(scanner.error(Problem::error(at, "this string is never closed")));
        };
        scanner.advance(next.len_utf8());
        match next {
            '"' if braces == 0 => return Ok(text),
            '\\' if braces == 0 => text.push(escape(scanner)?),
            _ => {
                braces += usize::from(next == '{' && (braces > 0 || text.ends_with('$')));
                braces -= usize::from(next == '}' && braces > 0);
                text.push(next);
            }
        }
    }
}

/// Go's escapes, beyond those of HCL2.
fn escape(scanner: &mut Scanner) -> Parsed<char> {
    let rest = scanner.rest();
    let byte = |digits: Option<&str>, radix| {
        u8::from_str_radix(digits?, radix).ok().filter(u8::is_ascii).map(|byte| (byte, 3))
    };
    let escaped = match rest.as_bytes() {
        [b'a', ..] => Some((0x07, 1)),
        [b'b', ..] => Some((0x08, 1)),
        [b'f', ..] => Some((0x0c, 1)),
        [b'v', ..] => Some((0x0b, 1)),
        [b'x', ..] => byte(rest.get(1..3), 16),
        _ => byte(rest.get(..3), 8),
    };
    let Some((byte, length)) = escaped else { return scanner.escape() };
    scanner.advance(length);
    Ok(byte.into())
}

/// `<<-` takes the closing marker's indentation off the lines, but only if they all have it.
fn heredoc(scanner: &mut Scanner) -> Parsed<String> {
    let start = scanner.offset;
    scanner.advance(2);
    let (marker, indented) = scanner.heredoc_opening()?;
    let opening = scanner.since(start);
    let mut lines = Vec::new();
    while scanner.line().trim() != marker {
        scanner.count_node()?;
        let Some(end) = scanner.rest().find('\n') else {
            return Err(scanner.error(Problem::error(opening, "this heredoc is never closed")));
        };
        lines.push(scanner.advance(end + 1));
    }
    let closing = scanner.advance(scanner.line().len());
    let indent = &closing[..closing.len() - closing.trim_start().len()];
    if !indented {
        return Ok(lines.concat() + indent);
    }
    let unindented: Option<String> = lines.iter().map(|line| line.strip_prefix(indent)).collect();
    Ok(unindented.unwrap_or_else(|| lines.concat()))
}
