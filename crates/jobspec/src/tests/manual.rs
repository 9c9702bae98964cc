//! The reference in docs/jobs.md is written from the schema, the model's defaults and the list of refusals.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;

use drover_model::Job;
use drover_model::job::{Disconnect, Group};
use expect_test::expect_file;

use crate::admit::{REFUSALS, Refusal};
use crate::bind::{self, Record};
use crate::drivers::FOREIGN;
use crate::json::{self, Absent};
use crate::place::Place;
use crate::problem::Report;
use crate::schema::{Field, GROUP, JOB, Kind, Role, Schema};
use crate::setting::Setting;
use crate::source::At;
use crate::tree::Block;

const MANUAL: &str = include_str!("../../../../docs/jobs.md");

/// The refusals that depend on the value.
const PARTLY: &[(&str, &str)] = &[
    ("job.periodic", "unless also `parameterized`"),
    ("task.driver", "`docker`, `exec` and `raw_exec`"),
    ("task.config", "all but raw_exec's `cgroup_*_override`"),
    ("task.volume_mount", "not with `raw_exec`"),
    ("volume.type", "`host`"),
];

/// The block that each refusal is about, and the path from there.
fn refusals() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFUSALS.iter().map(|refusal| match *refusal {
        Refusal::Job(path, _) => ("job", path),
        Refusal::Group(path, _) => ("group", path),
        Refusal::Task(path, _) => ("task", path),
        Refusal::Volume(path, _) => ("volume", path),
        Refusal::Service(path, _) => ("service", path),
    })
}

fn is_refused(name: &str) -> bool {
    refusals().any(|(owner, path)| path == name || format!("{owner}.{path}") == name)
}

#[test]
fn the_page_for_nomads_users_lists_what_is_refused_and_nothing_else() {
    let section = include_str!("../../../../docs/nomad.md").split("\n### In a job\n").nth(1).unwrap();
    let table = section.split("\n\n").find(|paragraph| paragraph.starts_with('|')).unwrap();
    let settings = table.lines().flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    let refused = BTreeSet::from_iter(refusals().map(|(owner, path)| format!("{owner}.{path}")));
    assert_eq!(BTreeSet::from_iter(settings.map(str::to_owned)), refused);
    for name in drover_dockerspec::Options::UNSUPPORTED.into_iter().chain(FOREIGN.split_ascii_whitespace()) {
        assert!(table.contains(&format!("`{name}`")), "{name} is not listed");
    }
}

fn honoured(schema: &Schema, field: &Field) -> &'static str {
    let name = match (schema.word, field.word) {
        ("job", "update") => "group.update".into(),
        ("job" | "group", "vault") => "task.vault".into(),
        (block, word) => format!("{block}.{word}"),
    };
    match PARTLY.iter().find(|(partly, _)| *partly == name) {
        _ if field.role == Role::Obsolete => "obsolete",
        _ if name == "update.stagger" => "in system jobs",
        Some((_, extent)) if is_refused(&name) => extent,
        None if is_refused(&name) => "no",
        _ => "yes",
    }
}

/// Every block, with nothing set in any.
fn skeleton(schema: &'static Schema) -> Block {
    let mut block = Block::new(schema, At::default());
    for field in schema.fields.iter().filter(|field| field.role == Role::Setting) {
        field.schema().into_iter().for_each(|inner| block.push(field.word, skeleton(inner)));
    }
    block
}

fn defaults() -> Block {
    let mut job = Job::default();
    job.decode(&Place::root(&skeleton(&JOB), &Report::default()));
    let group: &mut Group = &mut job.groups[0];
    for service in group.services.iter_mut().chain(&mut group.tasks[0].services) {
        service.name.clear();
        service.checks[0].name.clear();
    }
    // The default is not given back, so it is added here.
    let mut group = bind::encode(&GROUP, group);
    bind::put(&mut group, "disconnect", &Disconnect::default());
    let mut job = bind::encode(&JOB, &Job { groups: Vec::new(), ..job });
    job.push("group", group);
    job
}

fn default(block: Option<&Block>, field: &Field) -> Option<String> {
    /// These must be given, or their default is another setting.
    const WITHOUT: [&str; 5] = ["scaling.min", "scaling.max", "check.type", "volume.type", "lifecycle.hook"];

    let block = block.filter(|block| !WITHOUT.contains(&&*format!("{}.{}", block.schema.word, field.word)))?;
    let entry = block.entry_of(field).filter(|entry| !entry.value.is_zero() && field.schema().is_none())?;
    Some(match &entry.value {
        Setting::Duration(span) => format!("`\"{span}\"`"),
        value => format!("`{}`", json::setting(field, value, Absent::Omitted)),
    })
}

fn kind(field: &Field) -> &'static str {
    match (field.role, field.kind) {
        (Role::Label, _) => "label",
        (_, Kind::Flag) => "bool",
        (_, Kind::Number) => "number",
        (_, Kind::Duration) => "duration",
        (_, Kind::Text) => "string",
        (_, Kind::List) => "list",
        (_, Kind::Map | Kind::Headers | Kind::Free | Kind::Any) => "map",
        (_, Kind::One(_)) => "block",
        (_, Kind::Many(_) | Kind::Keyed(_)) => "blocks",
    }
}

#[derive(Default)]
struct Reference<'a> {
    tables: String,
    rows: BTreeMap<String, String>,
    seen: Vec<*const Schema>,
    /// Refused blocks wait until the tables are done, and are then taken nearest first.
    refused: VecDeque<(String, &'static Schema, Option<&'a Block>)>,
}

impl<'a> Reference<'a> {
    /// Each block is described once: in a table if it is honoured somewhere, or else in a row under its `path`.
    fn describe(&mut self, schema: &'static Schema, block: Option<&'a Block>, path: Option<&str>) {
        if self.seen.contains(&std::ptr::from_ref(schema)) {
            return;
        }
        self.seen.push(schema);
        let mut fields: Vec<_> = schema.fields.iter().filter(|field| !field.word.is_empty()).collect();
        fields.dedup_by_key(|field| field.word);
        match path {
            Some(path) => self.row(path, &fields, block),
            None => self.table(schema, &fields, block),
        }
        for field in fields {
            let inner_block = block.and_then(|block| block.blocks(field.word).next());
            // What a job only hands down is described where it has its defaults.
            let Some(inner) = field.schema().filter(|_| inner_block.is_some() || schema.word != "job") else {
                continue;
            };
            if path.is_some() || honoured(schema, field) == "no" {
                let path = path.map_or(field.word.into(), |path| format!("{path}.{}", field.word));
                self.refused.extend((field.role != Role::Shorthand).then_some((path, inner, inner_block)));
            } else {
                self.describe(inner, inner_block, None);
            }
        }
    }

    fn table(&mut self, schema: &Schema, fields: &[&Field], block: Option<&Block>) {
        let out = &mut self.tables;
        writeln!(
            out,
            "\n### `{}`\n\n| Setting | In JSON | Type | Default | Honoured |\n| --- | --- | --- | --- | --- |",
            schema.word
        )
        .unwrap();
        for field in fields {
            let twins = schema.json_fields().filter(|twin| twin.word == field.word);
            let json = twins.map(|twin| twin.json).collect::<Vec<_>>().join(", ");
            let default = default(block, field).unwrap_or_default();
            writeln!(out, "| `{}` | {json} | {} | {default} | {} |", field.word, kind(field), honoured(schema, field))
                .unwrap();
        }
    }

    fn row(&mut self, path: &str, fields: &[&Field], block: Option<&Block>) {
        let setting = |field: &&Field| match (field.role, default(block, field)) {
            (Role::Label, _) => format!("`{}` (label)", field.word),
            (_, Some(default)) => format!("`{}` ({default})", field.word),
            (_, None) => format!("`{}`", field.word),
        };
        self.rows.insert(
            path.into(),
            format!("| `{path}` | {} |\n", fields.iter().map(setting).collect::<Vec<_>>().join(", ")),
        );
    }
}

#[test]
fn the_reference_is_up_to_date() {
    let defaults = defaults();
    let mut reference = Reference::default();
    reference.describe(&JOB, Some(&defaults), None);
    while let Some((path, schema, block)) = reference.refused.pop_front() {
        reference.describe(schema, block, Some(&path));
    }
    let prose = &MANUAL[..MANUAL.find("\n### `job`\n").unwrap()];
    let (tables, refused) = (reference.tables, String::from_iter(reference.rows.into_values()));
    let table = "### Blocks that are read but refused\n\n| Block | Settings, with their defaults |\n| --- | --- |";
    expect_file!["../../../../docs/jobs.md"].assert_eq(&format!("{prose}{tables}\n{table}\n{refused}"));
}

#[test]
fn every_function_is_listed() {
    for name in crate::hcl::function_names() {
        assert!(MANUAL.contains(&format!("`{name}`")), "{name}");
    }
}
