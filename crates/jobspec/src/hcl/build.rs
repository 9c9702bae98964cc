//! Attributes and blocks, to the tree, by the schema.

use serde_json::{Map, Value as Json};

use super::dynamic::{Member, Shape};
use super::evaluate::{Evaluated, Evaluator, Failure, Locate};
use super::syntax::{Expr, Form, Item};
use super::value::Value;
use super::variables::DECLARATIONS;
use super::{Dialect, shorthand};
use crate::limits::MAX_BLOCKS;
use crate::problem::{Problem, quoted};
use crate::schema::{Field, JOB, Kind, Role, Schema};
use crate::setting::Setting;
use crate::source::At;
use crate::tree::{Block, Entry};

pub(super) struct Builder<'e> {
    pub dialect: Dialect,
    pub evaluator: Evaluator<'e>,
    /// Something is written as only HCL1 allows.
    pub has_old_spelling: bool,
    blocks: usize,
}

impl<'e> Builder<'e> {
    pub fn new(dialect: Dialect, evaluator: Evaluator<'e>) -> Self {
        Self { dialect, evaluator, has_old_spelling: false, blocks: 0 }
    }

    pub fn file(&mut self, items: &[Item], start: At) -> Block {
        let mut job = None;
        let outcome = self.walk(items, &mut |this, member| match member.name {
            "job" if job.is_some() => Err("a file can have only one job".to_owned()).at(member.at),
            "job" => this.block(&JOB, member).map(|block| job = Some(block)),
            name if DECLARATIONS.contains(&name) => Ok(()),
            name => {
                let problem = Problem::error(member.at, format!("{} does not belong outside the job", quoted(name)));
                Err(problem.suggest(name, DECLARATIONS.into_iter().chain(["job"])).into())
            }
        });
        job.unwrap_or_else(|| {
            if outcome.is_ok() {
                self.evaluator.errors.add(Problem::error(start, "this file has no job block"));
            }
            Block { damaged: true, ..Block::new(&JOB, start) }
        })
    }

    /// A value that is about to be copied into the tree.
    pub fn value(&mut self, expression: &Expr) -> Evaluated {
        let value = self.evaluator.evaluate(expression)?;
        self.evaluator.budget.weigh(&value).at(expression.at)?;
        Ok(value)
    }

    fn old_spelling(&mut self, problem: Problem) -> Failure {
        self.has_old_spelling = true;
        problem.into()
    }

    fn block(&mut self, schema: &'static Schema, member: Member) -> Evaluated<Block> {
        let Member { name, at, shape } = member;
        let Shape::Block { labels, body } = shape else {
            return Err(self.old_spelling(Problem::error(at, format!("{name} is a block")).help("remove the `=`")));
        };
        self.blocks += 1;
        if self.blocks > MAX_BLOCKS {
            self.evaluator
                .give_up(Problem::error(at, format!("the job has more than the limit of {MAX_BLOCKS} blocks")));
            return Err(Failure::Told);
        }
        let mut block = Block::new(schema, at);
        match (schema.label(), labels) {
            (Some(field), [label]) => block.insert(Entry::new(field, at, Setting::Text(label.clone()))),
            (None, []) => {}
            (Some(field), _) => return Err(format!("{name} needs one label: its {}", field.word)).at(at),
            (None, _) if matches!(name, "service" | "check" | "network") => self.needless_label(name, at)?,
            (None, _) => return Err(format!("{name} takes no label")).at(at),
        }
        block.damaged = self.walk(body, &mut |this, member| this.member(&mut block, member)).is_err();
        shorthand::resolve(self, &mut block, labels.first())?;
        Ok(block)
    }

    /// HCL1 overlooks the label of a few blocks. Any other block that has one it drops, which is never what was meant.
    fn needless_label(&mut self, name: &str, at: At) -> Evaluated<()> {
        if self.dialect == Dialect::Hcl2 {
            return Err(self.old_spelling(Problem::error(at, format!("{name} takes no label"))));
        }
        self.evaluator.warnings.add(Problem::warning(at, format!("the label of a {name} has no effect")));
        Ok(())
    }

    fn member(&mut self, block: &mut Block, member: Member) -> Evaluated<()> {
        let field = field(block.schema, member)?;
        match (field.kind, member.shape) {
            (Kind::One(_), _) if block.entry_of(field).is_some() => {
                Err(format!("{} can be given only once", field.word)).at(member.at)
            }
            (Kind::One(schema) | Kind::Many(schema) | Kind::Keyed(schema), _) => {
                let inner = self.block(schema, member)?;
                if !shorthand::is_switched_off(&inner) {
                    block.push(field.word, inner);
                }
                Ok(())
            }
            (Kind::Map | Kind::Headers | Kind::Free, Shape::Block { labels: [], body }) => {
                self.map(block, field, member.at, body)
            }
            (Kind::Free, Shape::Attribute(_)) if self.dialect == Dialect::Hcl2 => Err(self
                .old_spelling(Problem::error(member.at, format!("{} is a block", field.word)).help("remove the `=`"))),
            (Kind::Map | Kind::Headers | Kind::Free, Shape::Block { .. }) => {
                Err(format!("{} takes no label", field.word)).at(member.at)
            }
            (_, Shape::Block { .. }) => Err(format!("{} is set with `=`: it is not a block", field.word)).at(member.at),
            (_, Shape::Attribute(expression)) => self.attribute(block, field, member.at.to(expression.at), expression),
        }
    }

    fn attribute(&mut self, block: &mut Block, field: &'static Field, at: At, expression: &Expr) -> Evaluated<()> {
        let mut value = self.value(expression)?.to_json();
        match &mut value {
            Json::Null => return Ok(()),
            Json::Object(map) => map.retain(|_, value| !value.is_null()),
            _ => {}
        }
        self.has_old_spelling |= is_only_hcl1(field, &expression.form);
        if field.role != Role::Label && block.entry_of(field).is_some() {
            self.repeated(field.word, at)?;
        }
        block.insert(Entry::new(field, at, self.convert(field, value).at(at)?));
        Ok(())
    }

    fn repeated(&mut self, name: &str, at: At) -> Evaluated<()> {
        if self.dialect == Dialect::Hcl2 {
            return Err(self.old_spelling(Problem::error(at, format!("{name} can be given only once"))));
        }
        self.evaluator
            .warnings
            .add(Problem::warning(at, format!("{} is set again, and only this counts", quoted(name))));
        Ok(())
    }

    fn convert(&self, field: &Field, mut value: Json) -> Result<Setting, String> {
        if self.dialect == Dialect::Hcl1 {
            match field.kind {
                Kind::List if !value.is_array() => value = Json::Array(vec![value]),
                Kind::Text | Kind::List | Kind::Map if field.role != Role::Shorthand => flags_as_digits(&mut value),
                _ => {}
            }
        }
        Setting::convert(field.kind, value).map_err(|error| format!("{} {error}", field.word))
    }

    /// A block whose keys the user chooses. In HCL1, several of the same name add up.
    fn map(&mut self, block: &mut Block, field: &'static Field, at: At, body: &[Item]) -> Evaluated<()> {
        if self.dialect == Dialect::Hcl2 && block.entry_of(field).is_some() {
            self.repeated(field.word, at)?;
        }
        let (mut map, mut keys) = (Map::new(), Vec::new());
        let outcome = self.walk(body, &mut |this, member| {
            keys.push((member.name.to_owned(), member.at));
            match (field.kind, member.shape) {
                (Kind::Free, _) => this.free_member(&mut map, member),
                (_, Shape::Block { .. }) => Err(format!("{} can't have a block in it", field.word)).at(member.at),
                (_, Shape::Attribute(expression)) => {
                    let value = this.value(expression)?.to_json();
                    // Converted here as well, to point at the key that is wrong.
                    this.convert(field, Json::from_iter([(member.name, value.clone())]))
                        .at(member.at.to(expression.at))?;
                    let is_repeat = !value.is_null() && map.insert(member.name.to_owned(), value).is_some();
                    if is_repeat { this.repeated(member.name, member.at) } else { Ok(()) }
                }
            }
        });
        let entry = Entry { field, at, value: self.convert(field, Json::Object(map)).at(at)?, keys };
        block.merge(entry);
        outcome
    }

    /// Nomad hands a driver each block, and each map, as a list of maps.
    fn free_member(&mut self, map: &mut Map<String, Json>, member: Member) -> Evaluated<()> {
        let value = match member.shape {
            Shape::Attribute(expression) => match self.value(expression)? {
                map @ Value::Map(_) => Json::Array(vec![map.to_json()]),
                other => other.to_json(),
            },
            Shape::Block { labels, .. } if labels.len() > MAX_LABELS => {
                return Err(format!("a block can have at most {MAX_LABELS} labels")).at(member.at);
            }
            Shape::Block { labels, body } => {
                let mut inner = Map::new();
                self.walk(body, &mut |this, member| this.free_member(&mut inner, member))?;
                let listed = |value| Json::Array(vec![value]);
                labels
                    .iter()
                    .rfold(listed(Json::Object(inner)), |value, label| listed(Json::from_iter([(label, value)])))
            }
        };
        match (map.get_mut(member.name), value) {
            (Some(Json::Array(earlier)), Json::Array(more)) => earlier.extend(more),
            (earlier, value) => {
                if earlier.is_some() {
                    self.repeated(member.name, member.at)?;
                }
                map.insert(member.name.to_owned(), value);
            }
        }
        Ok(())
    }
}

/// Each is a level of nesting that the parser does not see.
const MAX_LABELS: usize = 4;

fn field(schema: &'static Schema, member: Member) -> Result<&'static Field, Problem> {
    let is_job = std::ptr::eq(schema, &JOB);
    let fields = schema.fields.iter().filter(|field| !field.word.is_empty() && (is_job || field.role != Role::Label));
    fields.clone().find(|field| field.word == member.name).ok_or_else(|| {
        let noun = if matches!(member.shape, Shape::Block { .. }) { "block" } else { "setting" };
        let problem = Problem::error(member.at, format!("{} has no {noun} {}", schema.word, quoted(member.name)));
        match JOB.homes_of(member.name).as_slice() {
            [] => problem.suggest(member.name, fields.map(|field| field.word)),
            homes => problem.help(format!("it belongs in {}", homes.join(" or "))),
        }
    })
}

/// Forms that Nomad reads only as HCL1.
fn is_only_hcl1(field: &Field, form: &Form) -> bool {
    match (field.kind, form) {
        (Kind::List, Form::Literal(Value::Text(_))) | (Kind::Flag, Form::Literal(Value::Integer(_))) => true,
        (Kind::Map | Kind::Headers, Form::Object(_)) => !matches!(field.word, "env" | "meta"),
        _ => false,
    }
}

/// Where text is wanted, HCL1 has always made `true` into "1".
fn flags_as_digits(value: &mut Json) {
    match value {
        Json::Bool(flag) => *value = u8::from(*flag).into(),
        Json::Array(items) => items.iter_mut().for_each(flags_as_digits),
        Json::Object(map) => map.values_mut().for_each(flags_as_digits),
        _ => {}
    }
}
