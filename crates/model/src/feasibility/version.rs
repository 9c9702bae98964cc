//! The requirements of the `version` and `semver` operators, such as `>= 1.2, < 2`.

use std::cmp::Ordering;

use semver::Prerelease;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// A pre-release meets only a clause that names a pre-release of the same version.
    Loose,
    /// A pre-release is simply earlier than its release.
    Semver,
}

#[derive(Clone, Debug)]
pub(super) struct Requirement {
    dialect: Dialect,
    clauses: Vec<(Relation, Version)>,
}

#[derive(Clone, Copy, Debug)]
enum Relation {
    Order(fn(Ordering) -> bool),
    /// `~>`: only the last number given may be higher.
    Compatible,
}

/// Any count of numbers, since kernels and drivers don't keep to three.
#[derive(Clone, Debug)]
struct Version {
    numbers: Vec<u64>,
    prerelease: Prerelease,
}

impl Requirement {
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Self, String> {
        let clauses = text.split(',').map(parse_clause).collect::<Option<_>>();
        let clauses =
            clauses.ok_or_else(|| format!("{text:?} is not a version requirement, such as \">= 1.2, < 2\""))?;
        Ok(Self { dialect, clauses })
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        Version::parse(text).is_some_and(|version| self.clauses.iter().all(|clause| self.meets(&version, clause)))
    }

    fn meets(&self, version: &Version, (relation, bound): &(Relation, Version)) -> bool {
        let by_numbers = version.compare_first(bound, version.numbers.len().max(bound.numbers.len()));
        let comparable = version.prerelease.is_empty() || (by_numbers.is_eq() && !bound.prerelease.is_empty());
        let order = by_numbers.then_with(|| version.prerelease.cmp(&bound.prerelease));
        (comparable || self.dialect == Dialect::Semver)
            && match relation {
                Relation::Order(accepts) => accepts(order),
                Relation::Compatible => order.is_ge() && version.compare_first(bound, bound.numbers.len() - 1).is_eq(),
            }
    }
}

fn parse_clause(text: &str) -> Option<(Relation, Version)> {
    let text = text.trim();
    let (symbol, version) = text.split_at(text.find(|c| !"<>=!~".contains(c))?);
    let relation = match symbol {
        "" | "=" => Relation::Order(Ordering::is_eq),
        "!=" => Relation::Order(Ordering::is_ne),
        "<" => Relation::Order(Ordering::is_lt),
        "<=" => Relation::Order(Ordering::is_le),
        ">" => Relation::Order(Ordering::is_gt),
        ">=" => Relation::Order(Ordering::is_ge),
        "~>" => Relation::Compatible,
        _ => return None,
    };
    Some((relation, Version::parse(version)?))
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (numbers, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        Some(Self {
            numbers: numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?,
            prerelease: Prerelease::new(rest.strip_prefix('-').unwrap_or(rest)).ok()?,
        })
    }

    /// Compares the first `count` numbers. A missing one is zero.
    fn compare_first(&self, other: &Self, count: usize) -> Ordering {
        let number = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        (0..count).map(|at| number(self, at)).cmp((0..count).map(|at| number(other, at)))
    }
}
