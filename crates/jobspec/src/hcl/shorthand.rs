//! Brings a block that was written in HCL to the shape that it has in JSON, as Nomad's own parsers do.

use drover_model::Span;

use super::Dialect;
use super::build::Builder;
use super::evaluate::{Evaluated, Locate};
use crate::json::{self, Absent};
use crate::schema::{GROUP, Role};
use crate::setting::{Setting, parse_flag};
use crate::tree::{Block, Entry};

pub(super) fn resolve(builder: &Builder, block: &mut Block, label: Option<&String>) -> Evaluated<()> {
    let is_old = builder.dialect == Dialect::Hcl1;
    let text = |text: &str| Setting::Text(text.into());
    match (block.schema.word, label) {
        ("job", Some(label)) => {
            default(block, "name", text(label));
            lone_tasks(block);
            inherit_vault(builder, block)?;
        }
        ("group", _) => inherit_vault(builder, block)?,
        ("constraint" | "affinity", _) => operator(block, is_old)?,
        ("periodic", _) if block.entry("cron").or(block.entry("crons")).is_some() => {
            default(block, "SpecType", Setting::Free("cron".into()));
        }
        ("scaling", None) => default(block, "type", text("horizontal")),
        ("scaling", Some(resource)) => match resource.as_str() {
            "cpu" | "mem" => block.set("type", block.at, text(&format!("vertical_{resource}"))),
            _ => return Err("a task's scaling is for \"cpu\" or \"mem\"".to_owned()).at(block.at),
        },
        ("vault", _) => {
            default(block, "env", Setting::Flag(true));
            default(block, "change_mode", text("restart"));
        }
        ("template", _) => {
            default(block, "change_mode", text("restart"));
            default(block, "perms", text("0644"));
            default(block, "splay", Setting::Duration(Span::seconds(5)));
            if is_old {
                default(block, "uid", Setting::Number(-1));
                default(block, "gid", Setting::Number(-1));
            }
        }
        ("change_script", _) if !is_old => default(block, "timeout", Setting::Duration(Span::seconds(5))),
        _ => {}
    }
    block.sort_twins();
    Ok(())
}

fn default(block: &mut Block, word: &str, value: Setting) {
    if block.entry(word).is_none() {
        block.set(word, block.at, value);
    }
}

/// `regexp = "x"` stands for `operator = "regexp"` with `value = "x"`.
fn operator(block: &mut Block, is_old: bool) -> Evaluated<()> {
    let shorthands: Vec<_> = block.entries.extract_if(.., |entry| entry.field.role == Role::Shorthand).collect();
    let mut shorthands = shorthands.into_iter().filter(|entry| !entry.value.is_zero());
    if let Some(Entry { field, at, value, .. }) = shorthands.next() {
        if let Some(second) = shorthands.next() {
            return Err(format!("{} and {} each need a block of their own", field.word, second.field.word))
                .at(second.at);
        }
        let flag = if let Setting::Text(text) = &value { parse_flag(text).filter(|_| is_old) } else { None };
        if (field.word, flag) == ("distinct_hosts", Some(false)) {
            block.take("operator");
            return Ok(());
        }
        block.set("operator", at, Setting::Text(field.word.into()));
        match (field.word, flag) {
            ("distinct_property", _) => block.set("attribute", at, value),
            ("distinct_hosts", Some(true)) => {}
            _ => block.set("value", at, value),
        }
    }
    default(block, "operator", Setting::Text("=".into()));
    Ok(())
}

/// In HCL1, `distinct_hosts = false` is no constraint at all. It alone is left without an operator.
pub(super) fn is_switched_off(block: &Block) -> bool {
    block.schema.word == "constraint" && block.entry("operator").is_none()
}

/// A task that is directly in the job gets a group of its own name. These come first.
fn lone_tasks(job: &mut Block) {
    let Some(tasks) = job.take("task") else { return };
    let groups = job.take("group");
    for task in tasks.into_blocks() {
        let mut group = Block::new(&GROUP, task.at);
        group.set("name", task.at, Setting::Text(task.label().unwrap_or_default().into()));
        group.push("task", task);
        job.push("group", group);
    }
    groups.into_iter().flat_map(Entry::into_blocks).for_each(|group| job.push("group", group));
}

/// The `vault` block of a job or group goes to each task that has none.
fn inherit_vault(builder: &Builder, owner: &mut Block) -> Evaluated<()> {
    fn hand_down(block: &mut Block, give: &dyn Fn(&mut Block) -> Evaluated<()>) -> Evaluated<()> {
        for entry in block.entries.iter_mut().filter(|entry| matches!(entry.field.word, "group" | "task")) {
            if let Setting::Blocks(blocks) = &mut entry.value {
                blocks.iter_mut().try_for_each(|block| hand_down(block, give))?;
            }
        }
        if block.schema.word == "task" && block.entry("vault").is_none() { give(block) } else { Ok(()) }
    }

    let Some(vault) = owner.take("vault").and_then(|entry| entry.into_blocks().pop()) else { return Ok(()) };
    let written = json::write(&vault, Absent::Omitted).into();
    hand_down(owner, &|task| {
        builder.evaluator.budget.weigh(&written).at(vault.at).map(|()| task.push("vault", vault.clone()))
    })
}
