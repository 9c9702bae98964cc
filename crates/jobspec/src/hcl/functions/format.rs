//! `format`, with the verbs of Go's `Printf`.

use super::encoding::to_go_json;
use super::{ANY, Arguments, Function, Outcome, function};
use crate::hcl::budget::Budget;
use crate::hcl::value::Value;

pub(super) const ALL: &[Function] = &[
    function("format", 1..=ANY, |args| format(&args.text(0)?, &args.values[1..], args.budget)),
    function("formatlist", 1..=ANY, format_list),
];

const MAX_PRECISION: usize = 1000;

/// Lists are gone through side by side, and any other value is used each time.
fn format_list(args: &Arguments) -> Outcome {
    let (pattern, values) = (args.text(0)?, &args.values[1..]);
    let mut lengths = values.iter().filter_map(|value| value.items().ok()).map(<[Value]>::len);
    let rows = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != rows) {
        return Err("the lists differ in length".into());
    }
    let row = |row: usize| {
        args.budget.spend(pattern.len() + values.len())?;
        let values: Vec<_> =
            values.iter().map(|value| value.items().map_or(value, |items| &items[row]).clone()).collect();
        format(&pattern, &values, args.budget)
    };
    (0..rows).map(row).collect()
}

fn format(pattern: &str, values: &[Value], budget: &Budget) -> Outcome {
    let (mut out, mut rest) = (String::new(), pattern);
    let (mut next, mut used) = (0, 0);
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        rest = after;
        let verb =
            Verb::parse(&mut rest).ok_or("the pattern has a % that is not a verb; write %% for a percent sign")?;
        if verb.letter == '%' {
            out.push('%');
            continue;
        }
        let position = verb.position.unwrap_or(next);
        let value = values.get(position).ok_or("the pattern has more verbs than there are values")?;
        (next, used) = (position + 1, used.max(position + 1));
        budget.weigh(value)?;
        budget.spend(verb.width.saturating_add(verb.precision.unwrap_or(0)))?;
        out.push_str(&verb.pad(verb.spell(value)?));
    }
    if used < values.len() {
        return Err("there are more values than the pattern has verbs".into());
    }
    Ok((out + rest).into())
}

struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    position: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn parse(rest: &mut &'a str) -> Option<Self> {
        fn take<'a>(rest: &mut &'a str, of: &str) -> &'a str {
            let taken;
            (taken, *rest) = rest.split_at(rest.find(|c| !of.contains(c)).unwrap_or(rest.len()));
            taken
        }
        let number = |rest: &mut &str| take(rest, "0123456789").parse::<usize>().ok();

        let flags = take(rest, "+-# 0");
        let width = number(rest).unwrap_or(0);
        let precision = (!take(rest, ".").is_empty()).then(|| number(rest).unwrap_or(0));
        let position = if take(rest, "[").is_empty() { None } else { Some(number(rest)?.checked_sub(1)?) };
        take(rest, "]");
        let letter = rest.chars().next()?;
        *rest = &rest[letter.len_utf8()..];
        Some(Self { flags, width, precision, position, letter })
    }

    fn spell(&self, value: &Value) -> Outcome<String> {
        let text =
            || Ok::<String, String>(value.to_text()?.chars().take(self.precision.unwrap_or(usize::MAX)).collect());
        match self.letter {
            'v' if !self.flags.contains('#') && value.to_text().is_ok() => text(),
            'v' => Ok(to_go_json(value)),
            's' => text(),
            'q' => Ok(to_go_json(&text()?.into())),
            't' => Ok(value.to_bool()?.to_string()),
            'd' | 'b' | 'o' | 'x' | 'X' => Ok(self.integer(value.to_integer()?)),
            'e' | 'E' | 'f' | 'g' | 'G' => Ok(self.float(value.to_float()?)),
            other => Err(format!("%{} is not a verb", other.escape_debug())),
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        if is_negative { "-" } else { ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or("") }
    }

    fn integer(&self, number: i128) -> String {
        let (size, least) = (number.unsigned_abs(), self.precision.unwrap_or(0).min(MAX_PRECISION));
        let (prefix, digits) = match self.letter {
            'b' => ("0b", format!("{size:0least$b}")),
            'o' => ("0", format!("{size:0least$o}")),
            'x' => ("0x", format!("{size:0least$x}")),
            'X' => ("0X", format!("{size:0least$X}")),
            _ => ("", format!("{size:0least$}")),
        };
        [self.sign(number < 0), if self.flags.contains('#') { prefix } else { "" }, &digits].concat()
    }

    fn float(&self, number: f64) -> String {
        let (size, precision) = (number.abs(), self.precision.map(|precision| precision.min(MAX_PRECISION)));
        let digits = match self.letter {
            'f' => format!("{size:.*}", precision.unwrap_or(6)),
            'e' | 'E' => go_exponent(&format!("{size:.*e}", precision.unwrap_or(6))),
            _ => {
                let round = |digits: usize| format!("{size:.*e}", digits.saturating_sub(1)).parse().ok();
                let size: f64 = precision.and_then(round).unwrap_or(size);
                let plain = 1e-4..10f64.powi(precision.unwrap_or(21) as i32);
                if size == 0.0 || plain.contains(&size) { size.to_string() } else { go_exponent(&format!("{size:e}")) }
            }
        };
        let digits = if self.letter.is_uppercase() { digits.to_uppercase() } else { digits };
        [self.sign(number < 0.0), &digits].concat()
    }

    fn pad(&self, mut text: String) -> String {
        let missing = self.width.saturating_sub(text.chars().count());
        match () {
            _ if self.flags.contains('-') => text.push_str(&" ".repeat(missing)),
            _ if self.flags.contains('0') => text.insert_str(text.starts_with(['-', '+']).into(), &"0".repeat(missing)),
            _ => text.insert_str(0, &" ".repeat(missing)),
        }
        text
    }
}

/// `1.5e3` as `1.5e+03`.
fn go_exponent(number: &str) -> String {
    let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}
