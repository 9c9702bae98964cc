use regex::RegexBuilder;

use super::{ANY, Arguments, Function, Outcome, function};
use crate::hcl::value::Value;
use crate::limits::STEP_COST;

pub(super) const ALL: &[Function] = &[
    function("chomp", 1..=1, |args| Ok(args.text(0)?.trim_end_matches(['\r', '\n']).into())),
    function("indent", 2..=2, |args| {
        let width = args.count(0)?;
        args.budget.spend(width)?;
        replace(args, &args.text(1)?, "\n", &format!("\n{}", " ".repeat(width)))
    }),
    function("join", 2..=ANY, join),
    function("lower", 1..=1, |args| Ok(args.text(0)?.to_lowercase().into())),
    function("regex_replace", 3..=3, regex_replace),
    function("replace", 3..=3, |args| replace(args, &args.text(0)?, &args.text(1)?, &args.text(2)?)),
    function("split", 2..=2, split),
    function("strlen", 1..=1, |args| Ok(args.text(0)?.chars().count().into())),
    function("strrev", 1..=1, |args| Ok(args.text(0)?.chars().rev().collect::<String>().into())),
    function("substr", 3..=3, substr),
    function("title", 1..=1, title),
    function("trim", 2..=2, |args| {
        let cut: std::collections::BTreeSet<_> = args.text(1)?.chars().collect();
        Ok(args.text(0)?.trim_matches(|c| cut.contains(&c)).into())
    }),
    function("trimprefix", 2..=2, |args| {
        let text = args.text(0)?;
        Ok(text.strip_prefix(&*args.text(1)?).unwrap_or(&text).into())
    }),
    function("trimspace", 1..=1, |args| Ok(args.text(0)?.trim().into())),
    function("trimsuffix", 2..=2, |args| {
        let text = args.text(0)?;
        Ok(text.strip_suffix(&*args.text(1)?).unwrap_or(&text).into())
    }),
    function("upper", 1..=1, |args| Ok(args.text(0)?.to_uppercase().into())),
];

fn join(args: &Arguments) -> Outcome {
    let separator = args.text(0)?;
    let texts = (1..args.values.len()).map(|position| args.texts(position)).collect::<Outcome<Vec<_>>>()?.concat();
    args.budget.spend(texts.len().saturating_mul(separator.len()))?;
    Ok(texts.join(&separator).into())
}

fn replace(args: &Arguments, text: &str, old: &str, new: &str) -> Outcome {
    args.budget.spend(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new).into())
}

fn regex_replace(args: &Arguments) -> Outcome {
    const MAX_COMPILED_BYTES: usize = 1 << 20;
    const COMPILE_COST: usize = 16 << 10;

    let (text, pattern, replacement) = (args.text(0)?, args.text(1)?, args.text(2)?);
    args.budget.spend(COMPILE_COST + (text.len() + COMPILE_COST).saturating_mul(pattern.len()) / STEP_COST)?;
    let regex = RegexBuilder::new(&pattern).size_limit(MAX_COMPILED_BYTES).nest_limit(32).build().map_err(|error| {
        let reason = error.to_string();
        format!(
            "this is not a regular expression: {}",
            reason.lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })?;
    let groups_used = replacement.matches('$').count();
    let (mut out, mut copied) = (String::new(), 0);
    for captures in regex.captures_iter(&text) {
        let found = captures.get_match();
        args.budget.spend((STEP_COST + replacement.len()).saturating_add(groups_used.saturating_mul(found.len())))?;
        out.push_str(&text[copied..found.start()]);
        captures.expand(&replacement, &mut out);
        copied = found.end();
    }
    Ok((out + &text[copied..]).into())
}

fn split(args: &Arguments) -> Outcome {
    let (separator, text) = (args.text(0)?, args.text(1)?);
    // With no separator, each character is a piece, and there is no empty one at either end.
    let pieces = text.split(&*separator).filter(|piece| !separator.is_empty() || !piece.is_empty());
    pieces.map(|piece| args.budget.spend(STEP_COST).map(|()| Value::from(piece))).collect()
}

/// An offset below zero counts from the end, and a length below zero takes the rest.
fn substr(args: &Arguments) -> Outcome {
    let (text, offset, length) = (args.text(0)?, args.integer(1)?, args.integer(2)?);
    let start = if offset < 0 { (text.chars().count() as i128 + offset).max(0) } else { offset };
    let at_most = |count: i128| usize::try_from(count).unwrap_or(usize::MAX);
    Ok(text.chars().skip(at_most(start)).take(at_most(length)).collect::<String>().into())
}

fn title(args: &Arguments) -> Outcome {
    let (mut out, mut in_word) = (String::new(), false);
    for c in args.text(0)?.chars() {
        if in_word {
            out.push(c)
        } else {
            out.extend(c.to_uppercase())
        }
        in_word = c.is_alphanumeric() || c == '_';
    }
    Ok(out.into())
}
