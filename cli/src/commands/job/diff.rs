//! How two versions of a job differ, laid out as the job file is.

use drover_proto::v1::{BlockDiff, DiffKind};

use crate::output::{Page, Tone, words};

pub fn show(page: &mut Page, diff: &BlockDiff) {
    if diff.kind() != DiffKind::Unchanged {
        show_block(page, diff, 0);
    }
}

fn show_block(page: &mut Page, block: &BlockDiff, depth: usize) {
    let label = words::when(!block.label.is_empty(), format_args!(" {:?}", block.label));
    show_line(page, block.kind(), depth, &format!("{}{label}", block.r#type));
    for field in &block.fields {
        let (old, new) = (&field.old_value, &field.new_value);
        let change = match field.kind() {
            DiffKind::Added => new.clone(),
            DiffKind::Deleted => old.clone(),
            _ => format!("{old} => {new}"),
        };
        show_line(page, field.kind(), depth + 1, &format!("{}: {change}", field.name));
    }
    for inner in &block.blocks {
        show_block(page, inner, depth + 1);
    }
}

fn show_line(page: &mut Page, kind: DiffKind, depth: usize, text: &str) {
    let (tone, mark) = match kind {
        DiffKind::Added => (Tone::Good, '+'),
        DiffKind::Deleted => (Tone::Bad, '-'),
        _ => (Tone::Caution, '~'),
    };
    page.toned(tone, format_args!("{}{mark} {text}", "  ".repeat(depth)));
}

/// The names of what differs, on one line.
pub fn summary(diff: &BlockDiff) -> String {
    let mut names = Vec::new();
    collect_names(diff, &mut names);
    words::listed(names)
}

fn collect_names<'a>(block: &'a BlockDiff, names: &mut Vec<&'a str>) {
    let whole_blocks = block.blocks.iter().filter(|inner| inner.kind() != DiffKind::Edited);
    for name in block.fields.iter().map(|field| &field.name).chain(whole_blocks.map(|inner| &inner.r#type)) {
        if !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    block.blocks.iter().filter(|inner| inner.kind() == DiffKind::Edited).for_each(|inner| collect_names(inner, names));
}
