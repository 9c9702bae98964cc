//! One constraint, ready to be tried on nodes.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder};

use super::version::{Dialect, Requirement};
use crate::NodeInfo;
use crate::job::{Constraint, Operator};

const NODE_REFERENCES: [&str; 5] = ["node.unique.id", "node.unique.name", "node.datacenter", "node.class", "node.pool"];
const DEVICE_REFERENCES: [&str; 4] = ["device.vendor", "device.type", "device.model", "device.ids"];

#[derive(Clone, Debug)]
pub struct Check {
    left: Operand,
    operator: Operator,
    right: Operand,
    /// The right side, where it is a literal that must be parsed.
    pattern: Option<Pattern>,
}

/// What a constraint is about, and so what it may refer to.
struct Topic {
    noun: &'static str,
    prefixes: &'static [&'static str],
    references: &'static [&'static str],
}

#[derive(Clone, Debug)]
enum Operand {
    Literal(String),
    Reference(String),
}

#[derive(Clone, Debug)]
enum Pattern {
    Regex(Regex),
    Version(Requirement),
    AllOf(BTreeSet<String>),
    AnyOf(BTreeSet<String>),
}

impl Check {
    /// Compiling recurses, and in a debug build the library's own limit overflows a thread's stack.
    pub const MAX_REGEX_NESTING: u32 = 64;
    /// Room for an alternation of a thousand node IDs.
    pub const MAX_REGEX_BYTES: usize = 4 << 20;

    pub fn compile(constraint: &Constraint) -> Result<Self, String> {
        Self::about(&Topic { noun: "node", prefixes: &["attr.", "meta."], references: &NODE_REFERENCES }, constraint)
    }

    /// For a constraint in a `device` block.
    pub fn compile_for_devices(constraint: &Constraint) -> Result<Self, String> {
        Self::about(&Topic { noun: "device", prefixes: &["device.attr."], references: &DEVICE_REFERENCES }, constraint)
    }

    fn about(topic: &Topic, constraint: &Constraint) -> Result<Self, String> {
        let (left, right) = (Operand::parse(&constraint.attribute, topic)?, Operand::parse(&constraint.value, topic)?);
        let pattern = match &right {
            Operand::Literal(text) => Pattern::parse(constraint.operator, text)?,
            Operand::Reference(_) => None,
        };
        Ok(Self { left, operator: constraint.operator, right, pattern })
    }

    pub fn holds(&self, node: &NodeInfo) -> bool {
        let lookup = |name: &str| node.lookup(name);
        self.relates(self.left.resolve(lookup).as_deref(), self.right.resolve(lookup).as_deref())
    }

    /// Amounts such as `2 GiB` and `2048 MiB` are compared as amounts.
    pub(crate) fn holds_with_units<'a>(&'a self, lookup: impl Fn(&str) -> Option<Cow<'a, str>>) -> bool {
        use Operator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};

        let (left, right) = (self.left.resolve(&lookup), self.right.resolve(&lookup));
        let compares = matches!(self.operator, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual);
        let both = left.as_deref().zip(right.as_deref()).filter(|_| compares);
        match both.map_or(Ok(None), |(left, right)| crate::hardware::in_one_unit(left, right)) {
            Ok(Some([left, right])) => self.relates(Some(&left), Some(&right)),
            Ok(None) => self.relates(left.as_deref(), right.as_deref()),
            Err(()) => self.operator == NotEqual,
        }
    }

    fn relates(&self, left: Option<&str>, right: Option<&str>) -> bool {
        let both = |test: &dyn Fn(&str, &str) -> bool| matches!((left, right), (Some(l), Some(r)) if test(l, r));
        match self.operator {
            Operator::IsSet => left.is_some(),
            Operator::IsNotSet => left.is_none(),
            Operator::Equal => both(&|l, r| l == r),
            Operator::NotEqual => left != right,
            Operator::Less => both(&|l, r| compare(l, r).is_lt()),
            Operator::LessOrEqual => both(&|l, r| compare(l, r).is_le()),
            Operator::Greater => both(&|l, r| compare(l, r).is_gt()),
            Operator::GreaterOrEqual => both(&|l, r| compare(l, r).is_ge()),
            Operator::SetContains
            | Operator::SetContainsAny
            | Operator::Regexp
            | Operator::Version
            | Operator::Semver => both(&|l, r| match &self.pattern {
                Some(pattern) => pattern.matches(l),
                None => matches!(Pattern::parse(self.operator, r), Ok(Some(pattern)) if pattern.matches(l)),
            }),
            // The rest of these two depends on the job's other allocations, not on the node alone.
            Operator::DistinctProperty => left.is_some(),
            Operator::DistinctHosts => true,
        }
    }
}

impl Operand {
    fn parse(text: &str, Topic { noun, prefixes, references }: &Topic) -> Result<Self, String> {
        let Some(rest) = text.strip_prefix("${") else { return Ok(Self::Literal(text.to_owned())) };
        let known = |name: &&str| references.contains(name) || prefixes.iter().any(|prefix| name.starts_with(prefix));
        let name = rest.strip_suffix('}').filter(known).ok_or_else(|| {
            format!(
                "{text:?} is nothing that a {noun} has: use {}NAME, {}",
                prefixes.join("NAME, "),
                references.join(", ")
            )
        })?;
        Ok(Self::Reference(name.to_owned()))
    }

    fn resolve<'a>(&'a self, lookup: impl Fn(&str) -> Option<Cow<'a, str>>) -> Option<Cow<'a, str>> {
        match self {
            Self::Literal(text) => Some(text.into()),
            Self::Reference(name) => lookup(name),
        }
    }
}

impl Pattern {
    fn parse(operator: Operator, text: &str) -> Result<Option<Self>, String> {
        Ok(Some(match operator {
            Operator::Regexp => {
                let regex = RegexBuilder::new(text)
                    .size_limit(Check::MAX_REGEX_BYTES)
                    .nest_limit(Check::MAX_REGEX_NESTING)
                    .build();
                Self::Regex(regex.map_err(|error| {
                    // The library draws the expression over several lines, and ends with the cause.
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    format!("{text:?} is not a regular expression: {cause}")
                })?)
            }
            Operator::Version => Self::Version(Requirement::parse(text, Dialect::Loose)?),
            Operator::Semver => Self::Version(Requirement::parse(text, Dialect::Semver)?),
            Operator::SetContains => Self::AllOf(members(text).map(Into::into).collect()),
            Operator::SetContainsAny => Self::AnyOf(members(text).map(Into::into).collect()),
            _ => return Ok(None),
        }))
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.is_match(text),
            Self::Version(requirement) => requirement.matches(text),
            Self::AllOf(set) => BTreeSet::from_iter(members(text).filter(|it| set.contains(*it))).len() == set.len(),
            Self::AnyOf(set) => members(text).any(|member| set.contains(member)),
        }
    }
}

/// As numbers if both are, and otherwise as text.
fn compare(left: &str, right: &str) -> Ordering {
    if let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) {
        return left.cmp(&right);
    }
    let numbers = left.parse::<f64>().ok().zip(right.parse::<f64>().ok());
    numbers.and_then(|(left, right)| left.partial_cmp(&right)).unwrap_or_else(|| left.cmp(right))
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Operator::*;

    fn compile(attribute: &str, operator: Operator, value: &str) -> Result<Check, String> {
        Check::compile(&Constraint { attribute: attribute.to_owned(), operator, value: value.to_owned() })
    }

    #[test]
    fn every_operator() {
        let meta = [("n", "10"), ("s", "abc"), ("set", "a, b,c"), ("v", "1.4.2"), ("pre", "2.0.0-beta1"), ("p", "^a")];
        let node = NodeInfo {
            meta: meta.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            ..NodeInfo::bare(crate::NodeId::MIN, "node-1".into())
        };
        for (attribute, operator, value, holds) in [
            ("${node.unique.name}", Equal, "node-1", true),
            ("${meta.none}", Equal, "", false),
            ("${meta.none}", NotEqual, "x", true),
            ("${meta.s}", NotEqual, "abc", false),
            ("${meta.n}", Greater, "9", true),
            ("${meta.n}", Less, "10.5", true),
            ("${meta.n}", LessOrEqual, "10", true),
            ("${meta.s}", GreaterOrEqual, "abd", false),
            ("${meta.none}", Less, "z", false),
            ("${meta.s}", Regexp, "b.$", true),
            ("${meta.s}", Regexp, "^b", false),
            ("${meta.s}", Regexp, "${meta.p}", true),
            ("${meta.set}", SetContains, "c,b", true),
            ("${meta.set}", SetContains, "a,d", false),
            ("${meta.set}", SetContainsAny, "d, b", true),
            ("${meta.set}", SetContainsAny, "d", false),
            ("${meta.s}", IsSet, "", true),
            ("${meta.none}", IsSet, "", false),
            ("${meta.none}", IsNotSet, "", true),
            ("${meta.v}", Version, ">= 1.4, < 1.10", true),
            ("${meta.v}", Version, "1.4.2.0", true),
            ("${meta.v}", Version, "!= 1.4.2", false),
            ("${meta.v}", Version, "~> 1.2", true),
            ("${meta.v}", Version, "~> 1.2.0", false),
            ("${meta.s}", Version, "> 0", false),
            ("${meta.pre}", Version, ">= 1.0", false),
            ("${meta.pre}", Version, ">= 2.0.0-alpha", true),
            ("${meta.pre}", Semver, ">= 1.0.0", true),
            ("${meta.pre}", Semver, ">= 2.0.0", false),
        ] {
            let check = compile(attribute, operator, value).unwrap();
            assert_eq!(check.holds(&node), holds, "{attribute} {} {value}", operator.name());
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = compile("${meta.a}", Regexp, "(a").unwrap_err();
        assert_eq!(error, "\"(a\" is not a regular expression: unclosed group");
        assert!(compile("${node.name}", Equal, "a").unwrap_err().contains("node.unique.name"));
        assert!(compile("${meta.a}", Version, ">= one").unwrap_err().contains("not a version requirement"));
    }
}
