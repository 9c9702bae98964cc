//! How one version of a job differs from another, field by field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use drover_model::Job;
use drover_model::job::replacement_cause;
use serde_json::{Value, json};

use crate::schema::{Field, JOB, Kind, Role, Schema};
use crate::setting::Setting;
use crate::tree::{Block, Entry};
use crate::{bind, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Added,
    Deleted,
    Edited,
}

/// A block that differs. The job and its groups are there even if they do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    pub change: Change,
    /// As in a job file: `job`, `group`, `restart`.
    pub word: &'static str,
    /// As in Nomad's JSON: `RestartPolicy`.
    pub nomad_name: &'static str,
    pub label: Option<String>,
    pub fields: Vec<FieldDiff>,
    pub blocks: Vec<Diff>,
    /// On a group whose allocations can't be updated in place, the setting that is why.
    pub replaced_for: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldDiff {
    /// As in a job file: `count`, `env.MODE`.
    pub name: String,
    /// As in Nomad's diffs: `Count`, `Env[MODE]`.
    pub nomad_name: String,
    /// As a job file would write it, with text in quotes. `None` where the field is not set.
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Without an old job, everything is added.
pub fn diff(old: Option<&Job>, new: &Job) -> Diff {
    let old_block = old.map(|old| bind::encode(&JOB, old));
    let mut diff = compare(&JOB, "Job", old_block.as_ref(), Some(&bind::encode(&JOB, new)));
    for group in diff.blocks.iter_mut().filter(|block| block.word == "group") {
        if let (Some(old), Some(name), Change::None | Change::Edited) = (old, &group.label, group.change) {
            group.replaced_for = replacement_cause(old, new, name);
        }
    }
    diff
}

fn compare(schema: &'static Schema, nomad_name: &'static str, old: Option<&Block>, new: Option<&Block>) -> Diff {
    let (mut fields, mut blocks) = (Vec::new(), Vec::new());
    for field in schema.fields.iter().filter(|field| field.role == Role::Setting) {
        let [old, new] = [old, new].map(|block| block.and_then(|block| block.entry_of(field)));
        match field.schema() {
            Some(_) => compare_blocks(
                field,
                [old, new].map(|entry| entry.map_or(&[][..], Entry::blocks)),
                &mut fields,
                &mut blocks,
            ),
            None => compare_values(field, old, new, &mut fields),
        }
    }
    let change = match (old, new) {
        (None, _) => Change::Added,
        (_, None) => Change::Deleted,
        _ if fields.is_empty() && blocks.iter().all(|block| block.change == Change::None) => Change::None,
        _ => Change::Edited,
    };
    if change != Change::Edited {
        fields.retain(|field| field.old.iter().chain(&field.new).any(|value| value != "false" && value != "0s"));
    }
    let label = new.or(old).and_then(Block::label).map(str::to_owned);
    Diff { change, word: schema.word, nomad_name, label, fields, blocks, replaced_for: None }
}

fn compare_values(field: &Field, old: Option<&Entry>, new: Option<&Entry>, fields: &mut Vec<FieldDiff>) {
    let [mut old, mut new] = [old, new].map(|entry| entry.map(spell_out).unwrap_or_default());
    for key in old.keys().chain(new.keys()).cloned().collect::<BTreeSet<_>>() {
        let (old, new) = (old.remove(&key), new.remove(&key));
        if old != new {
            let (name, nomad_name) = match key {
                Some(key) => (format!("{}.{}", field.word, key.escape_debug()), format!("{}[{key}]", field.json)),
                None => (field.word.into(), field.json.into()),
            };
            fields.push(FieldDiff { name, nomad_name, old, new });
        }
    }
}

/// Each key of a map with its value, or the one value of anything else.
fn spell_out(entry: &Entry) -> BTreeMap<Option<String>, String> {
    match (&entry.value, json::setting(entry.field, &entry.value, json::Absent::Omitted)) {
        (Setting::Duration(span), _) => [(None, span.to_string())].into(),
        (_, Value::Object(map)) => map.into_iter().map(|(key, value)| (Some(key), value.to_string())).collect(),
        (_, value) => [(None, value.to_string())].into(),
    }
}

/// Blocks are paired by label. Those without one are paired with an equal, or failing that, in order.
fn compare_blocks(
    field: &'static Field,
    [old, new]: [&[Block]; 2],
    fields: &mut Vec<FieldDiff>,
    blocks: &mut Vec<Diff>,
) {
    let Some(schema) = field.schema() else { return };
    let identify = |block: &Block| match (block.label(), field.kind) {
        (_, Kind::One(_)) => String::new(),
        (Some(label), _) => label.to_owned(),
        (None, _) => json::write(block, json::Absent::Omitted).to_string(),
    };
    let mut unpaired: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (position, block) in old.iter().enumerate().rev() {
        unpaired.entry(identify(block)).or_default().push(position);
    }
    let partners: Vec<_> = new.iter().map(|block| unpaired.get_mut(&identify(block)).and_then(Vec::pop)).collect();
    if !partners.iter().flatten().is_sorted() {
        let (name, nomad_name) = (format!("order of {} blocks", field.word), format!("{}[order]", field.json));
        fields.push(FieldDiff { name, nomad_name, old: Some("as before".into()), new: Some("changed".into()) });
    }
    let mut left: BTreeSet<usize> = unpaired.into_values().flatten().collect();
    let mut pairs = Vec::new();
    for (block, partner) in new.iter().zip(partners) {
        let partner = partner.or_else(|| if schema.label().is_none() { left.pop_first() } else { None });
        pairs.push((partner.map(|position| &old[position]), Some(block)));
    }
    pairs.extend(left.into_iter().map(|position| (Some(&old[position]), None)));
    let diffs = pairs.into_iter().map(|(old, new)| compare(schema, field.json, old, new));
    blocks.extend(diffs.filter(|diff| diff.change != Change::None || diff.word == "group"));
}

impl Change {
    /// As Nomad names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Added => "Added",
            Self::Deleted => "Deleted",
            Self::Edited => "Edited",
        }
    }

    fn mark(self) -> char {
        match self {
            Self::None => ' ',
            Self::Added => '+',
            Self::Deleted => '-',
            Self::Edited => '~',
        }
    }
}

impl FieldDiff {
    pub fn change(&self) -> Change {
        match (&self.old, &self.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ => Change::Edited,
        }
    }

    fn to_nomad_json(&self) -> Value {
        let [old, new] = [&self.old, &self.new].map(|value| {
            let value = value.as_deref().unwrap_or_default();
            serde_json::from_str(value).unwrap_or_else(|_| value.to_owned())
        });
        json!({"Type": self.change().name(), "Name": self.nomad_name, "Old": old, "New": new, "Annotations": null})
    }
}

impl Diff {
    /// The `Diff` of Nomad's plan route. Each group's `Updates` is null, for the caller to fill in.
    pub fn to_nomad_json(&self) -> Value {
        self.nomad_json(None)
    }

    fn nomad_json(&self, replaced_for: Option<&str>) -> Value {
        let list = |items: Vec<Value>| if items.is_empty() { Value::Null } else { Value::Array(items) };
        let blocks = |keep: fn(&str) -> bool| {
            let blocks = self.blocks.iter().filter(|block| keep(block.word));
            list(blocks.map(|block| block.nomad_json(self.replaced_for)).collect())
        };
        let mut value = json!({
            "Type": self.change.name(),
            "Fields": list(self.fields.iter().map(FieldDiff::to_nomad_json).collect()),
            "Objects": blocks(|word| word != "group" && word != "task"),
        });
        let label = json!(self.label);
        match self.word {
            "job" => (value["ID"], value["TaskGroups"]) = (label, blocks(|word| word == "group")),
            "group" => {
                (value["Name"], value["Tasks"], value["Updates"]) = (label, blocks(|word| word == "task"), Value::Null)
            }
            "task" => {
                let effect = match (self.change, replaced_for) {
                    (Change::Added, _) => "forces create",
                    (Change::Deleted, _) => "forces destroy",
                    (_, Some(_)) => "forces create/destroy update",
                    (_, None) => "forces in-place update",
                };
                (value["Name"], value["Annotations"]) = (label, json!([effect]));
            }
            _ => {
                let label = self.label.iter().map(|label| format!("[{label}]"));
                value["Name"] = json!(label.fold(self.nomad_name.to_owned(), |name, label| name + &label));
            }
        }
        value
    }

    fn write(&self, out: &mut fmt::Formatter, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        write!(out, "{} {indent}{}", self.change.mark(), self.word)?;
        self.label.iter().try_for_each(|label| write!(out, " {label:?}"))?;
        writeln!(out)?;
        for field in &self.fields {
            let values: Vec<_> = field.old.iter().chain(&field.new).map(String::as_str).collect();
            writeln!(out, "{} {indent}  {} = {}", field.change().mark(), field.name, values.join(" -> "))?;
        }
        let mut changed = self.blocks.iter().filter(|block| block.change != Change::None);
        changed.try_for_each(|block| block.write(out, depth + 1))
    }
}

/// In the job file's words: a line for each field and block that differs.
impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}
