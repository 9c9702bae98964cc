//! HCL1 that has no schema, as nested settings. A block's labels are levels of the nesting, as they are in JSON.

use super::parse::hcl1;
use super::syntax::{Content, Expr, Form, Item};
use super::value::Value;
use crate::plain::{Plain, Setting};
use crate::problem::Problem;
use crate::source::Source;

/// More than any block has. Each becomes a level, and the parser bounds only braces.
const MAX_LABELS: usize = 4;

pub(crate) fn read(source: &Source) -> Result<Vec<Setting>, Problem> {
    hcl1::file(source).map_err(|error| error.problem)?.into_iter().map(setting).collect()
}

fn setting(Item { name, at, content }: Item) -> Result<Setting, Problem> {
    let value = match content {
        Content::Attribute(Expr { form: Form::List(items), .. }) => {
            items.iter().map(text).collect::<Option<_>>().map_or(Plain::Other, Plain::List)
        }
        Content::Attribute(expr) => text(&expr).map_or(Plain::Other, Plain::Text),
        Content::Block { labels, .. } if labels.len() > MAX_LABELS => {
            return Err(Problem::error(at, "this block has too many labels"));
        }
        Content::Block { labels, body } => {
            let body = Plain::Block(body.into_iter().map(setting).collect::<Result<_, _>>()?);
            labels.into_iter().rfold(body, |value, name| Plain::Block(vec![Setting { name, at, value }]))
        }
    };
    Ok(Setting { name, at, value })
}

fn text(expr: &Expr) -> Option<String> {
    if let Form::Literal(Value::Text(text)) = &expr.form { Some(text.to_string()) } else { None }
}
