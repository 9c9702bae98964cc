//! Functions on text.

use std::collections::BTreeSet;

use gotmpl::Value;
use regex::{Regex, RegexBuilder};

use super::{Call, Function, MANY, Outcome, function};
use crate::run::STEP_COST;
use crate::value::{self, list, text};

/// How large a compiled pattern may be, and what compiling one costs.
const REGEX_BYTES: usize = 1 << 20;
/// Compiling recurses.
const REGEX_NESTING: u32 = 64;

pub(super) const ALL: &[Function] = &[
    function("toLower", 1..=1, lower),
    function("toUpper", 1..=1, upper),
    function("toTitle", 1..=1, title),
    function("trim", 2..=2, trim_any),
    function("trimSpace", 1..=1, trim),
    function("trimPrefix", 2..=2, trim_prefix),
    function("trimSuffix", 2..=2, trim_suffix),
    function("indent", 2..=2, |call| indent(call, "", |line| line != "\n")),
    function("join", 2..=2, join),
    function("split", 2..=2, |call| split(call, call.text(1)?.trim())),
    function("splitToMap", 3..=3, split_to_map),
    function("replaceAll", 3..=3, replace),
    function("regexMatch", 2..=2, regex_match),
    function("regexReplaceAll", 3..=3, |call| regex_replace(call, call.text(2)?, call.text(1)?)),
    function("sprig_lower", 1..=1, lower),
    function("sprig_upper", 1..=1, upper),
    function("sprig_title", 1..=1, title),
    function("sprig_trim", 1..=1, trim),
    function("sprig_trimAll", 2..=2, trim_any),
    function("sprig_trimPrefix", 2..=2, trim_prefix),
    function("sprig_trimSuffix", 2..=2, trim_suffix),
    function("sprig_hasPrefix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.starts_with(call.text(0)?)))),
    function("sprig_hasSuffix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.ends_with(call.text(0)?)))),
    function("sprig_contains", 2..=2, |call| Ok(Value::Bool(call.text(1)?.contains(call.text(0)?)))),
    function("sprig_indent", 2..=2, |call| indent(call, "", |_| true)),
    function("sprig_nindent", 2..=2, |call| indent(call, "\n", |_| true)),
    function("sprig_join", 2..=2, join),
    function("sprig_splitList", 2..=2, |call| split(call, call.text(1)?)),
    function("sprig_replace", 3..=3, replace),
    function("sprig_repeat", 2..=2, repeat),
    function("sprig_trunc", 2..=2, truncate),
    function("sprig_quote", 0..=MANY, |call| each(call, |arg| serde_json::Value::from(arg).to_string())),
    function("sprig_squote", 0..=MANY, |call| each(call, |arg| format!("'{arg}'"))),
    function("sprig_cat", 0..=MANY, |call| each(call, |arg| arg)),
    function("sprig_toString", 1..=1, |call| Ok(text(call.args[0].to_string()))),
    function("sprig_regexMatch", 2..=2, regex_match),
    function("sprig_regexFind", 2..=2, |call| {
        Ok(text(regex(call)?.find(call.text(1)?).map_or("", |found| found.as_str())))
    }),
    function("sprig_regexReplaceAll", 3..=3, |call| regex_replace(call, call.text(1)?, call.text(2)?)),
];

fn lower(call: &mut Call) -> Outcome {
    Ok(text(call.text(0)?.to_lowercase()))
}

fn upper(call: &mut Call) -> Outcome {
    Ok(text(call.text(0)?.to_uppercase()))
}

fn title(call: &mut Call) -> Outcome {
    let mut out = String::new();
    for word in call.text(0)?.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let mut letters = word.chars();
        out.extend(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters));
    }
    Ok(text(out))
}

fn trim(call: &mut Call) -> Outcome {
    Ok(text(call.text(0)?.trim()))
}

fn trim_any(call: &mut Call) -> Outcome {
    let unwanted = BTreeSet::from_iter(call.text(0)?.chars());
    Ok(text(call.text(1)?.trim_matches(|c| unwanted.contains(&c))))
}

fn trim_prefix(call: &mut Call) -> Outcome {
    Ok(text(call.text(1)?.strip_prefix(call.text(0)?).unwrap_or(call.text(1)?)))
}

fn trim_suffix(call: &mut Call) -> Outcome {
    Ok(text(call.text(1)?.strip_suffix(call.text(0)?).unwrap_or(call.text(1)?)))
}

fn indent(call: &mut Call, start: &str, is_indented: fn(&str) -> bool) -> Outcome {
    let (width, mut out) = (call.count(0)?, start.to_owned());
    for line in call.text(1)?.split_inclusive('\n') {
        call.run.spend(width)?;
        out.extend([&*" ".repeat(if is_indented(line) { width } else { 0 }), line]);
    }
    Ok(text(out))
}

fn join(call: &mut Call) -> Outcome {
    let (separator, items) = (call.text(0)?, call.list(1)?);
    call.run.spend(separator.len().saturating_mul(items.len()))?;
    Ok(text(Vec::from_iter(items.iter().map(Value::to_string)).join(separator)))
}

fn split(call: &mut Call, whole: &str) -> Outcome {
    let separator = call.text(0)?;
    let parts = whole.split(separator).filter(|part| !part.is_empty() || !(separator.is_empty() || whole.is_empty()));
    call.run.spend(parts.clone().count() * STEP_COST)?;
    Ok(list(parts.map(text)))
}

fn split_to_map(call: &mut Call) -> Outcome {
    let between = call.text(1)?;
    let pairs = call.text(2)?.split(call.text(0)?).filter_map(|pair| pair.split_once(between));
    Ok(value::map(pairs.map(|(key, value)| (key, text(value)))))
}

fn replace(call: &mut Call) -> Outcome {
    let (from, to, whole) = (call.text(0)?, call.text(1)?, call.text(2)?);
    call.run.spend(whole.matches(from).count().saturating_mul(to.len()))?;
    Ok(text(whole.replace(from, to)))
}

fn repeat(call: &mut Call) -> Outcome {
    let (count, part) = (call.count(0)?, call.text(1)?);
    call.run.spend(count.saturating_mul(part.len()))?;
    Ok(text(part.repeat(count)))
}

/// A negative length keeps the end.
fn truncate(call: &mut Call) -> Outcome {
    let (length, whole) = (call.integer(0)?, call.text(1)?);
    let kept = length.unsigned_abs() as usize;
    Ok(text(match length {
        0.. => &whole[..whole.floor_char_boundary(kept)],
        _ => &whole[whole.ceil_char_boundary(whole.len().saturating_sub(kept))..],
    }))
}

fn each(call: &mut Call, write: fn(String) -> String) -> Outcome {
    let args = call.args.iter().filter(|arg| !matches!(arg, Value::Nil));
    Ok(text(Vec::from_iter(args.map(|arg| write(arg.to_string()))).join(" ")))
}

fn regex(call: &mut Call) -> Outcome<Regex> {
    let pattern = call.text(0)?;
    if !call.run.regexes.contains_key(pattern) {
        call.run.spend(REGEX_BYTES / 4)?;
        let built = RegexBuilder::new(pattern).size_limit(REGEX_BYTES).nest_limit(REGEX_NESTING).build();
        call.run.regexes.insert(pattern.to_owned(), built.map_err(|_| "the pattern is malformed or too large")?);
    }
    Ok(call.run.regexes[pattern].clone())
}

fn regex_match(call: &mut Call) -> Outcome {
    Ok(Value::Bool(regex(call)?.is_match(call.text(1)?)))
}

fn regex_replace(call: &mut Call, whole: &str, replacement: &str) -> Outcome {
    let (mut out, mut end, references) = (String::new(), 0, replacement.matches('$').count());
    for groups in regex(call)?.captures_iter(whole) {
        let found = groups.get_match();
        call.run.spend(STEP_COST + replacement.len() + references.saturating_mul(found.len()))?;
        if (call.run.inputs.is_out_of_time)() {
            return Err("it takes too long".into());
        }
        out.push_str(&whole[end..found.start()]);
        groups.expand(replacement, &mut out);
        end = found.end();
    }
    Ok(text(out + &whole[end..]))
}
