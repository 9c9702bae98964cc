//! Reads JSON as Go does: names in any letter case, and null for whatever is not set.

use serde_json::Value;

use super::outline::Outline;
use crate::limits::MAX_BLOCKS;
use crate::problem::{Problem, Report, quoted};
use crate::schema::{Field, JOB, Kind, Role, Schema};
use crate::setting::{Setting, mismatch};
use crate::source::{At, Source};
use crate::tree::{Block, Entry, Reading, heading};

pub(crate) fn is_json(source: &Source) -> bool {
    source.text.trim_start().starts_with(['{', '['])
}

pub(crate) fn parse(source: &Source) -> Result<Value, Problem> {
    serde_json::from_str(&source.text).map_err(|error| {
        let line: usize = source.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let offset = line + error.column().saturating_sub(1);
        let message = error.to_string();
        let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
        Problem::error(source.at(offset..offset + 1), format!("this is not valid JSON: {reason}"))
    })
}

pub(crate) fn read_file(source: &Source) -> Result<Reading, Problem> {
    Ok(Reader::default().job(parse(source)?, Some(&Outline::of(source))))
}

pub(crate) fn read(value: Value) -> Reading {
    Reader::default().job(value, None)
}

/// For JSON that this crate wrote.
pub(crate) fn read_block(schema: &'static Schema, value: Value) -> Option<Block> {
    Reader::default().block(schema, value, None).ok()
}

#[derive(Default)]
struct Reader {
    errors: Report,
    warnings: Report,
    blocks: usize,
    /// The blocks being read, outermost first, and the labels of those that have one.
    path: Vec<(&'static Schema, Option<String>)>,
}

fn at(outline: Option<&Outline>) -> At {
    outline.map_or_else(At::default, |outline| outline.at)
}

fn member<'a>(outline: Option<&'a Outline>, key: &str) -> Option<&'a Outline> {
    outline?.members.get(key)
}

impl Reader {
    /// The job may be wrapped in a request, whose other fields are the API's business.
    fn job(mut self, mut value: Value, outline: Option<&Outline>) -> Reading {
        let wrapped = value.as_object_mut().and_then(|request| {
            let (key, job) = request.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case("job"))?;
            Some((job.take(), member(outline, key)))
        });
        let (value, outline) = wrapped.unwrap_or((value, outline));
        let job = self.block(&JOB, value, outline).unwrap_or_else(|error| {
            self.errors.add(Problem::error(at(outline), format!("the job {error}")));
            Block { damaged: true, ..Block::new(&JOB, at(outline)) }
        });
        Reading { job, errors: self.errors.into_list(), warnings: self.warnings.into_list() }
    }

    fn block(&mut self, schema: &'static Schema, value: Value, outline: Option<&Outline>) -> Result<Block, String> {
        let Value::Object(members) = value else { return Err(mismatch("an object", &value)) };
        self.blocks += 1;
        if self.blocks > MAX_BLOCKS {
            return Err(format!("takes the job past the limit of {MAX_BLOCKS} blocks"));
        }
        let label =
            schema.label().and_then(|label| members.iter().find(|(key, _)| key.eq_ignore_ascii_case(label.json)));
        self.path.push((schema, label.and_then(|(_, label)| label.as_str()).map(str::to_owned)));
        let mut block = Block::new(schema, at(outline));
        block.entries.reserve(members.len().min(schema.fields.len()));
        for (key, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
            self.member(&mut block, &key, value, member(outline, &key));
        }
        self.path.pop();
        Ok(block)
    }

    fn member(&mut self, block: &mut Block, key: &str, value: Value, outline: Option<&Outline>) {
        let fields = block.schema.json_fields();
        let Some(field) = fields.clone().find(|field| field.json.eq_ignore_ascii_case(key)) else {
            if !self.warnings.is_full() {
                let problem = Problem::warning(at(outline), format!("unknown field {} is ignored", quoted(key)));
                let in_hcl = fields.clone().find(|field| field.word.eq_ignore_ascii_case(key));
                let problem = problem.suggest(in_hcl.map_or(key, |field| field.json), fields.map(|field| field.json));
                self.warnings.add(self.in_context(problem));
            }
            return;
        };
        if field.role == Role::Retired {
            return;
        }
        match self.setting(field, value, outline) {
            Ok(value) => {
                let members = outline.iter().filter(|_| field.schema().is_none()).flat_map(|outline| &outline.members);
                let keys = members.map(|(key, member)| (key.clone(), member.at)).collect();
                block.insert(Entry { field, at: at(outline), value, keys });
            }
            Err(error) => {
                block.damaged = true;
                self.errors.add(self.in_context(Problem::error(at(outline), format!("{} {error}", field.json))));
            }
        }
    }

    fn setting(&mut self, field: &Field, value: Value, outline: Option<&Outline>) -> Result<Setting, String> {
        let blocks = match (field.kind, value) {
            (Kind::One(schema), value) => self.block(schema, value, outline).map(|block| vec![block]),
            (Kind::Many(schema), Value::Array(items)) => {
                let item = |(i, item)| self.block(schema, item, outline.and_then(|list| list.items.get(i)));
                let blocks = items.into_iter().enumerate().map(item);
                blocks.collect::<Result<_, _>>().map_err(|error| format!("has an item that {error}"))
            }
            (Kind::Keyed(schema), Value::Object(members)) => {
                let item = |(key, item): (String, Value)| {
                    let mut block = self.block(schema, item, member(outline, &key))?;
                    if block.label().is_none() {
                        block.set("name", block.at, Setting::Text(key));
                    }
                    Ok(block)
                };
                members.into_iter().map(item).collect()
            }
            (Kind::Many(_), value) => Err(mismatch("a list", &value)),
            (Kind::Keyed(_), value) => Err(mismatch("an object", &value)),
            (kind, value) => return Setting::convert(kind, value),
        };
        blocks.map(Setting::Blocks)
    }

    fn in_context(&self, problem: Problem) -> Problem {
        let headings = self.path.iter().skip(1).map(|(schema, label)| heading(schema, label.as_deref()));
        Problem { context: headings.collect::<Vec<_>>().join(", "), ..problem }
    }
}
