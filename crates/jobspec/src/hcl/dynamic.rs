//! Walks a body, expanding its `dynamic` blocks.

use std::rc::Rc;

use super::build::Builder;
use super::evaluate::{Evaluated, Failure, Locate};
use super::syntax::{Content, Expr, Item};
use super::value::{Map, Value};
use crate::limits::STEP_COST;
use crate::problem::{Problem, quoted};
use crate::source::At;

/// An attribute or a block, written out or generated.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub name: &'a str,
    pub at: At,
    pub shape: Shape<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Attribute(&'a Expr),
    Block { labels: &'a [String], body: &'a [Item] },
}

type Visit<'a, 'e> = dyn FnMut(&mut Builder<'e>, Member) -> Evaluated<()> + 'a;

struct Dynamic<'a> {
    name: &'a str,
    for_each: &'a Expr,
    iterator: &'a str,
    labels: Option<&'a Expr>,
    content: &'a [Item],
}

impl<'e> Builder<'e> {
    /// Goes on after a failure, which is reported. Fails, as told, if any member did.
    pub fn walk(&mut self, items: &[Item], visit: &mut Visit<'_, 'e>) -> Evaluated<()> {
        let mut is_whole = true;
        for Item { name, at, content } in items {
            if self.evaluator.is_finished() {
                return Err(Failure::Told);
            }
            let outcome =
                self.evaluator.budget.spend(STEP_COST + at.range().len()).at(*at).and_then(|()| match content {
                    Content::Block { labels, body } if name == "dynamic" => {
                        self.expand(&dynamic(*at, labels, body)?, *at, visit)
                    }
                    Content::Block { labels, body } => {
                        visit(self, Member { name, at: *at, shape: Shape::Block { labels, body } })
                    }
                    Content::Attribute(value) => visit(self, Member { name, at: *at, shape: Shape::Attribute(value) }),
                });
            is_whole &= self.evaluator.settle(outcome).is_some();
        }
        if is_whole { Ok(()) } else { Err(Failure::Told) }
    }

    fn expand(&mut self, dynamic: &Dynamic, at: At, visit: &mut Visit<'_, 'e>) -> Evaluated<()> {
        let collection = self.evaluator.evaluate(dynamic.for_each)?;
        self.evaluator.budget.spend(dynamic.iterator.len()).at(at)?;
        let iterator = Rc::<str>::from(dynamic.iterator);
        for (key, value) in collection.elements().at(dynamic.for_each.at)? {
            self.evaluator.budget.spend(3 * STEP_COST + dynamic.name.len()).at(at)?;
            let element = Map::from([("key".into(), key), ("value".into(), value)]);
            self.evaluator.scope.push((iterator.clone(), element.into()));
            let outcome = self.labels(dynamic.labels).and_then(|labels| {
                visit(
                    self,
                    Member { name: dynamic.name, at, shape: Shape::Block { labels: &labels, body: dynamic.content } },
                )
            });
            self.evaluator.scope.pop();
            outcome?;
        }
        Ok(())
    }

    fn labels(&mut self, labels: Option<&Expr>) -> Evaluated<Vec<String>> {
        let Some(expression) = labels else { return Ok(Vec::new()) };
        let labels = self.value(expression)?;
        let text = |label: &Value| label.to_text().map(|text| text.to_string());
        labels.items().and_then(|labels| labels.iter().map(text).collect()).at(expression.at)
    }
}

fn dynamic<'a>(at: At, labels: &'a [String], body: &'a [Item]) -> Result<Dynamic<'a>, Problem> {
    const SETTINGS: [&str; 4] = ["for_each", "iterator", "labels", "content"];

    let [name] = labels else { return Err(Problem::error(at, "dynamic needs one label: the block that it makes")) };
    let (mut for_each, mut iterator, mut labels, mut content) = (None, name.as_str(), None, None);
    for item in body {
        match (item.name.as_str(), &item.content) {
            ("for_each", Content::Attribute(value)) => for_each = Some(value),
            ("labels", Content::Attribute(value)) => labels = Some(value),
            ("iterator", Content::Attribute(value)) => {
                iterator =
                    value.keyword().ok_or_else(|| Problem::error(value.at, "iterator is a name, without quotes"))?;
            }
            ("content", Content::Block { labels, body }) if labels.is_empty() && content.is_none() => {
                content = Some(body)
            }
            (other, _) => {
                let problem = Problem::error(item.at, format!("{} does not belong here", quoted(other)));
                let problem = problem.help("a dynamic block has for_each, iterator, labels and one content block");
                return Err(problem.suggest(other, SETTINGS.into_iter().filter(|setting| *setting != other)));
            }
        }
    }
    match (for_each, content) {
        (Some(for_each), Some(content)) => Ok(Dynamic { name, for_each, iterator, labels, content }),
        _ => Err(Problem::error(at, "a dynamic block needs for_each and a content block")),
    }
}
