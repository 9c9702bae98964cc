//! The library's parser, and the checks that it leaves out.
//!
//! It takes the end of the text for any `end` that is missing, stops without a word at one too many, and recurses
//! through `else if` without a limit.

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};

use crate::{MAX_SOURCE_BYTES, Mistake};

const MAX_ELSE_IFS: usize = 100;
/// Put after the text, to see whether the parser gets there, and at what depth.
const MARK: &str = "\0the end\0";

pub(crate) fn parse(text: &str, left: &str, right: &str) -> Result<(ListNode, Vec<DefineNode>), Mistake> {
    let chained = |rest: &&str| ["if", "with"].iter().any(|word| rest.trim_start().starts_with(word));
    if text.len() > MAX_SOURCE_BYTES {
        return Err(mistake(1, format!("a template may take {} MiB", MAX_SOURCE_BYTES >> 20)));
    } else if text.split("else").skip(1).filter(chained).count() > MAX_ELSE_IFS {
        return Err(mistake(1, format!("a template may have {MAX_ELSE_IFS} of else if and else with")));
    }
    let (left, right) = (if left.is_empty() { "{{" } else { left }, if right.is_empty() { "}}" } else { right });
    let parsed = unchecked(text, left, right)?;
    let (main, defined) = unchecked(&format!("{text}{MARK}"), left, right)?;
    let is_marked = |node: &Node| matches!(node, Node::Text(text) if text.text.ends_with(MARK));
    let unclosed = |line| Err(mistake(line, format!("this has no {left} end {right}")));
    match (main.nodes.last(), defined.last()) {
        (Some(last), _) if is_marked(last) => Ok(parsed),
        (Some(Node::If(open) | Node::Range(open) | Node::With(open)), _) if innermost(&main).is_some_and(is_marked) => {
            unclosed(open.pos.line)
        }
        (_, Some(open)) if innermost(&open.body).is_some_and(is_marked) => unclosed(open.pos.line),
        _ => {
            let offset = match innermost(&main) {
                Some(Node::Text(last)) => last.pos.offset + last.text.len(),
                Some(Node::Action(last)) => last.pos.offset,
                _ => 0,
            };
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Err(mistake(line, "an end or an else here, or soon after, belongs to nothing".to_owned()))
        }
    }
}

fn unchecked(text: &str, left: &str, right: &str) -> Result<(ListNode, Vec<DefineNode>), Mistake> {
    Parser::new(text, left, right).and_then(Parser::parse).map_err(|error| match error {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            mistake(line.max(1), message)
        }
        other => mistake(1, other.to_string()),
    })
}

/// The last node that was parsed.
fn innermost(list: &ListNode) -> Option<&Node> {
    match list.nodes.last()? {
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            innermost(branch.else_body.as_ref().unwrap_or(&branch.body))
        }
        leaf => Some(leaf),
    }
}

fn mistake(line: usize, message: String) -> Mistake {
    Mistake { line, message }
}
